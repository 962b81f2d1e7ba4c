/* The plain linear and the product with selected experts.
 *
 * A task is one chunk of tokens times one slab. Each worker prepares a chunk's inputs for itself,
 * and keeps them while its tasks stay on that chunk: so they are in its cache, and no stage of
 * preparation has to end first. */
#include "layer/products.h"

#include "base/error.h"
#include "base/float_mode.h"
#include "dispatch/ladder.h"
#include "layer/groups.h"

#include <string.h>

enum { TASKS_PER_WORKER = 2 };

typedef struct {
    token_chunk tokens;
    bool finite[MOST_TOKENS];
    _Alignas(CACHE_LINE) float results[MOST_TOKENS * USUAL_ROWS]; /* or fewer tokens of more rows */
} chunk_state;

typedef struct {
    const cpumoe_workspace *workspace;
    const matrix *weights;
    array input, output;
    size_t output_rows;
    size_t outputs_per_input;
    size_t experts; /* zero for a plain linear, which needs no grouping */

    grouping sorted;
    size_t chunks, chunk_size, slabs, slab_size;
    scratch states, prepared, widened, ordered;
} product_plan;

/* Whether the kernel can read the caller's rows where they lie. */
static bool reads_in_place(const product_plan *plan)
{
    const input_kind kind = plan->weights->kernel->layout.kind;
    const cpumoe_format format = plan->input.format;

    return plan->weights->is.columns % FLOAT_PADDING == 0 && !plan->weights->is.column_order &&
           ((kind == INPUT_F32 && format == CPUMOE_F32) ||
            (kind == INPUT_BF16 && format == CPUMOE_BF16));
}

static void lay_out(void *argument, carver *from)
{
    product_plan *plan = argument;
    const size_t columns = plan->weights->is.columns, routes = plan->output_rows;
    const size_t copies = reads_in_place(plan) ? 0 : size_min(routes, MOST_TOKENS);

    if (plan->experts)
        cm_carve_grouping(&plan->sorted, from, routes,
                          size_min(routes, plan->experts) + routes / MOST_TOKENS, plan->experts);
    plan->states = carve_scratch(from, plan->workspace, sizeof(chunk_state));
    plan->prepared = carve_scratch(from, plan->workspace,
                                   copies * input_bytes(plan->weights->kernel->layout, columns));
    plan->widened = carve_scratch(from, plan->workspace, copies ? columns * sizeof(float) : 0);
    plan->ordered = carve_scratch(from, plan->workspace,
                                  plan->weights->is.column_order ? columns * sizeof(float) : 0);
}

typedef struct {
    size_t expert, first, count;
} chunk;

static chunk chunk_at(const product_plan *plan, size_t index)
{
    if (plan->experts) {
        const expert_group group = plan->sorted.groups[index];
        return (chunk){group.expert, group.first, group.count};
    }
    const size_t first = index * plan->chunk_size;
    return (chunk){0, first, size_min(plan->chunk_size, plan->output_rows - first)};
}

static size_t output_row(const product_plan *plan, size_t position)
{
    return plan->experts ? plan->sorted.routes[position] : position;
}

static slab slab_of_task(const product_plan *plan, size_t task)
{
    const size_t first = task % plan->slabs * plan->slab_size;
    return (slab){plan->weights, chunk_at(plan, task / plan->slabs).expert, first,
                  size_min(plan->slab_size, plan->weights->is.rows - first)};
}

static void prepare_chunk(const product_plan *plan, chunk tokens, chunk_state *state, worker *self)
{
    const cpumoe_context *context = plan->workspace->context;
    const input_layout layout = plan->weights->kernel->layout;
    const size_t columns = plan->weights->is.columns;

    state->tokens.count = tokens.count;
    state->tokens.factors = NULL;
    for (size_t t = 0; t < tokens.count; t++) {
        const size_t row = output_row(plan, tokens.first + t) / plan->outputs_per_input;

        state->finite[t] = true;
        if (reads_in_place(plan)) {
            state->tokens.inputs[t] = row_of(plan->input, row);
            continue;
        }
        uint8_t *prepared =
            (uint8_t *)scratch_of(plan->prepared, self) + t * input_bytes(layout, columns);
        float *spare =
            layout.kind == INPUT_F32 ? (float *)prepared : scratch_of(plan->widened, self);
        const float *values = cm_read_row(context, plan->input, row, columns, spare);
        /* Floats carry an infinity or a NaN into the result by themselves. Codes lose it. */
        if (layout.kind >= INPUT_F16)
            state->finite[t] = context->kernels.rows.all_finite(values, columns);
        values =
            cm_order_inputs(plan->weights, tokens.expert, values, scratch_of(plan->ordered, self));
        context->kernels.quantize.prepare(prepared, values, columns, layout);
        state->tokens.inputs[t] = prepared;
    }
}

static void product_task(const void *argument, size_t task, worker *self)
{
    const product_plan *plan = argument;
    const cpumoe_context *context = plan->workspace->context;
    const chunk tokens = chunk_at(plan, task / plan->slabs);
    const slab rows = slab_of_task(plan, task);
    chunk_state *state = scratch_of(plan->states, self);

    if (self->note != task / plan->slabs)
        prepare_chunk(plan, tokens, state, self);
    self->note = task / plan->slabs;

    cm_multiply(context, rows, &state->tokens, state->results,
                slab_of_task(plan, size_min(task + 1, plan->chunks * plan->slabs - 1)), self);
    for (size_t t = 0; t < tokens.count; t++)
        cm_write_row(context, plan->output, output_row(plan, tokens.first + t), rows.first,
                     state->finite[t] ? state->results + t * padded_rows(rows.count) : NULL,
                     rows.count);
}

static void run_products(cpumoe_workspace *workspace, product_plan *plan)
{
    const cpumoe_matrix *is = &plan->weights->is;
    const size_t workers =
        cm_workers_for(workspace, size_multiply(plan->output_rows, is->rows * is->columns));

    plan->slab_size =
        slab_size(plan->chunks * is->rows, workers == 1 ? 1 : workers * TASKS_PER_WORKER,
                  !is_float_format(is->format) && plan->output_rows > 1,
                  most_slab_rows(plan->weights, plan->output_rows));
    plan->slabs = divide_up(is->rows, plan->slab_size);
    cm_log(&workspace->context->log, CPUMOE_LOG_DEBUG,
           "product: %zu x %zu %s with %zu rows, kernel %s, %zu worker%s", is->rows, is->columns,
           plan->weights->format->name, plan->output_rows,
           cm_rung_name(plan->weights->kernel->rung), workers, workers == 1 ? "" : "s");
    cm_run_stage(workspace, workers, plan->chunks * plan->slabs, product_task, plan);
}

cpumoe_status cm_linear(cpumoe_workspace *workspace, const matrix *weights, array input,
                        array output, size_t tokens, cpumoe_error *error)
{
    product_plan plan = {.workspace = workspace,
                         .weights = weights,
                         .input = input,
                         .output = output,
                         .output_rows = tokens,
                         .outputs_per_input = 1,
                         .chunk_size = chunk_size(tokens)};

    if (!tokens)
        return CPUMOE_OK;
    TRY(cm_reserve(workspace, PRODUCT_BUFFER, lay_out, &plan, error));
    plan.chunks = divide_up(tokens, plan.chunk_size);
    run_products(workspace, &plan);
    return CPUMOE_OK;
}

cpumoe_status cpumoe_linear(cpumoe_workspace *workspace, const cpumoe_matrix *weights,
                            const cpumoe_batch *given, cpumoe_error *error)
{
    cpumoe_batch batch;
    matrix bound;
    array input, output;

    TRY(cm_begin_call(workspace, error));
    TRY(cm_bind_matrix(&bound, workspace->context, weights, "matrix", 1, false, error));
    TRY(cm_read_descriptor(&batch, sizeof batch, given, "batch", error));
    TRY(cm_bind_input(&input, &batch, batch.tokens, bound.is.columns, error));
    TRY(cm_bind_output(&output, &batch, batch.tokens, bound.is.rows, error));
    return cm_linear(workspace, &bound, input, output, batch.tokens, error);
}

static void zero_skipped_slots(const product_plan *plan, array ids, size_t tokens, size_t slots)
{
    for (size_t token = 0; token < tokens; token++)
        for (size_t slot = 0; slot < slots; slot++)
            if (((const int32_t *)row_of(ids, token))[slot] == -1)
                memset(row_of(plan->output, token * slots + slot), 0,
                       plan->weights->is.rows * float_bytes(plan->output.format));
}

cpumoe_status cpumoe_expert_product(cpumoe_workspace *workspace, const cpumoe_matrix *weights,
                                    size_t experts, const cpumoe_batch *given, bool input_per_slot,
                                    cpumoe_error *error)
{
    cpumoe_batch batch;
    matrix bound;
    array ids, input, output;

    TRY(cm_begin_call(workspace, error));
    TRY(cm_check_expert_count(experts, error));
    TRY(cm_bind_matrix(&bound, workspace->context, weights, "matrix", experts, false, error));
    TRY(cm_read_descriptor(&batch, sizeof batch, given, "batch", error));
    TRY(cm_bind_ids(&ids, &batch, experts, error));

    const size_t slots = batch.slots, inputs_per_token = input_per_slot ? slots : 1;
    TRY(cm_bind_input(&input, &batch, batch.tokens * inputs_per_token, bound.is.columns, error));
    TRY(cm_bind_output(&output, &batch, batch.tokens * slots, bound.is.rows, error));

    for (size_t done = 0, tokens; done < batch.tokens; done += tokens) {
        tokens = slice_tokens(batch.tokens - done, slots);
        product_plan plan = {.workspace = workspace,
                             .weights = &bound,
                             .input = rows_from(input, done * inputs_per_token),
                             .output = rows_from(output, done * slots),
                             .output_rows = tokens * slots,
                             .outputs_per_input = slots / inputs_per_token,
                             .experts = experts};

        TRY(cm_reserve(workspace, PRODUCT_BUFFER, lay_out, &plan, error));
        cm_group_routes(&plan.sorted, rows_from(ids, done), tokens, slots, 0, experts, true);
        plan.chunks = plan.sorted.group_count;
        run_products(workspace, &plan);
        zero_skipped_slots(&plan, rows_from(ids, done), tokens, slots);
    }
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

cpumoe_status cpumoe_quantize_q8_k(const cpumoe_context *context, const float *values, size_t count,
                                   void *blocks, cpumoe_error *error)
{
    if (!context || (count && (!values || !blocks)))
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "%s is NULL",
                    !context  ? "context"
                    : !values ? "values"
                              : "blocks");
    if (count % BLOCK)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "count is %zu; expected a multiple of %d", count,
                    BLOCK);

    const float_mode callers = enter_float_mode();
    context->kernels.quantize.quantize_q8_k(blocks, values, count);
    leave_float_mode(callers);
    return CPUMOE_OK;
}
