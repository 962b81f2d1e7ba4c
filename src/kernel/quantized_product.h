/* The product of quantized weights, stored row by row, and int8 inputs.
 *
 * Both ways of computing it take the rows 256 columns at a time. For a few tokens, one tile is
 * decoded and multiplied in registers (direct.h). For more, two tiles are decoded into panels
 * (panel_pairs.h), and the tokens pass over those in patches (patches.h). */
#pragma once

#include "kernel/constant_count.h"
#include "kernel/decode_columns.h"
#include "kernel/panel_pairs.h"
#include "kernel/patches.h"

/* `tokens` is a constant. */
INLINE void multiply_directly(const product *args, codec format, decoder decode, size_t tokens)
{
    prefetcher ahead = start_prefetcher(args, 1, 0);
    direct_sums direct = {0};

    for (size_t tile = 0; tile < tile_count(args); tile++) {
        begin_direct_tile(format, tokens, &direct, args);
        for (size_t column = 0; column < args->columns; column += BLOCK) {
            decode_columns(decode,
                           (sink){.format = format,
                                  .tokens = tokens,
                                  .direct = &direct,
                                  .ahead = &ahead,
                                  .prefetch_bytes = panel_bytes(format)},
                           args, tile, column);
            pass_columns(&ahead, format, args, column);
            FOR_EACH_TOKEN (t, tokens)
                direct.inputs[t]++;
        }
        end_direct_tile(format, tokens, &direct);
        FOR_EACH_TOKEN (t, tokens)
            store_floats(tile_output(args, given_token(args, t), tile), direct.totals[t]);
    }
}

INLINE void multiply_few_tokens(const product *args, codec format, decoder decode)
{
#define MULTIPLY(count) multiply_directly(args, format, decode, count)
    if (ROUNDS_TOKENS_UP) {
        WITH_EVEN_CONSTANT(args->tokens, direct_tokens_of(format), MULTIPLY)
    } else {
        WITH_CONSTANT(args->tokens, direct_tokens_of(format), MULTIPLY)
    }
#undef MULTIPLY
}

/* Defines a format's kernel, from its line in format/list.h. The two ways are separate functions,
 * so that the compiler allots the registers of each by itself. */
#define DEFINE_PRODUCT(NAME, name, ...)                                           \
    NO_INLINE void name##_few_tokens(const product *args)                         \
    {                                                                             \
        multiply_few_tokens(args, CODEC(NAME, name, __VA_ARGS__), name##_decode); \
    }                                                                             \
    NO_INLINE void name##_many_tokens(const product *args)                        \
    {                                                                             \
        multiply_many_tokens(args, CODEC(NAME, name, __VA_ARGS__), name##_decode, \
                             multiply_in_patches);                                \
    }                                                                             \
    static void name##_product(const product *args)                               \
    {                                                                             \
        if (args->tokens <= direct_tokens_of(CODEC(NAME, name, __VA_ARGS__)))     \
            name##_few_tokens(args);                                              \
        else                                                                      \
            name##_many_tokens(args);                                             \
        order_outputs(args);                                                      \
    }
