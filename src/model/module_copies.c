/* Makes rearranged copies of the few layouts that no kernel can read in place. */
#include "model/module.h"

#include "base/error.h"

#include <string.h>

/* Gives the matrix a new plane of zeroed bytes. */
static cpumoe_status replace_plane(module *in, plane_kind kind, uint8_t **memory,
                                   cpumoe_error *error)
{
    const extent held = plane_extent(&in->matrix, kind);

    TRY(cm_allocate(in->from->model, held.rows, held.row_bytes, memory, error));
    set_plane(&in->matrix, kind, (cpumoe_plane){*memory, held.row_bytes, 0, NULL});
    return CPUMOE_OK;
}

/* Only the first copy in a model gets a warning. */
static void warn_of_copies(module *in, const char *reason)
{
    if (!in->from->warned_of_copies)
        cm_log(&in->from->model->log, CPUMOE_LOG_WARNING,
               "%s %s, so it and its like are copied into memory, not read in place", in->name,
               reason);
    in->from->warned_of_copies = true;
}

cpumoe_status cm_turn_plane(module *in, plane_kind kind, size_t each, cpumoe_error *error)
{
    enum { ROWS_AT_A_TIME = 16 }; /* so that the lines being written stay in the cache */
    const cpumoe_plane stored = plane_of(&in->matrix, kind);
    const extent held = plane_extent(&in->matrix, kind);
    uint8_t *to;

    warn_of_copies(in, "is quantized and stored transposed");
    TRY(replace_plane(in, kind, &to, error));
    for (size_t first = 0; first < held.rows; first += ROWS_AT_A_TIME) {
        for (size_t byte = 0; byte < held.row_bytes; byte++) {
            const uint8_t *from = row_address(stored, 0, byte / each) + byte % each;

            for (size_t row = first; row < size_min(first + ROWS_AT_A_TIME, held.rows); row++)
                to[row * held.row_bytes + byte] = from[row * each];
        }
    }
    return CPUMOE_OK;
}

cpumoe_status cm_repeat_scale(module *in, const uint8_t *scale, cpumoe_error *error)
{
    const size_t each = scale_bytes(in->matrix.group_scale_format);
    uint8_t *to;

    TRY(replace_plane(in, SCALES, &to, error));
    for (size_t row = 0; row < in->matrix.rows; row++)
        memcpy(to + row * each, scale, each);
    return CPUMOE_OK;
}

/* Reads one of a series of fields of 4 or 8 bits, of which the first is lowest. */
static unsigned field_at(const uint8_t *bytes, size_t index, size_t bits)
{
    return bytes[index * bits / 8] >> index * bits % 8 & ((1U << bits) - 1);
}

/* Writes such a field, which must be zero so far. */
static void set_field(uint8_t *bytes, size_t index, size_t bits, unsigned value)
{
    bytes[index * bits / 8] |= (uint8_t)((value & ((1U << bits) - 1)) << index * bits % 8);
}

/* Writes a zero into the plane of a UINT4 or UINT8 matrix. */
static void set_zero(const cpumoe_matrix *of, uint8_t *plane, size_t row, size_t scale_group,
                     unsigned zero)
{
    const size_t bits = zero_bits(of->format), per_word = 32 / bits;

    set_field(plane + row / per_word * of->group_zeros.row_stride + 4 * scale_group, row % per_word,
              bits, zero);
}

cpumoe_status cm_pack_zeros(module *in, const uint8_t *zeros, size_t row_stride,
                            cpumoe_error *error)
{
    cpumoe_matrix *is = &in->matrix;
    uint8_t *to;

    if (is->format == CPUMOE_INT8) {
        const uint8_t *codes = is->data;

        warn_of_copies(in, "has signed codes with zero points");
        is->format = CPUMOE_UINT8;
        TRY(replace_plane(in, CODES, &to, error));
        for (size_t i = 0; i < is->rows * is->columns; i++)
            to[i] = codes[i] ^ 0x80;
    }
    TRY(replace_plane(in, ZEROS, &to, error));
    for (size_t row = 0; row < is->rows; row++)
        for (size_t scale_group = 0; scale_group * is->group_columns < is->columns; scale_group++)
            set_zero(is, to, row, scale_group,
                     zeros[row * row_stride + scale_group] + (1U << zero_bits(is->format)) / 2);
    return CPUMOE_OK;
}

/* A row's place among the fields of a stored row. A word of AWQ has rows 0 2 4 6 1 3 5 7. */
static size_t field_of_row(const cpumoe_matrix *of, size_t row)
{
    return is_awq(of->format) ? row / 8 * 8 + row % 8 / 2 + row % 2 * 4 : row;
}

static unsigned transposed_code(const cpumoe_matrix *of, size_t row, size_t column)
{
    const size_t bits = zero_bits(of->format), per_word = 32 / bits;

    if (is_awq(of->format))
        return field_at(row_address(plane_of(of, CODES), 0, column), field_of_row(of, row), bits);
    return field_at(row_address(plane_of(of, CODES), 0, column / per_word) + 4 * row,
                    column % per_word, bits);
}

static unsigned transposed_zero(const cpumoe_matrix *of, size_t row, size_t scale_group)
{
    const size_t bits = zero_bits(of->format), per_word = 32 / bits;
    uint32_t word;

    memcpy(&word, row_address(of->group_zeros, 0, scale_group) + row / per_word * 4, sizeof word);
    word += of->zeros_borrow ? ones_in_word(bits) : 0;
    return (word >> field_of_row(of, row) % per_word * bits) +
           (of->zeros_less_one && !of->zeros_borrow);
}

cpumoe_status cm_make_row_major(module *in, cpumoe_error *error)
{
    const cpumoe_matrix was = in->matrix;
    const size_t bits = zero_bits(was.format), each = scale_bytes(was.group_scale_format);
    cpumoe_matrix *is = &in->matrix;
    uint8_t *to[PLANE_KINDS];

    is->format = bits == 4 ? CPUMOE_UINT4 : CPUMOE_UINT8;
    is->transposed = is->zeros_less_one = is->zeros_borrow = false;
    for (plane_kind kind = CODES; kind < PLANE_KINDS; kind++)
        TRY(replace_plane(in, kind, &to[kind], error));
    for (size_t row = 0; row < is->rows; row++) {
        for (size_t column = 0; column < is->columns; column++)
            set_field(to[CODES] + row * is->row_stride, column, bits,
                      transposed_code(&was, row, column));
        for (size_t scale_group = 0; scale_group * is->group_columns < is->columns; scale_group++) {
            memcpy(to[SCALES] + row * is->group_scales.row_stride + scale_group * each,
                   row_address(was.group_scales, 0, scale_group) + row * each, each);
            set_zero(is, to[ZEROS], row, scale_group, transposed_zero(&was, row, scale_group));
        }
    }
    return CPUMOE_OK;
}
