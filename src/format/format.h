/* Facts about formats. */
#pragma once

#include "format/list.h"

#include <cpumoe/cpumoe.h>

enum { LONGEST_SIDE = 1 << 24, MOST_EXPERTS = 1 << 16 };

/* FORMAT_COUNT for a format that we lack. */
format_index cm_format_index(cpumoe_format format);

static inline bool is_float_format(cpumoe_format format)
{
    return format == CPUMOE_F32 || format == CPUMOE_F16 || format == CPUMOE_BF16;
}

static inline size_t float_bytes(cpumoe_format format)
{
    return format == CPUMOE_F32 ? 4 : 2;
}

static inline size_t row_bytes(const cpumoe_format_info *format, size_t columns)
{
    return columns / format->block_weights * format->block_bytes;
}

/* These two need a matrix whose strides are filled in. */
static inline const uint8_t *row_address(const cpumoe_matrix *weights, size_t expert, size_t row)
{
    const uint8_t *first = weights->expert_data
                               ? weights->expert_data[expert]
                               : (const uint8_t *)weights->data + expert * weights->expert_stride;
    return first + row * weights->row_stride;
}

/* The bytes from the start of one row to the end of the `rows`th. */
static inline size_t rows_span(const cpumoe_matrix *weights, size_t rows)
{
    return (rows - 1) * weights->row_stride +
           row_bytes(cpumoe_format_describe(weights->format), weights->columns);
}
