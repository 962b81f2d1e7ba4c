/* The sizes and addresses of the planes that a matrix's bytes lie in.
 *
 * Every matrix has a plane of codes, which are its weights as stored. A planar format adds a plane
 * of scales, and perhaps one of zeros. Each plane is a series of stored rows. These are the
 * matrix's own rows unless it is transposed:
 *
 *             row by row                            transposed
 *     CODES   a stored row for each row             one for each column, or each word of columns
 *     SCALES  one for each `group_rows` rows        one for each scale group
 *     ZEROS   one for each word's worth of rows     one for each scale group
 *
 * docs/formats.md has each format's shapes. */
#pragma once

#include "base/sizes.h"
#include "format/format.h"

typedef enum { CODES, SCALES, ZEROS, PLANE_KINDS } plane_kind;

/* The stored rows of one expert in one plane. There are none if the format lacks the plane. */
typedef struct {
    size_t rows, row_bytes;
} extent;

/* ---- Questions about a format ---- */

static inline bool is_planar(cpumoe_format format)
{
    return plane_layout_of(format).scales != SCALES_NONE;
}

/* Whether each matrix chooses the type of its scales and the size of its scale groups. */
static inline bool has_float_scales(cpumoe_format format)
{
    return plane_layout_of(format).scales == SCALES_FLOAT;
}

static inline size_t zero_bits(cpumoe_format format)
{
    return plane_layout_of(format).zero_bits;
}

static inline bool is_gptq(cpumoe_format format)
{
    return plane_layout_of(format).order == WORD_PER_ROW;
}

static inline bool is_awq(cpumoe_format format)
{
    return plane_layout_of(format).order == NIBBLE_PER_ROW;
}

/* A matrix of floats is transposed only if it says so. */
static inline bool is_always_transposed(cpumoe_format format)
{
    return plane_layout_of(format).order != ROW_BY_ROW;
}

/* A transposed matrix can't have fewer rows than its widest kernel takes at a time. */
static inline size_t fewest_transposed_rows(cpumoe_format format)
{
    return is_awq(format) ? 128 : 16;
}

/* The size of one scale, given a matrix's `group_scale_format`. */
static inline size_t scale_bytes(cpumoe_format stored)
{
    return stored == CPUMOE_E8M0 ? 1 : float_bytes(stored);
}

/* A word with 1 in each field of 4 or 8 bits. */
static inline uint32_t ones_in_word(size_t bits)
{
    return bits == 4 ? 0x11111111 : 0x01010101;
}

/* ---- Questions about a matrix. Its defaults must be filled in, as by cm_bind_matrix. ---- */

static inline extent codes_extent(const cpumoe_matrix *of)
{
    const cpumoe_format_info *format = cpumoe_format_describe(of->format);

    if (!of->transposed)
        return (extent){of->rows, row_bytes(format, of->columns)};
    if (is_gptq(of->format))
        return (extent){row_bytes(format, of->columns) / 4, 4 * of->rows};
    if (is_awq(of->format))
        return (extent){of->columns, 4 * divide_up(of->rows, 8)};
    return (extent){of->columns, row_bytes(format, of->rows)};
}

static inline extent plane_extent(const cpumoe_matrix *of, plane_kind kind)
{
    const plane_layout layout = plane_layout_of(of->format);

    if (kind == CODES)
        return codes_extent(of);
    if (layout.scales == SCALES_NONE || (kind == ZEROS && !layout.zero_bits))
        return (extent){0, 0};
    if (layout.scales != SCALES_FLOAT)
        return (extent){of->rows, of->columns / layout.scale_group};

    const size_t scale_groups = divide_up(of->columns, of->group_columns);
    if (kind == ZEROS) {
        const size_t words = divide_up(of->rows * layout.zero_bits, 32);
        return of->transposed ? (extent){scale_groups, 4 * words}
                              : (extent){words, 4 * scale_groups};
    }

    const size_t each = scale_bytes(of->group_scale_format);
    return of->transposed ? (extent){scale_groups, each * of->rows}
                          : (extent){divide_up(of->rows, of->group_rows), each * scale_groups};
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

/* The address of a stored row. */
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

/* The bytes of one expert in all planes, or 0 if `of` is NULL. */
static inline size_t matrix_bytes(const cpumoe_matrix *of)
{
    size_t bytes = 0;

    for (plane_kind kind = CODES; of && kind < PLANE_KINDS; kind++)
        bytes += plane_extent(of, kind).rows * plane_extent(of, kind).row_bytes;
    return bytes;
}
