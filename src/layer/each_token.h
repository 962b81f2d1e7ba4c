/* Light work on each token's row, such as a norm, that is shared between threads by token. */
#pragma once

#include "layer/batch.h"
#include "runtime/region.h"

/* Calls run(subject, token, worker) for each token. `length` is that of a row, and decides how many
 * threads the work is worth. */
cpumoe_status cm_for_each_token(cpumoe_workspace *workspace, size_t tokens, size_t length,
                                void (*run)(const void *, size_t, const worker *),
                                const void *subject, cpumoe_error *error);

/* Writes the normalized `*rows` to `spare`, which may be the same array, and makes `*rows` refer to
 * that. Does nothing if the norm is absent. */
cpumoe_status cm_normalize_rows(cpumoe_workspace *workspace, const cpumoe_norm *norm, array *rows,
                                array spare, size_t tokens, size_t length, cpumoe_error *error);
