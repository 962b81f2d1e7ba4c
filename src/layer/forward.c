/* Plans a forward call's memory and tasks, and runs its stages. */
#include "layer/passes.h"

#include "base/error.h"
#include "base/float_mode.h"
#include "dispatch/ladder.h"
#include "layer/products.h"
#include "layer/router.h"
#include "os/system.h"

#include <string.h>

/* More tasks even out the end of a stage; larger ones have longer streams of weights. */
static size_t gate_up_tasks_per_worker(size_t most_rows)
{
    return most_rows > USUAL_ROWS ? 4 : 16;
}

static size_t down_tasks_per_worker(size_t most_rows)
{
    return most_rows > USUAL_ROWS ? 2 : 4;
}

/* Preparing one value takes as long as this many multiply-adds. */
enum { COST_OF_PREPARING = 16 };

static array carve_rows(carver *from, size_t count, input_layout layout, size_t length)
{
    const size_t stride = input_bytes(layout, length);
    return (array){carve(from, count, stride), stride, CPUMOE_F32};
}

/* A matrix with a column order gets `ordered`, with a row for each route. Others share rows. */
static const prepared_rows *carve_input(layer_plan *plan, carver *from, const matrix *reader,
                                        prepared_rows *ordered, size_t routes)
{
    if (!is_present(reader))
        return NULL;

    const input_layout layout = reader->kernel->layout;
    if (reader->is.column_order) {
        *ordered = (prepared_rows){layout, carve_rows(from, routes, layout, reader->is.columns)};
        return ordered;
    }
    for (size_t i = 0; i < plan->input_count; i++)
        if (memcmp(&plan->inputs[i].layout, &layout, sizeof layout) == 0)
            return &plan->inputs[i];
    plan->inputs[plan->input_count] =
        (prepared_rows){layout, carve_rows(from, plan->tokens, layout, reader->is.columns)};
    return &plan->inputs[plan->input_count++];
}

static void carve_experts(layer_plan *plan, carver *from, int kind)
{
    const layer_call *call = plan->call;
    const expert_weights *weights = &call->experts[kind];
    const size_t count = kind == ROUTED ? call->layer.held_experts : 1;
    const size_t slots = kind == ROUTED ? call->slots : 1, routes = plan->tokens * slots;
    const size_t width = weights->down.is.columns;
    const input_layout layout = weights->down.kernel->layout, floats = {.kind = INPUT_F32};
    expert_plan *experts = &plan->experts[kind];

    experts->weights = weights;
    experts->slots = slots;
    experts->weight_inputs = kind == ROUTED && call->layer.weight_inputs;
    cm_carve_grouping(&experts->sorted, from, routes, size_min(routes, count), count);
    experts->route_weights = carve(from, padded_rows(routes), sizeof(float));
    experts->gate_input = carve_input(plan, from, &weights->gate, &experts->ordered[0], routes);
    experts->up_input = carve_input(plan, from, &weights->up, &experts->ordered[1], routes);
    experts->activated = carve_rows(from, routes, floats, width);
    experts->down_input =
        (prepared_rows){layout, layout.kind == INPUT_F32 ? experts->activated
                                                         : carve_rows(from, routes, layout, width)};
}

/* Enough columns for any matrix with a column order; 0 if there is none. */
static size_t longest_order(const layer_call *call)
{
    size_t longest = 0;

    for (const expert_weights *each = call->experts; each < call->experts + EXPERT_KINDS; each++)
        if (each->gate.is.column_order || each->up.is.column_order || each->down.is.column_order)
            longest = size_max(longest, size_max(call->hidden, each->down.is.columns));
    return longest;
}

static void lay_out(void *argument, carver *from)
{
    layer_plan *plan = argument;
    const layer_call *call = plan->call;
    const size_t routes = plan->tokens * call->slots;
    const size_t widest =
        size_max(plan->down_split.slab_rows,
                 size_max(most_slab_rows(&call->experts[ROUTED].up, call->tokens),
                          most_slab_rows(&call->experts[SHARED].up, call->tokens)));

    plan->input_count = 0;
    plan->ids = carve(from, routes, sizeof *plan->ids);
    plan->weights = carve(from, routes, sizeof *plan->weights);
    plan->not_finite = carve(from, plan->tokens, sizeof *plan->not_finite);
    carve_experts(plan, from, ROUTED);
    if (is_present(&call->experts[SHARED].up))
        carve_experts(plan, from, SHARED);
    plan->widened = carve_scratch(
        from, plan->workspace, call->input.format == CPUMOE_F32 ? 0 : call->hidden * sizeof(float));
    plan->ordered = carve_scratch(from, plan->workspace, longest_order(call) * sizeof(float));
    plan->products = carve_scratch(from, plan->workspace,
                                   2 * size_min(routes, MOST_TOKENS) * widest * sizeof(float));
    plan->sums = carve_scratch(from, plan->workspace,
                               plan->tokens * plan->down_split.slab_rows * sizeof(float));
}

static row_split split_rows(const cpumoe_context *context, size_t rows, size_t slab_rows)
{
    const size_t node_rows = rows_per_node(rows, context->nodes);
    const size_t slabs = divide_up(node_rows, slab_rows);
    const size_t even = round_up(divide_up(node_rows, slabs), (size_t)2 * WIDEST_TILE);
    return (row_split){node_rows, size_min(even, slab_rows), slabs};
}

/* ---- Routes ---- */

static cpumoe_status find_routes(cpumoe_workspace *workspace, layer_plan *plan, size_t first_token,
                                 cpumoe_error *error)
{
    const layer_call *call = plan->call;
    expert_plan *routed = &plan->experts[ROUTED];
    array ids = rows_from(call->ids, first_token), weights = rows_from(call->weights, first_token);

    if (is_present(&call->router)) {
        TRY(cm_route(workspace, &call->layer, &call->router, plan->input, plan->tokens, plan->ids,
                     plan->weights, error));
        ids = (array){(uint8_t *)plan->ids, call->slots * sizeof *plan->ids, CPUMOE_F32};
        weights =
            (array){(uint8_t *)plan->weights, call->slots * sizeof *plan->weights, CPUMOE_F32};
    }
    cm_group_routes(&routed->sorted, ids, plan->tokens, call->slots, call->layer.first_expert,
                    call->layer.held_experts, false);
    for (size_t i = 0; i < routed->sorted.route_count; i++) {
        const uint32_t route = routed->sorted.routes[i], slots = (uint32_t)call->slots;
        routed->route_weights[i] = ((const float *)row_of(weights, route / slots))[route % slots];
    }
    return CPUMOE_OK;
}

/* The shared expert is one more group, of every token. */
static cpumoe_status route_to_shared(cpumoe_workspace *workspace, layer_plan *plan,
                                     cpumoe_error *error)
{
    expert_plan *shared = &plan->experts[SHARED];
    float *weights = shared->route_weights;

    shared->sorted.groups[0] = (expert_group){0, 0, (uint32_t)plan->tokens};
    shared->sorted.group_count = 1;
    shared->sorted.route_count = plan->tokens;
    for (size_t token = 0; token < plan->tokens; token++)
        shared->sorted.routes[token] = (uint32_t)token;
    for (size_t token = 0; token < padded_rows(plan->tokens); token++)
        weights[token] = 1;

    if (is_present(&plan->call->shared_router)) {
        const array logits = {(uint8_t *)weights, sizeof *weights, CPUMOE_F32};
        TRY(cm_linear(workspace, &plan->call->shared_router, plan->input, logits, plan->tokens,
                      error));

        const float_mode callers = enter_float_mode();
        workspace->context->kernels.rows.score(weights, weights, padded_rows(plan->tokens),
                                               CPUMOE_SIGMOID, 0);
        leave_float_mode(callers);
    }
    return CPUMOE_OK;
}

/* The disk then serves all the experts at once, rather than a page fault at a time. */
static void read_ahead(const expert_plan *routed)
{
    const matrix *matrices[] = {&routed->weights->gate, &routed->weights->up,
                                &routed->weights->down};

    for (size_t n = 0; n < PLANE_KINDS * COUNT_OF(matrices); n++) {
        const matrix *weights = matrices[n / PLANE_KINDS];
        const cpumoe_plane plane = plane_of(&weights->is, n % PLANE_KINDS);
        const size_t bytes = span_of(plane, weights->extents[n % PLANE_KINDS]);

        for (size_t i = 0; bytes && i < routed->sorted.group_count; i++) {
            const uint8_t *start = row_address(plane, routed->sorted.groups[i].expert, 0);
            if (!cm_is_resident(start + bytes / 2))
                cm_read_ahead(start, bytes);
        }
    }
}

/* ---- Stages ---- */

static void log_plan(const layer_plan *plan, size_t workers)
{
    const cpumoe_context *context = plan->workspace->context;
    const expert_plan *routed = &plan->experts[ROUTED];
    const matrix *up = &plan->call->experts[ROUTED].up, *down = &plan->call->experts[ROUTED].down;

    cm_log(&context->log, CPUMOE_LOG_DEBUG,
           "layer: %zu tokens on %zu experts, %zu workers; "
           "pass 1: %s kernel %s, %zu tasks of %zu rows; "
           "pass 2: %s kernel %s, %zu tasks of %zu rows",
           plan->tokens, routed->sorted.group_count, workers, up->format->name,
           cm_rung_name(up->kernel->rung), cm_gate_up_tasks(plan), routed->split.slab_rows,
           down->format->name, cm_rung_name(down->kernel->rung), cm_down_tasks(plan),
           plan->down_split.slab_rows);
    if (up->kernel->fewest_tokens)
        cm_log(&context->log, CPUMOE_LOG_DEBUG,
               "layer: experts with under %d tokens don't fill a tile, and take kernel %s",
               up->kernel->fewest_tokens, cm_rung_name(up->few_tokens->rung));
}

static void run_stages(cpumoe_workspace *workspace, layer_plan *plan)
{
    const size_t hidden = plan->call->hidden;
    size_t rows = 0, activations = 0, positions = 0;

    for (int kind = 0; kind < EXPERT_KINDS && plan->experts[kind].weights; kind++) {
        const expert_plan *experts = &plan->experts[kind];
        rows += experts->sorted.group_count * experts->weights->up.is.rows;
        activations += experts->sorted.route_count * experts->weights->up.is.rows;
        positions += experts->sorted.route_count;
    }

    const size_t workers = cm_workers_for(workspace, size_multiply(activations, hidden));
    for (int kind = 0; kind < EXPERT_KINDS && plan->experts[kind].weights; kind++) {
        const expert_weights *weights = plan->experts[kind].weights;
        const size_t most = most_slab_rows(&weights->up, plan->call->tokens);
        const bool in_pairs = plan->tokens > 1 || weights->interleaved || weights->up.is.transposed;

        plan->experts[kind].split =
            split_rows(workspace->context, weights->up.is.rows,
                       slab_size(rows, workers * gate_up_tasks_per_worker(most), in_pairs, most));
    }
    if (is_logged(&workspace->context->log, CPUMOE_LOG_DEBUG))
        log_plan(plan, workers);

    cm_run_stage(workspace, cm_workers_for(workspace, plan->tokens * hidden * COST_OF_PREPARING),
                 plan->tokens, cm_prepare_token, plan);
    if (longest_order(plan->call))
        cm_run_stage(workspace, cm_workers_for(workspace, positions * hidden * COST_OF_PREPARING),
                     positions, cm_prepare_ordered, plan);
    cm_run_stage(workspace, workers, cm_gate_up_tasks(plan), cm_gate_up_task, plan);
    cm_run_stage(workspace, cm_workers_for(workspace, activations * COST_OF_PREPARING), positions,
                 cm_prepare_activated, plan);
    cm_run_stage(workspace, workers, cm_down_tasks(plan), cm_down_task, plan);
}

cpumoe_status cm_forward(cpumoe_workspace *workspace, const layer_call *call, cpumoe_error *error)
{
    const cpumoe_context *context = workspace->context;
    const size_t most = most_slab_rows(&call->experts[ROUTED].down, call->tokens);
    const size_t down_rows =
        slab_size(call->hidden, context->options.threads * down_tasks_per_worker(most),
                  call->tokens > 1, most);

    /* No slice is larger than the first, so only the first can run out of memory. */
    for (size_t done = 0; done < call->tokens;) {
        layer_plan plan = {.workspace = workspace,
                           .call = call,
                           .tokens = slice_tokens(call->tokens - done, call->slots),
                           .input = rows_from(call->input, done),
                           .output = rows_from(call->output, done),
                           .down_split = split_rows(context, call->hidden, down_rows)};

        TRY(cm_reserve(workspace, LAYER_BUFFER, lay_out, &plan, error));
        TRY(find_routes(workspace, &plan, done, error));
        if (call->layer.read_ahead)
            read_ahead(&plan.experts[ROUTED]);
        if (plan.experts[SHARED].weights)
            TRY(route_to_shared(workspace, &plan, error));
        run_stages(workspace, &plan);
        done += plan.tokens;
    }
    return CPUMOE_OK;
}
