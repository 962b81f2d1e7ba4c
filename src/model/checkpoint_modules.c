/* Makes one matrix descriptor for all held experts. module.c reads each expert's part, and this
 * file joins them: it checks that they are alike, and gathers their addresses, biases and scales.
 *
 * `expert` counts from the first held expert throughout. */
#include "model/module.h"

#include "base/error.h"
#include "base/float_mode.h"

#include <stdio.h>
#include <string.h>

/* The matrix that is being made, and the arrays that it will point to. */
typedef struct {
    checkpoint *from;
    module_place place;
    cpumoe_matrix first; /* the first expert, as it is stored */
    cpumoe_matrix *matrix;
    const void **tables; /* each expert's address in each plane: [PLANE_KINDS][held] */
    float *bias, *scale;
    uint32_t *order, *sorted_codes;
    uint8_t *middle_zeros;
} joiner;

static cpumoe_status start_matrix(joiner *to, const module *first, cpumoe_error *error)
{
    cpumoe_model *model = to->from->model;
    const extent codes = plane_extent(&first->matrix, CODES);

    /* The number of experts comes from config.json. Check it before allocating by it. */
    if (size_multiply(to->place.held, codes.rows * codes.row_bytes) > model->info.file_bytes)
        return FAIL(error, CPUMOE_BAD_FILE, "%zu experts like %s don't fit in the files' %zu bytes",
                    to->place.held, first->name, model->info.file_bytes);
    to->first = first->matrix;
    return cm_allocate(model, PLANE_KINDS * to->place.held, sizeof *to->tables, (void *)&to->tables,
                       error);
}

static cpumoe_status expect_like_first(const joiner *to, const module *next, cpumoe_error *error)
{
    const cpumoe_matrix *a = &to->first, *b = &next->matrix;

    if (a->rows != b->rows || a->columns != b->columns)
        return FAIL(error, CPUMOE_BAD_FILE, "%s has %zu rows of %zu, unlike the experts before it",
                    next->name, b->rows, b->columns);
    if (a->format != b->format || a->group_columns != b->group_columns ||
        a->group_rows != b->group_rows || a->group_scale_format != b->group_scale_format ||
        a->zeros_less_one != b->zeros_less_one ||
        a->group_zeros.row_stride != b->group_zeros.row_stride)
        return FAIL(error, CPUMOE_UNSUPPORTED, "%s is quantized unlike the experts before it",
                    next->name);
    return CPUMOE_OK;
}

/* A symmetric module in a format with zeros needs a plane of them all the same. Every zero is the
 * middle code, so all experts share one such plane. */
static cpumoe_status add_middle_zeros(joiner *to, module *in, cpumoe_error *error)
{
    const extent held = plane_extent(&in->matrix, ZEROS);

    if (!held.rows || in->matrix.group_zeros.data)
        return CPUMOE_OK;
    if (!to->middle_zeros) {
        TRY(cm_allocate(to->from->model, held.rows, held.row_bytes, &to->middle_zeros, error));
        memset(to->middle_zeros, zero_bits(in->matrix.format) == 4 ? 0x88 : 0x80,
               held.rows * held.row_bytes);
    }
    in->matrix.group_zeros = (cpumoe_plane){to->middle_zeros, held.row_bytes, 0, NULL};
    return CPUMOE_OK;
}

static cpumoe_status add_bias(joiner *to, const module *in, size_t expert, cpumoe_error *error)
{
    const tensor *bias = cm_find_tensor(to->from->model, "%s.bias", in->name);
    const size_t rows = in->matrix.rows;

    if (!bias)
        bias = cm_find_tensor(to->from->model, "%s_bias", in->name);
    if (!bias)
        return CPUMOE_OK;
    TRY(cm_expect_floats(bias, in->stack * in->parts * rows, error));
    if (!to->bias)
        TRY(cm_allocate(to->from->model, to->place.held * rows, sizeof(float), &to->bias, error));
    cm_read_floats(bias, (in->index * in->parts + in->part) * rows, rows, to->bias + expert * rows);
    return CPUMOE_OK;
}

/* Divides in the library's floating-point mode. `volatile` keeps the compiler from moving the
 * division outside it. */
static void invert(volatile float *value)
{
    const float_mode callers = enter_float_mode();

    *value = 1 / *value;
    leave_float_mode(callers);
}

/* NVFP4 has one more scale for the whole matrix. ModelOpt stores it as a factor, and
 * compressed-tensors as a divisor. */
static cpumoe_status add_global_scale(joiner *to, const module *in, size_t expert,
                                      cpumoe_error *error)
{
    if (in->matrix.format != CPUMOE_NVFP4_PLANAR)
        return CPUMOE_OK;

    const tensor *factor = module_tensor(in, "weight_scale_2");
    const tensor *stored = factor ? factor : module_tensor(in, "weight_global_scale");
    size_t place;

    if (!stored)
        return FAIL(error, CPUMOE_BAD_FILE, "%s has neither weight_scale_2 nor weight_global_scale",
                    in->name);
    TRY(cm_expect_floats(stored, cm_value_count(stored), error));
    TRY(cm_find_own_value(in, stored, &place, error));
    if (!to->scale)
        TRY(cm_allocate(to->from->model, to->place.held, sizeof(float), &to->scale, error));
    cm_read_floats(stored, place, 1, &to->scale[expert]);
    if (!factor)
        invert(&to->scale[expert]);
    return CPUMOE_OK;
}

/* Whether g_idx puts any column in another scale group than its position implies. */
static bool is_scattered(const cpumoe_matrix *of, const uint8_t *g_idx)
{
    for (size_t k = 0; k < of->columns; k++) {
        uint32_t scale_group;

        memcpy(&scale_group, g_idx + 4 * k, sizeof scale_group);
        if (scale_group != k / of->group_columns)
            return true;
    }
    return false;
}

/* Where GPTQ's scale groups are scattered over the columns, this makes a copy of the codes in which
 * they aren't. Unless the settings say desc_act, only the first expert's g_idx is read to find out,
 * which saves reading from all over the file. */
static cpumoe_status sort_columns(joiner *to, module *in, size_t expert, cpumoe_error *error)
{
    cpumoe_matrix *is = &in->matrix;
    const tensor *found = module_tensor(in, "g_idx");
    const bool desc_act = to->from->quantized.desc_act;
    const size_t words = plane_extent(is, CODES).rows * is->rows;

    if (!found && !to->order && !desc_act)
        return CPUMOE_OK;
    if (!found || found->type != TYPE_I32 || found->shape[0] != is->columns ||
        cm_value_count(found) != in->stack * is->columns)
        return FAIL(error, CPUMOE_BAD_FILE, "%s.g_idx must have an I32 for each of %zu columns",
                    in->name, is->columns);

    /* A matrix has one row stride. A sorted copy of half a merged gate and up has a shorter stride
     * than the file, so there all experts must be copied, or none. */
    const uint8_t *g_idx = found->data + 4 * in->index * is->columns;
    if (!to->order && (desc_act || !expert) &&
        (is_scattered(is, g_idx) || (desc_act && in->parts > 1))) {
        uint8_t *memory;

        TRY(cm_allocate(to->from->model, to->place.held * is->columns, sizeof *to->order,
                        &to->order, error));
        TRY(cm_allocate_weights(to->from->model, 4 * to->place.held * words, &memory, error));
        to->sorted_codes = (uint32_t *)memory;
        for (size_t i = 0; i < expert * is->columns; i++)
            to->order[i] = (uint32_t)(i % is->columns);
    }
    if (!to->order)
        return CPUMOE_OK;
    if (!cm_sort_gptq_columns(is, g_idx, to->order + expert * is->columns,
                              to->sorted_codes + expert * words))
        return FAIL(error, CPUMOE_BAD_FILE, "%s.g_idx doesn't put %zu columns in each group",
                    in->name, is->group_columns);
    set_plane(is, CODES, (cpumoe_plane){to->sorted_codes + expert * words, 4 * is->rows, 0, NULL});
    to->from->reordered_bytes += 4 * words;
    return CPUMOE_OK;
}

/* Whether a transposed matrix has a number of rows that its kernels can't take. That happens with
 * routers, and with the one-row gate of a shared expert. */
static bool is_too_narrow(const cpumoe_matrix *is)
{
    return is_always_transposed(is->format) &&
           (is->rows < fewest_transposed_rows(is->format) || is->rows % 8);
}

static cpumoe_status add_expert(joiner *to, size_t expert, cpumoe_error *error)
{
    const module_place *place = &to->place;
    module in = {.from = to->from,
                 .stack = place->after_number ? 1 : place->experts,
                 .index = place->after_number ? 0 : place->first + expert,
                 .parts = place->parts,
                 .part = place->part,
                 .transposed = place->transposed};

    if (place->after_number)
        snprintf(in.name, sizeof in.name, "%s.%zu.%s", place->name, place->first + expert,
                 place->after_number);
    else
        snprintf(in.name, sizeof in.name, "%s", place->name);
    TRY(cm_read_module(&in, error));
    TRY(expert ? expect_like_first(to, &in, error) : start_matrix(to, &in, error));
    TRY(add_middle_zeros(to, &in, error));
    if (is_gptq(in.matrix.format))
        TRY(sort_columns(to, &in, expert, error));
    if (is_too_narrow(&in.matrix))
        TRY(cm_make_row_major(&in, error));
    *to->matrix = in.matrix;
    for (plane_kind kind = CODES; kind < PLANE_KINDS; kind++)
        to->tables[kind * place->held + expert] = plane_of(&in.matrix, kind).data;
    TRY(add_bias(to, &in, expert, error));
    return add_global_scale(to, &in, expert, error);
}

cpumoe_status cm_load_module(checkpoint *from, module_place place, const cpumoe_matrix **loaded,
                             cpumoe_error *error)
{
    joiner to = {.from = from, .place = place};

    TRY(cm_allocate(from->model, 1, sizeof *to.matrix, &to.matrix, error));
    for (size_t expert = 0; expert < place.held; expert++)
        TRY(add_expert(&to, expert, error));
    for (plane_kind kind = CODES; kind < PLANE_KINDS; kind++) {
        const void **table = to.tables + kind * place.held;
        const size_t stride = plane_of(to.matrix, kind).row_stride;

        set_plane(to.matrix, kind,
                  place.held == 1 ? (cpumoe_plane){table[0], stride, 0, NULL}
                                  : (cpumoe_plane){NULL, stride, 0, table});
    }
    to.matrix->bias = to.bias;
    to.matrix->bias_stride = to.matrix->rows * sizeof(float);
    to.matrix->scale = to.scale;
    to.matrix->column_order = to.order;
    *loaded = to.matrix;
    return CPUMOE_OK;
}
