/* The arrays of a caller's batch: checking them, and reading and writing their rows.
 *
 * Throughout this folder, to bind an argument is to check it and describe it in our own terms, with
 * its defaults filled in. */
#pragma once

#include "runtime/context.h"

enum { MOST_SLOTS = 1 << 16 };

/* Rows of floats, or of ids, `stride` bytes apart. */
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

/* Copies a caller's batch, whichever release's header it was compiled with. */
cpumoe_status cm_read_batch(cpumoe_batch *batch, const cpumoe_batch *given, cpumoe_error *error);

/* Binds an array of `count` rows of `length` elements. A `stride` of zero means that the rows have
 * no gaps. For ids, give the format F32, which has their size. */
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

/* Binds the batch's ids, and checks that each is -1 or less than `experts`. */
cpumoe_status cm_bind_ids(array *bound, const cpumoe_batch *batch, size_t experts,
                          cpumoe_error *error);

/* Returns a row as binary32. A row in another format is converted into `spare`. */
const float *cm_read_row(const cpumoe_context *context, array rows, size_t index, size_t length,
                         float *spare);

/* Writes `count` values into a row from `column` on, in the array's format. If `values` is NULL, it
 * writes NaNs, at most MOST_ROWS of them. */
void cm_write_row(const cpumoe_context *context, array rows, size_t index, size_t column,
                  const float *values, size_t count);
