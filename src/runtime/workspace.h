/* A workspace: memory that grows to fit the largest call. */
#pragma once

#include "base/sizes.h"
#include "runtime/context.h"
#include "schedule/schedule.h"

typedef struct {
    void *allocation;
    size_t capacity;
} buffer;

/* Code that keeps its memory while it makes other calls needs a buffer of its own. */
typedef enum { CALL_BUFFER, ONE_JOB_BUFFER, COMPOUND_BUFFER, BUFFER_COUNT } buffer_role;

struct cpumoe_workspace {
    const cpumoe_context *context;
    buffer buffers[BUFFER_COUNT];
    uint32_t rungs; /* a bit for each whose product kernels ran in this call */
    cpumoe_workspace_info info;

    crew *region;              /* inside cm_in_one_region, the threads of that region */
    crew_member *crew_members; /* [threads], in the same allocation */

    thread_pool *submitter; /* runs submitted calls; started by the first */
    void *submitted;        /* their copied arguments and result */
    bool pending;
};

/* Hands out aligned pieces of a buffer. With no `base` it only adds up their sizes. */
typedef struct {
    uint8_t *base;
    size_t used;
} carver;

static inline void *carve(carver *from, size_t count, size_t each)
{
    void *piece = from->base ? from->base + from->used : NULL;
    from->used = size_add(from->used, round_up(size_multiply(count, each), CACHE_LINE));
    return piece;
}

/* A piece for each worker. */
typedef struct {
    uint8_t *base;
    size_t stride;
} scratch;

static inline scratch carve_scratch(carver *from, size_t workers, size_t bytes)
{
    size_t stride = round_up(bytes, CACHE_LINE);
    return (scratch){carve(from, workers, stride), stride};
}

static inline void *scratch_of(scratch pieces, const worker *self)
{
    return pieces.base + self->index * pieces.stride;
}

/* Calls `lay_out` to learn its needs, grows the buffer if it must, and calls it again for real. The
 * needs must not be larger for a smaller batch. */
cpumoe_status cm_reserve(cpumoe_workspace *workspace, buffer_role role,
                         void (*lay_out)(void *plan, carver *from), void *plan,
                         cpumoe_error *error);

/* Checks that the workspace is free, and clears its record of kernels. */
cpumoe_status cm_begin_call(cpumoe_workspace *workspace, cpumoe_error *error);
