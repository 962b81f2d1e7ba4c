/* Plans and runs an MoE layer.
 *
 * The first stages prepare the tokens' inputs and run the router (router.h). The rest of the
 * schedule depends on the routes, so it is planned by the worker that chooses the last token's
 * experts, or at the start if the caller gave the routes. It takes each bundle through these passes
 * (plan.h):
 *
 *     gather   Optional. Makes a copy of each route's input, where experts have column orders of
 *              their own, or where AMX wants the inputs in packs.
 *     up       Multiplies by gate and up, and applies the activation.
 *     prepare  Optional. Puts the activations in the layout that down's kernel reads. Without this
 *              pass, the worker that ends a bundle's `up` does it.
 *     down     Multiplies by down, and keeps each route's result in the ring.
 *     sum      Weights the results, and adds them to their tokens' outputs. */
#include "layer/call.h"

#include "base/error.h"
#include "dispatch/ladder.h"
#include "layer/norm.h"
#include "layer/read_ahead.h"
#include "layer/router.h"
#include "layer/sum.h"

/* The work of the routed experts, or of the shared one. `up` includes the gate, and writes
 * `activated`, which `down` reads. */
typedef struct {
    multiplication up, down;
    input_set activated;
} expert_plan;

/* All that the jobs of one slice refer to. */
typedef struct {
    call_plan plan;
    const layer_call *call;
    size_t first_token, tokens; /* of the slice */
    keyed_array output;

    input_set inputs;         /* a row for each token */
    input_set ordered_inputs; /* a row of the ring for each route, in its expert's column order */
    routing routes;
    array ids, weights;
    sorted_routes sorted;
    size_t kinds; /* 1, or 2 with a shared expert */
    expert_plan experts[EXPERT_KINDS];
    summation sum;
} layer_plan;

/* ---- What follows a bundle's products ---- */

static void prepare_activated(void *set, const route_bundle *bundle, const worker *self)
{
    cm_prepare_rows(set, bundle, 0, bundle->count, self);
}

static void normalize_results(void *subject, const route_bundle *bundle, const worker *self)
{
    const layer_plan *plan = subject;
    const layer_call *call = plan->call;

    (void)self;
    for (size_t i = 0; i < bundle->count; i++) {
        float *result = row_for(plan->experts[ROUTED].down.output, bundle, i);

        cm_normalize(result, result, call->hidden, &call->layer.expert_norm, bundle->expert);
        if (call->output_per_slot)
            cm_write_row(plan->inputs.context, plan->output.rows, row_number(bundle, BY_ROUTE, i),
                         0, result, call->hidden);
    }
}

/* ---- Memory ---- */

/* Has the layer's input prepared for a matrix that reads it. Each routed expert may have a column
 * order of its own, and then the routes of one token can't share a row. */
static const input_form *add_reader(layer_plan *self, carver *from, int kind, const matrix *reader)
{
    input_set *set =
        kind == ROUTED && reader->is.column_order ? &self->ordered_inputs : &self->inputs;

    return cm_add_reader(set, from, reader, SPOIL_ALWAYS);
}

static void carve_experts(layer_plan *self, carver *from, int kind, keyed_array results)
{
    const layer_call *call = self->call;
    const expert_weights *weights = &call->experts[kind];
    const size_t width = weights->down.is.columns;
    /* The shared expert may be much wider than the routed ones, so it gets a row for each token if
     * that is fewer than the ring has. */
    const bool by_token = kind == SHARED && self->tokens <= RING_ROWS;
    const size_t rows = by_token ? self->tokens : self->ordered_inputs.rows;
    const keyed_array activated = {carve_float_rows(from, rows, width),
                                   by_token ? BY_TOKEN : BY_RING};
    expert_plan *experts = &self->experts[kind];

    experts->activated = (input_set){.context = self->inputs.context,
                                     .source = activated,
                                     .source_is_ours = true,
                                     .length = width,
                                     .key = activated.key,
                                     .rows = rows,
                                     .ring_rows = self->inputs.ring_rows};
    experts->up = (multiplication){.plan = &self->plan,
                                   .weights = &weights->up,
                                   .use = ACTIVATE_RESULTS,
                                   .output = activated,
                                   .gate = is_present(&weights->gate) ? &weights->gate : NULL,
                                   .interleaved = weights->interleaved,
                                   .activation = activation_rule_of(&call->layer, weights->clamp)};
    experts->up.input = add_reader(self, from, kind, &weights->up);
    experts->up.gate_input = add_reader(self, from, kind, &weights->gate);
    experts->down = (multiplication){
        .plan = &self->plan,
        .weights = &weights->down,
        .input = cm_add_reader(&experts->activated, from, &weights->down, SPOIL_ALWAYS),
        .use = KEEP_RESULTS,
        .output = results};
    cm_carve_spare_rows(&experts->activated, from, self->plan.workers);

    if (kind == ROUTED && has_norm(&call->layer.expert_norm)) {
        experts->down.then = normalize_results;
        experts->down.then_subject = self;
    } else if (call->output_per_slot) {
        experts->down.use = WRITE_RESULTS;
        experts->down.output = self->output;
    }
}

/* Whether any bundle's inputs are packed, if no routed expert has more than `routes`. */
static bool needs_packing(const layer_plan *self, size_t routes)
{
    return cm_awaits_packing(&self->experts[ROUTED].up, routes) ||
           (self->kinds > SHARED && cm_awaits_packing(&self->experts[SHARED].up, self->tokens));
}

static void plan_experts(void *argument);

/* Carves the slice's memory and connects its parts, for cm_reserve. */
static void lay_out(void *argument, carver *from)
{
    layer_plan *self = argument;
    const layer_call *call = self->call;
    const size_t tokens = self->tokens, routes = tokens * (call->slots + self->kinds - 1);

    self->inputs = (input_set){.context = self->plan.workspace->context,
                               .source = {rows_from(call->input, self->first_token), BY_TOKEN},
                               .length = call->hidden,
                               .key = BY_TOKEN,
                               .rows = tokens,
                               .ring_rows = size_min(routes, RING_ROWS),
                               .packed_later = true};
    self->ordered_inputs = self->inputs;
    self->ordered_inputs.key = BY_RING;
    self->ordered_inputs.rows = self->inputs.ring_rows;
    self->ordered_inputs.packed_later = false;
    cm_carve_spoiled_flags(&self->inputs, from);

    const array results = carve_float_rows(from, self->ordered_inputs.rows, call->hidden);
    for (size_t kind = 0; kind < self->kinds; kind++)
        carve_experts(self, from, (int)kind, (keyed_array){results, BY_RING});

    self->routes = (routing){.plan = &self->plan,
                             .layer = &call->layer,
                             .router = &call->router,
                             .shared_router = &call->shared_router,
                             .inputs = &self->inputs,
                             .then = plan_experts,
                             .then_subject = self};
    plan_bounds bounds = cm_carve_routing(&self->routes, from);
    cm_carve_spare_rows(&self->inputs, from, self->plan.workers);
    if (self->ordered_inputs.form_count)
        cm_carve_spare_rows(&self->ordered_inputs, from, self->plan.workers);
    self->sorted = cm_carve_sorted_routes(from, tokens, call->slots, call->layer.held_experts);
    self->sum = (summation){.context = self->inputs.context,
                            .workers = self->plan.workers,
                            .tokens = tokens,
                            .length = call->hidden,
                            .results = results,
                            .shared_logits = self->routes.shared_logits.output.rows,
                            .spoiled = self->inputs.spoiled,
                            .sums = carve_float_rows(from, tokens, call->hidden),
                            .output = self->output.rows};

    bounds.routes = routes;
    bounds.experts = call->layer.held_experts + 1;
    const bool orders = self->ordered_inputs.form_count, packs = needs_packing(self, routes);
    /* Up, prepare and down, and perhaps two jobs that gather. The passes count the sum too. */
    bounds.jobs_for_a_bundle = 3 + orders + packs;
    bounds.passes = 4 + (orders || packs);
    cm_carve_plan(&self->plan, from, bounds);
}

/* ---- Once the routes are known ---- */

/* Whether to prepare the activations in a pass of their own, which all workers share.
 *
 * Otherwise the worker that ends a bundle's `up` prepares them at once, which saves a job to wait
 * for. That is best unless it would keep the others waiting: if the largest bundle would take more
 * than about a quarter of a worker's share of a stage. */
static bool needs_pass_to_prepare(const layer_plan *self)
{
    const size_t shared = (self->kinds - 1) * self->tokens;
    const size_t wave_routes =
        size_min(cm_wave_routes(&self->plan, 3), divide_up(self->sorted.count + shared, 2));
    const size_t largest_bundle =
        size_min(size_max(self->sorted.most_for_an_expert, shared), cm_wave_routes(&self->plan, 3));
    /* Both costs are for one column of the activations. */
    const size_t preparing_cost = largest_bundle * COST_OF_PREPARING_A_VALUE;
    const size_t stage_cost = wave_routes * self->call->hidden;

    return largest_bundle > 8 && 4 * preparing_cost * self->plan.workers > stage_cost;
}

static void list_passes(layer_plan *self, pipeline *passes)
{
    pass *next = passes->passes;

    if (self->ordered_inputs.form_count)
        add_maker(next, cm_preparing_job, &self->ordered_inputs, false);
    if (needs_packing(self, self->sorted.most_for_an_expert))
        for (size_t kind = 0; kind < self->kinds; kind++)
            add_maker(next, cm_packing_job, &self->experts[kind].up, kind == SHARED);
    next += next->count != 0;

    pass *up = next++, *prepare = needs_pass_to_prepare(self) ? next++ : NULL, *down = next++;
    for (size_t kind = 0; kind < self->kinds; kind++) {
        expert_plan *experts = &self->experts[kind];

        add_maker(up, cm_multiplying_job, &experts->up, kind == SHARED);
        add_maker(down, cm_multiplying_job, &experts->down, kind == SHARED);
        if (prepare) {
            add_maker(prepare, cm_preparing_job, &experts->activated, kind == SHARED);
        } else {
            experts->up.then = prepare_activated;
            experts->up.then_subject = &experts->activated;
        }
    }
    passes->pass_count = (size_t)(next - passes->passes);
    passes->describe_sum = self->call->output_per_slot ? NULL : cm_summing_job;
    passes->sum_subject = &self->sum;
}

/* Adds the experts' stages, and completes the schedule. */
static void plan_experts(void *argument)
{
    layer_plan *self = argument;
    const layer_call *call = self->call;
    pipeline passes = {0};

    cm_sort_routes(&self->sorted, self->ids, self->tokens, call->layer.first_expert);
    if (call->layer.read_ahead)
        cm_read_experts_ahead(&call->experts[ROUTED], &self->sorted);
    list_passes(self, &passes);

    const size_t most = cm_wave_routes(&self->plan, passes.pass_count + !call->output_per_slot);
    route_bundle *end = cm_cut_sorted_routes(self->plan.bundles, &self->sorted, most);
    if (self->kinds > SHARED) {
        route_bundle every_token = bundle_of_tokens(0, self->tokens);

        every_token.shared = true;
        end = cm_cut_bundle(end, every_token, most);
    }
    cm_plan_waves(&self->plan, &passes, end, self->routes.prepared, self->routes.added);
}

/* ---- A slice ---- */

/* Points the plan at the routes: the caller's, or the place where the router will write them. */
static void find_routes(layer_plan *self)
{
    const layer_call *call = self->call;
    const size_t stride = call->slots * sizeof(float);

    if (is_present(&call->router)) {
        self->ids = (array){(uint8_t *)self->routes.ids, stride, CPUMOE_F32};
        self->weights = (array){(uint8_t *)self->routes.weights, stride, CPUMOE_F32};
    } else {
        self->ids = rows_from(call->ids, self->first_token);
        self->weights = rows_from(call->weights, self->first_token);
    }
    if (call->layer.weight_inputs)
        self->experts[ROUTED].up.input_weights = self->weights;
    else
        self->sum.weights = self->weights;
}

static void log_plan(const layer_plan *self)
{
    const logger *log = &self->plan.workspace->context->log;
    const matrix *up = &self->call->experts[ROUTED].up, *down = &self->call->experts[ROUTED].down;

    cm_log(log, CPUMOE_LOG_DEBUG,
           "layer: %zu tokens, %zu workers, %zu jobs in %zu stages; "
           "pass 1: %s kernel %s; pass 2: %s kernel %s",
           self->tokens, self->plan.workers, self->plan.schedule.job_count,
           self->plan.schedule.stage_count, up->format->name, cm_rung_name(up->kernel->rung),
           down->format->name, cm_rung_name(down->kernel->rung));
    if (up->kernel->fewest_tokens)
        cm_log(log, CPUMOE_LOG_DEBUG,
               "layer: experts with under %d tokens are too few for AMX, and take kernel %s",
               up->kernel->fewest_tokens, cm_rung_name(up->few_tokens->rung));
}

static size_t cost_of_slice(const layer_call *call, size_t tokens)
{
    size_t cost = cm_cost_of_multiplying(&call->router, tokens, 1);

    for (int kind = 0; kind < EXPERT_KINDS; kind++) {
        const expert_weights *weights = &call->experts[kind];
        const matrix *matrices[] = {&weights->gate, &weights->up, &weights->down};

        for (size_t i = 0; i < COUNT_OF(matrices); i++)
            cost = size_add(cost, kind == ROUTED
                                      ? cm_cost_of_multiplying(matrices[i], tokens * call->slots,
                                                               call->layer.held_experts)
                                      : cm_cost_of_multiplying(matrices[i], tokens, 1));
    }
    return cost;
}

static cpumoe_status run_slice(void *argument, size_t first_token, size_t tokens,
                               cpumoe_error *error)
{
    layer_plan *self = argument;
    const layer_call *call = self->call;
    cpumoe_workspace *workspace = self->plan.workspace;

    self->first_token = first_token;
    self->tokens = tokens;
    self->output = call->output_per_slot
                       ? (keyed_array){rows_from(call->output, first_token * call->slots), BY_ROUTE}
                       : (keyed_array){rows_from(call->output, first_token), BY_TOKEN};
    self->plan.workers = cm_workers_for(workspace, cost_of_slice(call, tokens));
    TRY(cm_reserve(workspace, CALL_BUFFER, lay_out, self, error));
    find_routes(self);

    cm_begin_schedule(&self->plan.schedule);
    cm_plan_routing(&self->routes);
    if (is_present(&call->router))
        cm_publish_stages(&self->plan.schedule, false);
    else
        plan_experts(self);
    TRY(cm_run_schedule(workspace, &self->plan.schedule, self->plan.workers, error));
    if (is_logged(&workspace->context->log, CPUMOE_LOG_DEBUG))
        log_plan(self);
    return CPUMOE_OK;
}

cpumoe_status cm_forward(cpumoe_workspace *workspace, const layer_call *call, cpumoe_error *error)
{
    layer_plan self;

    self.plan.workspace = workspace;
    self.call = call;
    self.kinds = is_present(&call->experts[SHARED].up) ? 2 : 1;
    for (size_t kind = 0; kind < self.kinds; kind++) {
        const expert_weights *weights = &call->experts[kind];
        const size_t experts = kind == ROUTED ? call->layer.held_experts : 1;

        cm_place_once(workspace->context, &weights->gate.is, experts);
        cm_place_once(workspace->context, &weights->up.is, experts);
        cm_place_once(workspace->context, &weights->down.is, experts);
    }
    TRY(cm_run_slices(workspace, call->tokens, slice_tokens(call->tokens, call->slots), run_slice,
                      &self, error));
    if (call->output_per_slot)
        cm_zero_skipped_routes(call->output, call->hidden, call->ids, call->tokens, call->slots,
                               call->layer.first_expert, call->layer.held_experts);
    return CPUMOE_OK;
}
