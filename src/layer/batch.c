#include "layer/batch.h"

#include "base/error.h"
#include "base/sizes.h"
#include "format/format.h"

cpumoe_status cm_read_batch(cpumoe_batch *batch, const cpumoe_batch *given, cpumoe_error *error)
{
    TRY(cm_read_descriptor(batch, sizeof *batch, given, "batch", error));
    return cm_check_reserved(batch->reserved, sizeof batch->reserved, "batch", error);
}

cpumoe_status cm_bind_array(array *bound, const void *data, size_t stride, cpumoe_format format,
                            size_t count, size_t length, const char *name, cpumoe_error *error)
{
    const size_t each = float_bytes(format);

    *bound = (array){(uint8_t *)data, stride ? stride : length * each, format};
    if (!is_float_format(format))
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "%s: format %d is not F32, F16 or BF16", name,
                    (int)format);
    if (!count)
        return CPUMOE_OK;
    if (!data)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "%s is NULL", name);
    if (((uintptr_t)data | stride) % each)
        return FAIL(error, CPUMOE_BAD_ARGUMENT,
                    "%s: its address and stride must be multiples of %zu", name, each);
    if (bound->stride < length * each)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "%s: the stride is %zu, but a row takes %zu bytes",
                    name, stride, length * each);
    if (size_multiply(count, bound->stride) > PTRDIFF_MAX)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "%s: %zu rows span more than all memory", name,
                    count);
    return CPUMOE_OK;
}

cpumoe_status cm_bind_ids(array *bound, const cpumoe_batch *batch, size_t experts,
                          cpumoe_error *error)
{
    if (!batch->slots || batch->slots > MOST_SLOTS)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "slots is %zu; expected 1 to %d", batch->slots,
                    MOST_SLOTS);
    TRY(cm_bind_array(bound, batch->ids, batch->ids_stride, CPUMOE_F32, batch->tokens, batch->slots,
                      "ids", error));

    for (size_t token = 0; token < batch->tokens; token++) {
        const int32_t *ids = row_of(*bound, token);
        for (size_t slot = 0; slot < batch->slots; slot++)
            if (ids[slot] < -1 || ids[slot] >= (int32_t)experts)
                return FAIL(
                    error, CPUMOE_BAD_ARGUMENT,
                    "ids: token %zu has expert %d in slot %zu; expected 0 to %zu, or -1 to skip",
                    token, (int)ids[slot], slot, experts - 1);
    }
    return CPUMOE_OK;
}

const float *cm_read_row(const cpumoe_context *context, array rows, size_t index, size_t length,
                         float *spare)
{
    if (rows.format == CPUMOE_F32)
        return row_of(rows, index);
    context->kernels.rows.widen(spare, row_of(rows, index), rows.format, length);
    return spare;
}

void cm_write_row(const cpumoe_context *context, array rows, size_t index, size_t column,
                  const float *values, size_t count)
{
    float nans[MOST_ROWS];

    for (size_t i = 0; !values && i < count; i++)
        nans[i] = __builtin_nanf("");
    context->kernels.rows.narrow((uint8_t *)row_of(rows, index) + column * float_bytes(rows.format),
                                 rows.format, values ? values : nans, count);
}
