/* The one list of formats. Kernels, tables and checks are all generated from its lines:
 *
 *     X(NAME, name, weights in a block, bytes in a block, fields of a plane_layout...)
 *
 * NAME is that of the constant CPUMOE_NAME, and `name` that of the decoder. Only the last three
 * families have the fields, which format.h explains. A family's kernels are compiled together,
 * once for each rung that improves on them. docs/extending.md says how to add a line. */
#pragma once

#define FLOAT_FORMATS(X) \
    X(F32, f32, 1, 4)    \
    X(F16, f16, 1, 2)    \
    X(BF16, bf16, 1, 2)

/* Small blocks, with a float scale for every 16 to 128 weights. */
#define SMALL_FORMATS(X)      \
    X(Q1_0, q1_0, 128, 18)    \
    X(Q2_0, q2_0, 64, 18)     \
    X(Q4_0, q4_0, 32, 18)     \
    X(Q4_1, q4_1, 32, 20)     \
    X(Q5_0, q5_0, 32, 22)     \
    X(Q5_1, q5_1, 32, 24)     \
    X(Q8_0, q8_0, 32, 34)     \
    X(IQ4_NL, iq4_nl, 32, 18) \
    X(MXFP4, mxfp4, 32, 17)   \
    X(NVFP4, nvfp4, 64, 36)

/* Large blocks: 256 weights with one float scale. Most also have integer subscales. */
#define LARGE_FORMATS(X)        \
    X(Q2_K, q2_k, 256, 84)      \
    X(Q3_K, q3_k, 256, 110)     \
    X(Q4_K, q4_k, 256, 144)     \
    X(Q5_K, q5_k, 256, 176)     \
    X(Q6_K, q6_k, 256, 210)     \
    X(IQ4_XS, iq4_xs, 256, 136) \
    X(TQ1_0, tq1_0, 256, 54)    \
    X(TQ2_0, tq2_0, 256, 66)

/* Large blocks that store indices into a grid: a table whose entries are several weights each. */
#define GRID_FORMATS(X)          \
    X(IQ1_S, iq1_s, 256, 50)     \
    X(IQ1_M, iq1_m, 256, 56)     \
    X(IQ2_XXS, iq2_xxs, 256, 66) \
    X(IQ2_XS, iq2_xs, 256, 74)   \
    X(IQ2_S, iq2_s, 256, 82)     \
    X(IQ3_XXS, iq3_xxs, 256, 98) \
    X(IQ3_S, iq3_s, 256, 110)

/* Quantized formats whose scales, and zeros if they have any, lie in planes of their own. */
#define PLANAR_FORMATS(X)                                                           \
    X(MXFP4_PLANAR, mxfp4_planar, 32, 16, .scales = SCALES_E8M0, .scale_group = 32) \
    X(NVFP4_PLANAR, nvfp4_planar, 32, 16, .scales = SCALES_E4M3, .scale_group = 16) \
    X(INT4, int4, 32, 16, .scales = SCALES_FLOAT)                                   \
    X(UINT4, uint4, 32, 16, .scales = SCALES_FLOAT, .zero_bits = 4)                 \
    X(INT8, int8, 32, 32, .scales = SCALES_FLOAT)                                   \
    X(UINT8, uint8, 32, 32, .scales = SCALES_FLOAT, .zero_bits = 8)

/* The same, but stored with the rows side by side. */
#define TRANSPOSED_FORMATS(X)                                                              \
    X(GPTQ, gptq, 32, 16, .scales = SCALES_FLOAT, .zero_bits = 4, .order = WORD_PER_ROW)   \
    X(GPTQ8, gptq8, 32, 32, .scales = SCALES_FLOAT, .zero_bits = 8, .order = WORD_PER_ROW) \
    X(AWQ, awq, 32, 16, .scales = SCALES_FLOAT, .zero_bits = 4, .order = NIBBLE_PER_ROW)

/* E4M3 bytes, which are multiplied as floats. They have kernels of their own, and no decoders. */
#define FP8_FORMATS(X)                                                                 \
    X(FP8, fp8, 1, 1, .scales = SCALES_FLOAT, .spans_rows = true, .may_be_e8m0 = true) \
    X(MXFP8, mxfp8, 32, 32, .scales = SCALES_E8M0, .scale_group = 32)                  \
    X(F8_E4M3, f8_e4m3, 1, 1, .scales = SCALES_NONE)

/* The quantized formats that are stored row by row. */
#define ROW_MAJOR_FORMATS(X) SMALL_FORMATS(X) LARGE_FORMATS(X) GRID_FORMATS(X) PLANAR_FORMATS(X)
#define ALL_FORMATS(X) FLOAT_FORMATS(X) ROW_MAJOR_FORMATS(X) TRANSPOSED_FORMATS(X) FP8_FORMATS(X)

/* A format's place in the list. It indexes tables, and has no other meaning. */
typedef enum {
#define X(NAME, ...) FORMAT_##NAME,
    ALL_FORMATS(X)
#undef X
        FORMAT_COUNT
} format_index;
