/* The outer loops of a product with many tokens. Two tiles at a time are decoded into panels, 256
 * columns after 256 columns, and each pair of panels is handed to a multiplier. */
#pragma once

#include "kernel/decode_columns.h"

/* The outputs so far of one token, in both tiles. */
typedef floats token_totals[2];

/* The same 256 columns of two tiles, to be multiplied by all tokens of a product. */
typedef struct {
    const weight_panel *panels;
    size_t column;
    token_totals *totals;
    const prefetcher *ahead; /* NULL if the caller does the prefetching */
    size_t token_share; /* bytes of each row to prefetch for each token, after the first line */
} panel_pair;

/* What some tokens, from `first` on, prefetch while they pass over the panels. */
INLINE prefetch_share share_of_tokens(const panel_pair *pair, size_t first, size_t tokens)
{
    return pair->ahead ? share_of(pair->ahead, CACHE_LINE + first * pair->token_share,
                                  tokens * pair->token_share)
                       : (prefetch_share){0};
}

/* Adds the products of a pair of panels and all tokens to their totals. */
typedef void (*pair_multiplier)(codec format, const product *args, const panel_pair *pair);

INLINE void multiply_many_tokens(const product *args, codec format, decoder decode,
                                 pair_multiplier multiply)
{
    prefetcher ahead = start_prefetcher(args, 2, 0);
    token_totals totals[MOST_TOKENS];
    weight_panel panels[2];
    /* The decoding prefetches one line of each row, and the tokens share the rest. */
    const size_t rest = panel_bytes(format) - size_min(panel_bytes(format), CACHE_LINE);
    panel_pair decoded = {panels, 0, totals, rest ? &ahead : NULL, divide_up(rest, args->tokens)};

    for (size_t pair = 0; pair < pair_count(args); pair++) {
        /* An even count, for rungs that take tokens two at a time. */
        for (size_t token = 0; token < round_up(args->tokens, 2); token++)
            totals[token][0] = totals[token][1] = splat_float(0);
        for (decoded.column = 0; decoded.column < args->columns; decoded.column += BLOCK) {
            for (size_t i = 0; i < 2; i = next_of_pair(i))
                decode_panel(decode, format, args, pair, i, decoded.column, ahead, CACHE_LINE,
                             &panels[i]);
            multiply(format, args, &decoded);
            pass_columns(&ahead, format, args, decoded.column);
        }
        for (size_t token = 0; token < args->tokens; token++) {
            store_floats(tile_output(args, token, tile_of_pair(args, pair, 0)), totals[token][0]);
            store_floats(tile_output(args, token, tile_of_pair(args, pair, 1)), totals[token][1]);
        }
    }
}
