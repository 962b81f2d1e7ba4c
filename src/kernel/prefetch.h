/* Software prefetching along the walk. Hardware prefetchers stop at the end of each page, and know
 * nothing of the next product. This carries the streams over both.
 *
 * A core keeps only so many of these requests in flight. One more stalls it, or is dropped. So
 * kernels issue them a few at a time, evenly through their arithmetic, and never in a burst. */
#pragma once

#include "kernel/walk.h"

/* How many bytes we run ahead: of each stream, and of the current tile of adjacent rows.
 *
 * With up to eight lanes, a stream's lead is short so that the hardware, which has more requests to
 * spend, gets to each line first. Sixteen streams are more than it follows well. There we ask for
 * each line twice: early into the second-level cache, and just in time into the first. */
enum {
    NEAR_LEAD = LANES == 16 ? 192 : 384,
    STREAM_LEAD = LANES == 16 ? 1024 : NEAR_LEAD,
    ADJACENT_LEAD = 2048
};

INLINE void prefetch_far(uintptr_t at)
{
    __builtin_prefetch((const void *)at, 0, 2);
}

/* For a kernel that has its own way through memory, and asks for a line long before its turn. */
INLINE void prefetch_early(uintptr_t at)
{
    if (LANES == 16)
        prefetch_far(at);
    else
        __builtin_prefetch((const void *)at);
}

/* `at` is STREAM_LEAD ahead of the kernel. */
INLINE void prefetch_line(uintptr_t at)
{
    if (STREAM_LEAD > NEAR_LEAD)
        prefetch_far(at);
    __builtin_prefetch((const void *)(at - (STREAM_LEAD - NEAR_LEAD)));
}

/* For adjacent rows with few tokens, which is Zen 5's walk. There, asking for a line once brings
 * only some of them in time, so we ask a page earlier too, and both times for the first-level
 * cache. `length` is a constant. */
INLINE void prefetch_twice(uintptr_t at, size_t length)
{
    enum { EARLIER = 4096 };

    UNROLL
    for (size_t offset = 0; offset < length; offset += CACHE_LINE) {
        __builtin_prefetch((const void *)(at + offset + EARLIER));
        __builtin_prefetch((const void *)(at + offset));
    }
}

/* Addresses are integers here, as they may lie outside any object. */
typedef struct {
    uintptr_t cursor; /* the next byte to ask for, in the first lane's stream */
    uintptr_t stride; /* from one lane's stream to the next. Zero for adjacent rows */
    uintptr_t apart;  /* from the first tile of a pair to the second. Zero for adjacent rows */
    uintptr_t end;    /* where the cursor leaves this product for the next */
    uintptr_t next, next_stride;
    uintptr_t if_adjacent; /* all ones or zero: given a branch, compilers copy the whole loop */
    size_t tiles;          /* that the kernel takes at once: 1 or 2, a constant */
} prefetcher;

INLINE void move_prefetcher(prefetcher *ahead, size_t distance)
{
    ahead->cursor += distance;
    if (__builtin_expect(ahead->cursor >= ahead->end, 0)) {
        ahead->cursor += ahead->next - ahead->end;
        ahead->stride = ahead->next_stride;
        ahead->apart = ahead->next_stride / 2;
        ahead->end = UINTPTR_MAX;
    }
}

/* How far the cursor moves when each row in hand has been read for `length` more bytes. */
INLINE size_t cursor_distance(const prefetcher *ahead, size_t length)
{
    return length + (ahead->if_adjacent & (ahead->tiles * LANES - 1) * length);
}

INLINE void advance_prefetcher(prefetcher *ahead, size_t length)
{
    move_prefetcher(ahead, cursor_distance(ahead, length));
}

/* For a kernel that takes `tiles` at once, and wants `extra_lead` more bytes of each row early. */
INLINE prefetcher start_prefetcher(const product *args, size_t tiles, size_t extra_lead)
{
    const uintptr_t start = (uintptr_t)args->weights, length = args->rows * args->row_stride;
    prefetcher ahead = {.cursor = start,
                        .end = start + length,
                        .next = (uintptr_t)args->next,
                        .if_adjacent = -(uintptr_t)is_adjacent(args),
                        .tiles = tiles};

    if (is_adjacent(args)) {
        move_prefetcher(&ahead, LANES * (tiles * args->row_stride + extra_lead) + ADJACENT_LEAD);
    } else {
        ahead.stride = length / LANES;
        ahead.apart = pair_count(args) * args->row_stride;
        ahead.end = start + (tiles == 2 ? ahead.apart : ahead.stride);
        ahead.next_stride = args->next_bytes / LANES;
        move_prefetcher(&ahead, STREAM_LEAD + extra_lead);
    }
    return ahead;
}

/* Asks for the next `length` bytes for `count` lanes, from lane `first` on. `count` and `length`
 * are constants. */
INLINE void prefetch_lanes(const prefetcher *ahead, size_t first, size_t count, size_t length)
{
    const size_t stride = ahead->stride + (ahead->if_adjacent & length);

    UNROLL
    for (size_t lane = 0; lane < count; lane++) {
        UNROLL
        for (size_t offset = 0; offset < length; offset += CACHE_LINE)
            prefetch_line(ahead->cursor + (first + lane) * stride + offset);
    }
}

/* The same, for a kernel that multiplies directly, where each walk is worth code of its own. The
 * barrier keeps compilers from copying the loop around the branch. Which side is expected matters:
 * on Zen 5, four tokens are up to 7% faster when the adjacent side is the one out of line. */
INLINE void prefetch_lanes_by_walk(const prefetcher *ahead, size_t first, size_t count,
                                   size_t length)
{
    prefetcher streams = {.cursor = ahead->cursor, .stride = ahead->stride};

    __asm__ volatile("" : "+r"(streams.stride));
    if (__builtin_expect(streams.stride != 0, 1))
        prefetch_lanes(&streams, first, count, length);
    else
        prefetch_twice(ahead->cursor + first * length, count * length);
}

/* When tokens pass over a pair of tiles in several turns, each turn asks for a share of the bytes
 * that come next: `length` bytes for each lane of both tiles. */
typedef struct {
    uintptr_t at, stride, apart;
    size_t length;
} prefetch_share;

/* The share that begins `offset` bytes into each row's next bytes. */
INLINE prefetch_share share_of(const prefetcher *ahead, size_t offset, size_t length)
{
    const size_t adjacent_length = ahead->if_adjacent & length;

    return (prefetch_share){ahead->cursor + cursor_distance(ahead, offset),
                            ahead->stride + 2 * adjacent_length, ahead->apart + adjacent_length,
                            length};
}

/* A pair has 2 * LANES streams, and this many make an eighth of them. */
enum { STREAMS_AT_ONCE = 2 * LANES / 8 };

INLINE void prefetch_streams(const prefetch_share *share, size_t offset)
{
    UNROLL
    for (size_t i = 0; i < STREAMS_AT_ONCE; i++)
        prefetch_line(share->at + i / 2 * share->stride + i % 2 * share->apart + offset);
}

/* Asks for an eighth of a share, and moves on to the next. A turn calls this for each group. The
 * first line stands outside the loop, because with many tokens it is the only one. */
INLINE void prefetch_eighth(prefetch_share *share, size_t eighth)
{
    prefetch_streams(share, 0);
    if (__builtin_expect(share->length > CACHE_LINE, 0)) {
        NO_UNROLL
        for (size_t offset = CACHE_LINE; offset < share->length; offset += CACHE_LINE)
            prefetch_streams(share, offset);
    }
    if (STREAMS_AT_ONCE > 1)
        share->at += STREAMS_AT_ONCE / 2 * share->stride;
    else
        share->at += eighth % 2 ? share->stride - share->apart : share->apart;
}
