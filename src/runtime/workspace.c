#include "runtime/workspace.h"

#include "base/error.h"
#include "dispatch/ladder.h"
#include "os/system.h"

#include <stdlib.h>

cpumoe_status cpumoe_workspace_create(cpumoe_context *context, cpumoe_workspace **workspace,
                                      cpumoe_error *error)
{
    if (!context || !workspace)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "%s is NULL", context ? "workspace" : "context");

    const size_t threads = context->options.threads;
    cpumoe_workspace *self = calloc(1, sizeof *self + CACHE_LINE + threads * sizeof(crew_member));
    *workspace = self;
    if (!self)
        return FAIL(error, CPUMOE_OUT_OF_MEMORY, "no memory for a workspace");

    self->context = context;
    self->crew_members = align_to_line(self + 1);
    return CPUMOE_OK;
}

void cpumoe_workspace_destroy(cpumoe_workspace *workspace)
{
    if (!workspace)
        return;
    if (workspace->pending)
        cm_pool_wait(workspace->submitter);
    cm_pool_destroy(workspace->submitter);
    free(workspace->submitted);
    for (size_t i = 0; i < BUFFER_COUNT; i++)
        free(workspace->buffers[i].allocation);
    free(workspace);
}

const cpumoe_workspace_info *cpumoe_workspace_describe(cpumoe_workspace *workspace)
{
    if (!workspace)
        return NULL;

    const uint32_t rungs = workspace->rungs;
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
    workspace->rungs = 0;
    return CPUMOE_OK;
}
