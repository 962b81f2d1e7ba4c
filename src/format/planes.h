/* The planes that a matrix's bytes lie in: codes, and in planar formats scales and zeros. */
#pragma once

#include "base/sizes.h"
#include "format/format.h"

typedef enum { CODES, SCALES, ZEROS, PLANE_KINDS } plane_kind;

/* What a plane holds for one expert: rows as they are stored. None if the format lacks it. */
typedef struct {
    size_t rows, row_bytes;
} extent;

static inline bool is_planar(cpumoe_format format)
{
    return format >= CPUMOE_MXFP4_PLANAR;
}

/* Of the formats with a byte for a scale: the columns that share it. Else 0. */
static inline size_t columns_per_scale_byte(cpumoe_format format)
{
    if (format == CPUMOE_NVFP4_PLANAR)
        return 16;
    return format == CPUMOE_MXFP4_PLANAR || format == CPUMOE_MXFP8 ? 32 : 0;
}

/* The other planar formats have a choice of groups, and of the scales' type. */
static inline bool has_float_scales(cpumoe_format format)
{
    return is_planar(format) && !columns_per_scale_byte(format);
}

static inline size_t scale_bytes(cpumoe_format stored)
{
    return stored == CPUMOE_E8M0 ? 1 : float_bytes(stored);
}

/* The width of a format's zeros, which is that of its codes. 0 if it has none. */
static inline size_t zero_bits(cpumoe_format format)
{
    if (format == CPUMOE_UINT4 || format == CPUMOE_GPTQ || format == CPUMOE_AWQ)
        return 4;
    return format == CPUMOE_UINT8 || format == CPUMOE_GPTQ8 ? 8 : 0;
}

/* A word with 1 in each field of 4 or 8 bits. */
static inline uint32_t ones_in_word(size_t bits)
{
    return bits == 4 ? 0x11111111 : 0x01010101;
}

static inline bool is_gptq(cpumoe_format format)
{
    return format == CPUMOE_GPTQ || format == CPUMOE_GPTQ8;
}

static inline bool is_always_transposed(cpumoe_format format)
{
    return is_gptq(format) || format == CPUMOE_AWQ;
}

/* A transposed matrix can't have fewer rows than its widest kernel takes at a time. */
static inline size_t fewest_transposed_rows(cpumoe_format format)
{
    return format == CPUMOE_AWQ ? 128 : 16;
}

/* The rest needs a matrix with its defaults filled in, as models and cm_bind_matrix give. */

static inline extent codes_extent(const cpumoe_matrix *of)
{
    if (!of->transposed)
        return (extent){of->rows, row_bytes(cpumoe_format_describe(of->format), of->columns)};
    if (is_gptq(of->format))
        return (extent){of->columns * zero_bits(of->format) / 32, 4 * of->rows};
    return (extent){of->columns, of->format == CPUMOE_AWQ ? 4 * divide_up(of->rows, 8)
                                                          : float_bytes(of->format) * of->rows};
}

static inline extent plane_extent(const cpumoe_matrix *of, plane_kind kind)
{
    if (kind == CODES)
        return codes_extent(of);
    if (!is_planar(of->format) || (kind == ZEROS && !zero_bits(of->format)))
        return (extent){0, 0};
    if (!has_float_scales(of->format))
        return (extent){of->rows, of->columns / columns_per_scale_byte(of->format)};

    const size_t groups = divide_up(of->columns, of->group_columns);
    if (kind == ZEROS) {
        const size_t words = divide_up(of->rows * zero_bits(of->format), 32);
        return of->transposed ? (extent){groups, 4 * words} : (extent){words, 4 * groups};
    }

    const size_t each = scale_bytes(of->group_scale_format);
    return of->transposed ? (extent){groups, each * of->rows}
                          : (extent){divide_up(of->rows, of->group_rows), each * groups};
}

static inline cpumoe_plane plane_of(const cpumoe_matrix *of, plane_kind kind)
{
    if (kind == CODES)
        return (cpumoe_plane){of->data, of->row_stride, of->expert_stride, of->expert_data};
    return kind == SCALES ? of->group_scales : of->group_zeros;
}

static inline void set_plane(cpumoe_matrix *of, plane_kind kind, cpumoe_plane plane)
{
    if (kind == CODES) {
        of->data = plane.data;
        of->row_stride = plane.row_stride;
        of->expert_stride = plane.expert_stride;
        of->expert_data = plane.expert_data;
    } else {
        *(kind == SCALES ? &of->group_scales : &of->group_zeros) = plane;
    }
}

/* Of a row as it is stored. */
static inline const uint8_t *row_address(cpumoe_plane plane, size_t expert, size_t row)
{
    const uint8_t *first = plane.expert_data
                               ? plane.expert_data[expert]
                               : (const uint8_t *)plane.data + expert * plane.expert_stride;
    return first + row * plane.row_stride;
}

/* The bytes from the start of the first row to the end of the last. */
static inline size_t span_of(cpumoe_plane plane, extent held)
{
    return held.rows ? (held.rows - 1) * plane.row_stride + held.row_bytes : 0;
}

/* Of one expert, in all planes. 0 for NULL. */
static inline size_t matrix_bytes(const cpumoe_matrix *of)
{
    size_t bytes = 0;

    for (plane_kind kind = CODES; of && kind < PLANE_KINDS; kind++)
        bytes += plane_extent(of, kind).rows * plane_extent(of, kind).row_bytes;
    return bytes;
}
