/* Where a decoder's groups go: for a few tokens straight into the dot, still in registers; for more
 * into a panel, which stays in L1 while the tokens pass over it. */
#pragma once

#include "kernel/scales.h"
#include "kernel/steps.h"

/* 256 columns of a tile, decoded. */
typedef struct {
    weight_group groups[8];
    block_scales scales;
} weight_panel;

/* With up to this many tokens, decoding into a panel would be a large part of the product. Vectors
 * of four lanes do without, which saves build time. */
enum { DIRECT_TOKENS = LANES >= 8 ? 4 : 1 };

/* A part of a small block whose exact sum has yet to take its float step. */
typedef struct {
    words sum;
    weight_group scales; /* the part's, as the first */
    const input_block *input;
    size_t place;
} waiting_part;

struct sink {
    codec format;
    size_t first_group; /* of the block being decoded, within its 256 columns */
    prefetcher ahead;

    /* Planar formats: where the next scales are, and those last read. */
    const group_planes *planes;
    scale_cursor scales;
    words scale_bytes;
    floats scale, offset;

    size_t tokens; /* a constant: 0 for the panel */
    weight_panel *panel;
    const input_block *inputs[DIRECT_TOKENS];
    words sums[DIRECT_TOKENS];    /* of a large block, so far */
    floats totals[DIRECT_TOKENS]; /* the outputs, so far */
    waiting_part waiting;
};

INLINE void store_group(codec format, weight_group *to, const weight_group *group)
{
    UNROLL
    for (int i = 0; i < 8; i++)
        to->codes[i] = panel_word(group->codes, i);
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

/* A loop over a sink's tokens. Its bound is a literal, so that clang unrolls it in time. */
#define FOR_EACH_TOKEN(t, out)                 \
    UNROLL                                     \
    for (size_t t = 0; t < DIRECT_TOKENS; t++) \
        if (t < (out)->tokens)

/* With one token, a part's chain from loads to float step is so long that it fills the CPU's
 * scheduler. So each float step waits until the next part's dots are under way. */
INLINE bool steps_wait(const sink *out)
{
    return out->tokens == 1 && !is_large(out->format);
}

INLINE void take_waiting_step(sink *out)
{
    const waiting_part *part = &out->waiting;
    const floats step =
        group_step(out->format, &part->scales, 0, part->sum, part->input, part->place);

    out->totals[0] = (floats)pin((words)(out->totals[0] + step));
}

/* These two stand around the columns of a tile, once its totals and inputs are set. */
INLINE void begin_totals(sink *out)
{
    if (steps_wait(out))
        out->waiting = (waiting_part){.input = out->inputs[0]};
}

INLINE void store_totals(sink *out, const product *job, size_t tile)
{
    if (steps_wait(out))
        take_waiting_step(out);
    FOR_EACH_TOKEN (t, out)
        store_floats(tile_output(job, t, tile), out->totals[t]);
}

INLINE void multiply_part(sink *out, const weight_group *group, size_t place, int part)
{
    const codec format = out->format;
    const int run = run_words(format.scheme), part_words = 8 / parts_of_group(format);
    /* A dot instruction waits for the sum before it. One token has no other work to fill that time,
     * so its words take turns between two sums. */
    const bool two_chains = !PAIRED_DOT && out->tokens == 1 && run == 8;
    words sums[DIRECT_TOKENS] = {{0}}, dots[DIRECT_TOKENS] = {{0}}, odd_words = {0};

    UNROLL
    for (int i = part * part_words; i < (part + 1) * part_words; i++) {
        FOR_EACH_TOKEN (t, out) {
            const words inputs = input_word(out->inputs[t], place, i);

            if (i % run == 0)
                dots[t] = seed(format, out->inputs[t], place, i);
            if (two_chains && i % 2)
                odd_words = dot_codes(format, odd_words, group->codes[i], inputs, i);
            else
                dots[t] = dot_codes(format, dots[t], group->codes[i], inputs, i);
            if ((i + 1) % run == 0)
                sums[t] += end_run(format, group, part, dots[t] + odd_words);
        }
    }
    if (steps_wait(out)) {
        take_waiting_step(out);
        out->waiting.sum = sums[0];
        out->waiting.scales.scales[0] = group->scales[part];
        if (format.scheme.offset)
            out->waiting.scales.offset = group->offset;
        out->waiting.input = out->inputs[0];
        out->waiting.place = place;
        return;
    }
    FOR_EACH_TOKEN (t, out) {
        if (is_large(format))
            out->sums[t] = pin(out->sums[t] + sums[t]);
        else
            out->totals[t] += group_step(format, group, part, sums[t], out->inputs[t], place);
    }
}

INLINE void emit_group(sink *out, int index, const weight_group *group)
{
    const size_t place = out->first_group + index, lanes = (LANES + 7) / 8;

    /* The eight groups share the prefetches for their 256 columns. */
    if (place * lanes < LANES)
        prefetch_lanes(&out->ahead, place * lanes, lanes, panel_bytes(out->format));
    if (!out->tokens)
        store_group(out->format, &out->panel->groups[place], group);
    UNROLL
    for (int part = 0; part < parts_of_group(out->format); part++)
        multiply_part(out, group, place, part);
}

INLINE void emit_scale_and_minimums(sink *out, floats scale, floats minimum_scale,
                                    const words *minimums)
{
    block_scales scales;

    set_block_scales(out->tokens ? &scales : &out->panel->scales, out->format, scale, minimum_scale,
                     minimums);
    FOR_EACH_TOKEN (t, out) {
        out->totals[t] += block_step(out->format, &scales, out->sums[t], out->inputs[t]);
        out->sums[t] = splat(0);
    }
}

INLINE words next_scale_bytes(sink *out)
{
    const int each = out->format.scheme.plane_bytes;

    if (out->first_group * each % 4)
        return out->scale_bytes >>= 8 * each;
    return out->scale_bytes = take_scale_word(&out->scales, 4);
}

INLINE void next_float_scale(sink *out, weight_group *group)
{
    const scheme format = out->format.scheme;
    const cpumoe_format stored = out->planes->scale_format;

    if (!(out->first_group & out->scales.groups_mask)) {
        out->scale = float_in_word(take_scale_word(&out->scales, float_bytes(stored)), stored);
        if (format.zero_bits)
            out->offset = offset_for(format, out->scale,
                                     take_zeros(&out->scales, out->planes, format.zero_bits));
    }
    group->scales[0] = out->scale;
    group->offset = out->offset;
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

INLINE row_tile columns_of_tile(codec format, const product *job, size_t tile, size_t column)
{
    const row_tile rows = tile_at(job, tile);
    return (row_tile){rows.at + column / BLOCK * panel_bytes(format), rows.stride};
}

INLINE void decode_columns(decoder decode, sink *out, const product *job, size_t tile,
                           size_t column)
{
    const size_t groups = groups_from(out->format, job, column);
    row_tile rows = columns_of_tile(out->format, job, tile, column);
    uint8_t padded[LANES][SCALES_READ];

    out->first_group = 0;
    if (out->format.scheme.plane_bytes) {
        out->planes = job->planes;
        out->scales = start_scales(out->format.scheme, job, tile, column, padded);
    }
    if (out->tokens == 1 && groups == 8) {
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
