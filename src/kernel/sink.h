/* Where a decoder's groups go: for one token straight into the dot, still in registers; for more
 * into a panel, which stays in L1 while the tokens pass over it. */
#pragma once

#include "kernel/steps.h"
#include "kernel/streams.h"

/* 256 columns of a tile, decoded. */
typedef struct {
    weight_group groups[8];
    block_scales scales;
} weight_panel;

struct sink {
    codec format;
    size_t first_group; /* of the block being decoded, within its 256 columns */
    prefetcher ahead;

    bool direct;
    weight_panel *panel;
    const input_block *input;
    words sum;    /* of a large block, so far */
    floats total; /* the output, so far */
};

INLINE void store_group(codec format, weight_group *to, const weight_group *group)
{
    UNROLL
    for (int i = 0; i < 8; i++)
        to->codes[i] = group->codes[i];
    UNROLL
    for (int part = 0; part < parts_of_group(format); part++) {
        if (!is_large(format))
            to->scales[part] = group->scales[part];
        else if (format.scheme.scale_every)
            to->subscales[part] = group->subscales[part];
    }
    if (!is_large(format) && format.scheme.offset)
        to->offset = group->offset;
}

INLINE void multiply_group(sink *out, const weight_group *group, size_t place)
{
    const codec format = out->format;
    const int run = run_words(format.scheme), part_words = 8 / parts_of_group(format);

    UNROLL
    for (int part = 0; part < parts_of_group(format); part++) {
        words sum = {0};
        UNROLL
        for (int start = part * part_words; start < (part + 1) * part_words; start += run) {
            words sums = seed(format, out->input, place, start);
            UNROLL

            for (int i = start; i < start + run; i++)
                sums = dot_codes(format, sums, group->codes[i], input_word(out->input, place, i));
            sum += end_run(format, group, part, sums);
        }
        if (is_large(format))
            out->sum = pin(out->sum + sum);
        else
            out->total += group_step(format, group, part, sum, out->input, place);
    }
}

INLINE void emit_group(sink *out, int index, const weight_group *group)
{
    const size_t place = out->first_group + index, lanes = (LANES + 7) / 8;

    /* The eight groups share the prefetches for their 256 columns. */

    if (place * lanes < LANES)
        prefetch_lanes(&out->ahead, place * lanes, lanes, panel_bytes(out->format));
    if (out->direct)
        multiply_group(out, group, place);
    else
        store_group(out->format, &out->panel->groups[place], group);
}

INLINE void emit_scale_and_minimums(sink *out, floats scale, floats minimum_scale,
                                    const words *minimums)
{
    block_scales scales;

    set_block_scales(out->direct ? &scales : &out->panel->scales, out->format, scale, minimum_scale,
                     minimums);
    if (out->direct) {
        out->total += block_step(out->format, &scales, out->sum, out->input);
        out->sum = splat(0);
    }
}

/* The groups in the 256 columns from `column` on: fewer than eight only at the end of a row. */
INLINE size_t groups_from(codec format, const product *job, size_t column)
{
    return is_large(format) || job->columns - column >= BLOCK ? 8 : (job->columns - column) / GROUP;
}

INLINE void decode_block(decoder decode, sink *out, row_tile *rows)
{
    /* Or gcc works out every address in a block ahead of the loop, and spills them all. */
    __asm__("" : "+r"(rows->at), "+r"(rows->stride));
    decode(*rows, out);
    rows->at += out->format.block_bytes;
    out->first_group += out->format.block_weights / GROUP;
}

INLINE void decode_columns(decoder decode, sink *out, const product *job, row_tile rows,
                           size_t column)
{
    const size_t groups = groups_from(out->format, job, column);

    rows.at += column / BLOCK * panel_bytes(out->format);
    out->first_group = 0;
    if (out->direct && groups == 8) {
        UNROLL
        for (size_t done = 0; done < BLOCK; done += out->format.block_weights)
            decode_block(decode, out, &rows);
    } else {
        NO_UNROLL
        while (out->first_group < groups)
            decode_block(decode, out, &rows);
    }
    advance_prefetcher(&out->ahead, panel_bytes(out->format) * groups / 8);
}
