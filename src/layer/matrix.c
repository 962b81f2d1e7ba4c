/* Checks a matrix's descriptor, fills in its defaults, and chooses its kernel. */
#include "layer/matrix.h"

#include "base/error.h"

cpumoe_status cm_check_expert_count(size_t experts, cpumoe_error *error)
{
    if (!experts || experts > MOST_EXPERTS)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "experts is %zu; expected 1 to %d", experts,
                    MOST_EXPERTS);
    return CPUMOE_OK;
}

static cpumoe_status check_shape(matrix *bound, const char *name, cpumoe_error *error)
{
    const cpumoe_matrix *is = &bound->is;

    bound->format = cpumoe_format_describe(is->format);
    if (!bound->format)
        return FAIL(error, CPUMOE_UNSUPPORTED, "%s: unknown format %d", name, (int)is->format);
    if (!is->rows || !is->columns || is->rows > LONGEST_SIDE || is->columns > LONGEST_SIDE)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "%s: %zu rows of %zu; expected 1 to %d of each",
                    name, is->rows, is->columns, LONGEST_SIDE);
    if (is->columns % bound->format->block_weights)
        return FAIL(error, CPUMOE_BAD_ARGUMENT,
                    "%s: rows of %zu are not a multiple of %zu, the block size of %s", name,
                    is->columns, bound->format->block_weights, bound->format->name);
    if (is->bias && !is_float_format(is->bias_format))
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "%s: the bias must be F32, F16 or BF16", name);
    return CPUMOE_OK;
}

/* Checks a scale group's height or width, which is 128 by default. It must be a power of two from
 * `least` on, or cover the matrix's `whole` side, to which it is then cut down. It never ends up
 * below `least`, as kernels count on that. */
static cpumoe_status check_scale_group(size_t *side, size_t least, size_t whole, const char *name,
                                       const char *field, cpumoe_error *error)
{
    *side = *side ? *side : 128;
    if (*side < whole && (*side < least || *side & (*side - 1)))
        return FAIL(error, CPUMOE_UNSUPPORTED,
                    "%s: %s is %zu; expected a power of two from %zu, or %zu for one group", name,
                    field, *side, least, whole);
    *side = size_max(size_min(*side, whole), least);
    return CPUMOE_OK;
}

static cpumoe_status check_transposed(const matrix *bound, const char *name, cpumoe_error *error)
{
    const cpumoe_matrix *is = &bound->is;
    const size_t fewest = fewest_transposed_rows(is->format);
    const bool quantized = is_always_transposed(is->format);

    if (!quantized && !is_float_format(is->format))
        return FAIL(error, CPUMOE_UNSUPPORTED, "%s: %s can't be transposed", name,
                    bound->format->name);
    if (is->rows < fewest || (quantized && is->rows % 8))
        return FAIL(error, CPUMOE_UNSUPPORTED,
                    "%s: %zu rows; a transposed matrix of %s needs %zu or more%s", name, is->rows,
                    bound->format->name, fewest, quantized ? ", and a multiple of 8" : "");
    return CPUMOE_OK;
}

static cpumoe_status check_layout(matrix *bound, const char *name, cpumoe_error *error)
{
    cpumoe_matrix *is = &bound->is;
    const plane_layout layout = bound->layout = plane_layout_of(is->format);

    TRY(cm_check_reserved(&is->reserved[1], 1, name, error));
    if (is->zeros_borrow && !is->zeros_less_one)
        return FAIL(error, CPUMOE_UNSUPPORTED, "%s: zeros_borrow needs zeros_less_one", name);
    if (is->zeros_less_one && zero_bits(is->format) && !is_gptq(is->format))
        return FAIL(error, CPUMOE_UNSUPPORTED, "%s: zeros_less_one is for GPTQ, not %s", name,
                    bound->format->name);
    is->transposed |= is_always_transposed(is->format);
    if (is->transposed)
        TRY(check_transposed(bound, name, error));
    if (layout.spans_rows)
        TRY(check_scale_group(&is->group_rows, 1, is->rows, name, "group_rows", error));
    else
        is->group_rows = 1;
    if (!has_float_scales(is->format)) {
        is->group_columns = GROUP;
        if (layout.scales == SCALES_E8M0)
            is->group_scale_format = CPUMOE_E8M0;
        return CPUMOE_OK;
    }
    if (!is_float_format(is->group_scale_format) &&
        !(layout.may_be_e8m0 && is->group_scale_format == CPUMOE_E8M0))
        return FAIL(error, CPUMOE_BAD_ARGUMENT,
                    "%s: the groups' scales must be F32, F16 or BF16, or for FP8 E8M0", name);
    return check_scale_group(&is->group_columns, GROUP, is->columns, name, "group_columns", error);
}

/* Checks a plane's pointers and strides. A stride of 0 stands for rows or experts with no gaps. */
static cpumoe_status check_plane(matrix *bound, plane_kind kind, const char *name, size_t experts,
                                 cpumoe_error *error)
{
    static const char *const prefixes[] = {"", "group_scales.", "group_zeros."};
    const char *prefix = prefixes[kind];
    const extent held = bound->extents[kind] = plane_extent(&bound->is, kind);
    cpumoe_plane plane = plane_of(&bound->is, kind);

    if (!held.rows)
        return CPUMOE_OK;
    if (!plane.row_stride)
        plane.row_stride = held.row_bytes;
    if (!plane.expert_stride)
        plane.expert_stride = size_multiply(held.rows, plane.row_stride);
    set_plane(&bound->is, kind, plane);

    if (plane.row_stride < held.row_bytes)
        return FAIL(error, CPUMOE_BAD_ARGUMENT,
                    "%s: %srow_stride is %zu, but a row takes %zu bytes", name, prefix,
                    plane.row_stride, held.row_bytes);
    if (size_add(size_multiply(experts, size_max(plane.expert_stride, bound->is.bias_stride)),
                 size_multiply(held.rows, plane.row_stride)) > PTRDIFF_MAX)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "%s: its strides span more than all memory", name);
    if (!plane.data == !plane.expert_data)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "%s: set one of %sdata and expert_data", name,
                    prefix);
    for (size_t i = 0; plane.expert_data && i < experts; i++)
        if (!plane.expert_data[i])
            return FAIL(error, CPUMOE_BAD_ARGUMENT, "%s: %sexpert_data[%zu] is NULL", name, prefix,
                        i);
    return CPUMOE_OK;
}

static const product_kernel *choose_kernel(const kernel_table *kernels, const cpumoe_matrix *is,
                                           format_index index, bool exact)
{
    if (exact && is_fp8_format(is->format))
        return &kernels->exact_fp8;
    if (exact && is_float_format(is->format))
        return &kernels->exact[index];
    if (is->transposed && is_float_format(is->format))
        return &kernels->transposed[index];
    return &kernels->products[index];
}

cpumoe_status cm_bind_matrix(matrix *bound, const cpumoe_context *context,
                             const cpumoe_matrix *given, const char *name, size_t experts,
                             bool exact, cpumoe_error *error)
{
    TRY(cm_read_descriptor(&bound->is, sizeof bound->is, given, name, error));
    TRY(check_shape(bound, name, error));
    TRY(check_layout(bound, name, error));
    if (!bound->is.bias_stride)
        bound->is.bias_stride = bound->is.rows * float_bytes(bound->is.bias_format);
    for (plane_kind kind = CODES; kind < PLANE_KINDS; kind++)
        TRY(check_plane(bound, kind, name, experts, error));

    if (exact && bound->is.transposed && is_float_format(bound->is.format))
        return FAIL(error, CPUMOE_UNSUPPORTED, "%s can't be transposed floats", name);

    const format_index index = cm_format_index(bound->is.format);
    bound->kernel = choose_kernel(&context->kernels, &bound->is, index, exact);
    bound->few_tokens = &context->kernels.few_tokens[index];
    /* A router can't use a kernel that takes packs: it runs before there is memory for them. */
    if (exact && bound->kernel->layout.packed)
        bound->kernel = bound->few_tokens;
    return CPUMOE_OK;
}
