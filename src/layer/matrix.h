/* A caller's matrix, once it is checked and bound to a kernel (matrix.c), and its products with
 * tokens, a range of rows at a time (slab.c). */
#pragma once

#include "base/sizes.h"
#include "format/planes.h"
#include "runtime/context.h"

typedef struct {
    cpumoe_matrix is; /* with its defaults filled in; no rows if the matrix is absent */
    const cpumoe_format_info *format;
    plane_layout layout;
    extent extents[PLANE_KINDS];
    const product_kernel *kernel;
    const product_kernel *few_tokens; /* for fewer tokens than kernel->fewest_tokens */
} matrix;

static inline bool is_present(const matrix *weights)
{
    return weights->is.rows != 0;
}

static inline const product_kernel *kernel_for(const matrix *weights, size_t tokens)
{
    return tokens < weights->kernel->fewest_tokens ? weights->few_tokens : weights->kernel;
}

cpumoe_status cm_check_expert_count(size_t experts, cpumoe_error *error);

/* Checks a descriptor, fills in its defaults and chooses its kernel. With `exact`, float weights
 * get the kernel that gives the same bits on every rung, as a router needs. `name` is for
 * messages. */
cpumoe_status cm_bind_matrix(matrix *bound, const cpumoe_context *context,
                             const cpumoe_matrix *given, const char *name, size_t experts,
                             bool exact, cpumoe_error *error);

/* A slab is `count` neighbouring rows of one expert's matrix, and at most MOST_ROWS. */
typedef struct {
    const matrix *of;
    size_t expert, first, count;
} slab;

/* The room for a token's results. The kernels that work on them take whole vectors. */
static inline size_t padded_rows(size_t rows)
{
    return round_up(rows, WIDEST_TILE);
}

/* Returns a token's inputs in the order of an expert's columns. That is `values` itself, unless the
 * matrix has a column order: then it is a copy in `spare`. */
const float *cm_order_inputs(const matrix *reader, size_t expert, const float *values,
                             float *spare);

/* The tokens of one product, in the kernel's input layout. */
typedef struct {
    const void *inputs[MOST_TOKENS];
    const float *factors; /* NULL, or one for each token, to multiply its results by */
    size_t count;
    bool packed; /* the inputs are packs of tokens: see kernel.h */
} token_chunk;

/* Multiplies a slab by the tokens, and applies the matrix's scale and bias. Each token gets
 * padded_rows(rows.count) results, and the tokens lie `stride` floats apart. `next` is the slab
 * that this thread will take next, to be prefetched. */
void cm_multiply(const cpumoe_context *context, slab rows, const token_chunk *tokens,
                 float *results, size_t stride, slab next);

/* How many tokens to take at a time, so that the chunks are even and none is above MOST_TOKENS. */
static inline size_t chunk_size(size_t tokens)
{
    return tokens <= MOST_TOKENS ? tokens : divide_up(tokens, divide_up(tokens, MOST_TOKENS));
}

/* A slab's rows when there are many tokens. So many stay in the second-level cache while the tokens
 * pass over them. With few tokens the limit is memory's speed, and slabs are larger, because longer
 * streams are read faster. */
enum { USUAL_ROWS = 256 };

/* The most results of one product. They lie on the stack, so more tokens mean fewer rows. */
enum { MOST_RESULTS = MOST_TOKENS * USUAL_ROWS };

static inline size_t most_slab_rows(const matrix *of, size_t tokens)
{
    const size_t fitting = MOST_RESULTS / size_max(tokens, 1);

    /* Only packed tokens are this many. Their kernels reorder the outputs four tiles at a time. */
    if (fitting < USUAL_ROWS)
        return fitting & -(size_t)(4 * WIDEST_TILE);
    /* Each stream of AWQ has only half a byte for each row, so its slabs must be the largest. */
    if (of->layout.order == NIBBLE_PER_ROW && fitting >= MOST_ROWS)
        return MOST_ROWS;
    return fitting >= MOST_ROWS / 2 ? MOST_ROWS / 2 : USUAL_ROWS;
}

/* Slabs are best cut at multiples of this many rows. AWQ's kernel decodes all the rows in a cache
 * line, even if the slab has only some of them. */
static inline size_t slab_unit(const matrix *of)
{
    return of->layout.order == NIBBLE_PER_ROW ? WIDEST_STRIP : WIDEST_TILE;
}
