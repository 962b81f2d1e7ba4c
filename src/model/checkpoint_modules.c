/* From the tensors of a module, or of one for each expert, to a matrix descriptor. */
#include "model/checkpoint.h"

#include "base/error.h"
#include "base/float_mode.h"
#include "format/planes.h"

#include <stdio.h>
#include <string.h>

/* How each quantizer names and types a module's codes and scales. The first that fits counts. */
typedef struct {
    cpumoe_format format;
    uint32_t code_type, scale_type;
    const char *codes, *scales;
} spelling;

enum { ANY_FLOAT = CPUMOE_F32 };

static const spelling spellings[] = {
    {CPUMOE_MXFP4_PLANAR, TYPE_U8, TYPE_U8, "_blocks", "_scales"},
    {CPUMOE_MXFP4_PLANAR, TYPE_U8, TYPE_U8, ".weight_packed", ".weight_scale"},
    {CPUMOE_NVFP4_PLANAR, TYPE_U8, TYPE_E4M3, ".weight_packed", ".weight_scale"},
    {CPUMOE_NVFP4_PLANAR, TYPE_U8, TYPE_E4M3, ".weight", ".weight_scale"},
    {CPUMOE_INT4, TYPE_I32, ANY_FLOAT, ".weight_packed", ".weight_scale"},
    {CPUMOE_GPTQ, TYPE_I32, ANY_FLOAT, ".qweight", ".scales"},
    {CPUMOE_FP8, TYPE_E4M3, ANY_FLOAT, ".weight", ".weight_scale_inv"},
    {CPUMOE_FP8, TYPE_E4M3, ANY_FLOAT, ".weight", ".weight_scale"},
    {CPUMOE_FP8, TYPE_E4M3, ANY_FLOAT, "", "_scale_inv"},
    {CPUMOE_F32, ANY_FLOAT, 0, ".weight", NULL},
    {CPUMOE_F32, ANY_FLOAT, 0, "", NULL},
};

/* One module. Its tensors may hold a stack of matrices. */
typedef struct {
    const cpumoe_model *model;
    char name[LONGEST_NAME];
    size_t stack;
    cpumoe_matrix matrix;
} module;

static const tensor *find(const module *in, const char *suffix)
{
    return cm_find_tensor(in->model, "%s%s", in->name, suffix);
}

static const tensor *find_codes(const cpumoe_model *model, const char *name)
{
    const tensor *found = NULL;

    for (size_t i = 0; !found && i < COUNT_OF(spellings); i++)
        found = cm_find_tensor(model, "%s%s", name, spellings[i].codes);
    return found;
}

bool cm_has_module(const cpumoe_model *model, const char *name)
{
    return find_codes(model, name) != NULL;
}

static bool has_type(const tensor *found, uint32_t type)
{
    return found &&
           (type == ANY_FLOAT ? is_float_format((cpumoe_format)found->type) : found->type == type);
}

static cpumoe_status find_spelling(const module *in, const spelling **found, cpumoe_error *error)
{
    for (*found = spellings; *found < spellings + COUNT_OF(spellings); ++*found)
        if (has_type(find(in, (*found)->codes), (*found)->code_type) &&
            (!(*found)->scales || has_type(find(in, (*found)->scales), (*found)->scale_type)))
            return CPUMOE_OK;

    const tensor *codes = find_codes(in->model, in->name);
    if (!codes)
        return FAIL(error, CPUMOE_BAD_FILE, "the weights of %s are missing", in->name);
    return FAIL(
        error, CPUMOE_UNSUPPORTED,
        "%.*s is %s, and its scales are missing or of a quantization that cpumoe doesn't read",
        TEXT_ARGUMENTS(codes->name), cm_type_name(codes->type));
}

/* The power of two that cuts `whole` into `groups`. */
static size_t group_side(size_t whole, size_t groups)
{
    size_t side = 1;

    while (side < whole && divide_up(whole, side) > groups)
        side *= 2;
    return side;
}

static cpumoe_status read_shape(module *in, const spelling *spelled, cpumoe_error *error)
{
    const tensor *codes = find(in, spelled->codes);
    const bool in_blocks = strcmp(spelled->codes, "_blocks") == 0;
    const size_t length = size_multiply(codes->shape[0], in_blocks ? codes->shape[1] : 1),
                 lines = codes->shape[1 + in_blocks];
    cpumoe_matrix *is = &in->matrix;

    is->format = spelled->scales ? spelled->format : (cpumoe_format)codes->type;
    is->transposed = is->format == CPUMOE_GPTQ || (is->transposed && !spelled->scales);

    const cpumoe_format_info *format = cpumoe_format_describe(is->format);
    is->rows = is->transposed ? length : lines;
    is->columns =
        size_multiply(is->transposed ? lines : length,
                      cm_type_bytes(codes->type) * format->block_weights / format->block_bytes);
    if (!is->rows || !is->columns || is->rows > LONGEST_SIDE || is->columns > LONGEST_SIDE)
        return FAIL(error, CPUMOE_BAD_FILE,
                    "%.*s has %zu rows of %zu; expected 1 to %d of each, never zero",
                    TEXT_ARGUMENTS(codes->name), is->rows, is->columns, LONGEST_SIDE);
    if (is->columns % format->block_weights)
        return FAIL(error, CPUMOE_UNSUPPORTED,
                    "%.*s: rows of %zu are not a multiple of %zu, the block size of %s",
                    TEXT_ARGUMENTS(codes->name), is->columns, format->block_weights, format->name);

    is->group_rows = 1;
    if (has_float_scales(is->format)) {
        const tensor *scales = find(in, spelled->scales);
        /* A list, where [rows][1] is usual. */
        const bool per_row =
            !is->transposed && scales->shape[0] == is->rows && cm_value_count(scales) == is->rows;

        is->group_scale_format = (cpumoe_format)scales->type;
        is->group_columns = group_side(is->columns, per_row ? 1 : scales->shape[is->transposed]);
        if (is->format == CPUMOE_FP8 && !per_row)
            is->group_rows = group_side(is->rows, scales->shape[1]);
        if (is->group_columns < size_min(32, is->columns))
            return FAIL(error, CPUMOE_UNSUPPORTED, "%.*s: a group_size of %zu; expected 32 or more",
                        TEXT_ARGUMENTS(scales->name), is->group_columns);
    }
    return CPUMOE_OK;
}

static cpumoe_status read_plane(module *in, plane_kind kind, const char *suffix,
                                cpumoe_error *error)
{
    const tensor *found = find(in, suffix);
    const extent held = plane_extent(&in->matrix, kind);

    if (!found)
        return FAIL(error, CPUMOE_BAD_FILE, "the tensor %s%s is missing", in->name, suffix);

    const size_t each = cm_type_bytes(found->type), bytes = cm_value_count(found) * each;
    const bool flat = cm_value_count(found) == found->shape[0];
    if (bytes != size_multiply(in->stack, held.rows * held.row_bytes) ||
        (kind != CODES && !flat && found->shape[0] * each != held.row_bytes))
        return FAIL(error, CPUMOE_BAD_FILE,
                    "%.*s has %zu bytes in rows of %zu; expected %zu x %zu rows of %zu",
                    TEXT_ARGUMENTS(found->name), bytes, found->shape[0] * each, in->stack,
                    held.rows, held.row_bytes);
    set_plane(&in->matrix, kind,
              (cpumoe_plane){found->data, held.row_bytes, held.rows * held.row_bytes, NULL});
    return CPUMOE_OK;
}

static cpumoe_status read_module(const checkpoint *from, module *in, cpumoe_error *error)
{
    const spelling *spelled;

    TRY(find_spelling(in, &spelled, error));
    TRY(read_shape(in, spelled, error));
    TRY(read_plane(in, CODES, spelled->codes, error));
    if (!spelled->scales)
        return CPUMOE_OK;

    const tensor *beyond = find(in, ".weight_g_idx");
    if (!beyond)
        beyond =
            find(in, from->quantized.has_zero_points ? ".weight_zero_point" : ".pre_quant_scale");
    if (beyond)
        return FAIL(error, CPUMOE_UNSUPPORTED,
                    "a quantization with tensors such as %.*s is not supported",
                    TEXT_ARGUMENTS(beyond->name));
    if (spelled->format == CPUMOE_GPTQ) {
        in->matrix.zeros_less_one = from->quantized.zeros_less_one;
        TRY(read_plane(in, ZEROS, ".qzeros", error));
    }
    return read_plane(in, SCALES, spelled->scales, error);
}

/* ---- Joining the experts ---- */

typedef struct {
    checkpoint *from;
    module_place place;
    cpumoe_matrix *matrix;
    const void **tables; /* [PLANE_KINDS][held] */
    float *bias, *scale;
    uint32_t *order, *sorted_codes;
} joiner;

static cpumoe_status start_matrix(joiner *to, const module *first, cpumoe_error *error)
{
    cpumoe_model *model = to->from->model;
    cpumoe_matrix *is = to->matrix;

    /* The count comes from config.json, and sizes what is allocated from here on. */
    if (size_multiply(to->place.held, matrix_bytes(&first->matrix)) > model->info.file_bytes)
        return FAIL(error, CPUMOE_BAD_FILE, "%zu experts like %s don't fit in the files' %zu bytes",
                    to->place.held, first->name, model->info.file_bytes);
    *is = first->matrix;
    is->rows /= to->place.parts;
    if (first->matrix.rows % to->place.parts ||
        (to->place.parts > 1 && (is->format == CPUMOE_GPTQ || is->rows % is->group_rows)))
        return FAIL(error, CPUMOE_UNSUPPORTED,
                    "%s: its %zu rows of %s don't divide into a gate and an up", first->name,
                    first->matrix.rows, cpumoe_format_describe(is->format)->name);
    return cm_allocate(model, PLANE_KINDS * to->place.held, sizeof *to->tables, (void *)&to->tables,
                       error);
}

static cpumoe_status expect_like_first(const joiner *to, const module *next, cpumoe_error *error)
{
    const cpumoe_matrix *a = to->matrix, *b = &next->matrix;

    if (a->rows * to->place.parts != b->rows || a->columns != b->columns)
        return FAIL(error, CPUMOE_BAD_FILE, "%s has %zu rows of %zu, unlike the experts before it",
                    next->name, b->rows, b->columns);
    if (a->format != b->format || a->group_columns != b->group_columns ||
        a->group_rows != b->group_rows || a->group_scale_format != b->group_scale_format)
        return FAIL(error, CPUMOE_UNSUPPORTED, "%s is quantized unlike the experts before it",
                    next->name);
    return CPUMOE_OK;
}

/* `slot` counts the held experts, and `index` the matrices in the module's stack. */
static void add_planes(joiner *to, const module *in, size_t index, size_t slot)
{
    for (plane_kind kind = CODES; kind < PLANE_KINDS; kind++) {
        const extent part = plane_extent(to->matrix, kind);
        const cpumoe_plane plane = plane_of(&in->matrix, kind);
        const size_t skipped =
            (in->matrix.transposed ? 1 : part.rows) * part.row_bytes * to->place.part;

        if (part.rows)
            to->tables[kind * to->place.held + slot] = row_address(plane, index, 0) + skipped;
    }
}

static cpumoe_status add_bias(joiner *to, const module *in, size_t index, size_t slot,
                              cpumoe_error *error)
{
    const tensor *bias = find(in, ".bias");
    const size_t rows = to->matrix->rows;

    if (!bias)
        bias = find(in, "_bias");
    if (!bias)
        return CPUMOE_OK;
    TRY(cm_expect_floats(bias, in->stack * in->matrix.rows, error));
    if (!to->bias)
        TRY(cm_allocate(to->from->model, to->place.held * rows, sizeof(float), &to->bias, error));
    cm_read_floats(bias, index * in->matrix.rows + to->place.part * rows, rows,
                   to->bias + slot * rows);
    return CPUMOE_OK;
}

/* In our float mode. Being volatile keeps the division within it. */
static void invert(volatile float *value)
{
    const float_mode callers = enter_float_mode();

    *value = 1 / *value;
    leave_float_mode(callers);
}

/* ModelOpt multiplies by NVFP4's global scale, and compressed-tensors divides. */
static cpumoe_status add_global_scale(joiner *to, const module *in, size_t index, size_t slot,
                                      cpumoe_error *error)
{
    if (in->matrix.format != CPUMOE_NVFP4_PLANAR)
        return CPUMOE_OK;

    const tensor *factor = find(in, ".weight_scale_2");
    const tensor *stored = factor ? factor : find(in, ".weight_global_scale");
    if (!stored)
        return FAIL(error, CPUMOE_BAD_FILE, "%s has neither weight_scale_2 nor weight_global_scale",
                    in->name);
    TRY(cm_expect_floats(stored, in->stack, error));
    if (!to->scale)
        TRY(cm_allocate(to->from->model, to->place.held, sizeof(float), &to->scale, error));
    cm_read_floats(stored, index, 1, &to->scale[slot]);
    if (!factor)
        invert(&to->scale[slot]);
    return CPUMOE_OK;
}

static bool is_scattered(const tensor *groups, size_t group_columns)
{
    for (size_t k = 0; k < groups->shape[0]; k++) {
        uint32_t group;

        memcpy(&group, groups->data + 4 * k, sizeof group);
        if (group != k / group_columns)
            return true;
    }
    return false;
}

/* Without desc_act only the first expert's groups are looked at, which spares a cold disk. */
static cpumoe_status sort_columns(joiner *to, const module *in, size_t slot, cpumoe_error *error)
{
    const cpumoe_matrix *is = &in->matrix;
    const tensor *groups = find(in, ".g_idx");
    const size_t words = is->columns / 8 * is->rows;

    if (!groups && !to->order && !to->from->quantized.desc_act)
        return CPUMOE_OK;
    if (!has_type(groups, TYPE_I32) || in->stack > 1 || groups->shape[0] != is->columns ||
        cm_value_count(groups) != is->columns)
        return FAIL(error, CPUMOE_BAD_FILE, "%s.g_idx must have an I32 for each of %zu columns",
                    in->name, is->columns);
    if (!to->order && (to->from->quantized.desc_act || !slot) &&
        is_scattered(groups, is->group_columns)) {
        uint8_t *memory;

        TRY(cm_allocate(to->from->model, to->place.held * is->columns, sizeof *to->order,
                        &to->order, error));
        TRY(cm_allocate_weights(to->from->model, 4 * to->place.held * words, &memory, error));
        to->sorted_codes = (uint32_t *)memory;
        for (size_t i = 0; i < slot * is->columns; i++)
            to->order[i] = (uint32_t)(i % is->columns);
    }
    if (!to->order)
        return CPUMOE_OK;
    if (!cm_sort_gptq_columns(is, groups->data, to->order + slot * is->columns,
                              to->sorted_codes + slot * words))
        return FAIL(error, CPUMOE_BAD_FILE, "%s.g_idx doesn't put %zu columns in each group",
                    in->name, is->group_columns);
    to->tables[slot] = to->sorted_codes + slot * words;
    to->from->reordered_bytes += 4 * words;
    return CPUMOE_OK;
}

static cpumoe_status add_expert(joiner *to, size_t slot, cpumoe_error *error)
{
    const module_place *place = &to->place;
    const size_t index = place->after_number ? 0 : place->first + slot;
    module in = {.model = to->from->model,
                 .stack = place->after_number ? 1 : place->experts,
                 .matrix = {.size = sizeof in.matrix, .transposed = place->transposed}};

    if (place->after_number)
        snprintf(in.name, sizeof in.name, "%s.%zu.%s", place->name, place->first + slot,
                 place->after_number);
    else
        snprintf(in.name, sizeof in.name, "%s", place->name);
    TRY(read_module(to->from, &in, error));
    TRY(slot ? expect_like_first(to, &in, error) : start_matrix(to, &in, error));
    add_planes(to, &in, index, slot);
    TRY(add_bias(to, &in, index, slot, error));
    TRY(add_global_scale(to, &in, index, slot, error));
    return in.matrix.format == CPUMOE_GPTQ ? sort_columns(to, &in, slot, error) : CPUMOE_OK;
}

cpumoe_status cm_load_module(checkpoint *from, module_place place, const cpumoe_matrix **loaded,
                             cpumoe_error *error)
{
    joiner to = {.from = from, .place = place};

    TRY(cm_allocate(from->model, 1, sizeof *to.matrix, &to.matrix, error));
    for (size_t slot = 0; slot < place.held; slot++)
        TRY(add_expert(&to, slot, error));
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
