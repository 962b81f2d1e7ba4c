/* cpumoe_submit and cpumoe_wait: a forward call that runs in the background. Its arguments are
 * checked at once, and a thread that belongs to the workspace then makes the call. */
#include "base/error.h"
#include "layer/call.h"

#include <stdlib.h>

typedef struct {
    layer_call call;
    cpumoe_status status;
    cpumoe_error error;
} submission;

static void run_submission(void *argument, size_t index)
{
    cpumoe_workspace *workspace = argument;
    submission *self = workspace->submitted;

    (void)index;
    self->status = cm_run_call(workspace, &self->call, &self->error);
}

cpumoe_status cpumoe_submit(cpumoe_workspace *workspace, const cpumoe_layer *layer,
                            const cpumoe_batch *batch, cpumoe_error *error)
{
    TRY(cm_begin_call(workspace, error));
    if (!workspace->submitted)
        workspace->submitted = malloc(sizeof(submission));
    if (!workspace->submitted)
        return FAIL(error, CPUMOE_OUT_OF_MEMORY, "no memory for a submitted call");
    TRY(cm_bind_call(&((submission *)workspace->submitted)->call, workspace->context, layer, batch,
                     error));

    if (!workspace->submitter)
        TRY(cm_pool_create(2, 1, &workspace->context->machine, &workspace->submitter, error));
    workspace->pending = true;
    cm_pool_start(workspace->submitter, run_submission, workspace);
    return CPUMOE_OK;
}

cpumoe_status cpumoe_wait(cpumoe_workspace *workspace, cpumoe_error *error)
{
    if (!workspace)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "workspace is NULL");
    if (!workspace->pending)
        return CPUMOE_OK;
    workspace->pending = false;
    if (!cm_pool_wait(workspace->submitter))
        return FAIL(error, CPUMOE_BAD_ARGUMENT,
                    "the call was submitted before a fork, and runs in the parent");

    const submission *done = workspace->submitted;
    if (done->status != CPUMOE_OK && error)
        *error = done->error;
    return done->status;
}
