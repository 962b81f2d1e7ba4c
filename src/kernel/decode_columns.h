/* Runs a decoder over 256 columns of a tile. */
#pragma once

#include "kernel/ribbon.h"
#include "kernel/sink.h"

/* It is passed beside the codec. Inside it, gcc would resolve the call too late to fold constants.
 */
typedef void (*decoder)(row_tile rows, sink *out);

INLINE void decode_block(decoder decode, sink *out, row_tile *rows)
{
    hide_rows(rows);
    decode(*rows, out);
    rows->at += out->format.block_bytes;
    out->first_place += out->format.block_weights / GROUP;
}

INLINE void decode_ribbon(decoder decode, sink *out, row_tile rows)
{
    words ribbon[RIBBON_WORDS];

    UNROLL
    for (size_t start = 0; start < panel_bytes(out->format); start += out->format.block_bytes) {
        hide_rows(&rows);
        extend_ribbon(out->format, rows, start, ribbon);
        out->ribbon = ribbon;
        out->ribbon_offset = start;
        decode_block(decode, out, &rows);
    }
}

/* `out` comes with its format, and says where the groups go and what to prefetch. */
INLINE void decode_columns(decoder decode, sink out, const product *args, size_t tile,
                           size_t column)
{
    const size_t groups = groups_from(out.format, args, column);
    row_tile rows = tile_at(args, tile);
    uint8_t padded[LANES][SCALES_READ];
    scale_cursor scales;

    rows.at += column / BLOCK * panel_bytes(out.format);
    if (out.format.planes.scales) {
        start_scales(out.format, &scales, args, tile, column, padded);
        out.scales = &scales;
    }
    if (takes_ribbons(out.format, out.tokens) && groups == 8) {
        decode_ribbon(decode, &out, rows);
    } else if (LANES > 4 && !out.format.planes.scales && out.tokens == 1 && groups == 8) {
        /* One token has so little work for a small block that the loop around it costs 5%.
         * Unrolling is slow to compile, so only GGUF's formats get it, with wide vectors. */
        UNROLL
        for (size_t done = 0; done < BLOCK; done += out.format.block_weights)
            decode_block(decode, &out, &rows);
    } else {
        NO_UNROLL
        while (out.first_place < groups)
            decode_block(decode, &out, &rows);
    }
}

/* Moves the prefetcher past the 256 columns from `column` on. */
INLINE void pass_columns(prefetcher *ahead, codec format, const product *args, size_t column)
{
    advance_prefetcher(ahead, panel_bytes(format) * groups_from(format, args, column) / 8);
}

/* Counts the tiles of a pair where the compiler can't follow. Otherwise gcc makes a copy of the
 * decoder for each, even in a loop that it is told not to unroll. */
INLINE size_t next_of_pair(size_t which)
{
    __asm__("" : "+r"(which));
    return which + 1;
}

/* Decodes tile 0 or 1 of a pair into a panel, and prefetches `length` bytes for each of its rows.
 */
INLINE void decode_panel(decoder decode, codec format, const product *args, size_t pair,
                         size_t which, size_t column, prefetcher ahead, size_t length,
                         weight_panel *panel)
{
    ahead.cursor += which * (ahead.apart + (ahead.if_adjacent & LANES * length));
    decode_columns(
        decode, (sink){.format = format, .panel = panel, .ahead = &ahead, .prefetch_bytes = length},
        args, ahead.tiles == 2 ? tile_of_pair(args, pair, which) : pair, column);
}
