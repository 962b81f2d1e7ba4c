/* From the tensors of one module to the format, shape and planes of one of its matrices. */
#include "model/module.h"

#include "base/error.h"

#include <string.h>

/* A module's tensors, and all rows of one of its matrices. */
typedef struct {
    const tensor *codes, *scales, *zeros;
    const char *ending; /* of the codes' name */
    cpumoe_matrix whole;
    bool one_scale; /* for all rows of the part that is wanted */
    bool turned;    /* a row-major format, but stored as [columns][rows] */
} stored_matrix;

/* ---- Names and types ---- */

static const tensor *find_codes(const cpumoe_model *model, const char *name, const char **ending)
{
    static const char *const endings[] = {"_blocks", ".weight_packed", ".qweight", ".weight", ""};
    const tensor *found = NULL;

    for (size_t i = 0; !found && i < COUNT_OF(endings); i++)
        found = cm_find_tensor(model, "%s%s", name, *ending = endings[i]);
    return found;
}

bool cm_has_module(const cpumoe_model *model, const char *name)
{
    const char *ending;
    return find_codes(model, name, &ending) != NULL;
}

static const tensor *find_scales(const module *in)
{
    static const char *const names[] = {"weight_scale_inv", "weight_scale", "scales", "scale_inv",
                                        "scale"};
    const tensor *found = NULL;

    for (size_t i = 0; !found && i < COUNT_OF(names); i++)
        found = module_tensor(in, names[i]);
    return found;
}

/* Those that the codes and scales alone would be wrong without. */
static cpumoe_status refuse_extra_tensors(const module *in, cpumoe_error *error)
{
    static const char *const names[] = {"weight_g_idx",    "pre_quant_scale",
                                        "svdquant_lora_a", "hadamard_matrix",
                                        "lora_A.weight",   "w_bf16_to_fp8_scale"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const tensor *extra = module_tensor(in, names[i]);

        if (extra)
            return FAIL(error, CPUMOE_UNSUPPORTED,
                        "a quantization with tensors such as %.*s is not supported",
                        TEXT_ARGUMENTS(extra->name));
    }
    return CPUMOE_OK;
}

static bool holds_floats(const tensor *found)
{
    return is_float_format((cpumoe_format)found->type);
}

static bool holds_exponents(const tensor *found)
{
    return found->type == TYPE_U8 || found->type == TYPE_E8M0;
}

/* By the types of the codes and scales. Words of packed codes count as 4-bit for now. */
static bool find_family(const module *in, const stored_matrix *stored, cpumoe_format *format)
{
    const uint32_t codes = stored->codes->type;
    const tensor *scales = stored->scales;

    if (codes == TYPE_E4M3 && (holds_floats(scales) || holds_exponents(scales)))
        *format = CPUMOE_FP8;
    else if ((codes == TYPE_U8 || codes == TYPE_I8) && holds_exponents(scales))
        *format = CPUMOE_MXFP4_PLANAR;
    else if (codes == TYPE_U8 && scales->type == TYPE_E4M3)
        *format = CPUMOE_NVFP4_PLANAR;
    else if (codes == TYPE_I8 && holds_floats(scales) && has_integers(&in->from->quantized))
        *format = CPUMOE_INT8;
    else if (codes == TYPE_I32 && holds_floats(scales) && !strcmp(stored->ending, ".weight_packed"))
        *format = CPUMOE_INT4;
    else if (codes == TYPE_I32 && holds_floats(scales) && !strcmp(stored->ending, ".qweight"))
        *format = in->from->quantized.awq ? CPUMOE_AWQ : CPUMOE_GPTQ;
    else
        return false;
    return true;
}

/* Old writers of compressed-tensors keep a symmetric module's zero points, as bytes of 0. */
static bool says_nothing(const tensor *zeros)
{
    if (zeros->type == TYPE_I32)
        return false;
    for (size_t i = 0; i < cm_value_count(zeros) * cm_type_bytes(zeros->type); i++)
        if (zeros->data[i])
            return false;
    return cm_type_bytes(zeros->type) != 0;
}

/* Readers of symmetric checkpoints never look at the zeros, so writers put anything there. */
static cpumoe_status find_zeros(const module *in, stored_matrix *stored, cpumoe_error *error)
{
    const quantization *settings = &in->from->quantized;
    const char *name = is_always_transposed(in->matrix.format) ? "qzeros" : "weight_zero_point";
    const tensor *zeros = settings->asymmetric ? module_tensor(in, name) : NULL;

    if (!zeros && !settings->symmetric && stored->codes->type != TYPE_U8 &&
        stored->codes->type != TYPE_E4M3)
        return FAIL(error, CPUMOE_BAD_FILE, "the tensor %s%c%s is missing", in->name, in->separator,
                    name);
    if (zeros)
        TRY(cm_expect_present(zeros, error));
    if (!zeros || (settings->symmetric && says_nothing(zeros)))
        return CPUMOE_OK;

    const cpumoe_format format = in->matrix.format;
    const bool packed = zeros->type == TYPE_I32 && stored->codes->type == TYPE_I32;
    if (!packed && !(zeros->type == TYPE_I8 && (format == CPUMOE_INT4 || format == CPUMOE_INT8)))
        return FAIL(error, CPUMOE_UNSUPPORTED, "%.*s is %s, which cpumoe doesn't read beside %s",
                    TEXT_ARGUMENTS(zeros->name), cm_type_name(zeros->type),
                    cpumoe_format_describe(format)->name);
    stored->zeros = zeros;
    return CPUMOE_OK;
}

static cpumoe_status find_format(module *in, stored_matrix *stored, cpumoe_error *error)
{
    cpumoe_format *format = &in->matrix.format;
    size_t bits = 4;

    stored->codes = find_codes(in->from->model, in->name, &stored->ending);
    if (!stored->codes)
        return FAIL(error, CPUMOE_BAD_FILE, "the weights of %s are missing", in->name);
    TRY(cm_expect_present(stored->codes, error));
    in->separator = stored->ending[0] == '.' ? '.' : '_';
    *format = (cpumoe_format)stored->codes->type;
    if (holds_floats(stored->codes))
        return CPUMOE_OK;

    stored->scales = find_scales(in);
    if (stored->scales)
        TRY(cm_expect_present(stored->scales, error));
    if (!stored->scales || !find_family(in, stored, format))
        return FAIL(
            error, CPUMOE_UNSUPPORTED,
            "%.*s is %s, and its scales are missing or of a quantization that cpumoe doesn't read",
            TEXT_ARGUMENTS(stored->codes->name), cm_type_name(stored->codes->type));
    TRY(refuse_extra_tensors(in, error));
    TRY(find_zeros(in, stored, error));
    if (*format == CPUMOE_GPTQ || *format == CPUMOE_INT4)
        TRY(cm_find_code_width(in, stored->codes, stored->scales, &bits, error));
    if (bits == 8)
        *format = *format == CPUMOE_GPTQ ? CPUMOE_GPTQ8 : CPUMOE_UINT8;
    else if (*format == CPUMOE_INT4 && stored->zeros)
        *format = CPUMOE_UINT4;
    return CPUMOE_OK;
}

/* ---- Shapes ---- */

/* ModelOpt leaves the stacks of Llama 4 and gpt-oss as [columns][rows] when it quantizes them. In
 * four bits the shapes show it: the codes' lines are then as long as the scales'. */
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
    if (stored->scales && is->format == CPUMOE_AWQ) {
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

/* The power of two that cuts `whole` into `groups`. */
static size_t group_side(size_t whole, size_t groups)
{
    size_t side = 1;

    while (side < whole && divide_up(whole, side) > groups)
        side *= 2;
    return side;
}

typedef struct {
    size_t down, across;
} group_counts;

/* Of one matrix. Its scales are a grid, or a list with one for each row, each part or the whole. */
static group_counts count_groups(const module *in, const stored_matrix *stored)
{
    const tensor *scales = stored->scales;
    const size_t *shape = scales->shape, each = size_max(cm_value_count(scales) / in->stack, 1);

    if (stored->whole.transposed)
        return (group_counts){shape[0], shape[1]};
    if (each == 1 || scales->dimensions < stored->codes->dimensions ||
        (shape[0] == each && each == stored->whole.rows))
        return (group_counts){each, 1};
    /* ModelOpt's blocks are [down, 1, across, 1]. */
    if (scales->dimensions == 4 && stored->codes->dimensions == 2)
        return (group_counts){shape[3], shape[1]};
    return stored->turned ? (group_counts){shape[0], shape[1]} : (group_counts){shape[1], shape[0]};
}

static cpumoe_status read_groups(const module *in, stored_matrix *stored, cpumoe_error *error)
{
    const tensor *scales = stored->scales;
    const group_counts groups = count_groups(in, stored);
    cpumoe_matrix *is = &stored->whole;

    is->group_scale_format = holds_floats(scales) ? (cpumoe_format)scales->type : CPUMOE_E8M0;
    is->group_columns = group_side(is->columns, groups.across);
    if (is->group_columns < size_min(32, is->columns))
        return FAIL(error, CPUMOE_UNSUPPORTED, "%.*s: a group_size of %zu; expected 32 or more",
                    TEXT_ARGUMENTS(scales->name), is->group_columns);

    const bool listed = scales->dimensions < stored->codes->dimensions;
    stored->one_scale = !is->transposed && groups.across == 1 && is->rows > 1 &&
                        (groups.down == 1 || (listed && groups.down == in->parts));
    if (is->format != CPUMOE_FP8)
        return CPUMOE_OK;
    is->group_rows = stored->one_scale ? is->rows / in->parts : group_side(is->rows, groups.down);
    if (listed && !stored->one_scale && groups.down != is->rows)
        return FAIL(error, CPUMOE_UNSUPPORTED, "%.*s is a list of %zu scales for %zu rows",
                    TEXT_ARGUMENTS(scales->name), groups.down, is->rows);
    if (is->group_scale_format == CPUMOE_E8M0 && groups.down == is->rows &&
        groups.across * 32 == is->columns)
        is->format = CPUMOE_MXFP8;
    return CPUMOE_OK;
}

/* A part must begin with a group of rows, and with a word of zeros. */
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
    return in->matrix.format == CPUMOE_FP8
               ? CPUMOE_OK
               : cm_repeat_scale(in, in->matrix.group_scales.data, error);
}

/* Zeros that aren't packed have the shape of the scales. */
static cpumoe_status read_byte_zeros(module *in, const stored_matrix *stored, cpumoe_error *error)
{
    const size_t groups = divide_up(in->matrix.columns, in->matrix.group_columns);
    size_t place = (in->index * in->parts + in->part) * in->matrix.rows * groups;

    if (cm_value_count(stored->zeros) != cm_value_count(stored->scales) || stored->turned)
        return FAIL(error, CPUMOE_BAD_FILE, "%.*s must have a zero for each scale, in rows",
                    TEXT_ARGUMENTS(stored->zeros->name));
    if (stored->one_scale)
        TRY(cm_find_own_value(in, stored->zeros, &place, error));
    return cm_pack_zeros(in, stored->zeros->data + place, stored->one_scale ? 0 : groups, error);
}

static cpumoe_status read_zeros(module *in, const stored_matrix *stored, cpumoe_error *error)
{
    const quantization *settings = &in->from->quantized;

    if (!stored->zeros)
        return CPUMOE_OK;
    if (stored->zeros->type == TYPE_I8)
        return read_byte_zeros(in, stored, error);
    /* For rows that aren't a multiple of 32, AutoGPTQ and AutoRound write too few words. */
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

    TRY(find_format(in, &stored, error));
    TRY(read_sides(in, &stored, error));
    if (stored.scales && has_float_scales(stored.whole.format))
        TRY(read_groups(in, &stored, error));
    TRY(take_part(in, &stored, error));
    TRY(read_plane(in, &stored, CODES, stored.codes, error));
    if (!stored.scales)
        return CPUMOE_OK;
    TRY(read_scales(in, &stored, error));
    return read_zeros(in, &stored, error);
}
