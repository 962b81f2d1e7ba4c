/* Turns a row of activations into a kernel's input, for one rung. */
#include "base/sizes.h"
#include "kernel/convert.h"
#include "kernel/functions.h"
#include "kernel/rungs.h"

/* Rounds as ggml does, by adding a large number and keeping the low bits. For infinities and NaNs
 * those bits are meaningless, but they are the same as ggml's. */
INLINE words round_to_code(floats scaled)
{
    words nearest = ((words)(scaled + ROUNDING_SHIFT) & 0x7fffff) - 0x400000;
    return smaller_ints(nearest, splat(127));
}

/* Quantizes 256 values. There is a multiplier for each `every` of them. */
INLINE void write_codes(int8_t *codes, const float *values, const float *multipliers, size_t every)
{
    for (size_t first = 0; first < BLOCK; first += VECTOR_BYTES) {
        words rounded[4];
        UNROLL
        for (size_t i = 0; i < 4; i++) {
            size_t at = first + i * LANES;
            rounded[i] = round_to_code(load_floats(values + at) * multipliers[at / every]);
        }
        store_words(codes + first, pack_bytes(rounded));
    }
}

/* The first value of the largest magnitude, NaNs aside. */
INLINE float first_extreme(const float *values)
{
    floats highest[2] = {{0}, {0}}, lowest[2] = {{0}, {0}};

    for (size_t first = 0; first < BLOCK; first += (size_t)2 * LANES) {
        UNROLL
        for (size_t i = 0; i < 2; i++) {
            floats some = load_floats(values + first + i * LANES);
            highest[i] = larger(some, highest[i]);
            lowest[i] = smaller(some, lowest[i]);
        }
    }
    float above = largest_lane(larger(highest[0], highest[1]));
    float below = largest_lane(-smaller(lowest[0], lowest[1]));
    if (above != below || above == 0)
        return above > below ? above : -below;
    while (*values != above && *values != -above)
        values++;
    return *values;
}

/* Quantizes 256 values by ggml's rule for Q8_K, and returns their scale. */
static float quantize_block(int8_t *codes, const float *values)
{
    float extreme = first_extreme(values);

    if (extreme == 0) {
        memset(codes, 0, BLOCK);
        return 0;
    }
    float multiplier = -127.0F / extreme;
    write_codes(codes, values, &multiplier, BLOCK);
    return 1 / multiplier;
}

static void quantize_groups(int8_t *codes, float *scales, const float *values)
{
    float multipliers[BLOCK / GROUP];

    for (size_t group = 0; group < BLOCK / GROUP; group++) {
        floats sizes = {0};
        UNROLL
        for (size_t i = 0; i < GROUP; i += LANES)
            sizes = larger(magnitude(load_floats(values + group * GROUP + i)), sizes);
        float largest = largest_lane(sizes);
        scales[group] = largest / 127;
        multipliers[group] = largest > 0 ? 127 / largest : 0;
    }
    write_codes(codes, values, multipliers, GROUP);
}

INLINE void interleave_codes(int8_t *codes, size_t ways)
{
    for (size_t first = 0; first < BLOCK; first += 4 * ways) {
        int8_t original[32];
        memcpy(original, codes + first, 4 * ways);
        UNROLL
        for (size_t j = 0; j < ways; j++) {
            UNROLL
            for (size_t i = 0; i < 4; i++)
                codes[first + 4 * j + i] = original[ways * i + j];
        }
    }
}

/* Adds up the codes of each run of 2, 4 or 8 words. Each sum is in two halves, as with PAIRED_DOT:
 * that of the words' first two bytes, and that of their last two. */
INLINE void sum_runs(const int8_t *codes, size_t run, int16_t sums[32][2])
{
    _Alignas(VECTOR_BYTES) int16_t found[2][16][2];

    for (size_t first = 0; first < 16; first += LANES) {
        words columns[4];
        shorts pairs[4];

        load_columns((row_tile){(const uint8_t *)codes + 16 * first, 16}, 0, columns);
        UNROLL
        for (int i = 0; i < 4; i++)
            pairs[i] = ((shorts)((halfwords)columns[i] << 8) >> 8) + ((shorts)columns[i] >> 8);
        if (run == 2) {
            store_words(found[0][first], (words)(pairs[0] + pairs[1]));
            store_words(found[1][first], (words)(pairs[2] + pairs[3]));
        } else {
            store_words(found[0][first], (words)(pairs[0] + pairs[1] + pairs[2] + pairs[3]));
        }
    }
    for (size_t i = 0; i < 64 / run; i++)
        for (size_t half = 0; half < 2; half++)
            sums[i][half] =
                (int16_t)(run == 2   ? found[i % 2][i / 2][half]
                          : run == 4 ? found[0][i][half]
                                     : found[0][2 * i][half] + found[0][2 * i + 1][half]);
}

static void add_dot_starts(input_block *block, input_layout layout)
{
    int16_t sums[32][2];

    sum_runs(block->codes, layout.run, sums);
    for (size_t i = 0; i < 64U / layout.run; i++) {
        uint32_t low = -layout.bias * sums[i][0], high = -layout.bias * sums[i][1];
        block->dot_starts[i] = layout.paired ? (low & 0xffff) | high << 16 : low + high;
    }
}

static void add_sums(input_block *block, input_layout layout)
{
    int16_t sums[32][2];

    sum_runs(block->codes, layout.sum_every / 4, sums);
    for (size_t i = 0; i < (size_t)BLOCK / layout.sum_every; i++) {
        if (layout.kind == INPUT_GROUPS)
            block->group_sums[i] = (float)(sums[i][0] + sums[i][1]);
        else
            block->sums[i] = (int16_t)(sums[i][0] + sums[i][1]);
    }
}

static void prepare_block(input_block *block, const float *values, input_layout layout)
{
    if (layout.kind == INPUT_BLOCKS)
        block->scales[0] = quantize_block(block->codes, values);
    else
        quantize_groups(block->codes, block->scales, values);

    if (layout.interleave == 2)
        interleave_codes(block->codes, 2);
    else if (layout.interleave == 4)
        interleave_codes(block->codes, 4);
    else if (layout.interleave == 8)
        interleave_codes(block->codes, 8);

    if (layout.bias)
        add_dot_starts(block, layout);
    if (layout.sum_every)
        add_sums(block, layout);
}

/* The power of two that brings a row's largest magnitude to between 2^14 and 2^15. */
static float half_range_scale(const float *values, size_t count)
{
    floats sizes = magnitude(load_rest(values + count / LANES * LANES, CPUMOE_F32, count % LANES));

    sizes = larger(sizes, splat_float(0x1p-110F));
    for (size_t i = 0; i + LANES <= count; i += LANES)
        sizes = larger(magnitude(load_floats(values + i)), sizes);
    return largest_lane((floats)((words)sizes & 0x7f800000)) * 0x1p-14F;
}

static void prepare_floats(uint8_t *to, const float *values, size_t count, input_kind kind)
{
    const size_t each = kind == INPUT_F32 ? 4 : 2, padded = round_up(count, FLOAT_PADDING);

    if (kind == INPUT_F16) {
        float scale = half_range_scale(values, count);
        convert_row(to, CPUMOE_F16, values, CPUMOE_F32, count, 1 / scale);
        memcpy(to + padded * each, &scale, sizeof scale);
    } else if (kind == INPUT_BF16) {
        convert_row(to, CPUMOE_BF16, values, CPUMOE_F32, count, 1);
    } else if (to != (const uint8_t *)values) {
        memcpy(to, values, count * each);
    }
    memset(to + count * each, 0, (padded - count) * each);
}

static void prepare(void *to, const float *values, size_t count, input_layout layout)
{
    input_block *block = to;

    if (layout.kind < INPUT_GROUPS) {
        prepare_floats(to, values, count, layout.kind);
        return;
    }
    for (; count >= BLOCK; count -= BLOCK, values += BLOCK)
        prepare_block(block++, values, layout);
    if (count) {
        float padded[BLOCK] = {0};
        memcpy(padded, values, count * sizeof *values);
        prepare_block(block, padded, layout);
    }
}

static void quantize_q8_k(void *blocks, const float *values, size_t count)
{
    typedef struct __attribute__((packed, may_alias)) {
        float scale;
        int8_t codes[BLOCK];
        int16_t sums[16];
    } q8_k_block;
    _Static_assert(sizeof(q8_k_block) == 292, "ggml's layout");

    for (q8_k_block *block = blocks; count; count -= BLOCK, values += BLOCK, block++) {
        int16_t sums[32][2];

        block->scale = quantize_block(block->codes, values);
        sum_runs(block->codes, 4, sums);
        for (size_t i = 0; i < 16; i++)
            block->sums[i] = (int16_t)(sums[i][0] + sums[i][1]);
    }
}

INSTALLER(quantize)
{
    table->quantize = (quantizers){prepare, quantize_q8_k};
}
