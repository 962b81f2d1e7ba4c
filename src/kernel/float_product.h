/* The product of float weights and float inputs.
 *
 * Here a row has four lanes, not one, so that weights can be multiplied as they are loaded. Each of
 * the four lanes is a chain of its own: chain i adds up columns i, i + 4, i + 8 and so on (pairs of
 * columns, with the bf16 dot). Four vectors make a tile. With eight lanes:
 *
 *                  lanes 0-3            lanes 4-7
 *     vector 0     row 0, chains 0-3    row 4, chains 0-3
 *     ...
 *     vector 3     row 3, chains 0-3    row 7, chains 0-3
 *
 * An output is (c0 + c1) + (c2 + c3). That order is the same at every vector width, and the only
 * transposition is of the finished chains. */
#pragma once

#include "kernel/float_direct.h"
#include "kernel/float_panel.h"

INLINE void float_product(const product *args, float_scheme format)
{
    const size_t length = args->columns * format.weight_bytes;
    prefetcher ahead =
        start_prefetcher(args, 1, args->tokens > format.direct_tokens ? length / 2 : 0);
    floats sums[MOST_TOKENS][4];

    for (size_t tile = 0; tile < tile_count(args); tile++) {
        if (args->tokens <= 2 * format.direct_tokens)
            multiply_few_tokens(format, args, tile_at(args, tile), length, &ahead, sums);
        else
            multiply_many_tokens(format, args, tile_at(args, tile), length, &ahead, sums);
        for (size_t token = 0; token < args->tokens; token++)
            store_floats(tile_output(args, token, tile), join_chains(sums[token]));
    }
    order_outputs(args);
}
