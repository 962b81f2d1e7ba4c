/* A workspace is the memory of one call at a time. It grows to fit the largest call, so that later
 * ones allocate nothing. */
#pragma once

#include "base/sizes.h"
#include "runtime/context.h"
#include "schedule/schedule.h"

typedef struct {
    void *allocation;
    size_t capacity;
} buffer;

/* A buffer's contents are lost at the next cm_reserve for it. A compound layer keeps rows while it
 * makes plain calls and runs single jobs, so each of the three has a buffer. */
typedef enum { CALL_BUFFER, ONE_JOB_BUFFER, COMPOUND_BUFFER, BUFFER_COUNT } buffer_role;

struct cpumoe_workspace {
    const cpumoe_context *context;
    buffer buffers[BUFFER_COUNT];
    uint32_t rungs; /* a bit for each rung whose product kernels ran in this call */
    cpumoe_workspace_info info;

    crew *region;              /* inside cm_in_one_region, the threads of that region */
    crew_member *crew_members; /* [threads], in the same allocation */

    thread_pool *submitter; /* runs submitted calls; started by the first */
    void *submitted;        /* their copied arguments and result */
    bool pending;
};

/* A carver cuts arrays from a buffer, one after another, each on a new cache line. Without a `base`
 * it returns NULL for each and only adds up their sizes, so the same code can measure a buffer and
 * then divide it: see cm_reserve. */
typedef struct {
    uint8_t *base;
    size_t used;
} carver;

static inline void *carve(carver *from, size_t count, size_t each)
{
    void *carved = from->base ? from->base + from->used : NULL;
    from->used = size_add(from->used, round_up(size_multiply(count, each), CACHE_LINE));
    return carved;
}

/* Memory of which each worker has a part to itself. */
typedef struct {
    uint8_t *base;
    size_t stride;
} scratch;

static inline scratch carve_scratch(carver *from, size_t workers, size_t bytes)
{
    size_t stride = round_up(bytes, CACHE_LINE);
    return (scratch){carve(from, workers, stride), stride};
}

static inline void *scratch_of(scratch memory, const worker *self)
{
    return memory.base + self->index * memory.stride;
}

/* Gives a plan its memory. `lay_out` carves all that the plan needs, and is called twice: first to
 * measure, and again once the buffer is large enough. It must never need more for a smaller
 * batch. */
cpumoe_status cm_reserve(cpumoe_workspace *workspace, buffer_role role,
                         void (*lay_out)(void *plan, carver *from), void *plan,
                         cpumoe_error *error);

/* Checks that the workspace is free, and clears its record of kernels. */
cpumoe_status cm_begin_call(cpumoe_workspace *workspace, cpumoe_error *error);
