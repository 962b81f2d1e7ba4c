/* A caller's matrix, checked and bound to a kernel; and products with any range of its rows. */
#pragma once

#include "format/planes.h"
#include "runtime/workspace.h"

typedef struct {
    cpumoe_matrix is; /* with its defaults filled in; no rows if the matrix is absent */
    const cpumoe_format_info *format;
    extent extents[PLANE_KINDS];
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

/* A row of inputs in the order of an expert's columns: in `spare`, unless it already is. */
const float *cm_order_inputs(const matrix *reader, size_t expert, const float *values,
                             float *spare);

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

/* Rows in a slab, but for a transposed matrix with few tokens: its runs of memory are only as long
 * as a slab is wide. */
enum { USUAL_ROWS = 256 };

static inline size_t most_slab_rows(const matrix *of, size_t tokens)
{
    return of->is.transposed && tokens <= MOST_TOKENS * USUAL_ROWS / MOST_ROWS ? MOST_ROWS
                                                                               : USUAL_ROWS;
}

/* Slabs are best cut at multiples of this. A cache line of AWQ has that many rows, and its kernel
 * would decode them all for a narrower slab too. */
static inline size_t slab_unit(const matrix *of)
{
    return of->is.format == CPUMOE_AWQ ? WIDEST_STRIP : WIDEST_TILE;
}

/* A slab size that gives about `tasks` slabs from `rows` rows in all. Tiles come `in_pairs` where a
 * kernel takes two at a time, as with several tokens, or where two rows make one output. */
static inline size_t slab_size(size_t rows, size_t tasks, bool in_pairs, size_t most)
{
    const size_t unit = in_pairs ? 2 * WIDEST_TILE : WIDEST_TILE;
    return size_min(size_max(rows / tasks / unit, 1) * unit, most);
}
