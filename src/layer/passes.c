#include "layer/passes.h"

#include <string.h>

static void prepare_row(const layer_plan *plan, const prepared_rows *to, size_t index,
                        const float *values, size_t length)
{
    plan->workspace->context->kernels.quantize.prepare(row_of(to->rows, index), values, length,
                                                       to->layout);
}

static size_t token_at(const expert_plan *experts, size_t position)
{
    return experts->sorted.routes[position] / (uint32_t)experts->slots;
}

void cm_prepare_token(const void *argument, size_t token, worker *self)
{
    const layer_plan *plan = argument;
    const cpumoe_context *context = plan->workspace->context;
    const size_t hidden = plan->call->hidden;
    const float *values =
        cm_read_row(context, plan->input, token, hidden, scratch_of(plan->widened, self));

    atomic_init(&plan->not_finite[token], !context->kernels.rows.all_finite(values, hidden));
    for (size_t i = 0; i < plan->input_count; i++)
        prepare_row(plan, &plan->inputs[i], token, values, hidden);
}

typedef struct {
    const expert_plan *experts;
    size_t position;
} route;

static route route_of_task(const layer_plan *plan, size_t task)
{
    const size_t routed = plan->experts[ROUTED].sorted.route_count;
    return task < routed ? (route){&plan->experts[ROUTED], task}
                         : (route){&plan->experts[SHARED], task - routed};
}

static void prepare_route(const layer_plan *plan, route which, const matrix *reader,
                          const prepared_rows *to, const float *values, worker *self)
{
    if (reader->is.column_order) {
        const expert_group *group = which.experts->sorted.groups;

        while (group->first + group->count <= which.position)
            group++;
        values = cm_order_inputs(reader, group->expert, values, scratch_of(plan->ordered, self));
    }
    prepare_row(plan, to, which.position, values, reader->is.columns);
}

void cm_prepare_ordered(const void *argument, size_t task, worker *self)
{
    const layer_plan *plan = argument;
    const route which = route_of_task(plan, task);
    const matrix *readers[] = {&which.experts->weights->gate, &which.experts->weights->up};
    const float *values =
        cm_read_row(plan->workspace->context, plan->input, token_at(which.experts, which.position),
                    plan->call->hidden, scratch_of(plan->widened, self));

    for (size_t i = 0; i < COUNT_OF(readers); i++)
        if (readers[i]->is.column_order)
            prepare_route(plan, which, readers[i], &which.experts->ordered[i], values, self);
}

void cm_prepare_activated(const void *argument, size_t task, worker *self)
{
    const layer_plan *plan = argument;
    const route which = route_of_task(plan, task);
    const matrix *down = &which.experts->weights->down;
    const float *values = row_of(which.experts->activated, which.position);

    if (!plan->workspace->context->kernels.rows.all_finite(values, down->is.columns))
        atomic_store_explicit(&plan->not_finite[token_at(which.experts, which.position)], true,
                              memory_order_relaxed);
    prepare_route(plan, which, down, &which.experts->down_input, values, self);
}

/* Empty if the node's share of the rows ends before it. */
static slab slab_at(const matrix *weights, size_t expert, row_split split, size_t node,
                    size_t index)
{
    const size_t first = node * split.node_rows + index * split.slab_rows;
    const size_t end = size_min((node + 1) * split.node_rows, weights->is.rows);

    if (first >= end)
        return (slab){weights, expert, 0, 0};
    return (slab){weights, expert, first, size_min(split.slab_rows, end - first)};
}

/* ---- Pass 1 ---- */

typedef struct {
    const expert_plan *experts;
    expert_group group;
    slab gate, up; /* the same, if there is no gate */
} gate_up_work;

static size_t tasks_per_node(const expert_plan *experts)
{
    return experts->sorted.group_count * experts->split.slabs;
}

size_t cm_gate_up_tasks(const layer_plan *plan)
{
    return plan->workspace->context->nodes *
           (tasks_per_node(&plan->experts[ROUTED]) + tasks_per_node(&plan->experts[SHARED]));
}

/* Tasks run by node, then by expert, then down the rows. */
static gate_up_work gate_up_work_at(const layer_plan *plan, size_t task)
{
    const size_t routed = tasks_per_node(&plan->experts[ROUTED]);
    const size_t per_node = routed + tasks_per_node(&plan->experts[SHARED]);
    const size_t node = task / per_node, within = task % per_node;
    const expert_plan *experts = &plan->experts[within < routed ? ROUTED : SHARED];
    const size_t index = within < routed ? within : within - routed;
    gate_up_work work = {.experts = experts,
                         .group = experts->sorted.groups[index / experts->split.slabs]};

    work.up = work.gate = slab_at(&experts->weights->up, work.group.expert, experts->split, node,
                                  index % experts->split.slabs);
    if (is_present(&experts->weights->gate))
        work.gate.of = &experts->weights->gate;
    return work;
}

static void select_tokens(token_chunk *chunk, const expert_plan *experts, const matrix *reader,
                          const prepared_rows *inputs, size_t first)
{
    for (size_t t = 0; t < chunk->count; t++)
        chunk->inputs[t] = row_of(
            inputs->rows, reader->is.column_order ? first + t : token_at(experts, first + t));
    chunk->factors = experts->weight_inputs ? experts->route_weights + first : NULL;
}

/* `gate` is NULL if there is none apart from `up`. */
static void activate_slab(const layer_plan *plan, const gate_up_work *work, size_t position,
                          const float *gate, const float *up)
{
    const expert_weights *weights = work->experts->weights;
    const size_t count = work->up.count >> weights->interleaved, padded = padded_rows(count);
    const activation_rule rule = activation_rule_of(&plan->call->layer, weights->clamp);
    float halves[2][MOST_ROWS / 2];

    if (weights->interleaved) {
        for (size_t i = 0; i < padded; i++) {
            halves[0][i] = i < count ? up[2 * i] : 0;
            halves[1][i] = i < count ? up[2 * i + 1] : 0;
        }
        gate = halves[0];
        up = halves[1];
    }
    plan->workspace->context->kernels.rows.activate(
        (float *)row_of(work->experts->activated, position) +
            (work->up.first >> weights->interleaved),
        gate ? gate : up, gate ? up : NULL, padded, &rule);
}

void cm_gate_up_task(const void *argument, size_t task, worker *self)
{
    const layer_plan *plan = argument;
    const cpumoe_context *context = plan->workspace->context;
    const gate_up_work work = gate_up_work_at(plan, task);
    const slab following =
        gate_up_work_at(plan, size_min(task + 1, cm_gate_up_tasks(plan) - 1)).gate;
    const expert_plan *experts = work.experts;
    const bool gated = work.gate.of != work.up.of;
    const size_t stride = padded_rows(work.up.count), end = work.group.first + work.group.count;
    float *up = scratch_of(plan->products, self),
          *gate = up + chunk_size(work.group.count) * stride;
    token_chunk chunk;

    for (size_t first = work.group.first; stride && first < end; first += chunk.count) {
        chunk.count = size_min(chunk_size(work.group.count), end - first);
        if (gated) {
            select_tokens(&chunk, experts, work.gate.of, experts->gate_input, first);
            cm_multiply(context, work.gate, &chunk, gate, work.up, self);
        }
        select_tokens(&chunk, experts, work.up.of, experts->up_input, first);
        cm_multiply(context, work.up, &chunk, up, first + chunk.count < end ? work.gate : following,
                    self);

        for (size_t t = 0; t < chunk.count; t++)
            activate_slab(plan, &work, first + t, gated ? gate + t * stride : NULL,
                          up + t * stride);
    }
}

/* ---- Pass 2 ---- */

size_t cm_down_tasks(const layer_plan *plan)
{
    return plan->workspace->context->nodes * plan->down_split.slabs;
}

typedef struct {
    const expert_plan *experts;
    expert_group group;
    slab rows;
} down_work;

/* A task's steps are the routed groups, then the shared one. */
static down_work down_work_at(const layer_plan *plan, size_t task, size_t step)
{
    const size_t routed = plan->experts[ROUTED].sorted.group_count;
    const expert_plan *experts = &plan->experts[step < routed ? ROUTED : SHARED];
    const expert_group group = experts->sorted.groups[step < routed ? step : 0];
    const row_split split = plan->down_split;

    return (down_work){experts, group,
                       slab_at(&experts->weights->down, group.expert, split, task / split.slabs,
                               task % split.slabs)};
}

static void add_expert(const layer_plan *plan, const down_work *work, slab following, float *sums,
                       worker *self)
{
    const cpumoe_context *context = plan->workspace->context;
    const expert_plan *experts = work->experts;
    const size_t stride = padded_rows(work->rows.count),
                 end = work->group.first + work->group.count;
    float *products = scratch_of(plan->products, self);
    token_chunk chunk;

    chunk.factors = NULL;
    for (size_t first = work->group.first; first < end; first += chunk.count) {
        chunk.count = size_min(chunk_size(work->group.count), end - first);
        for (size_t t = 0; t < chunk.count; t++)
            chunk.inputs[t] = row_of(experts->down_input.rows, first + t);
        cm_multiply(context, work->rows, &chunk, products,
                    first + chunk.count < end ? work->rows : following, self);

        for (size_t t = 0; t < chunk.count; t++)
            context->kernels.rows.add_scaled(
                sums + token_at(experts, first + t) * stride, products + t * stride,
                experts->weight_inputs ? 1 : experts->route_weights[first + t], stride);
    }
}

void cm_down_task(const void *argument, size_t task, worker *self)
{
    const layer_plan *plan = argument;
    const row_split split = plan->down_split;
    const slab rows = slab_at(&plan->call->experts[ROUTED].down, 0, split, task / split.slabs,
                              task % split.slabs);
    const size_t steps =
        plan->experts[ROUTED].sorted.group_count + plan->experts[SHARED].sorted.group_count;
    const size_t stride = padded_rows(rows.count),
                 next_task = size_min(task + 1, cm_down_tasks(plan) - 1);
    float *sums = scratch_of(plan->sums, self);

    if (!rows.count)
        return;
    memset(sums, 0, plan->tokens * stride * sizeof *sums);
    for (size_t step = 0; step < steps; step++) {
        const down_work work = down_work_at(plan, task, step);
        const down_work next = step + 1 < steps ? down_work_at(plan, task, step + 1)
                                                : down_work_at(plan, next_task, 0);
        add_expert(plan, &work, next.rows, sums, self);
    }
    for (size_t token = 0; token < plan->tokens; token++) {
        const bool spoiled = atomic_load_explicit(&plan->not_finite[token], memory_order_relaxed);
        cm_write_row(plan->workspace->context, plan->output, token, rows.first,
                     spoiled ? NULL : sums + token * stride, rows.count);
    }
}
