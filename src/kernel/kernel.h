/* The contract between kernels and the code around them.
 *
 * Kernels are pure: no state, threads or allocation, and under 64 KiB of stack. They expect the
 * float mode of base/float_mode.h. Edges and scaling are handled once, in layer/matrix.c. */
#pragma once

#include "format/list.h"

#include <cpumoe/cpumoe.h>

enum {
    GROUP = 32,         /* weights that a decoder hands over at a time */
    BLOCK = 256,        /* inputs in an input_block */
    WIDEST_TILE = 16,   /* every kernel's tile_rows divides this, but for AWQ's */
    WIDEST_STRIP = 128, /* which divides this */
    FLOAT_PADDING = 32, /* rows of floats are padded with zeros to a multiple of this */
    MOST_TOKENS = 48,   /* in one product, unless they are packed */
    MOST_ROWS = 2048    /* in one product */
};

enum { PACK_TOKENS = 16, MOST_PACKED_TOKENS = 128 }; /* in a pack, and in one product */

/* ---- Inputs ---- */

/* 256 activations, quantized and laid out for one format on one rung. */
typedef struct {
    int8_t codes[BLOCK];
    /* One for each run: where `dot` starts so that the bias of the weights' codes cancels. */
    uint32_t seeds[32];
    float scales[8]; /* one for each group, or the first alone for the block */
    union {          /* of the codes, for formats with a minimum or an offset */
        int16_t sums[16];
        float group_sums[8];
    };
} input_block;

typedef enum {
    INPUT_F32,
    INPUT_BF16,
    INPUT_F16,    /* divided by a power of two, which follows the padded row as a float */
    INPUT_GROUPS, /* input_blocks with a scale for each group */
    INPUT_BLOCKS, /* input_blocks by the Q8_K rule */
    INPUT_KINDS
} input_kind;

/* How a kernel wants a token's row. Equal layouts have equal bytes. */
typedef struct {
    uint8_t kind;
    uint8_t interleave; /* n: of every 4n inputs, number n * i + j stands at 4 * j + i */
    uint8_t bias;
    uint8_t run;       /* words of codes for each seed: 2, 4 or 8 */
    uint8_t paired;    /* seeds are two int16, as with PAIRED_DOT */
    uint8_t sum_every; /* codes in each sum: 16, 32, or 0 for no sums */
    uint8_t packed;    /* the kernel takes packs of such rows */
} input_layout;

/* A pack is the rows of up to PACK_TOKENS tokens, merged in the order in which AMX loads them. It
 * takes the room of those rows, but a kernel may read as far as if it were full. One token of
 * floats needs no packing: its row is its pack, and nothing past it is read. */
typedef void (*packer)(void *pack, const void *const *rows, size_t tokens, size_t columns);

/* ---- Products ---- */

/* A planar format's scales and zeros, from the product's first row on. */
typedef struct {
    const uint8_t *scales, *zeros;
    size_t scale_stride, zero_stride;
    const uint8_t *scales_end;               /* a kernel may read all that lies before it */
    const uint8_t *next_scales, *next_zeros; /* only prefetched */
    cpumoe_format scale_format;
    uint8_t column_shift, row_shift;     /* a group's sides, as powers of two */
    uint32_t add_to_words, add_to_zeros; /* GPTQ version 1: to a word of zeros, then to each */
    size_t rows_before,
        zeros_before; /* the first row's place in its group, and in its word of zeros */
} group_planes;

/* output[token * output_stride + row] = weights[row] . inputs[token]
 *
 * A kernel reads no byte outside the rows, and writes only these outputs. Each output depends on
 * its row and token alone. */
typedef struct {
    const uint8_t *weights;
    size_t row_stride;         /* between the rows as stored; may be zero unless transposed */
    size_t rows;               /* a multiple of tile_rows, up to MOST_ROWS */
    size_t columns;            /* whole blocks */
    const uint8_t *next;       /* the weights of the product that will follow; only prefetched */
    size_t next_bytes;         /* its rows times its row_stride */
    const void *const *inputs; /* rows, or packs of which only the last may be short */
    size_t tokens;             /* 1 to MOST_TOKENS, or to MOST_PACKED_TOKENS */
    float *output;
    size_t output_stride; /* in floats */
    const group_planes *planes;
    bool adjacent; /* the walk to prefer: see streams.h. Never for a planar format */
} product;

typedef struct product_kernel {
    void (*run)(const product *job);
    input_layout layout;
    uint8_t tile_rows;
    uint8_t rung;          /* the one that it was compiled for */
    uint8_t fewest_tokens; /* below this, the kernel that it replaced is faster */
} product_kernel;

/* ---- Rows ---- */

/* The fields of cpumoe_layer that say how gate and up are combined. */
typedef struct {
    cpumoe_activation function;
    float clamp, alpha, gate_cap, up_cap;
    bool clamp_after;
} activation_rule;

/* `clamp` is the layer's clamp or its shared_clamp. */
static inline activation_rule activation_rule_of(const cpumoe_layer *layer, float clamp)
{
    const bool situ = layer->activation == CPUMOE_SITU;

    return (activation_rule){.function = layer->activation,
                             .clamp = clamp,
                             .alpha = layer->swiglu_alpha != 0 ? layer->swiglu_alpha : 1.702F,
                             .gate_cap = situ ? layer->gate_cap : 0,
                             .up_cap = situ ? layer->up_cap : 0,
                             .clamp_after = layer->clamp_after};
}

/* Work on one row of floats. All but the probes give the same bytes on every rung. */
typedef struct {
    /* Conversions of exactly `count` values. `narrow` writes every NaN as the same one. */
    void (*widen)(float *to, const void *from, cpumoe_format format, size_t count);
    void (*narrow)(void *to, cpumoe_format format, const float *from, size_t count);
    bool (*all_finite)(const float *values, size_t count);

    /* These take whole multiples of WIDEST_TILE, so buffers are padded. */
    void (*scale_and_shift)(float *values, float scale, const float *shift, size_t count);
    void (*add_scaled)(float *sums, const float *values, float scale, size_t count);
    /* to = f(argument) * factor, where `factor` may be NULL. */
    void (*activate)(float *to, const float *argument, const float *factor, size_t count,
                     const activation_rule *rule);
    /* values = cap * tanh(values / cap) */
    void (*cap)(float *values, size_t count, float cap);
    /* Softmax gives exp(logit - largest), and leaves the division to the caller. */
    void (*score)(float *to, const float *logits, size_t count, cpumoe_scoring scoring,
                  float largest);
} row_kernels;

typedef struct {
    /* Writes up to input_bytes(layout, count) bytes. For INPUT_F32, `to` may be `values`. */
    void (*prepare)(void *to, const float *values, size_t count, input_layout layout);
    void (*quantize_q8_k)(void *blocks, const float *values, size_t count);
} quantizers;

static inline size_t input_bytes(input_layout layout, size_t columns)
{
    size_t padded = (columns + FLOAT_PADDING - 1) / FLOAT_PADDING * FLOAT_PADDING;
    /* The extra line keeps rows whose length is a power of two out of each other's cache sets. */
    if (layout.kind == INPUT_F32)
        return 4 * padded + 64;
    if (layout.kind == INPUT_BF16 || layout.kind == INPUT_F16)
        return 2 * padded + 64;
    return (columns + BLOCK - 1) / BLOCK * sizeof(input_block);
}

/* ---- Probes ---- */

enum { READ_STYLES = 4 };

typedef struct {
    /* Reads all of `memory`, a multiple of 4 KiB, in one of READ_STYLES ways. */
    void (*read)(const uint8_t *memory, size_t bytes, int style);
    /* Each runs its multiply-add flat out, and returns the number of operations done. */
    double (*int8_peak)(size_t rounds);
    double (*f32_peak)(size_t rounds);
    double (*bf16_peak)(size_t rounds);
} probes;

/* ---- The table ---- */

/* Filled from the lowest rung up: each unit overwrites what it improves. */
typedef struct {
    product_kernel products[FORMAT_COUNT];
    product_kernel few_tokens[FORMAT_COUNT];  /* see fewest_tokens */
    product_kernel exact[FLOAT_FORMAT_COUNT]; /* unfused, for routers */
    product_kernel exact_fp8;
    product_kernel transposed[FLOAT_FORMAT_COUNT];
    row_kernels rows;
    quantizers quantize;
    packer pack[INPUT_KINDS];
    probes probe;
} kernel_table;
