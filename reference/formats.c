/* Each format's weight number `i` of a block, straight from its specification. */
#include "reference/reference.h"

#include "format/grid_entries.h"

#include <math.h>
#include <string.h>

typedef reference_weight weight;

/* `count` bits, from bit `first` of little-endian bytes. */
static int bits(const uint8_t *bytes, int first, int count)
{
    unsigned gathered = 0;

    for (int byte = (first + count - 1) / 8; byte >= first / 8; byte--)
        gathered = gathered << 8 | bytes[byte];
    return (int)(gathered >> first % 8 & ((1U << count) - 1));
}

static float half_value(int stored)
{
    const int exponent = stored >> 10 & 31, fraction = stored & 1023;
    float size = (float)fraction * 0x1p-24F;

    if (exponent == 31)
        size = fraction ? NAN : INFINITY;
    else if (exponent)
        size = (float)(1024 + fraction) * 0x1p-25F * (float)(1 << exponent);
    return stored & 0x8000 ? -size : size;
}

static float half(const uint8_t *bytes)
{
    return half_value(bits(bytes, 0, 16));
}

float reference_load(const void *array, cpumoe_format format, size_t index)
{
    if (format == CPUMOE_E8M0)
        return ldexpf(1, ((const uint8_t *)array)[index] - 127);

    const uint8_t *at = (const uint8_t *)array + index * (format == CPUMOE_F32 ? 4 : 2);
    uint8_t bytes[4] = {0};
    float value;

    if (format == CPUMOE_F16)
        return half(at);
    if (format == CPUMOE_BF16)
        memcpy(bytes + 2, at, 2);
    else
        memcpy(bytes, at, 4);
    memcpy(&value, bytes, 4);
    return value;
}

/* The encoding of the nearest float with so many fraction bits and this least normal exponent. */
static int encode_small_float(float value, int fraction_bits, int least_exponent)
{
    const int infinity = 0x7fff >> fraction_bits << fraction_bits,
              sign = signbit(value) ? 0x8000 : 0;

    if (isnan(value))
        return infinity | 1 << (fraction_bits - 1);
    if (isinf(value) || value == 0)
        return sign | (value == 0 ? 0 : infinity);

    const int exponent = ilogbf(value) < least_exponent ? least_exponent : ilogbf(value);
    const int steps = (int)nearbyint(ldexp(fabs((double)value), fraction_bits - exponent));
    const int stored = ((exponent - least_exponent) << fraction_bits) + steps;
    return sign | (stored < infinity ? stored : infinity);
}

void reference_store(void *array, cpumoe_format format, size_t index, float value)
{
    if (format == CPUMOE_F32) {
        value = isnan(value) ? NAN : value;
        memcpy((uint8_t *)array + 4 * index, &value, 4);
    } else if (format == CPUMOE_E8M0) {
        ((uint8_t *)array)[index] = (uint8_t)(127 + ilogbf(value));
    } else {
        const uint16_t stored =
            (uint16_t)(format == CPUMOE_F16 ? encode_small_float(value, 10, -14)
                                            : encode_small_float(value, 7, -126));
        memcpy((uint8_t *)array + 2 * index, &stored, 2);
    }
}

static weight f32(const uint8_t *b, int i)
{
    return (weight){.scale = reference_load(b, CPUMOE_F32, i)};
}

static weight f16(const uint8_t *b, int i)
{
    return (weight){.scale = reference_load(b, CPUMOE_F16, i)};
}

static weight bf16(const uint8_t *b, int i)
{
    return (weight){.scale = reference_load(b, CPUMOE_BF16, i)};
}

/* ---- Small blocks ---- */

/* Runs of `run` bytes, each holding fields of `width` bits: the lowest fields first. */
static int field(const uint8_t *bytes, int run, int width, int i)
{
    const int per_run = run * 8 / width;
    return bits(&bytes[i / per_run * run + i % run], i % per_run / run * width, width);
}

static int iq4_value(int nibble)
{
    static const int values[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                 1,    13,   25,  38,  53,  69,  89,  113};
    return values[nibble];
}

static int twice_fp4(int nibble)
{
    const int exponent = nibble >> 1 & 3, fraction = nibble & 1;
    const int size = exponent ? (2 + fraction) << (exponent - 1) : fraction;
    return nibble & 8 ? -size : size;
}

static weight q1_0(const uint8_t *b, int i)
{
    return (weight){.scale = half(b), .value = bits(b + 2, i, 1) ? 1 : -1};
}

static weight q2_0(const uint8_t *b, int i)
{
    return (weight){.scale = half(b), .value = bits(b + 2, 2 * i, 2) - 1};
}

static weight q4_0(const uint8_t *b, int i)
{
    return (weight){.scale = half(b), .value = field(b + 2, 16, 4, i) - 8};
}

static weight q4_1(const uint8_t *b, int i)
{
    return (weight){.scale = half(b), .offset = half(b + 2), .value = field(b + 4, 16, 4, i)};
}

static weight q5_0(const uint8_t *b, int i)
{
    return (weight){.scale = half(b),
                    .value = field(b + 6, 16, 4, i) + 16 * bits(b + 2, i, 1) - 16};
}

static weight q5_1(const uint8_t *b, int i)
{
    return (weight){.scale = half(b),
                    .offset = half(b + 2),
                    .value = field(b + 8, 16, 4, i) + 16 * bits(b + 4, i, 1)};
}

static weight q8_0(const uint8_t *b, int i)
{
    return (weight){.scale = half(b), .value = (int8_t)b[2 + i]};
}

static weight iq4_nl(const uint8_t *b, int i)
{
    return (weight){.scale = half(b), .value = iq4_value(field(b + 2, 16, 4, i))};
}

static weight mxfp4(const uint8_t *b, int i)
{
    return (weight){.scale = ldexpf(1, b[0] - 128), .value = twice_fp4(field(b + 1, 16, 4, i))};
}

static float unsigned_e4m3(int stored)
{
    const int exponent = stored >> 3 & 15, fraction = stored & 7;
    return exponent ? (float)((8 + fraction) << exponent) / 1024 : (float)fraction / 512;
}

static weight nvfp4(const uint8_t *b, int i)
{
    const float scale = b[i / 16] == 0x7f ? 0 : unsigned_e4m3(b[i / 16]);
    return (weight){.scale = scale / 2, .value = twice_fp4(field(b + 4, 8, 4, i))};
}

/* ---- Large blocks ---- */

static weight q2_k(const uint8_t *b, int i)
{
    return (weight){.scale = half(b + 80),
                    .minimum_scale = half(b + 82),
                    .value = field(b + 16, 32, 2, i),
                    .subscale = b[i / 16] & 15,
                    .minimum = b[i / 16] >> 4};
}

static weight q3_k(const uint8_t *b, int i)
{
    return (weight){.scale = half(b + 108),
                    .value = field(b + 32, 32, 2, i) - (field(b, 32, 1, i) ? 0 : 4),
                    .subscale =
                        field(b + 96, 8, 4, i / 16) + 16 * field(b + 104, 4, 2, i / 16) - 32};
}

static weight with_k_scales(const uint8_t *b, int group, int value)
{
    const uint8_t *packed = b + 4;
    weight found = {.scale = half(b), .minimum_scale = half(b + 2), .value = value};

    if (group < 4) {
        found.subscale = packed[group] & 63;
        found.minimum = packed[group + 4] & 63;
    } else {
        found.subscale = packed[group + 4] % 16 + packed[group - 4] / 64 * 16;
        found.minimum = packed[group + 4] / 16 + packed[group] / 64 * 16;
    }
    return found;
}

static weight q4_k(const uint8_t *b, int i)
{
    return with_k_scales(b, i / 32, field(b + 16, 32, 4, i));
}

static weight q5_k(const uint8_t *b, int i)
{
    return with_k_scales(b, i / 32, field(b + 48, 32, 4, i) + 16 * field(b + 16, 32, 1, i));
}

static weight q6_k(const uint8_t *b, int i)
{
    return (weight){.scale = half(b + 208),
                    .subscale = (int8_t)b[192 + i / 16],
                    .value = field(b, 64, 4, i) + 16 * field(b + 128, 32, 2, i) - 32};
}

static weight iq4_xs(const uint8_t *b, int i)
{
    return (weight){.scale = half(b),
                    .value = iq4_value(field(b + 8, 16, 4, i)),
                    .subscale = bits(b + 4, i / 32 * 4, 4) + 16 * bits(b + 2, i / 32 * 2, 2) - 32};
}

static weight tq1_0(const uint8_t *b, int i)
{
    const int start = i < 160 ? 0 : i < 240 ? 160 : 240, run = i < 160 ? 32 : i < 240 ? 16 : 4;
    int fraction = b[start / 5 + (i - start) % run];

    for (int digit = 0; digit < (i - start) / run; digit++)
        fraction = fraction * 3 % 256;
    return (weight){.scale = half(b + 52), .subscale = 1, .value = fraction * 3 / 256 - 1};
}

static weight tq2_0(const uint8_t *b, int i)
{
    return (weight){.scale = half(b + 64), .subscale = 1, .value = field(b, 32, 2, i) - 1};
}

/* ---- Grids ---- */

#define ENTRY(e) e,
static const uint16_t iq1_grid[] = {IQ1_S_ENTRIES(ENTRY)};
static const uint16_t iq2_xxs_grid[] = {IQ2_XXS_ENTRIES(ENTRY)};
static const uint16_t iq2_xs_grid[] = {IQ2_XS_ENTRIES(ENTRY)};
static const uint16_t iq2_s_grid[] = {IQ2_S_ENTRIES(ENTRY)};
static const uint16_t iq3_xxs_grid[] = {IQ3_XXS_ENTRIES(ENTRY)};
static const uint16_t iq3_s_grid[] = {IQ3_S_ENTRIES(ENTRY)};

/* Seven signs are stored for eight weights. */
static int sign_of_eight(int seven, int i)
{
    return i % 8 < 7 ? seven >> i % 8 & 1 : __builtin_parity((unsigned)seven);
}

static weight iq1(float scale, int subscale, int index, int shift_down, int i)
{
    const int ternary = (iq1_grid[index] >> i % 8 * 2 & 3) - 1;
    return (weight){.scale = scale / 8,
                    .subscale = 2 * subscale + 1,
                    .value = 8 * ternary + (shift_down ? -1 : 1)};
}

static weight iq1_s(const uint8_t *b, int i)
{
    const uint8_t *group = &b[34 + i / 32 * 2];
    return iq1(half(b), bits(group, 12, 3), b[2 + i / 8] + 256 * bits(group, i / 8 % 4 * 3, 3),
               bits(group, 15, 1), i);
}

static weight iq1_m(const uint8_t *b, int i)
{
    const int scale = b[49] / 16 + b[51] / 16 * 0x10 + b[53] / 16 * 0x100 + b[55] / 16 * 0x1000;
    const int nibble = bits(b + 32, i / 8 * 4, 4);
    return iq1(half_value(scale), bits(b + 48, i / 64 * 16 + i / 16 % 4 * 3, 3),
               b[i / 8] + 256 * (nibble % 8), nibble / 8, i);
}

static weight iq2(const uint8_t *b, int subscale, int entry, int negative, int i)
{
    static const int values[] = {8, 25, 43};
    const int size = values[entry >> i % 8 * 2 & 3];
    return (weight){
        .scale = half(b) / 8, .subscale = 2 * subscale + 1, .value = negative ? -size : size};
}

static weight iq2_xxs(const uint8_t *b, int i)
{
    const uint8_t *group = &b[2 + i / 32 * 8];
    return iq2(b, group[7] / 16, iq2_xxs_grid[group[i / 8 % 4]],
               sign_of_eight(bits(group + 4, i / 8 % 4 * 7, 7), i), i);
}

static weight iq2_xs(const uint8_t *b, int i)
{
    const int stored = bits(b + 2, i / 8 * 16, 16);
    return iq2(b, bits(b + 66, i / 16 * 4, 4), iq2_xs_grid[stored % 512],
               sign_of_eight(stored / 512, i), i);
}

static weight iq2_s(const uint8_t *b, int i)
{
    const int index = b[2 + i / 8] + 256 * bits(b + 66, i / 8 * 2, 2);
    return iq2(b, bits(b + 74, i / 16 * 4, 4), iq2_s_grid[index], bits(b + 34, i, 1), i);
}

static weight iq3_xxs(const uint8_t *b, int i)
{
    const uint8_t *group = &b[66 + i / 32 * 4];
    const int level = iq3_xxs_grid[b[2 + i / 4]] >> i % 4 * 4 & 15,
              size = level < 7 ? 8 * level + 4 : 62;
    return (weight){.scale = half(b) / 4,
                    .subscale = group[3] / 16 * 2 + 1,
                    .value = sign_of_eight(bits(group, i / 8 % 4 * 7, 7), i) ? -size : size};
}

static weight iq3_s(const uint8_t *b, int i)
{
    const int index = b[2 + i / 4] + 256 * bits(b + 66, i / 4, 1);
    const int size = 2 * (iq3_s_grid[index] >> i % 4 * 4 & 15) + 1;
    return (weight){.scale = half(b),
                    .subscale = 2 * bits(b + 106, i / 32 * 4, 4) + 1,
                    .value = bits(b + 74, i, 1) ? -size : size};
}

/* ---- Planar formats and transposed floats, which have no blocks ---- */

static const uint8_t *stored_row(const void *data, const void *const *expert_data,
                                 size_t expert_stride, size_t expert, size_t offset)
{
    return (expert_data ? (const uint8_t *)expert_data[expert]
                        : (const uint8_t *)data + expert * expert_stride) +
           offset;
}

#define STORED_ROW(plane, row)                                                   \
    stored_row((plane).data, (plane).expert_data, (plane).expert_stride, expert, \
               (row) * (plane).row_stride)

/* Neighbouring rows share a word of zeros. */
static int zero_in_word(const cpumoe_matrix *m, const uint8_t *stored, int width, int place)
{
    uint32_t word;

    memcpy(&word, stored, sizeof word);
    for (int i = 0; m->zeros_borrow && i < 32; i += width)
        word += 1U << i;
    return (int)(((word >> place * width) + (m->zeros_less_one && !m->zeros_borrow)) %
                 (1U << width));
}

/* A byte is split about 128, so that the value fits in a signed one. */
static weight less_zero(float scale, int code, int zero, int width)
{
    if (width == 8)
        return (weight){.scale = scale, .offset = scale * (float)(128 - zero), .value = code - 128};
    return (weight){.scale = scale, .offset = scale * -(float)zero, .value = code};
}

static weight gptq_or_awq(const cpumoe_matrix *m, size_t expert, size_t row, int k)
{
    static const int awq_places[] = {0, 4, 1, 5, 2, 6, 3, 7};
    const int width = m->format == CPUMOE_GPTQ8 ? 8 : 4, per_word = 32 / width;
    const int place = m->format == CPUMOE_AWQ ? awq_places[row % 8] : (int)row % per_word;
    const size_t group = k / m->group_columns, word = row / per_word * 4;
    const int code = m->format == CPUMOE_AWQ ? bits(STORED_ROW(*m, k) + word, 4 * place, 4)
                                             : bits(STORED_ROW(*m, k / per_word) + 4 * row,
                                                    k % per_word * width, width);

    return less_zero(reference_load(STORED_ROW(m->group_scales, group), m->group_scale_format, row),
                     code, zero_in_word(m, STORED_ROW(m->group_zeros, group) + word, width, place),
                     width);
}

static weight fp8(int code, float group_scale)
{
    return (weight){.scale = code & 0x80 ? -unsigned_e4m3(code) : unsigned_e4m3(code),
                    .group_scale = group_scale};
}

static weight f8_e4m3(const uint8_t *b, int i)
{
    return fp8(b[i], 1);
}

static weight weight_without_block(const cpumoe_matrix *m, size_t expert, size_t row, int k)
{
    if (m->format == CPUMOE_GPTQ || m->format == CPUMOE_GPTQ8 || m->format == CPUMOE_AWQ)
        return gptq_or_awq(m, expert, row, k);
    if (m->transposed)
        return (weight){.scale = reference_load(STORED_ROW(*m, k), m->format, row)};

    const uint8_t *codes = STORED_ROW(*m, row);
    const uint8_t *scales =
        STORED_ROW(m->group_scales, m->format == CPUMOE_FP8 ? row / m->group_rows : row);
    if (m->format == CPUMOE_MXFP4_PLANAR)
        return (weight){.scale = ldexpf(1, scales[k / 32] - 128),
                        .value = twice_fp4(bits(codes, 4 * k, 4))};
    if (m->format == CPUMOE_NVFP4_PLANAR)
        return (weight){.scale = unsigned_e4m3(scales[k / 16]) / 2,
                        .value = twice_fp4(bits(codes, 4 * k, 4))};
    if (m->format == CPUMOE_MXFP8)
        return fp8(codes[k], reference_load(scales, CPUMOE_E8M0, k / 32));

    const size_t group = k / m->group_columns;
    const float scale = reference_load(scales, m->group_scale_format, group);
    if (m->format == CPUMOE_FP8)
        return fp8(codes[k], scale);
    if (m->format == CPUMOE_INT4)
        return (weight){.scale = scale, .value = bits(codes, 4 * k, 4) - 8};
    if (m->format == CPUMOE_INT8)
        return (weight){.scale = scale, .value = (int8_t)codes[k]};

    const int width = m->format == CPUMOE_UINT8 ? 8 : 4, per_word = 32 / width;
    const uint8_t *zeros = STORED_ROW(m->group_zeros, row / per_word) + 4 * group;
    return less_zero(scale, bits(codes, width * k, width),
                     zero_in_word(m, zeros, width, (int)row % per_word), width);
}

static const reference_format formats[] = {
    {CPUMOE_F32, f32, .step = 0},
    {CPUMOE_F16, f16, .step = 0},
    {CPUMOE_BF16, bf16, .step = 0},
    {CPUMOE_Q1_0, q1_0, .step = 32},
    {CPUMOE_Q2_0, q2_0, .step = 32},
    {CPUMOE_Q4_0, q4_0, .step = 32},
    {CPUMOE_Q4_1, q4_1, .step = 32, .has_offset = true},
    {CPUMOE_Q5_0, q5_0, .step = 32},
    {CPUMOE_Q5_1, q5_1, .step = 32, .has_offset = true},
    {CPUMOE_Q8_0, q8_0, .step = 32},
    {CPUMOE_IQ4_NL, iq4_nl, .step = 32},
    {CPUMOE_MXFP4, mxfp4, .step = 32},
    {CPUMOE_NVFP4, nvfp4, .step = 16},
    {CPUMOE_Q2_K, q2_k, .step = 256, .has_minimum = true, .scale_at = 80},
    {CPUMOE_Q3_K, q3_k, .step = 256, .scale_at = 108},
    {CPUMOE_Q4_K, q4_k, .step = 256, .has_minimum = true},
    {CPUMOE_Q5_K, q5_k, .step = 256, .has_minimum = true},
    {CPUMOE_Q6_K, q6_k, .step = 256, .scale_at = 208},
    {CPUMOE_IQ4_XS, iq4_xs, .step = 256},
    {CPUMOE_TQ1_0, tq1_0, .step = 256, .scale_at = 52},
    {CPUMOE_TQ2_0, tq2_0, .step = 256, .scale_at = 64},
    {CPUMOE_IQ1_S, iq1_s, .step = 256},
    {CPUMOE_IQ1_M, iq1_m, .step = 256, .scale_at = 48},
    {CPUMOE_IQ2_XXS, iq2_xxs, .step = 256},
    {CPUMOE_IQ2_XS, iq2_xs, .step = 256},
    {CPUMOE_IQ2_S, iq2_s, .step = 256},
    {CPUMOE_IQ3_XXS, iq3_xxs, .step = 256},
    {CPUMOE_IQ3_S, iq3_s, .step = 256},
    {CPUMOE_MXFP4_PLANAR, .step = 32},
    {CPUMOE_NVFP4_PLANAR, .step = 16},
    {CPUMOE_INT4, .step = 32},
    {CPUMOE_GPTQ, .step = 32, .has_offset = true},
    {CPUMOE_UINT4, .step = 32, .has_offset = true},
    {CPUMOE_INT8, .step = 32},
    {CPUMOE_UINT8, .step = 32, .has_offset = true},
    {CPUMOE_GPTQ8, .step = 32, .has_offset = true},
    {CPUMOE_AWQ, .step = 32, .has_offset = true},
    {CPUMOE_FP8, .has_group_scale = true},
    {CPUMOE_MXFP8, .has_group_scale = true},
    {CPUMOE_F8_E4M3, f8_e4m3, .has_group_scale = true},
};

const reference_format *reference_format_of(cpumoe_format format)
{
    for (size_t i = 0; i < sizeof formats / sizeof formats[0]; i++)
        if (formats[i].format == format)
            return &formats[i];
    return NULL;
}

void reference_decode_row(const cpumoe_matrix *matrix, size_t expert, size_t row,
                          reference_weight *weights)
{
    const cpumoe_format_info *sizes = cpumoe_format_describe(matrix->format);
    const reference_format *format = reference_format_of(matrix->format);

    if (!format->decode || matrix->transposed) {
        for (size_t k = 0; k < matrix->columns; k++)
            weights[k] = weight_without_block(matrix, expert, row, (int)k);
        return;
    }

    const uint8_t *block = STORED_ROW(*matrix, row);
    for (size_t first = 0; first < matrix->columns;
         first += sizes->block_weights, block += sizes->block_bytes)
        for (size_t i = 0; i < sizes->block_weights; i++)
            weights[first + i] = format->decode(block, (int)i);
}

float reference_weight_value(const reference_format *format, reference_weight w)
{
    if (!format->step)
        return format->has_group_scale ? w.scale * w.group_scale : w.scale;
    if (format->step < 256)
        return format->has_offset ? w.scale * (float)w.value + w.offset : w.scale * (float)w.value;

    const float product = w.scale * (float)w.subscale * (float)w.value;
    return format->has_minimum ? product - w.minimum_scale * (float)w.minimum : product;
}
