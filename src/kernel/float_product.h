/* The product of float weights and float inputs.
 *
 * An output is the sum (c0 + c1) + (c2 + c3) of four chains, and chain i takes every fourth column
 * from i on (every fourth pair, with the bf16 dot). So a quad of lanes serves one row, the order is
 * the same at any vector width, and nothing is transposed until the end. */
#pragma once

#include "kernel/float_direct.h"
#include "kernel/float_panel.h"

INLINE floats join_chains(const floats sums[4])
{
    words chains[4] = {(words)sums[0], (words)sums[1], (words)sums[2], (words)sums[3]};

    transpose_quads(chains);
    return ((floats)chains[0] + (floats)chains[1]) + ((floats)chains[2] + (floats)chains[3]);
}

INLINE void float_product(const product *job, float_scheme format)
{
    const size_t length = job->columns * format.weight_bytes;
    prefetcher ahead = start_prefetcher(job, job->tokens > format.direct_tokens ? length / 2 : 0);
    floats sums[MOST_TOKENS][4];

    for (size_t tile = 0; tile < tile_count(job); tile++) {
        if (job->tokens <= 2 * format.direct_tokens)
            multiply_few_tokens(format, job, tile_at(job, tile), length, &ahead, sums);
        else
            multiply_many_tokens(format, job, tile_at(job, tile), length, &ahead, sums);
        for (size_t token = 0; token < job->tokens; token++)
            store_floats(tile_output(job, token, tile), join_chains(sums[token]));
    }
    order_outputs(job);
}
