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

static inline bool is_fp8_format(cpumoe_format format)
{
    return format == CPUMOE_FP8 || format == CPUMOE_MXFP8 || format == CPUMOE_F8_E4M3;
}

static inline size_t float_bytes(cpumoe_format format)
{
    return format == CPUMOE_F32 ? 4 : 2;
}

static inline size_t row_bytes(const cpumoe_format_info *format, size_t columns)
{
    return columns / format->block_weights * format->block_bytes;
}
