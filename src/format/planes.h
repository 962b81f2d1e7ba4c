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

static inline bool has_float_scales(cpumoe_format format)
{
    return format == CPUMOE_INT4 || format == CPUMOE_GPTQ || format == CPUMOE_FP8;
}

/* The rest needs a matrix with its defaults filled in, as models and cm_bind_matrix give. */

static inline extent plane_extent(const cpumoe_matrix *of, plane_kind kind)
{
    if (kind == CODES && of->transposed)
        return of->format == CPUMOE_GPTQ
                   ? (extent){of->columns / 8, 4 * of->rows}
                   : (extent){of->columns, float_bytes(of->format) * of->rows};
    if (kind == CODES)
        return (extent){of->rows, row_bytes(cpumoe_format_describe(of->format), of->columns)};
    if (!is_planar(of->format) || (kind == ZEROS && of->format != CPUMOE_GPTQ))
        return (extent){0, 0};
    if (!has_float_scales(of->format))
        return (extent){of->rows, of->columns / (of->format == CPUMOE_MXFP4_PLANAR ? 32 : 16)};

    const size_t groups = divide_up(of->columns, of->group_columns);
    const size_t each = float_bytes(of->group_scale_format);
    if (of->transposed)
        return (extent){groups, kind == ZEROS ? of->rows / 2 : each * of->rows};
    return (extent){divide_up(of->rows, of->group_rows), each * groups};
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
