/* A call here has two passes: prepare a bundle's inputs, and multiply them by each of its
 * matrices. */
#include "layer/products.h"

#include "base/error.h"
#include "dispatch/ladder.h"
#include "layer/multiply.h"

/* `count` matrices with one input, and an output for each. */
typedef struct {
    size_t count;
    const matrix *weights;
    const array *outputs;
    array input;

    size_t experts; /* zero for linear layers, which have no ids */
    array ids;
    size_t slots;
    bool input_per_slot;
} product_call;

typedef struct {
    call_plan plan;
    const product_call *call;
    size_t first_token, tokens; /* of the slice */
    sorted_routes sorted;
    input_set inputs;
    multiplication products[MOST_MATRICES];
} product_plan;

static void lay_out(void *argument, carver *from)
{
    product_plan *self = argument;
    const product_call *call = self->call;
    const size_t routes = self->tokens * call->slots, first_route = self->first_token * call->slots;

    self->inputs = (input_set){
        .context = self->plan.workspace->context,
        .source = {rows_from(call->input, call->input_per_slot ? first_route : self->first_token),
                   call->input_per_slot ? BY_ROUTE : BY_TOKEN},
        .length = call->weights[0].is.columns,
        .key = BY_RING,
        .rows = size_min(routes, RING_ROWS)};
    self->inputs.ring_rows = self->inputs.rows;
    for (size_t i = 0; i < call->count; i++)
        self->products[i] = (multiplication){
            .plan = &self->plan,
            .weights = &call->weights[i],
            .input = cm_add_reader(&self->inputs, from, &call->weights[i], SPOIL_CODES),
            .output = {rows_from(call->outputs[i], first_route), BY_ROUTE}};
    cm_carve_spare_rows(&self->inputs, from, self->plan.workers);
    if (call->experts)
        self->sorted = cm_carve_sorted_routes(from, self->tokens, call->slots, call->experts);
    cm_carve_plan(&self->plan, from,
                  (plan_bounds){.routes = routes,
                                .experts = size_max(call->experts, 1),
                                .jobs_for_a_bundle = 1 + call->count,
                                .passes = 2});
}

/* Returns the end of the bundles. */
static route_bundle *cut_bundles(product_plan *self, size_t rows)
{
    const product_call *call = self->call;
    const size_t most = cm_linear_bundle_tokens(&self->plan, rows, self->tokens * call->slots);

    if (!call->experts)
        return cm_cut_bundle(self->plan.bundles, bundle_of_tokens(0, self->tokens), most);
    cm_sort_routes(&self->sorted, rows_from(call->ids, self->first_token), self->tokens, 0);
    return cm_cut_sorted_routes(self->plan.bundles, &self->sorted, most);
}

static cpumoe_status multiply_slice(void *argument, size_t first_token, size_t tokens,
                                    cpumoe_error *error)
{
    product_plan *self = argument;
    const product_call *call = self->call;
    const matrix *first = call->weights;
    cpumoe_workspace *workspace = self->plan.workspace;
    pipeline passes = {0};
    size_t rows = 0, cost = 0;

    for (size_t i = 0; i < call->count; i++) {
        rows += call->weights[i].is.rows;
        cost = size_add(cost, cm_cost_of_multiplying(&call->weights[i], tokens * call->slots,
                                                     size_max(call->experts, 1)));
    }
    self->first_token = first_token;
    self->tokens = tokens;
    self->plan.workers = cm_workers_for(workspace, cost);
    TRY(cm_reserve(workspace, CALL_BUFFER, lay_out, self, error));

    route_bundle *end = cut_bundles(self, rows);
    if (end == self->plan.bundles)
        return CPUMOE_OK;
    if (cm_needs_preparing(&self->inputs))
        add_maker(&passes.passes[passes.pass_count++], cm_preparing_job, &self->inputs, false);
    for (size_t i = 0; i < call->count; i++)
        add_maker(&passes.passes[passes.pass_count], cm_multiplying_job, &self->products[i], false);
    passes.pass_count++;
    cm_begin_schedule(&self->plan.schedule);
    cm_plan_waves(&self->plan, &passes, end, (job_range){0}, (job_range){0});
    cm_log(&workspace->context->log, CPUMOE_LOG_DEBUG,
           "product: %zu x %zu %s with %zu rows, kernel %s, %zu worker%s", rows, first->is.columns,
           first->format->name, tokens * call->slots, cm_rung_name(first->kernel->rung),
           self->plan.workers, self->plan.workers == 1 ? "" : "s");
    return cm_run_schedule(workspace, &self->plan.schedule, self->plan.workers, error);
}

static cpumoe_status multiply(cpumoe_workspace *workspace, const product_call *call, size_t tokens,
                              cpumoe_error *error)
{
    product_plan self;

    self.plan.workspace = workspace;
    self.call = call;
    for (size_t i = 0; i < call->count; i++)
        cm_place_once(workspace->context, &call->weights[i].is, size_max(call->experts, 1));
    return cm_run_slices(workspace, tokens, slice_tokens(tokens, call->slots), multiply_slice,
                         &self, error);
}

cpumoe_status cm_linear(cpumoe_workspace *workspace, const matrix *weights, array input,
                        array output, size_t tokens, cpumoe_error *error)
{
    return multiply(workspace, &(product_call){1, weights, &output, input, .slots = 1}, tokens,
                    error);
}

static bool have_one_input(const cpumoe_batch *a, const cpumoe_batch *b)
{
    return a->tokens == b->tokens && a->input == b->input && a->input_stride == b->input_stride &&
           a->input_format == b->input_format;
}

cpumoe_status cpumoe_linears(cpumoe_workspace *workspace, size_t count,
                             const cpumoe_matrix *const *matrices,
                             const cpumoe_batch *const *batches, cpumoe_error *error)
{
    matrix bound[MOST_MATRICES];
    array outputs[MOST_MATRICES];
    product_call call = {count, bound, outputs, .slots = 1};
    cpumoe_batch first, batch;

    TRY(cm_begin_call(workspace, error));
    if (count < 1 || count > MOST_MATRICES)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "count is %zu; expected 1 to %d", count,
                    MOST_MATRICES);
    if (!matrices || !batches)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "%s is NULL", matrices ? "batches" : "matrices");
    for (size_t i = 0; i < count; i++) {
        TRY(cm_bind_matrix(&bound[i], workspace->context, matrices[i], "matrix", 1, false, error));
        TRY(cm_read_batch(&batch, batches[i], error));
        if (i == 0) {
            first = batch;
            TRY(cm_bind_input(&call.input, &batch, batch.tokens, bound[0].is.columns, error));
        }
        if (bound[i].is.columns != bound[0].is.columns)
            return FAIL(error, CPUMOE_BAD_ARGUMENT,
                        "matrix %zu has rows of %zu; expected %zu, as in the first", i,
                        bound[i].is.columns, bound[0].is.columns);
        if (!have_one_input(&batch, &first))
            return FAIL(error, CPUMOE_BAD_ARGUMENT,
                        "batch %zu differs from the first in its tokens or its input", i);
        TRY(cm_bind_output(&outputs[i], &batch, batch.tokens, bound[i].is.rows, error));
    }
    return multiply(workspace, &call, first.tokens, error);
}

cpumoe_status cpumoe_linear(cpumoe_workspace *workspace, const cpumoe_matrix *weights,
                            const cpumoe_batch *batch, cpumoe_error *error)
{
    return cpumoe_linears(workspace, 1, &weights, &batch, error);
}

cpumoe_status cpumoe_expert_product(cpumoe_workspace *workspace, const cpumoe_matrix *weights,
                                    size_t experts, const cpumoe_batch *given, bool input_per_slot,
                                    cpumoe_error *error)
{
    cpumoe_batch batch;
    matrix bound;
    array output;
    product_call call = {1, &bound, &output, .experts = experts, .input_per_slot = input_per_slot};

    TRY(cm_begin_call(workspace, error));
    TRY(cm_check_expert_count(experts, error));
    TRY(cm_bind_matrix(&bound, workspace->context, weights, "matrix", experts, false, error));
    TRY(cm_read_batch(&batch, given, error));
    TRY(cm_bind_ids(&call.ids, &batch, experts, error));
    call.slots = batch.slots;

    const size_t routes = batch.tokens * batch.slots;
    TRY(cm_bind_input(&call.input, &batch, input_per_slot ? routes : batch.tokens, bound.is.columns,
                      error));
    TRY(cm_bind_output(&output, &batch, routes, bound.is.rows, error));
    TRY(multiply(workspace, &call, batch.tokens, error));
    cm_zero_skipped_routes(output, bound.is.rows, call.ids, batch.tokens, batch.slots, 0, experts);
    return CPUMOE_OK;
}

bool cpumoe_linear_preferred(const cpumoe_context *context, const cpumoe_matrix *weights,
                             size_t tokens, const char **reason)
{
    matrix bound;
    bool ours = false;
    const char *why = "cpumoe_linear would refuse these arguments";

    if (context &&
        cm_bind_matrix(&bound, context, weights, "matrix", 1, false, NULL) == CPUMOE_OK) {
        const size_t bytes = matrix_bytes(&bound.is);

        ours = !is_float_format(bound.is.format) || bytes <= context->options.linear_limit;
        why = !is_float_format(bound.is.format) ? "quantized weights are read in place, at any size"
              : ours ? "the weights are within the limit, where a BLAS doesn't earn its fixed cost"
                     : "the weights are over the limit, where a BLAS is as fast or faster";
        cm_log(&context->log, CPUMOE_LOG_DEBUG,
               "linear: %zu x %zu %s (%zu bytes, limit %zu), %zu tokens: %s, as %s", bound.is.rows,
               bound.is.columns, bound.format->name, bytes, context->options.linear_limit, tokens,
               ours ? "cpumoe" : "the host's BLAS", why);
    }
    if (reason)
        *reason = why;
    return ours;
}
