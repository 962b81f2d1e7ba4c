/* A caller's matrix, checked and bound to a kernel; and products with any range of its rows. */
#pragma once

#include "format/format.h"
#include "runtime/workspace.h"

typedef struct {
    cpumoe_matrix is; /* with its strides filled in; no rows if the matrix is absent */
    const cpumoe_format_info *format;
    const product_kernel *kernel, *few_tokens;
} matrix;

cpumoe_status cm_check_expert_count(size_t experts, cpumoe_error *error);

/* With `exact`, float weights get the unfused kernel. `name` is for messages. */
cpumoe_status cm_bind_matrix(matrix *bound, const cpumoe_context *context,
                             const cpumoe_matrix *given, const char *name, size_t experts,
                             bool exact, cpumoe_error *error);

/* Rows `first` to `first + count` of one expert's matrix: at most MOST_ROWS. */
typedef struct {
    const matrix *of;
    size_t expert, first, count;
} slab;

/* The distance between tokens in a slab's products. */
static inline size_t padded_rows(size_t rows)
{
    return round_up(rows, WIDEST_TILE);
}

static inline const uint8_t *slab_weights(slab rows)
{
    return row_address(&rows.of->is, rows.expert, rows.first);
}

/* Up to MOST_TOKENS inputs in the kernel's layout. `factors`, if any, multiply the products. */
typedef struct {
    const void *inputs[MOST_TOKENS];
    const float *factors;
    size_t count;
} token_chunk;

/* Writes [tokens][padded_rows(count)] results, scaled and biased, and prefetches `next`. */
void cm_multiply(const cpumoe_context *context, slab rows, const token_chunk *tokens,
                 float *results, slab next, worker *self);

/* Divides tokens into even chunks. */
static inline size_t chunk_size(size_t tokens)
{
    return tokens <= MOST_TOKENS ? tokens : divide_up(tokens, divide_up(tokens, MOST_TOKENS));
}

/* A slab size that gives about `tasks` slabs from `rows` rows in all. With several tokens, kernels
 * work on two tiles at a time. */
static inline size_t slab_size(size_t rows, size_t tasks, size_t tokens)
{
    const size_t unit = tokens > 1 ? 2 * WIDEST_TILE : WIDEST_TILE;
    return size_min(size_max(rows / tasks / unit, 1) * unit, MOST_ROWS);
}
