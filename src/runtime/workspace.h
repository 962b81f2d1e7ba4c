/* A workspace: memory that grows to fit, and the sharing of a stage's tasks between workers. */
#pragma once

#include "base/sizes.h"
#include "pool/helper.h"
#include "runtime/context.h"

#include <stdatomic.h>

/* Each worker begins on its own run of a stage's tasks, so that it streams through memory in order,
 * and then helps with the others'. A slow or absent worker holds up one task at most. */
typedef struct {
    _Alignas(CACHE_LINE) atomic_size_t next;
    size_t end;
    _Alignas(CACHE_LINE) size_t index;
    size_t note;    /* for the stage's own use; SIZE_MAX at its start */
    uint32_t rungs; /* a bit for each whose product kernels ran in this call */
} worker;

typedef struct {
    void *allocation;
    size_t capacity;
} buffer;

/* The layer calls the router, which calls products, so each has a buffer. */
typedef enum { LAYER_BUFFER, ROUTER_BUFFER, PRODUCT_BUFFER, BUFFER_COUNT } buffer_role;

struct cpumoe_workspace {
    const cpumoe_context *context;
    buffer buffers[BUFFER_COUNT];
    cpumoe_workspace_info info;

    helper *submitter; /* runs submitted calls; started by the first */
    void *submitted;   /* their copied arguments and result */
    bool pending;

    worker *workers; /* [threads], in the same allocation */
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

static inline scratch carve_scratch(carver *from, const cpumoe_workspace *workspace, size_t bytes)
{
    size_t stride = round_up(bytes, CACHE_LINE);
    return (scratch){carve(from, workspace->context->options.threads, stride), stride};
}

static inline void *scratch_of(scratch pieces, const worker *self)
{
    return pieces.base + self->index * pieces.stride;
}

/* Calls `lay_out` to learn its needs, grows the buffer if it must, and calls it again for real. */
cpumoe_status cm_reserve(cpumoe_workspace *workspace, buffer_role role,
                         void (*lay_out)(void *plan, carver *from), void *plan,
                         cpumoe_error *error);

/* Checks that the workspace is free, and clears its record of kernels. */
cpumoe_status cm_begin_call(cpumoe_workspace *workspace, cpumoe_error *error);

/* How many workers are worth waking for this many multiply-adds, or work of the same cost. */
size_t cm_workers_for(const cpumoe_workspace *workspace, size_t work);

/* Runs task(plan, i, worker) for each i below `tasks`, in the standard float mode. */
void cm_run_stage(cpumoe_workspace *workspace, size_t workers, size_t tasks,
                  void (*task)(const void *plan, size_t index, worker *self), const void *plan);
