#include "layer/each_token.h"

#include "layer/norm.h"

cpumoe_status cm_for_each_token(cpumoe_workspace *workspace, size_t tokens, size_t length,
                                void (*run)(const void *, size_t, const worker *),
                                const void *subject, cpumoe_error *error)
{
    const size_t cost_of_a_value = 64, cost = length * cost_of_a_value;

    return cm_run_one_job(workspace, cm_workers_for(workspace, tokens * cost), tokens, cost, run,
                          subject, error);
}

typedef struct {
    const cpumoe_context *context;
    const cpumoe_norm *norm;
    array from, to;
    size_t length;
} normalization;

static void normalize_row(const void *subject, size_t token, const worker *self)
{
    const normalization *how = subject;
    float *to = row_of(how->to, token);

    (void)self;
    cm_normalize(to, cm_read_row(how->context, how->from, token, how->length, to), how->length,
                 how->norm, 0);
}

cpumoe_status cm_normalize_rows(cpumoe_workspace *workspace, const cpumoe_norm *norm, array *rows,
                                array spare, size_t tokens, size_t length, cpumoe_error *error)
{
    const normalization how = {workspace->context, norm, *rows, spare, length};

    if (!has_norm(norm))
        return CPUMOE_OK;
    *rows = spare;
    return cm_for_each_token(workspace, tokens, length, normalize_row, &how, error);
}
