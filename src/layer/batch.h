/* A caller's arrays, checked; and reading and writing their rows. */
#pragma once

#include "runtime/context.h"

enum { MOST_SLOTS = 1 << 16 };

/* Rows of floats, or of ids. */
typedef struct {
    uint8_t *data;
    size_t stride;
    cpumoe_format format;
} array;

static inline void *row_of(array rows, size_t index)
{
    return rows.data + index * rows.stride;
}

static inline array rows_from(array rows, size_t first)
{
    if (rows.data)
        rows.data += first * rows.stride;
    return rows;
}

/* Copies a caller's batch, of any release. */
cpumoe_status cm_read_batch(cpumoe_batch *batch, const cpumoe_batch *given, cpumoe_error *error);

/* Checks an array of `count` rows of `length` elements. Ids count as F32. */
cpumoe_status cm_bind_array(array *bound, const void *data, size_t stride, cpumoe_format format,
                            size_t count, size_t length, const char *name, cpumoe_error *error);

static inline cpumoe_status cm_bind_input(array *bound, const cpumoe_batch *batch, size_t count,
                                          size_t length, cpumoe_error *error)
{
    return cm_bind_array(bound, batch->input, batch->input_stride, batch->input_format, count,
                         length, "input", error);
}

static inline cpumoe_status cm_bind_output(array *bound, const cpumoe_batch *batch, size_t count,
                                           size_t length, cpumoe_error *error)
{
    return cm_bind_array(bound, batch->output, batch->output_stride, batch->output_format, count,
                         length, "output", error);
}

/* Checks the batch's ids, every one of them. */
cpumoe_status cm_bind_ids(array *bound, const cpumoe_batch *batch, size_t experts,
                          cpumoe_error *error);

/* A row as binary32: where it lies, or else converted into `spare`. */
const float *cm_read_row(const cpumoe_context *context, array rows, size_t index, size_t length,
                         float *spare);

/* Writes `count` values at `column` of a row. `values` NULL writes NaNs. */
void cm_write_row(const cpumoe_context *context, array rows, size_t index, size_t column,
                  const float *values, size_t count);
