/* The formats that keep everything in their blocks: floats, and those of GGUF. Each has a function
 * that gives weight `i` of the block at `b`, written straight from its specification, and a row in
 * the table at the end. */
#include "reference/formats.h"

#include "format/grid_entries.h"

/* ---- Floats ---- */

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

static weight f8_e4m3(const uint8_t *b, int i)
{
    return fp8_weight(b[i], 1);
}

/* ---- Small blocks ---- */

/* Field `i`, of `width` bits, in GGUF's usual packing. The bytes come in runs of `run`. A run holds
 * its first fields in the lowest bits of its bytes, the next ones in the bits above, and so on.
 * With runs of 16 and a width of 4:
 *
 *                     byte 0   byte 1         byte 15   byte 16
 *     low nibble        0        1      ...     15        32
 *     high nibble      16       17      ...     31        48 */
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

/* Q4_K and Q5_K pack a 6-bit subscale and minimum for each of their eight groups in 12 bytes. */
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

/* A byte holds up to five digits in base 3, as a fraction of 256. The bytes come in three runs. */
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

/* Whether weight `i` is negative. Of every eight signs, seven are stored. The eighth makes the
 * number of negative weights even. */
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

/* ---- The table ---- */

const reference_format reference_block_formats[] = {
    {CPUMOE_F32, f32, .step = 0},
    {CPUMOE_F16, f16, .step = 0},
    {CPUMOE_BF16, bf16, .step = 0},
    {CPUMOE_F8_E4M3, f8_e4m3, .has_group_scale = true},
    {CPUMOE_Q1_0, q1_0, .step = 32},
    {CPUMOE_Q2_0, q2_0, .step = 32},
    {CPUMOE_Q4_0, q4_0, .step = 32},
    {CPUMOE_Q4_1, q4_1, .step = 32, .has_offset = true, .middle = 7.5F},
    {CPUMOE_Q5_0, q5_0, .step = 32},
    {CPUMOE_Q5_1, q5_1, .step = 32, .has_offset = true, .middle = 15.5F},
    {CPUMOE_Q8_0, q8_0, .step = 32},
    {CPUMOE_IQ4_NL, iq4_nl, .step = 32},
    {CPUMOE_MXFP4, mxfp4, .step = 32, .scale_is = ONE_E8M0},
    {CPUMOE_NVFP4, nvfp4, .step = 16, .scale_is = FOUR_E4M3},
    {CPUMOE_Q2_K, q2_k, .step = 256, .has_minimum = true, .scale_at = 80, .middle = 1.5F},
    {CPUMOE_Q3_K, q3_k, .step = 256, .scale_at = 108},
    {CPUMOE_Q4_K, q4_k, .step = 256, .has_minimum = true, .middle = 7.5F},
    {CPUMOE_Q5_K, q5_k, .step = 256, .has_minimum = true, .middle = 15.5F},
    {CPUMOE_Q6_K, q6_k, .step = 256, .scale_at = 208},
    {CPUMOE_IQ4_XS, iq4_xs, .step = 256},
    {CPUMOE_TQ1_0, tq1_0, .step = 256, .scale_at = 52},
    {CPUMOE_TQ2_0, tq2_0, .step = 256, .scale_at = 64},
    {CPUMOE_IQ1_S, iq1_s, .step = 256},
    {CPUMOE_IQ1_M, iq1_m, .step = 256, .scale_at = 48, .scale_is = FP16_IN_NIBBLES},
    {CPUMOE_IQ2_XXS, iq2_xxs, .step = 256},
    {CPUMOE_IQ2_XS, iq2_xs, .step = 256},
    {CPUMOE_IQ2_S, iq2_s, .step = 256},
    {CPUMOE_IQ3_XXS, iq3_xxs, .step = 256},
    {CPUMOE_IQ3_S, iq3_s, .step = 256},
    {0},
};
