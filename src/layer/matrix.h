/* A caller's matrix, checked and bound to a kernel; and products with any range of its rows. */
#pragma once

#include "base/sizes.h"
#include "format/planes.h"
#include "runtime/context.h"

typedef struct {
    cpumoe_matrix is; /* with its defaults filled in; no rows if the matrix is absent */
    const cpumoe_format_info *format;
    plane_layout layout;
    extent extents[PLANE_KINDS];
    const product_kernel *kernel, *few_tokens;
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

/* With `exact`, float weights get the unfused kernel. `name` is for messages. */
cpumoe_status cm_bind_matrix(matrix *bound, const cpumoe_context *context,
                             const cpumoe_matrix *given, const char *name, size_t experts,
                             bool exact, cpumoe_error *error);

/* Rows `first` to `first + count` of one expert's matrix: at most MOST_ROWS. */
typedef struct {
    const matrix *of;
    size_t expert, first, count;
} slab;

/* Work on rows of floats takes whole vectors. */
static inline size_t padded_rows(size_t rows)
{
    return round_up(rows, WIDEST_TILE);
}

/* A row of inputs in the order of an expert's columns: in `spare`, unless it already is. */
const float *cm_order_inputs(const matrix *reader, size_t expert, const float *values,
                             float *spare);

/* The inputs of one product, in the kernel's layout. `factors`, if any, multiply the products. */
typedef struct {
    const void *inputs[MOST_TOKENS];
    const float *factors;
    size_t count;
    bool packed;
} token_chunk;

/* Writes padded_rows(count) results for each token, `stride` apart, scaled and biased. Also
 * prefetches `next`. */
void cm_multiply(const cpumoe_context *context, slab rows, const token_chunk *tokens,
                 float *results, size_t stride, slab next);

/* Divides tokens into even chunks. */
static inline size_t chunk_size(size_t tokens)
{
    return tokens <= MOST_TOKENS ? tokens : divide_up(tokens, divide_up(tokens, MOST_TOKENS));
}

/* With many tokens, a slab of this many rows stays in the second-level cache while they pass over
 * it. With few, memory binds, and is read faster in the longer streams of a larger slab. */
enum { USUAL_ROWS = 256 };

/* Of one product. They lie on the stack, so with more tokens a slab has fewer rows. */
enum { MOST_RESULTS = MOST_TOKENS * USUAL_ROWS };

static inline size_t most_slab_rows(const matrix *of, size_t tokens)
{
    const size_t fitting = MOST_RESULTS / size_max(tokens, 1);

    /* Packed tokens. Kernels put their outputs in order four tiles at a time. */
    if (fitting < USUAL_ROWS)
        return fitting & -(size_t)(4 * WIDEST_TILE);
    /* A stream of AWQ has only half a byte for each row of the slab. */
    if (of->layout.order == NIBBLE_PER_ROW && fitting >= MOST_ROWS)
        return MOST_ROWS;
    return fitting >= MOST_ROWS / 2 ? MOST_ROWS / 2 : USUAL_ROWS;
}

/* Slabs are best cut at multiples of this. A cache line of AWQ has that many rows, and its kernel
 * would decode them all for a narrower slab too. */
static inline size_t slab_unit(const matrix *of)
{
    return of->layout.order == NIBBLE_PER_ROW ? WIDEST_STRIP : WIDEST_TILE;
}
