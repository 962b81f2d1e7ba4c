/* The product of quantized weights and int8 inputs.
 *
 * A group's codes are decoded once and stay in registers while every token passes by. So decoding
 * is shared by any number of tokens, none is left over at the edge of a register tile, and there
 * is no horizontal sum. */
#pragma once

#include "kernel/prefetch.h"
#include "kernel/steps.h"

struct sink {
    scheme format;
    size_t block_weights, block_bytes;
    const void *const *inputs;
    size_t tokens;
    size_t first_group; /* of the block being decoded */
    uintptr_t prefetch;
    words *sums;    /* for each token: a large block's integer sum so far */
    floats *totals; /* for each token: the output so far */
};

/* The exact sum over `count` words of a group, from `first` on, times the subscale if any. */
INLINE words dot_part(const sink *out, const weight_group *group, int first, int count,
                      const input_block *input, size_t index)
{
    const int run = run_words(out->format);
    const bool subscaled = out->block_weights == BLOCK && out->format.scale_every;
    words total = {0};

    UNROLL
    for (int start = first; start < first + count; start += run) {
        words sums = seed(out->format, input, index * 8 + start);
        UNROLL
        for (int i = start; i < start + run; i++) {
            words inputs = broadcast_word(&input->codes[index * GROUP + (size_t)i * 4]);
            sums = out->format.wide ? dot_wide(sums, group->codes[i], inputs)
                                    : dot(sums, group->codes[i], inputs);
        }
        total += subscaled ? scale_dot(sums, group->subscales[first / count]) : finish_dot(sums);
    }
    return total;
}

INLINE void emit_group(sink *out, int index, const weight_group *group)
{
    const bool large = out->block_weights == BLOCK;
    const int parts = out->format.scale_every == 16 ? 2 : 1;
    const size_t share = LANES * out->block_bytes * GROUP / out->block_weights;
    size_t block = (out->first_group + (large ? 0 : index)) / 8;
    size_t place = large ? (size_t)index : (out->first_group + index) % 8;

    prefetch_bytes(out->prefetch + index * share, share);
    NO_UNROLL
    for (size_t token = 0; token < out->tokens; token++) {
        const input_block *input = (const input_block *)out->inputs[token] + block;
        UNROLL
        for (int part = 0; part < parts; part++) {
            words sum = dot_part(out, group, part * 4, 8 / parts, input, place);
            if (large)
                out->sums[token] = pin(out->sums[token] + sum);
            else
                out->totals[token] += group_step(out->format, group, part, sum, input, place);
        }
    }
}

INLINE void emit_scale_and_minimums(sink *out, floats scale, floats minimum_scale,
                                    const words *minimums)
{
    block_scales scales;

    set_block_scales(&scales, out->format, scale, minimum_scale, minimums);
    NO_UNROLL
    for (size_t token = 0; token < out->tokens; token++) {
        const input_block *input = (const input_block *)out->inputs[token] + out->first_group / 8;
        out->totals[token] += block_step(out->format, &scales, out->sums[token], input);
        out->sums[token] = splat(0);
    }
}

/* `out` has the format and the tokens, whose count is a constant when it is one. */
INLINE void multiply_quantized(const product *job, sink out, void (*decode)(row_tile, sink *))
{
    const size_t groups = job->columns / GROUP;
    prefetcher ahead = start_prefetcher(job, LANES);

    for (size_t row = 0; row < job->rows; row += LANES) {
        row_tile rows = {job->weights + row * job->row_stride, job->row_stride};

        for (size_t token = 0; token < out.tokens; token++) {
            out.sums[token] = splat(0);
            out.totals[token] = splat_float(0);
        }
        for (out.first_group = 0; out.first_group < groups;
             out.first_group += out.block_weights / GROUP) {
            out.prefetch = ahead.cursor;
            decode(rows, &out);
            rows.at += out.block_bytes;
            advance_prefetcher(&ahead, LANES * out.block_bytes);
        }
        for (size_t token = 0; token < out.tokens; token++)
            store_floats(job->output + token * job->output_stride + row, out.totals[token]);
    }
}

INLINE void quantized_product(const product *job, scheme format, size_t block_weights,
                              size_t block_bytes, void (*decode)(row_tile, sink *))
{
    sink out = {.format = format, .block_weights = block_weights, .block_bytes = block_bytes};

    if (job->tokens == 1) {
        const void *input = job->inputs[0];
        words sum;
        floats total;
        out.inputs = &input, out.tokens = 1, out.sums = &sum, out.totals = &total;
        multiply_quantized(job, out, decode);
    } else {
        words sums[MOST_TOKENS];
        floats totals[MOST_TOKENS];
        out.inputs = job->inputs, out.tokens = job->tokens, out.sums = sums, out.totals = totals;
        if (out.tokens == 0)
            __builtin_unreachable();
        multiply_quantized(job, out, decode);
    }
}
