/* What the list of formats says about each format, as functions of its public number. */
#pragma once

#include "format/list.h"

#include <cpumoe/cpumoe.h>

/* The limits on a matrix: its rows or columns, and its experts. */
enum { LONGEST_SIDE = 1 << 24, MOST_EXPERTS = 1 << 16 };

/* What a format's plane of scales holds. A format that has such a plane is called planar. */
typedef enum {
    SCALES_NONE,  /* there is no plane: any scales are inside the blocks */
    SCALES_FLOAT, /* F32, F16 or BF16. Each matrix chooses the type and the scale group's size */
    SCALES_E8M0,  /* a byte each: 2^(byte - 127) */
    SCALES_E4M3   /* a byte each: a small float */
} scale_kind;

/* How a format's codes are ordered in memory. The last two orders are transposed. */
typedef enum {
    ROW_BY_ROW,
    WORD_PER_ROW,  /* as in GPTQ: one 32-bit word of every row, then the next word of every row */
    NIBBLE_PER_ROW /* as in AWQ: one code of every row, then the next code of every row */
} code_order;

/* The last columns of a line in the list. Those that a line leaves out are zero. */
typedef struct {
    uint8_t scales;      /* a scale_kind */
    uint8_t scale_group; /* where a scale is a byte, the weights that share it: 16 or 32 */
    uint8_t zero_bits;   /* of the zero beside each float scale: as of a code, or 0 for no zeros */
    uint8_t order;       /* a code_order */
    bool spans_rows;     /* a scale group may cover several rows: the matrix's `group_rows` */
    bool may_be_e8m0;    /* a matrix may also choose E8M0 as the type of its float scales */
} plane_layout;

static inline plane_layout plane_layout_of(cpumoe_format format)
{
    switch (format) {
#define X(NAME, name, weights, bytes, ...) \
    case CPUMOE_##NAME: return (plane_layout){__VA_ARGS__};
        PLANAR_FORMATS(X)
        TRANSPOSED_FORMATS(X)
        FP8_FORMATS(X)
#undef X
    default: return (plane_layout){0};
    }
}

/* Returns FORMAT_COUNT for a format that we lack. */
format_index cm_format_index(cpumoe_format format);

#define IS_FORMAT_OR(NAME, ...) format == CPUMOE_##NAME ||

static inline bool is_float_format(cpumoe_format format)
{
    return FLOAT_FORMATS(IS_FORMAT_OR) false;
}

static inline bool is_fp8_format(cpumoe_format format)
{
    return FP8_FORMATS(IS_FORMAT_OR) false;
}

#undef IS_FORMAT_OR

/* The size of one value in a float format. */
static inline size_t float_bytes(cpumoe_format format)
{
    return format == CPUMOE_F32 ? 4 : 2;
}

static inline size_t row_bytes(const cpumoe_format_info *format, size_t columns)
{
    return columns / format->block_weights * format->block_bytes;
}
