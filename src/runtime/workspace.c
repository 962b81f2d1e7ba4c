#include "runtime/workspace.h"

#include "base/error.h"
#include "base/float_mode.h"
#include "dispatch/ladder.h"

#include <stdlib.h>

static void *align_to_line(void *address)
{
    return (uint8_t *)address + -(uintptr_t)address % CACHE_LINE;
}

cpumoe_status cpumoe_workspace_create(cpumoe_context *context, cpumoe_workspace **workspace,
                                      cpumoe_error *error)
{
    if (!context || !workspace)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "%s is NULL", context ? "workspace" : "context");

    const size_t threads = context->options.threads;
    cpumoe_workspace *self = calloc(1, sizeof *self + CACHE_LINE + threads * sizeof(worker));
    *workspace = self;
    if (!self)
        return FAIL(error, CPUMOE_OUT_OF_MEMORY, "no memory for a workspace");

    self->context = context;
    self->workers = align_to_line(self + 1);
    for (size_t i = 0; i < threads; i++)
        self->workers[i].index = i;
    return CPUMOE_OK;
}

void cpumoe_workspace_destroy(cpumoe_workspace *workspace)
{
    if (!workspace)
        return;
    if (workspace->pending && cm_helper_alive(workspace->submitter))
        cm_helper_await(workspace->submitter);
    cm_helper_stop(workspace->submitter);
    free(workspace->submitted);
    for (size_t i = 0; i < BUFFER_COUNT; i++)
        free(workspace->buffers[i].allocation);
    free(workspace);
}

const cpumoe_workspace_info *cpumoe_workspace_describe(cpumoe_workspace *workspace)
{
    if (!workspace)
        return NULL;

    uint32_t rungs = 0;
    for (size_t i = 0; i < workspace->context->options.threads; i++)
        rungs |= workspace->workers[i].rungs;
    workspace->info.kernel = rungs ? cm_rung_name((rung)(31 - __builtin_clz(rungs))) : "";
    workspace->info.bytes = 0;
    for (size_t i = 0; i < BUFFER_COUNT; i++)
        workspace->info.bytes += workspace->buffers[i].capacity;
    return &workspace->info;
}

cpumoe_status cm_reserve(cpumoe_workspace *workspace, buffer_role role,
                         void (*lay_out)(void *plan, carver *from), void *plan, cpumoe_error *error)
{
    buffer *memory = &workspace->buffers[role];
    carver needs = {0};

    lay_out(plan, &needs);
    const size_t bytes = size_add(needs.used, CACHE_LINE);
    if (bytes > memory->capacity) {
        free(memory->allocation);
        memory->allocation = bytes <= PTRDIFF_MAX ? malloc(bytes) : NULL;
        memory->capacity = memory->allocation ? bytes : 0;
        if (!memory->allocation)
            return FAIL(error, CPUMOE_OUT_OF_MEMORY, "no memory for a workspace of %zu bytes",
                        bytes);
    }
    lay_out(plan, &(carver){align_to_line(memory->allocation), 0});
    return CPUMOE_OK;
}

cpumoe_status cm_begin_call(cpumoe_workspace *workspace, cpumoe_error *error)
{
    if (!workspace)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "workspace is NULL");
    if (workspace->pending)
        return FAIL(error, CPUMOE_BAD_ARGUMENT,
                    "the workspace has a submitted call; wait for it first");
    for (size_t i = 0; i < workspace->context->options.threads; i++)
        if (workspace->workers[i].rungs)
            workspace->workers[i].rungs = 0;
    return CPUMOE_OK;
}

size_t cm_workers_for(const cpumoe_workspace *workspace, size_t work)
{
    /* About two microseconds, and so a few times the cost of handing it to a spinning thread. */
    const size_t least_share = 32768;
    return size_min(size_max(work / least_share, 1), workspace->context->options.threads);
}

typedef struct {
    worker *workers;
    size_t count;
    void (*task)(const void *plan, size_t index, worker *self);
    const void *plan;
} stage;

static void work(void *argument, size_t index)
{
    const stage job = *(const stage *)argument;
    const float_mode callers = enter_float_mode();
    worker *self = &job.workers[index];

    self->note = SIZE_MAX;
    for (size_t i = 0; i < job.count; i++) {
        worker *owner = &job.workers[(index + i) % job.count];

        while (atomic_load_explicit(&owner->next, memory_order_relaxed) < owner->end) {
            size_t task = atomic_fetch_add_explicit(&owner->next, 1, memory_order_relaxed);
            if (task < owner->end)
                job.task(job.plan, task, self);
        }
    }
    leave_float_mode(callers);
}

void cm_run_stage(cpumoe_workspace *workspace, size_t workers, size_t tasks,
                  void (*task)(const void *plan, size_t index, worker *self), const void *plan)
{
    const cpumoe_options *options = &workspace->context->options;
    stage job = {workspace->workers, size_min(workers, tasks), task, plan};

    for (size_t i = 0; i < job.count; i++) {
        atomic_store_explicit(&job.workers[i].next, tasks * i / job.count, memory_order_relaxed);
        job.workers[i].end = tasks * (i + 1) / job.count;
    }
    if (job.count == 1)
        work(&job, 0);
    else if (job.count)
        options->parallel_for(options->parallel_for_user, job.count, work, &job);
}
