/* Keeps the list of tensors sorted for binary search, and checks single tensors. */
#include "model/tensors.h"

#include "base/error.h"
#include "base/float_mode.h"
#include "base/sizes.h"
#include "dispatch/ladder.h"
#include "format/format.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

cpumoe_status cm_add_tensors(cpumoe_model *model, size_t count, tensor **added, cpumoe_error *error)
{
    const size_t total = size_add(model->tensor_count, count);

    if (total > MOST_TENSORS)
        return FAIL(error, CPUMOE_UNSUPPORTED, "%zu tensors are past the limit of %d", total,
                    MOST_TENSORS);

    tensor *grown = realloc(model->tensors, (total + 1) * sizeof *grown);
    if (!grown)
        return FAIL(error, CPUMOE_OUT_OF_MEMORY, "no memory for a list of %zu tensors", total);
    *added = grown + model->tensor_count;
    model->tensors = grown;
    model->tensor_count = total;
    return CPUMOE_OK;
}

/* Any order will do for searching, so the cheap comparison, of lengths, comes first. */
static int compare_tensors(const void *first, const void *second)
{
    const text a = ((const tensor *)first)->name, b = ((const tensor *)second)->name;
    return a.length != b.length ? (a.length < b.length ? -1 : 1)
                                : memcmp(a.start, b.start, a.length);
}

cpumoe_status cm_sort_list(tensor *list, size_t count, cpumoe_error *error)
{
    if (count)
        qsort(list, count, sizeof *list, compare_tensors);
    for (size_t i = 1; i < count; i++)
        if (compare_tensors(&list[i - 1], &list[i]) == 0)
            return FAIL(error, CPUMOE_BAD_FILE, "two tensors are named %.*s",
                        TEXT_ARGUMENTS(list[i].name));
    return CPUMOE_OK;
}

cpumoe_status cm_sort_tensors(cpumoe_model *model, cpumoe_error *error)
{
    return cm_sort_list(model->tensors, model->tensor_count, error);
}

const tensor *cm_search_list(const tensor *list, size_t count, text name)
{
    const tensor wanted = {.name = name};
    return count ? bsearch(&wanted, list, count, sizeof wanted, compare_tensors) : NULL;
}

const tensor *cm_find_tensor(const cpumoe_model *model, const char *format, ...)
{
    char name[2 * LONGEST_NAME];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(name, sizeof name, format, arguments);
    va_end(arguments);
    return cm_search_list(model->tensors, model->tensor_count, (text){name, strlen(name)});
}

cpumoe_status cm_expect_present(const tensor *found, cpumoe_error *error)
{
    if (!found->data)
        return FAIL(error, CPUMOE_BAD_FILE,
                    "%.*s is missing from the file that the index names for it",
                    TEXT_ARGUMENTS(found->name));
    return CPUMOE_OK;
}

cpumoe_status cm_expect_shape(const tensor *found, size_t first, size_t second, size_t third,
                              cpumoe_error *error)
{
    const size_t *shape = found->shape;

    if (shape[0] != first || shape[1] != second || shape[2] != third || shape[3] != 1)
        return FAIL(error, CPUMOE_BAD_FILE,
                    "%.*s: its shape is %zu x %zu rows of %zu; expected %zu x %zu rows of %zu",
                    TEXT_ARGUMENTS(found->name), size_multiply(shape[3], shape[2]), shape[1],
                    shape[0], third, second, first);
    return CPUMOE_OK;
}

size_t cm_value_count(const tensor *found)
{
    const size_t *shape = found->shape;
    return size_multiply(size_multiply(shape[0], shape[1]), size_multiply(shape[2], shape[3]));
}

cpumoe_status cm_expect_floats(const tensor *found, size_t count, cpumoe_error *error)
{
    const size_t stored = cm_value_count(found);

    TRY(cm_expect_present(found, error));
    if (!is_float_format((cpumoe_format)found->type))
        return FAIL(error, CPUMOE_UNSUPPORTED, "%.*s must be F32, F16 or BF16",
                    TEXT_ARGUMENTS(found->name));
    if (stored != count)
        return FAIL(error, CPUMOE_BAD_FILE, "%.*s has %zu values; expected %zu",
                    TEXT_ARGUMENTS(found->name), stored, count);
    return CPUMOE_OK;
}

void cm_read_floats(const tensor *found, size_t first, size_t count, float *values)
{
    const cpumoe_format format = (cpumoe_format)found->type;
    kernel_table kernels;

    cm_fill_table(&kernels, RUNG_scalar, 0);

    const float_mode callers = enter_float_mode();
    kernels.rows.widen(values, found->data + first * float_bytes(format), format, count);
    leave_float_mode(callers);
}

cpumoe_status cm_copy_floats(cpumoe_model *model, const tensor *found, size_t count,
                             const float **values, cpumoe_error *error)
{
    float *copy;

    *values = NULL;
    if (!found)
        return CPUMOE_OK;
    TRY(cm_expect_floats(found, count, error));
    TRY(cm_allocate(model, count, sizeof *copy, &copy, error));
    *values = copy;
    cm_read_floats(found, 0, count, copy);
    return CPUMOE_OK;
}
