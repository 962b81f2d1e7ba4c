/* The product of quantized weights that are stored with their rows side by side.
 *
 * Memory runs across the rows here, so all tiles take some columns before any takes the next, and
 * the totals wait in the output. For a few tokens that is one group of columns, so that memory is
 * read nearly in order. For more it is a panel's 256, over which the totals stay in L1. */
#pragma once

#include "kernel/quantized_product.h"
#include "kernel/transposed_planes.h"

/* Two tiles, and where a group's codes for them begin. An odd tile at the end is taken twice. */
typedef struct {
    size_t tiles[2];
    row_tile codes[2];
} tile_pair;

typedef void (*pair_decoder)(const row_tile tiles[2], size_t word, words codes[2]);

/* The stored rows that hold a group. */
INLINE size_t stored_rows(codec format)
{
    return format.scheme.in_strips ? GROUP : format.block_bytes / 4;
}

INLINE const uint8_t *group_address(codec format, const product *job, size_t column)
{
    return job->weights + column / GROUP * stored_rows(format) * job->row_stride;
}

INLINE row_tile strip_at(codec format, const product *job, size_t tile, size_t column)
{
    return (row_tile){group_address(format, job, column) + tile * LANES / 2, job->row_stride};
}

/* For a format in strips, the codes are those that `strip` gets. */
INLINE tile_pair pair_at(codec format, const product *job, size_t tile, size_t column,
                         const strip_codes *strip)
{
    const uint8_t *at = group_address(format, job, column);
    tile_pair pair = {.tiles = {tile, size_min(tile + 1, tile_count(job) - 1)}};

    UNROLL
    for (size_t i = 0; i < 2; i++)
        pair.codes[i] =
            format.scheme.in_strips
                ? (row_tile){(const uint8_t *)strip->pairs[tile % STRIP_TILES / 2], VECTOR_BYTES}
                : (row_tile){at + pair.tiles[i] * VECTOR_BYTES, job->row_stride};
    return pair;
}

/* ---- Prefetching ---- */

/* For a few tokens, the columns by which it runs ahead. */
enum { WALK_LEAD = 64 };

/* Two for nibbles and four for bytes, so that a stream gets as many lines at a time in both. */
INLINE size_t walk_streams(codec format)
{
    return format.block_bytes / 8;
}

/* It walks some later columns along their stored rows, in a few streams that share those rows. */
typedef struct {
    uintptr_t row, between_streams;
    size_t offset, width, stride;
} row_walk;

INLINE void prefetch_run(uintptr_t at, size_t length)
{
    for (size_t offset = 0; offset < length + CACHE_LINE; offset += CACHE_LINE)
        __builtin_prefetch((const void *)(at + offset));
}

/* For the `columns` that follow those from `column` on. Also asks for their scales and zeros. */
INLINE row_walk start_walk(codec format, const product *job, size_t column, size_t columns)
{
    const group_planes *planes = job->planes;
    const bool last = column + columns >= job->columns;
    const size_t next = last ? 0 : column + columns;

    for (size_t group = next >> planes->column_shift;
         group <= (next + columns - 1) >> planes->column_shift; group++) {
        prefetch_run((uintptr_t)(last ? planes->next_scales : planes->scales) +
                         group * planes->scale_stride,
                     job->rows * float_bytes(planes->scale_format));
        prefetch_run((uintptr_t)(last ? planes->next_zeros : planes->zeros) +
                         group * planes->zero_stride,
                     job->rows * format.scheme.zero_bits / 8);
    }
    return (row_walk){.row = (uintptr_t)(last ? job->next : group_address(format, job, next)),
                      .between_streams = columns / GROUP * stored_rows(format) /
                                         walk_streams(format) * job->row_stride,
                      .width = job->rows * format.block_bytes / stored_rows(format),
                      .stride = job->row_stride};
}

/* Asks for as many bytes as a group of a pair has. */
INLINE void walk_on(codec format, row_walk *walk)
{
    const size_t length = 2 * LANES * format.block_bytes / walk_streams(format);

    UNROLL
    for (size_t stream = 0; stream < walk_streams(format); stream++) {
        UNROLL
        for (size_t offset = 0; offset < length; offset += CACHE_LINE)
            __builtin_prefetch(
                (const void *)(walk->row + stream * walk->between_streams + walk->offset + offset));
    }
    walk->offset += length;
    if (walk->offset >= walk->width) {
        /* A slab seldom begins with a cache line, so its rows end in one more. */
        UNROLL
        for (size_t stream = 0; stream < walk_streams(format); stream++)
            __builtin_prefetch(
                (const void *)(walk->row + stream * walk->between_streams + walk->width - 1));
        walk->offset = 0;
        walk->row += walk->stride;
    }
}

/* ---- A few tokens ---- */

/* Up to here, a panel doesn't pay. A strip's tokens need no registers of their own. */
INLINE size_t few_tokens_of(scheme format)
{
    return format.in_strips ? 8 : DIRECT_TOKENS;
}

INLINE const input_block *input_at(const product *job, size_t token, size_t column)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): a product has a token */
    return (const input_block *)job->inputs[token] + column / BLOCK;
}

INLINE floats tile_step(codec format, tile_scales scales, words sum, const input_block *input,
                        size_t place)
{
    weight_group group;

    group.scales[0] = scales.scale;
    group.offset = scales.offset;
    return group_step(format, &group, 0, sum, input, place);
}

INLINE void multiply_pair(codec format, pair_decoder decode, const product *job, size_t tokens,
                          const tile_pair *pair, const tile_scales *scales, size_t column)
{
    const int run = run_words(format.scheme);
    const size_t place = column % BLOCK / GROUP;
    words dots[DIRECT_TOKENS][2], sums[DIRECT_TOKENS][2];
    const input_block *inputs[DIRECT_TOKENS];

    UNROLL
    for (size_t t = 0; t < tokens; t++)
        inputs[t] = input_at(job, t, column);
    UNROLL
    for (int word = 0; word < 8; word++) {
        words codes[2];

        decode(pair->codes, word, codes);
        UNROLL
        for (size_t n = 0; n < 2 * tokens; n++) {
            const size_t t = n / 2, i = n % 2;

            if (word % run == 0)
                dots[t][i] = seed(format, inputs[t], place, word);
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
            totals[i] = load_floats(tile_output(job, t, pair->tiles[i])) +
                        tile_step(format, scales[pair->tiles[i]], sums[t][i], inputs[t], place);
        store_floats(tile_output(job, t, pair->tiles[0]), totals[0]);
        store_floats(tile_output(job, t, pair->tiles[1]), totals[1]);
    }
}

/* A strip's eight tiles go together, as they come from the same loads and share each input. */
typedef struct {
    row_tile stored;
    words codes[8][STRIP_TILES];
    const tile_scales *scales;
    size_t tile, column;
} strip_group;

/* The first token decodes the codes, and with `keep` leaves them for the others. */
INLINE void multiply_strip(codec format, const product *job, strip_group *group, size_t token,
                           bool decode, bool keep, row_walk *walk)
{
    const input_block *input = input_at(job, token, group->column);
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
        float *total = tile_output(job, token, group->tile + i);

        store_floats(total, load_floats(total) + tile_step(format, group->scales[group->tile + i],
                                                           finish_dot(dots[i]), input, place));
    }
}

INLINE void multiply_strips(codec format, const product *job, size_t column,
                            const tile_scales *scales, row_walk *walk)
{
    strip_group group;

    group.scales = scales;
    group.column = column;
    for (group.tile = 0; group.tile < tile_count(job); group.tile += STRIP_TILES) {
        row_tile stored = strip_at(format, job, group.tile, column);

        /* Or gcc works out all 32 addresses ahead of the loop, and spills them. */
        __asm__("" : "+r"(stored.at), "+r"(stored.stride));
        group.stored = stored;
        if (job->tokens == 1)
            multiply_strip(format, job, &group, 0, true, false, walk);
        else
            multiply_strip(format, job, &group, 0, true, true, walk);
        NO_UNROLL
        for (size_t token = 1; token < job->tokens; token++)
            multiply_strip(format, job, &group, token, false, false, walk);
    }
}

INLINE void multiply_pairs_of_tiles(codec format, pair_decoder decode, const product *job,
                                    size_t tokens, size_t column, const tile_scales *scales,
                                    row_walk *walk)
{
    for (size_t tile = 0; tile < tile_count(job); tile += 2) {
        const tile_pair pair = pair_at(format, job, tile, column, NULL);

        walk_on(format, walk);
        multiply_pair(format, decode, job, tokens, &pair, scales, column);
    }
}

INLINE void multiply_across_directly(const product *given, codec format, pair_decoder decode)
{
    const void *inputs[MOST_TOKENS];
    product copy = *given; /* which no store to the output can change, so it stays in registers */
    const product *job = &copy;
    tile_scales scales[MOST_ROWS / LANES];
    row_walk walk;

    copy.inputs = memcpy(inputs, given->inputs, given->tokens * sizeof *inputs);
    for (size_t column = 0; column < job->columns; column += GROUP) {
        if (column % WALK_LEAD == 0)
            walk = start_walk(format, job, column, WALK_LEAD);
        for (size_t tile = 0; begins_group(job, column) && tile < tile_count(job); tile++)
            scales[tile] = load_tile_scales(format.scheme, job->planes, tile, column);
        if (format.scheme.in_strips) {
            multiply_strips(format, job, column, scales, &walk);
            continue;
        }
#define MULTIPLY(count) multiply_pairs_of_tiles(format, decode, job, count, column, scales, &walk)
        WITH_CONSTANT(job->tokens, DIRECT_TOKENS, MULTIPLY)
#undef MULTIPLY
    }
}

/* ---- More tokens ---- */

INLINE void fill_panels(codec format, pair_decoder decode, const product *job, tile_pair pair,
                        size_t column, weight_panel panels[2])
{
    tile_scales scales[2];

    NO_UNROLL
    for (size_t place = 0; place < groups_from(format, job, column); place++) {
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
            if (!place || begins_group(job, column + place * GROUP))
                scales[i] = load_tile_scales(format.scheme, job->planes, pair.tiles[i],
                                             column + place * GROUP);
            groups[i].scales[0] = scales[i].scale;
            groups[i].offset = scales[i].offset;
            store_group(format, &panels[i].groups[place], &groups[i]);
            pair.codes[i].at +=
                (format.scheme.in_strips ? 8 : stored_rows(format)) * pair.codes[i].stride;
        }
    }
}

/* The prefetches for a pair are spread between the tokens. In one burst they would stall. */
INLINE void multiply_and_walk(codec format, const product *job, const weight_panel *panels,
                              size_t column, floats (*totals)[2], row_walk *walk)
{
    const size_t each = divide_up(BLOCK / GROUP, divide_up(job->tokens, TILE_TOKENS));
    product some = *job;
    size_t steps = 0;

    NO_UNROLL
    for (size_t first = 0; first < job->tokens; first += TILE_TOKENS) {
        for (const size_t end = size_min(steps + each, BLOCK / GROUP); steps < end; steps++)
            walk_on(format, walk);
        some.inputs = job->inputs + first;
        some.tokens = size_min(TILE_TOKENS, job->tokens - first);
        multiply_all_tokens(format, &some, panels, column, totals + first);
    }
}

INLINE void multiply_across_panels(const product *job, codec format, pair_decoder decode)
{
    floats totals[MOST_TOKENS][2];
    weight_panel panels[2];
    strip_codes strip;

    for (size_t column = 0; column < job->columns; column += BLOCK) {
        row_walk walk = start_walk(format, job, column, BLOCK);

        for (size_t tile = 0; tile < tile_count(job); tile += 2) {
            const tile_pair pair = pair_at(format, job, tile, column, &strip);

            if (format.scheme.in_strips && tile % STRIP_TILES == 0)
                turn_strip(&strip, strip_at(format, job, tile, column),
                           size_min(BLOCK, job->columns - column));
            fill_panels(format, decode, job, pair, column, panels);
            for (size_t token = 0; token < job->tokens; token++) {
                totals[token][0] = load_floats(tile_output(job, token, pair.tiles[0]));
                totals[token][1] = load_floats(tile_output(job, token, pair.tiles[1]));
            }
            multiply_and_walk(format, job, panels, column, totals, &walk);
            for (size_t token = 0; token < job->tokens; token++) {
                store_floats(tile_output(job, token, pair.tiles[0]), totals[token][0]);
                store_floats(tile_output(job, token, pair.tiles[1]), totals[token][1]);
            }
        }
    }
}

/* Two functions, so that neither's registers suffer for the other. */
#define DEFINE_TRANSPOSED_PRODUCT(NAME, name, ...)                               \
    NO_INLINE void name##_few_tokens(const product *job)                         \
    {                                                                            \
        multiply_across_directly(job, CODEC(name, __VA_ARGS__), name##_decode);  \
    }                                                                            \
    NO_INLINE void name##_many_tokens(const product *job)                        \
    {                                                                            \
        multiply_across_panels(job, CODEC(name, __VA_ARGS__), name##_decode);    \
    }                                                                            \
    static void name##_product(const product *job)                               \
    {                                                                            \
        for (size_t token = 0; token < job->tokens; token++)                     \
            memset(tile_output(job, token, 0), 0, job->rows * sizeof(float));    \
        (job->tokens <= few_tokens_of(name##_scheme) ? name##_few_tokens         \
                                                     : name##_many_tokens)(job); \
        if (name##_scheme.in_strips)                                             \
            order_strip_outputs(job);                                            \
    }
