/* The contract between the kernels and the code that calls them.
 *
 * A kernel is a pure function. It has no state, starts no threads, allocates nothing, and uses
 * under 64 KiB of stack. It expects the floating-point mode of base/float_mode.h. Rows that don't
 * fill a tile, and an expert's scale and bias, are not its concern: layer/slab.c sees to those for
 * all. */
#pragma once

#include "format/list.h"

#include <cpumoe/cpumoe.h>

enum {
    GROUP = 32,         /* weights that a decoder hands over at a time */
    BLOCK = 256,        /* inputs in an input_block */
    WIDEST_TILE = 16,   /* every kernel's tile_rows divides this, except for AWQ's, */
    WIDEST_STRIP = 128, /* which divides this instead */
    FLOAT_PADDING = 32, /* rows of floats are padded with zeros to a multiple of this */
    MOST_TOKENS = 48,   /* in one product, unless they come in packs */
    MOST_ROWS = 2048    /* in one product */
};

/* AMX takes its tokens in packs: see `packer`. */
enum { PACK_TOKENS = 16, MOST_PACKED_TOKENS = 128 };

/* With this many tokens, arithmetic takes far longer than reading, unless it is on AMX. Adjacent
 * rows are then the better walk on any CPU, as their outputs need no reordering. */
enum { TOKENS_THAT_HIDE_READING = 12 };

/* ---- Inputs ---- */

/* 256 of a token's activations, quantized to bytes, and laid out for one format on one rung. */
typedef struct {
    int8_t codes[BLOCK];
    /* Weights' codes are their values plus a bias, so a dot is too large by the bias times the sum
     * of the inputs. For each run (see scheme.h) this has minus that, for the dot to start from. */
    uint32_t dot_starts[32];
    float scales[8]; /* one for each group, or only the first, for the whole block */
    union {          /* sums of the codes, for weights that have minimums or an offset */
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

/* How a kernel wants a token's row. Kernels with equal layouts can share one prepared row.
 *
 * Some formats are quickest to decode out of order. The inputs are then put in the same order,
 * once, which is the interleave. With an interleave of n, each 4 * n inputs are dealt out to n
 * words:
 *
 *     in order        0 1 2 3    4 5 6 7
 *     interleave 2    0 2 4 6    1 3 5 7 */
typedef struct {
    uint8_t kind;       /* an input_kind */
    uint8_t interleave; /* 2, 4, 8, or 0 for none */
    uint8_t bias;       /* of the weights' codes */
    uint8_t run;        /* words of codes for each dot start: 2, 4 or 8 */
    uint8_t paired;     /* a dot start is two int16, for PAIRED_DOT */
    uint8_t sum_every;  /* codes in each sum: 16, 32, or 0 for no sums */
    uint8_t packed;     /* the kernel takes packs of such rows */
} input_layout;

/* Makes a pack: the rows of up to PACK_TOKENS tokens, merged in the order in which AMX loads them.
 * A pack is as large as its rows together, but a kernel may read on as far as a full one would go.
 * One token of floats is the exception. Its row serves as its pack, and nothing past it is read. */
typedef void (*packer)(void *pack, const void *const *rows, size_t tokens, size_t columns);

/* ---- Products ---- */

/* Where a planar format's scales and zeros are, from the product's first row on. The weights that
 * share a scale are a scale group. */
typedef struct {
    const uint8_t *scales, *zeros;
    size_t scale_stride, zero_stride;
    const uint8_t *scales_end;               /* a kernel may read all that lies before it */
    const uint8_t *next_scales, *next_zeros; /* only prefetched */
    cpumoe_format scale_format;
    uint8_t column_shift, row_shift;     /* log2 of a scale group's width and height */
    uint32_t add_to_words, add_to_zeros; /* GPTQ v1 stores zeros too small by these */
    size_t rows_before;  /* the rows of its scale group that precede the first row */
    size_t zeros_before; /* likewise, in its word of zeros */
} scale_planes;

/* output[token * output_stride + row] = weights[row] . inputs[token]
 *
 * These are a kernel's arguments. It reads no byte outside the rows, and writes only these outputs.
 * An output depends on its own row and token, and on nothing else about the call. */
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
    const scale_planes *planes;
    bool adjacent; /* the walk to prefer: see walk.h. Never for a planar format */
} product;

typedef struct product_kernel {
    void (*run)(const product *args);
    input_layout layout;
    uint8_t tile_rows;
    uint8_t rung;          /* that it was compiled for */
    uint8_t fewest_tokens; /* below this, the table's `few_tokens` kernel is faster */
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

/* Functions of one row of floats. They give the same bytes on every rung. */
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

/* Every kernel that a context uses. It is filled from the lowest rung up, and each unit overwrites
 * the entries that it improves. */
typedef struct {
    product_kernel products[FORMAT_COUNT];
    product_kernel few_tokens[FORMAT_COUNT]; /* see fewest_tokens */
    product_kernel exact[FORMAT_COUNT];      /* floats without FMA, for routers */
    product_kernel exact_fp8;
    product_kernel transposed[FORMAT_COUNT];
    row_kernels rows;
    quantizers quantize;
    packer pack[INPUT_KINDS];
    probes probe;
} kernel_table;
