/* The product of quantized weights that are stored transposed, with their rows side by side:
 *
 *     stored row 0     row 0, row 1, row 2, ...     the first few columns of each
 *     stored row 1     row 0, row 1, row 2, ...     the next few
 *
 * That is one row for each lane already. But memory runs across the rows, so all tiles take some
 * columns before any takes the next, and the totals wait in the output meanwhile. With a few tokens
 * that is one group at a time, so that memory is read nearly in order. With more it is a panel's
 * 256 columns, over which the totals stay in the first-level cache. */
#pragma once

#include "kernel/constant_count.h"
#include "kernel/direct.h"
#include "kernel/patches.h"
#include "kernel/transposed_planes.h"

/* Two tiles, and where a group's codes for them begin. An odd tile at the end is taken twice. */
typedef struct {
    size_t tiles[2];
    row_tile codes[2];
} tile_pair;

/* A transposed format's decoder gives word `word` of a group's codes, for each of two tiles. */
typedef void (*pair_decoder)(const row_tile tiles[2], size_t word, words codes[2]);

/* How many stored rows hold a group. */
INLINE size_t stored_rows(codec format)
{
    return in_strips(format) ? GROUP : format.block_bytes / 4;
}

INLINE const uint8_t *group_address(codec format, const product *args, size_t column)
{
    return args->weights + column / GROUP * stored_rows(format) * args->row_stride;
}

INLINE row_tile strip_at(codec format, const product *args, size_t tile, size_t column)
{
    return (row_tile){group_address(format, args, column) + tile * LANES / 2, args->row_stride};
}

/* For a format in strips, the pair's codes are read from `strip`, once turn_strip has filled it. */
INLINE tile_pair pair_at(codec format, const product *args, size_t tile, size_t column,
                         const strip_codes *strip)
{
    const uint8_t *at = group_address(format, args, column);
    tile_pair pair = {.tiles = {tile, size_min(tile + 1, tile_count(args) - 1)}};

    UNROLL
    for (size_t i = 0; i < 2; i++)
        pair.codes[i] =
            in_strips(format)
                ? (row_tile){(const uint8_t *)strip->pairs[tile % STRIP_TILES / 2], VECTOR_BYTES}
                : (row_tile){at + pair.tiles[i] * VECTOR_BYTES, args->row_stride};
    return pair;
}

/* ---- Prefetching ---- */

/* With a few tokens, prefetching runs this many columns ahead. */
enum { WALK_LEAD = LANES == 16 ? 128 : 64 };

/* Two streams for nibbles and four for bytes, so that each gets as many lines at a time. */
INLINE size_t walk_streams(codec format)
{
    return format.block_bytes / 8;
}

/* A prefetcher for the columns that come next. It goes along their stored rows, which it divides
 * among a few streams. */
typedef struct {
    uintptr_t row, between_streams;
    size_t offset, width, stride;
} row_walk;

INLINE void prefetch_range(uintptr_t at, size_t length)
{
    for (size_t offset = 0; offset < length + CACHE_LINE; offset += CACHE_LINE)
        __builtin_prefetch((const void *)(at + offset));
}

/* The kernel is about to multiply `columns` from `column` on, and this prepares to prefetch as many
 * after those. It asks for their scales and zeros at once. */
INLINE row_walk start_walk(codec format, const product *args, size_t column, size_t columns)
{
    const scale_planes *planes = args->planes;
    const bool last = column + columns >= args->columns;
    const size_t next = last ? 0 : column + columns;

    for (size_t scale_group = next >> planes->column_shift;
         scale_group <= (next + columns - 1) >> planes->column_shift; scale_group++) {
        prefetch_range((uintptr_t)(last ? planes->next_scales : planes->scales) +
                           scale_group * planes->scale_stride,
                       args->rows * float_bytes(planes->scale_format));
        prefetch_range((uintptr_t)(last ? planes->next_zeros : planes->zeros) +
                           scale_group * planes->zero_stride,
                       args->rows * format.planes.zero_bits / 8);
    }
    return (row_walk){.row = (uintptr_t)(last ? args->next : group_address(format, args, next)),
                      .between_streams = columns / GROUP * stored_rows(format) /
                                         walk_streams(format) * args->row_stride,
                      .width = args->rows * format.block_bytes / stored_rows(format),
                      .stride = args->row_stride};
}

/* Asks for as many bytes as the kernel uses in one group of a pair of tiles. */
INLINE void walk_on(codec format, row_walk *walk)
{
    const size_t length = 2 * LANES * format.block_bytes / walk_streams(format);

    UNROLL
    for (size_t stream = 0; stream < walk_streams(format); stream++) {
        UNROLL
        for (size_t offset = 0; offset < length; offset += CACHE_LINE)
            prefetch_early(walk->row + stream * walk->between_streams + walk->offset + offset);
    }
    walk->offset += length;
    if (walk->offset >= walk->width) {
        /* A slab seldom begins with a cache line, so its rows end in one more. */
        UNROLL
        for (size_t stream = 0; stream < walk_streams(format); stream++)
            prefetch_early(walk->row + stream * walk->between_streams + walk->width - 1);
        walk->offset = 0;
        walk->row += walk->stride;
    }
}

/* ---- A few tokens ---- */

/* The tokens whose sums fit in registers beside a pair of tiles. */
enum { PAIR_TOKENS = LANES >= 8 ? 4 : 1 };

/* The most tokens that do better without a panel. Strips take their tokens one after another, so
 * registers don't limit them. */
INLINE size_t few_tokens_of(codec format)
{
    return in_strips(format) ? 8 : PAIR_TOKENS;
}

INLINE const input_block *input_at(const product *args, size_t token, size_t column)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): a product has a token */
    return (const input_block *)args->inputs[token] + column / BLOCK;
}

INLINE floats tile_step(codec format, tile_scales scales, words sum, const input_block *input,
                        size_t place)
{
    weight_group group;

    group.scales[0] = scales.scale;
    group.offset = scales.offset;
    return group_step(format, &group, 0, sum, input, place);
}

INLINE void multiply_pair(codec format, pair_decoder decode, const product *args, size_t tokens,
                          const tile_pair *pair, const tile_scales *scales, size_t column)
{
    const int run = run_words(format);
    const size_t place = column % BLOCK / GROUP;
    words dots[PAIR_TOKENS][2], sums[PAIR_TOKENS][2];
    const input_block *inputs[PAIR_TOKENS];

    UNROLL
    for (size_t t = 0; t < tokens; t++)
        inputs[t] = input_at(args, t, column);
    UNROLL
    for (int word = 0; word < 8; word++) {
        words codes[2];

        decode(pair->codes, word, codes);
        UNROLL
        for (size_t n = 0; n < 2 * tokens; n++) {
            const size_t t = n / 2, i = n % 2;

            if (word % run == 0)
                dots[t][i] = dot_start(format, inputs[t], place, word);
            dots[t][i] =
                dot_codes(format, dots[t][i], codes[i], input_word(inputs[t], place, word), word);
            if ((word + 1) % run == 0)
                sums[t][i] =
                    word < run ? finish_dot(dots[t][i]) : pin(sums[t][i] + finish_dot(dots[t][i]));
        }
    }
    UNROLL
    for (size_t t = 0; t < tokens; t++) {
        floats totals[2];

        UNROLL
        for (size_t i = 0; i < 2; i++)
            totals[i] = load_floats(tile_output(args, t, pair->tiles[i])) +
                        tile_step(format, scales[pair->tiles[i]], sums[t][i], inputs[t], place);
        store_floats(tile_output(args, t, pair->tiles[0]), totals[0]);
        store_floats(tile_output(args, t, pair->tiles[1]), totals[1]);
    }
}

/* A strip's eight tiles go together, as they come from the same loads and share each input. */
typedef struct {
    row_tile stored;
    words codes[8][STRIP_TILES];
    const tile_scales *scales;
    size_t tile, column;
} strip_group;

/* One token by one group of a strip. The first token has to `decode` the codes, and if more will
 * follow, to `keep` them. */
INLINE void multiply_strip(codec format, const product *args, strip_group *group, size_t token,
                           bool decode, bool keep, row_walk *walk)
{
    const input_block *input = input_at(args, token, group->column);
    const size_t place = group->column % BLOCK / GROUP;
    words dots[STRIP_TILES] = {{0}};

    UNROLL
    for (size_t word = 0; word < 8; word++) {
        const words inputs = pin(input_word(input, place, word));
        words turned[4];

        if (decode && word % 2 == 0)
            walk_on(format, walk);
        if (decode)
            turn_columns(group->stored.at + 4 * word * group->stored.stride, group->stored.stride,
                         turned);
        UNROLL
        for (size_t i = 0; i < STRIP_TILES; i++) {
            const words codes =
                decode ? move_bits(turned[i / 2], (int)i % 2 * 4, 4, 0) : group->codes[word][i];

            if (keep)
                group->codes[word][i] = codes;
            dots[i] = dot_codes(format, dots[i], codes, inputs, word);
        }
    }
    UNROLL
    for (size_t i = 0; i < STRIP_TILES; i++) {
        float *total = tile_output(args, token, group->tile + i);

        store_floats(total, load_floats(total) + tile_step(format, group->scales[group->tile + i],
                                                           finish_dot(dots[i]), input, place));
    }
}

INLINE void multiply_strips(codec format, const product *args, size_t column,
                            const tile_scales *scales, row_walk *walk)
{
    strip_group group;

    group.scales = scales;
    group.column = column;
    for (group.tile = 0; group.tile < tile_count(args); group.tile += STRIP_TILES) {
        row_tile stored = strip_at(format, args, group.tile, column);

        hide_rows(&stored);
        group.stored = stored;
        if (args->tokens == 1)
            multiply_strip(format, args, &group, 0, true, false, walk);
        else
            multiply_strip(format, args, &group, 0, true, true, walk);
        NO_UNROLL
        for (size_t token = 1; token < args->tokens; token++)
            multiply_strip(format, args, &group, token, false, false, walk);
    }
}

INLINE void multiply_pairs_of_tiles(codec format, pair_decoder decode, const product *args,
                                    size_t tokens, size_t column, const tile_scales *scales,
                                    row_walk *walk)
{
    for (size_t tile = 0; tile < tile_count(args); tile += 2) {
        const tile_pair pair = pair_at(format, args, tile, column, NULL);

        walk_on(format, walk);
        multiply_pair(format, decode, args, tokens, &pair, scales, column);
    }
}

INLINE void multiply_across_directly(const product *given, codec format, pair_decoder decode)
{
    const void *inputs[MOST_TOKENS];
    product copy = *given; /* which no store to the output can change, so it stays in registers */
    const product *args = &copy;
    tile_scales scales[MOST_ROWS / LANES];
    row_walk walk;

    copy.inputs = memcpy(inputs, given->inputs, given->tokens * sizeof *inputs);
    for (size_t column = 0; column < args->columns; column += GROUP) {
        if (column % WALK_LEAD == 0)
            walk = start_walk(format, args, column, WALK_LEAD);
        for (size_t tile = 0; begins_scale_group(args, column) && tile < tile_count(args); tile++)
            scales[tile] = load_tile_scales(format, args->planes, tile, column);
        if (in_strips(format)) {
            multiply_strips(format, args, column, scales, &walk);
            continue;
        }
#define MULTIPLY(count) multiply_pairs_of_tiles(format, decode, args, count, column, scales, &walk)
        WITH_CONSTANT(args->tokens, PAIR_TOKENS, MULTIPLY)
#undef MULTIPLY
    }
}

/* ---- More tokens ---- */

INLINE void fill_panels(codec format, pair_decoder decode, const product *args, tile_pair pair,
                        size_t column, weight_panel panels[2])
{
    tile_scales scales[2];

    NO_UNROLL
    for (size_t place = 0; place < groups_from(format, args, column); place++) {
        weight_group groups[2];

        UNROLL
        for (size_t word = 0; word < 8; word++) {
            words codes[2];

            decode(pair.codes, word, codes);
            groups[0].codes[word] = codes[0];
            groups[1].codes[word] = codes[1];
        }
        UNROLL
        for (size_t i = 0; i < 2; i++) {
            if (!place || begins_scale_group(args, column + place * GROUP))
                scales[i] =
                    load_tile_scales(format, args->planes, pair.tiles[i], column + place * GROUP);
            groups[i].scales[0] = scales[i].scale;
            groups[i].offset = scales[i].offset;
            store_group(format, &panels[i].groups[place], &groups[i]);
            pair.codes[i].at +=
                (in_strips(format) ? 8 : stored_rows(format)) * pair.codes[i].stride;
        }
    }
}

/* The prefetches for a pair are spread between the tokens. In one burst they would stall. */
INLINE void multiply_and_walk(codec format, const product *args, const weight_panel *panels,
                              size_t column, token_totals *totals, row_walk *walk)
{
    const size_t each = divide_up(BLOCK / GROUP, divide_up(args->tokens, PATCH_TOKENS));
    product some = *args;
    size_t walked = 0;

    NO_UNROLL
    for (size_t first = 0; first < args->tokens; first += PATCH_TOKENS) {
        for (const size_t end = size_min(walked + each, BLOCK / GROUP); walked < end; walked++)
            walk_on(format, walk);
        some.inputs = args->inputs + first;
        some.tokens = size_min(PATCH_TOKENS, args->tokens - first);
        multiply_in_patches(format, &some, &(panel_pair){panels, column, totals + first, NULL, 0});
    }
}

INLINE void multiply_across_panels(const product *args, codec format, pair_decoder decode)
{
    token_totals totals[MOST_TOKENS];
    weight_panel panels[2];
    strip_codes strip;

    for (size_t column = 0; column < args->columns; column += BLOCK) {
        row_walk walk = start_walk(format, args, column, BLOCK);

        for (size_t tile = 0; tile < tile_count(args); tile += 2) {
            const tile_pair pair = pair_at(format, args, tile, column, &strip);

            if (in_strips(format) && tile % STRIP_TILES == 0)
                turn_strip(&strip, strip_at(format, args, tile, column),
                           size_min(BLOCK, args->columns - column));
            fill_panels(format, decode, args, pair, column, panels);
            for (size_t token = 0; token < args->tokens; token++) {
                totals[token][0] = load_floats(tile_output(args, token, pair.tiles[0]));
                totals[token][1] = load_floats(tile_output(args, token, pair.tiles[1]));
            }
            multiply_and_walk(format, args, panels, column, totals, &walk);
            for (size_t token = 0; token < args->tokens; token++) {
                store_floats(tile_output(args, token, pair.tiles[0]), totals[token][0]);
                store_floats(tile_output(args, token, pair.tiles[1]), totals[token][1]);
            }
        }
    }
}

/* Like DEFINE_PRODUCT in quantized_product.h. */
#define DEFINE_TRANSPOSED_PRODUCT(NAME, name, ...)                                     \
    NO_INLINE void name##_few_tokens(const product *args)                              \
    {                                                                                  \
        multiply_across_directly(args, CODEC(NAME, name, __VA_ARGS__), name##_decode); \
    }                                                                                  \
    NO_INLINE void name##_many_tokens(const product *args)                             \
    {                                                                                  \
        multiply_across_panels(args, CODEC(NAME, name, __VA_ARGS__), name##_decode);   \
    }                                                                                  \
    static void name##_product(const product *args)                                    \
    {                                                                                  \
        for (size_t token = 0; token < args->tokens; token++)                          \
            memset(tile_output(args, token, 0), 0, args->rows * sizeof(float));        \
        (args->tokens <= few_tokens_of(CODEC(NAME, name, __VA_ARGS__))                 \
             ? name##_few_tokens                                                       \
             : name##_many_tokens)(args);                                              \
        if (in_strips(CODEC(NAME, name, __VA_ARGS__)))                                 \
            order_strip_outputs(args);                                                 \
    }
