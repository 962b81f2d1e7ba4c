/* The sink is where a decoder sends what it has decoded: into a panel, or straight to the multiply.
 * Which of the two is a constant, so a decoder is compiled once for each, with the sink inlined. */
#pragma once

#include "kernel/direct.h"
#include "kernel/panel.h"
#include "kernel/prefetch.h"
#include "kernel/scales.h"

typedef struct {
    codec format;
    size_t first_place; /* of the block being decoded: its first group's, within the 256 columns */
    scale_cursor *scales; /* planar formats */
    const words *ribbon;  /* NULL, or the block is in here, already transposed */
    size_t ribbon_offset; /* of the block, in bytes */

    size_t tokens; /* a constant: how many are multiplied directly, or 0 to fill a panel */
    direct_sums *direct;
    weight_panel *panel;

    const prefetcher *ahead;
    size_t
        prefetch_bytes; /* a constant: what to ask for of each row, in the course of 256 columns */
} sink;

/* Takes group `index` of the block. A small block's groups must come in order, while a large
 * block's may come in any. */
INLINE void emit_group(sink *out, int index, const weight_group *group)
{
    const size_t place = out->first_place + index, lanes = (LANES + 7) / 8;

    /* Each of the eight groups prefetches for an eighth of the lanes. Planar formats have only one
     * walk, and a grid's look-ups leave memory time enough. */
    if (LANES == 16 && out->tokens && !out->format.planes.scales && !out->format.grid)
        prefetch_lanes_by_walk(out->ahead, place * lanes, lanes, out->prefetch_bytes);
    else if (place * lanes < LANES)
        prefetch_lanes(out->ahead, place * lanes, lanes, out->prefetch_bytes);
    if (out->tokens)
        multiply_group(out->format, out->tokens, out->direct, group, place);
    else
        store_group(out->format, &out->panel->groups[place], group);
}

/* Ends a large block. `minimums` has a byte for each subscale, four in each lane of a vector. */
INLINE void emit_scale_and_minimums(sink *out, floats scale, floats minimum_scale,
                                    const words *minimums)
{
    block_scales scales;

    set_block_scales(out->tokens ? &scales : &out->panel->scales, out->format, scale, minimum_scale,
                     minimums);
    if (out->tokens)
        take_block_steps(out->format, out->tokens, out->direct, &scales);
}

/* Ends a large block that has no minimums. */
INLINE void emit_scale(sink *out, floats scale)
{
    emit_scale_and_minimums(out, scale, scale, NULL);
}
