/* Kernels read a tile's rows side by side, which hardware prefetchers follow badly. So they fetch
 * the weights to come in address order, a little at each step, and on into the next product. */
#pragma once

#include "base/compiler.h"
#include "kernel/kernel.h"

/* The last rows of a tile are needed as early as the first, so the cursor runs a little further
 * ahead than one tile. */
enum { PREFETCH_LEAD = 1024 };

/* Integers, as these addresses may lie outside any object. */
typedef struct {
    uintptr_t cursor, end, next;
} prefetcher;

INLINE void advance_prefetcher(prefetcher *ahead, size_t distance)
{
    ahead->cursor += distance;
    if (__builtin_expect(ahead->cursor >= ahead->end, 0)) {
        ahead->cursor += ahead->next - ahead->end;
        ahead->end = UINTPTR_MAX;
    }
}

INLINE prefetcher start_prefetcher(const product *job, size_t tile_rows)
{
    uintptr_t start = (uintptr_t)job->weights;
    prefetcher ahead = {start, start + job->rows * job->row_stride, (uintptr_t)job->next};
    advance_prefetcher(&ahead, tile_rows * job->row_stride + PREFETCH_LEAD);
    return ahead;
}

/* `length` is a constant. */
INLINE void prefetch_bytes(uintptr_t address, size_t length)
{
    UNROLL
    for (size_t offset = 0; offset < length; offset += CACHE_LINE)
        __builtin_prefetch((const void *)(address + offset), 0, 2);
}
