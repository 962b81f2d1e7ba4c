/* Finds how many bits a module's codes have, where they are packed into 32-bit words. The words
 * look the same at any width, and a checkpoint may mix widths. So the width is deduced: from the
 * module's other tensors if possible, and otherwise from the settings. */
#include "model/module_format.h"

#include "base/error.h"

#include <string.h>

typedef struct {
    size_t words, scale_groups; /* in a row */
} row_layout;

/* The number of columns, or 0 if no tensor tells it. compressed-tensors stores the shape of the
 * weights, and GPTQ's g_idx has an entry for each column. */
static size_t stated_columns(const module *in, bool gptq)
{
    const tensor *found = module_tensor(in, gptq ? "g_idx" : "weight_shape");
    uint64_t last = 0;

    if (!found || (found->type != TYPE_I32 && found->type != TYPE_I64) || !cm_value_count(found))
        return 0;
    if (gptq)
        return found->shape[0];

    const size_t each = cm_type_bytes(found->type);
    memcpy(&last, found->data + (found->shape[0] - 1) * each, each);
    return last;
}

/* The widths that agree with the number of columns, or failing that with the shape of the zeros. In
 * a set of widths, bit n stands for n bits. */

static unsigned widths_by_tensors(const module *in, const tensor *scales, row_layout row, bool gptq)
{
    const size_t columns = stated_columns(in, gptq), rows = scales->shape[0];
    const tensor *zeros = gptq ? module_tensor(in, "qzeros") : NULL;
    unsigned by_columns = 0, by_zeros = 0;

    for (size_t bits = 1; bits <= WIDEST_CODE; bits++) {
        if (divide_up(size_multiply(columns, bits), 32) == row.words)
            by_columns |= 1U << bits;
        if (zeros && zeros->type == TYPE_I32 && zeros->shape[1] == row.scale_groups &&
            rows % 32 == 0 && zeros->shape[0] == rows / 32 * bits)
            by_zeros |= 1U << bits;
    }
    return by_columns ? by_columns : by_zeros;
}

/* Whether codes of this width would give the row as many scale groups as it has, with one of these
 * `sizes` of scale group. */
static bool fits_scale_groups(row_layout row, size_t bits, size_t sizes)
{
    const size_t columns = size_multiply(row.words, 32) / bits;

    for (size_t size = 2; size <= LONGEST_SIDE; size *= 2)
        if (sizes & size && divide_up(columns, size) == row.scale_groups)
            return true;
    return sizes & WHOLE_ROWS && row.scale_groups == 1;
}

/* The widths that the settings allow. The first of these sets that isn't empty is returned:
 * 1. Those that the settings state, and that fit with their own sizes of scale group.
 * 2. 4 or 8, if it fits with any stated size. The settings may have left this module out.
 * 3. All that the settings state. */
static unsigned widths_by_settings(const quantization *settings, row_layout row)
{
    unsigned stated = 0, fitting = 0, others = 0;
    size_t sizes = 0;

    for (size_t bits = 1; bits <= WIDEST_CODE; bits++) {
        stated |= (unsigned)(settings->group_sizes[bits] != 0) << bits;
        fitting |= (unsigned)fits_scale_groups(row, bits, settings->group_sizes[bits]) << bits;
        sizes |= settings->group_sizes[bits];
    }
    for (size_t bits = 4; bits <= WIDEST_CODE; bits *= 2)
        others |= (unsigned)fits_scale_groups(row, bits, sizes) << bits;
    return fitting ? fitting : others ? others : stated;
}

cpumoe_status cm_find_code_width(const module *in, const tensor *codes, const tensor *scales,
                                 size_t *bits, cpumoe_error *error)
{
    const bool gptq = is_gptq(in->matrix.format);
    const bool one_scale_group = !gptq && cm_value_count(scales) <= in->stack * codes->shape[1];
    const row_layout row = {codes->shape[gptq], one_scale_group ? 1 : scales->shape[gptq]};
    unsigned widths = widths_by_tensors(in, scales, row, gptq);

    if (!widths)
        widths = widths_by_settings(&in->from->quantized, row);
    if (!widths || widths & (widths - 1))
        return FAIL(error, CPUMOE_UNSUPPORTED,
                    "%.*s: neither config.json nor a %s tells how many bits its codes have",
                    TEXT_ARGUMENTS(codes->name), gptq ? "g_idx" : "weight_shape");
    *bits = (size_t)__builtin_ctz(widths);
    if (*bits != 4 && *bits != 8)
        return FAIL(error, CPUMOE_UNSUPPORTED, "%.*s has codes of %zu bits; cpumoe reads 4 and 8",
                    TEXT_ARGUMENTS(codes->name), *bits);

    const size_t columns = gptq ? 0 : stated_columns(in, gptq);
    if (columns && columns != row.words * 32 / *bits)
        return FAIL(
            error, CPUMOE_UNSUPPORTED,
            "%s.weight_shape has rows of %zu, which don't fill its %zu words of %zu-bit codes",
            in->name, columns, row.words, *bits);
    return CPUMOE_OK;
}
