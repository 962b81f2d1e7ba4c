/* Works out a module's shape and scale groups from the shapes of its tensors, and finds where the
 * wanted matrix lies in each of them. */
#include "model/module_format.h"

#include "base/error.h"

#include <string.h>

/* ---- Shapes ---- */

/* Whether quantized codes are stored as [columns][rows], as ModelOpt leaves the stacks of Llama 4
 * and gpt-oss. With 4-bit codes the shapes show it: a stored row of codes is then as long as one of
 * scales. */
static bool is_turned(const module *in, const stored_matrix *stored)
{
    if (!stored->scales || stored->codes->dimensions != 3 || stored->codes->type == TYPE_I32 ||
        strcmp(stored->ending, "_blocks") == 0)
        return false;
    return has_float_scales(in->matrix.format)
               ? in->transposed
               : stored->codes->shape[0] == stored->scales->shape[0];
}

static cpumoe_status read_sides(const module *in, stored_matrix *stored, cpumoe_error *error)
{
    const tensor *codes = stored->codes;
    const bool in_blocks = strcmp(stored->ending, "_blocks") == 0;
    const size_t length = size_multiply(codes->shape[0], in_blocks ? codes->shape[1] : 1),
                 lines = codes->shape[1 + in_blocks];
    const cpumoe_format_info *format = cpumoe_format_describe(in->matrix.format);
    cpumoe_matrix *is = &stored->whole;

    *is = (cpumoe_matrix){.size = sizeof *is, .format = format->format, .group_rows = 1};
    is->transposed = stored->scales ? is_always_transposed(is->format) : in->transposed;
    stored->turned = is_turned(in, stored);

    const bool across = is->transposed || stored->turned;
    is->rows = across ? length : lines;
    is->columns =
        size_multiply(across ? lines : length,
                      cm_type_bytes(codes->type) * format->block_weights / format->block_bytes);
    if (stored->scales && is_awq(is->format)) {
        is->rows = stored->scales->shape[0];
        is->columns = lines;
    }
    if (!is->rows || !is->columns || is->rows > LONGEST_SIDE || is->columns > LONGEST_SIDE)
        return FAIL(error, CPUMOE_BAD_FILE,
                    "%.*s has %zu rows of %zu; expected 1 to %d of each, never zero",
                    TEXT_ARGUMENTS(codes->name), is->rows, is->columns, LONGEST_SIDE);
    if (is->columns % format->block_weights)
        return FAIL(error, CPUMOE_UNSUPPORTED,
                    "%.*s: rows of %zu are not a multiple of %zu, the block size of %s",
                    TEXT_ARGUMENTS(codes->name), is->columns, format->block_weights, format->name);
    return CPUMOE_OK;
}

/* The smallest power of two that cuts a side of `whole` into no more than `scale_groups` pieces. */
static size_t scale_group_side(size_t whole, size_t scale_groups)
{
    size_t side = 1;

    while (side < whole && divide_up(whole, side) > scale_groups)
        side *= 2;
    return side;
}

typedef struct {
    size_t down, across;
} scale_group_counts;

/* How many scale groups one matrix has, down its rows and across its columns. The scales' tensor is
 * either a table of that shape, or a list with a scale for each row, each part or the whole. */
static scale_group_counts count_scale_groups(const module *in, const stored_matrix *stored)
{
    const tensor *scales = stored->scales;
    const size_t *shape = scales->shape, each = size_max(cm_value_count(scales) / in->stack, 1);

    if (stored->whole.transposed)
        return (scale_group_counts){shape[0], shape[1]};
    if (each == 1 || scales->dimensions < stored->codes->dimensions ||
        (shape[0] == each && each == stored->whole.rows))
        return (scale_group_counts){each, 1};
    /* ModelOpt gives FP8's scales the shape [down, 1, across, 1]. */
    if (scales->dimensions == 4 && stored->codes->dimensions == 2)
        return (scale_group_counts){shape[3], shape[1]};
    return stored->turned ? (scale_group_counts){shape[0], shape[1]}
                          : (scale_group_counts){shape[1], shape[0]};
}

static cpumoe_status read_scale_groups(const module *in, stored_matrix *stored, cpumoe_error *error)
{
    const tensor *scales = stored->scales;
    const scale_group_counts scale_groups = count_scale_groups(in, stored);
    cpumoe_matrix *is = &stored->whole;

    is->group_scale_format = holds_floats(scales) ? (cpumoe_format)scales->type : CPUMOE_E8M0;
    is->group_columns = scale_group_side(is->columns, scale_groups.across);
    if (is->group_columns < size_min(32, is->columns))
        return FAIL(error, CPUMOE_UNSUPPORTED, "%.*s: a group_size of %zu; expected 32 or more",
                    TEXT_ARGUMENTS(scales->name), is->group_columns);

    const bool listed = scales->dimensions < stored->codes->dimensions;
    stored->one_scale = !is->transposed && scale_groups.across == 1 && is->rows > 1 &&
                        (scale_groups.down == 1 || (listed && scale_groups.down == in->parts));
    if (!plane_layout_of(is->format).spans_rows)
        return CPUMOE_OK;
    is->group_rows =
        stored->one_scale ? is->rows / in->parts : scale_group_side(is->rows, scale_groups.down);
    if (listed && !stored->one_scale && scale_groups.down != is->rows)
        return FAIL(error, CPUMOE_UNSUPPORTED, "%.*s is a list of %zu scales for %zu rows",
                    TEXT_ARGUMENTS(scales->name), scale_groups.down, is->rows);
    if (is->group_scale_format == CPUMOE_E8M0 && scale_groups.down == is->rows &&
        scale_groups.across * 32 == is->columns)
        is->format = CPUMOE_MXFP8;
    return CPUMOE_OK;
}

/* Narrows the matrix to its gate or its up. The cut must not fall inside a scale group, or inside a
 * word of zeros. */
static cpumoe_status take_part(module *in, const stored_matrix *stored, cpumoe_error *error)
{
    const cpumoe_matrix *whole = &stored->whole;
    const size_t unit =
        zero_bits(whole->format) ? 32 / zero_bits(whole->format) : whole->group_rows;

    in->matrix = *whole;
    in->matrix.rows /= in->parts;
    if (in->parts > 1 && (whole->rows % in->parts || in->matrix.rows % unit))
        return FAIL(error, CPUMOE_UNSUPPORTED,
                    "%s: its %zu rows of %s don't divide into a gate and an up", in->name,
                    whole->rows, cpumoe_format_describe(whole->format)->name);
    return CPUMOE_OK;
}

/* ---- Planes ---- */

/* Checks a tensor's size, and points one of the matrix's planes at the wanted part of it. */
static cpumoe_status read_plane(module *in, const stored_matrix *stored, plane_kind kind,
                                const tensor *found, cpumoe_error *error)
{
    const extent whole = plane_extent(&stored->whole, kind), part = plane_extent(&in->matrix, kind);
    const size_t each = cm_type_bytes(found->type), bytes = cm_value_count(found) * each;
    const bool is_grid = kind != CODES && found->dimensions == stored->codes->dimensions &&
                         cm_value_count(found) != found->shape[0];
    const bool turned = stored->turned && (kind == CODES || whole.row_bytes > each);
    const size_t stride = turned ? whole.rows * each : whole.row_bytes;

    if (bytes != size_multiply(in->stack, whole.rows * whole.row_bytes) ||
        (is_grid && !stored->turned && found->shape[0] * each != stride))
        return FAIL(error, CPUMOE_BAD_FILE,
                    "%.*s has %zu bytes in rows of %zu; expected %zu x %zu rows of %zu",
                    TEXT_ARGUMENTS(found->name), bytes, found->shape[0] * each, in->stack,
                    whole.rows, whole.row_bytes);

    const size_t part_bytes = turned                  ? part.rows * each
                              : in->matrix.transposed ? part.row_bytes
                                                      : part.rows * part.row_bytes;
    const uint8_t *first = found->data + in->index * (bytes / in->stack) + in->part * part_bytes;
    set_plane(&in->matrix, kind, (cpumoe_plane){first, stride, 0, NULL});
    return turned ? cm_turn_plane(in, kind, each, error) : CPUMOE_OK;
}

static cpumoe_status read_scales(module *in, const stored_matrix *stored, cpumoe_error *error)
{
    const size_t each = cm_type_bytes(stored->scales->type);
    size_t place;

    if (!stored->one_scale)
        return read_plane(in, stored, SCALES, stored->scales, error);
    TRY(cm_find_own_value(in, stored->scales, &place, error));
    in->matrix.group_scales = (cpumoe_plane){stored->scales->data + place * each, each, 0, NULL};
    return plane_layout_of(in->matrix.format).spans_rows
               ? CPUMOE_OK
               : cm_repeat_scale(in, in->matrix.group_scales.data, error);
}

/* Zeros that aren't packed have the shape of the scales. */
static cpumoe_status read_byte_zeros(module *in, const stored_matrix *stored, cpumoe_error *error)
{
    const size_t scale_groups = divide_up(in->matrix.columns, in->matrix.group_columns);
    size_t place = (in->index * in->parts + in->part) * in->matrix.rows * scale_groups;

    if (cm_value_count(stored->zeros) != cm_value_count(stored->scales) || stored->turned)
        return FAIL(error, CPUMOE_BAD_FILE, "%.*s must have a zero for each scale, in rows",
                    TEXT_ARGUMENTS(stored->zeros->name));
    if (stored->one_scale)
        TRY(cm_find_own_value(in, stored->zeros, &place, error));
    return cm_pack_zeros(in, stored->zeros->data + place, stored->one_scale ? 0 : scale_groups,
                         error);
}

static cpumoe_status read_zeros(module *in, const stored_matrix *stored, cpumoe_error *error)
{
    const quantization *settings = &in->from->quantized;

    if (!stored->zeros)
        return CPUMOE_OK;
    if (stored->zeros->type == TYPE_I8)
        return read_byte_zeros(in, stored, error);
    /* If the rows aren't a multiple of 32, AutoGPTQ and AutoRound write too few words of zeros. A
     * symmetric module doesn't need them. */
    if (settings->symmetric && in->matrix.transposed && stored->whole.rows % 32 &&
        stored->zeros->shape[0] == stored->whole.rows / 32 * zero_bits(in->matrix.format))
        return CPUMOE_OK;
    if (is_gptq(in->matrix.format)) {
        in->matrix.zeros_less_one = settings->zeros_less_one;
        in->matrix.zeros_borrow = settings->zeros_borrow;
    }
    return read_plane(in, stored, ZEROS, stored->zeros, error);
}

cpumoe_status cm_find_own_value(const module *in, const tensor *list, size_t *place,
                                cpumoe_error *error)
{
    const size_t count = cm_value_count(list);

    if (count != 1 && count != in->stack && count != in->stack * in->parts)
        return FAIL(error, CPUMOE_BAD_FILE, "%.*s has %zu values; expected 1, or %zu",
                    TEXT_ARGUMENTS(list->name), count, in->stack);
    *place = count == 1 ? 0 : count == in->stack ? in->index : in->index * in->parts + in->part;
    return CPUMOE_OK;
}

cpumoe_status cm_read_module(module *in, cpumoe_error *error)
{
    stored_matrix stored = {0};

    TRY(cm_find_module_format(in, &stored, error));
    TRY(read_sides(in, &stored, error));
    if (stored.scales && has_float_scales(stored.whole.format))
        TRY(read_scale_groups(in, &stored, error));
    TRY(take_part(in, &stored, error));
    TRY(read_plane(in, &stored, CODES, stored.codes, error));
    if (!stored.scales)
        return CPUMOE_OK;
    TRY(read_scales(in, &stored, error));
    return read_zeros(in, &stored, error);
}
