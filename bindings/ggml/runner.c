#include "bindings/ggml/runner.h"

#include "base/error.h"
#include "base/sizes.h"
#include "bindings/ggml/products.h"
#include "bindings/ggml/report.h"
#include "bindings/ggml/room.h"

#include <stdlib.h>
#include <string.h>

/* ---- The context ---- */

static void run_on_current_team(void *user, size_t count,
                                void (*task)(void *argument, size_t index), void *argument)
{
    run_on_team(((runner *)user)->team, count, task, argument);
}

static void drop_context(runner *self)
{
    cpumoe_workspace_destroy(self->workspace);
    cpumoe_context_destroy(self->context);
    self->workspace = NULL;
    self->context = NULL;
}

/* Makes a context with at least as many threads as the team has. llama.cpp switches between one
 * count for prompts and one for generation, and a context for the larger serves both. */
static cpumoe_status fit_context(runner *self, cpumoe_error *error)
{
    const cpumoe_options options = {.size = sizeof options,
                                    .threads = size_min((size_t)self->team->threads, 1024),
                                    .parallel_for = run_on_current_team,
                                    .parallel_for_user = self,
                                    .log = say_for_library,
                                    .cancelled = self->cancelled,
                                    .cancelled_user = self->cancelled_user};

    if (self->workspace && cpumoe_context_describe(self->context)->threads >= options.threads)
        return CPUMOE_OK;
    drop_context(self);
    TRY(cpumoe_context_create(&options, &self->context, error));
    return cpumoe_workspace_create(self->context, &self->workspace, error);
}

void free_runner(runner *self)
{
    drop_context(self);
    free(self->parked.bytes);
    free(self->input.bytes);
    free(self->ids.bytes);
    free(self->weights.bytes);
}

/* ---- Layers ---- */

static cpumoe_status reserve(scratch *memory, size_t bytes, cpumoe_error *error)
{
    return make_room((void *)&memory->bytes, &memory->capacity, bytes, 1)
               ? CPUMOE_OK
               : FAIL(error, CPUMOE_OUT_OF_MEMORY, "no memory for %zu bytes of operands", bytes);
}

static void fill_with_ones(void *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        ((float *)values)[i] = 1;
}

/* Finds where to read an operand. The host expects it to have been read before the layer's last
 * node, and so may have given its memory to the output. It is then read from a copy. */
static cpumoe_status copy_if_overlapping(const tensor *operand, const tensor *output, scratch *copy,
                                         const void **data, cpumoe_error *error)
{
    *data = operand->data;
    if (!share_memory(operand, output))
        return CPUMOE_OK;
    TRY(reserve(copy, host.ggml_nbytes(operand), error));
    *data = memcpy(copy->bytes, operand->data, host.ggml_nbytes(operand));
    return CPUMOE_OK;
}

/* Fills in the batch's input, ids and weights. A dense layer has no ids, and gets a slot with
 * expert 0 for each token. The library allows the output to be the input itself, so that needs no
 * copy. */
static cpumoe_status find_operands(runner *self, const fused_layer *layer, cpumoe_batch *batch,
                                   cpumoe_error *error)
{
    const tensor *input = layer->up.product->sources[1], *ids = layer->up.product->sources[2];
    const bool in_place = input->data == batch->output && input->type == TYPE_F32 &&
                          batch->input_stride == batch->output_stride && !layer->output_per_slot;
    const void *data;

    if (!in_place)
        TRY(copy_if_overlapping(input, layer->output, &self->input, &batch->input, error));
    if (ids) {
        TRY(copy_if_overlapping(ids, layer->output, &self->ids, &data, error));
    } else {
        batch->slots = 1;
        TRY(reserve(&self->ids, batch->tokens * sizeof(int32_t), error));
        data = memset(self->ids.bytes, 0, batch->tokens * sizeof(int32_t));
    }
    batch->ids = data;

    if (layer->route_weights) {
        TRY(copy_if_overlapping(layer->route_weights, layer->output, &self->weights, &data, error));
        batch->weights_stride = layer->route_weights->strides[2];
    } else {
        TRY(reserve(&self->weights, batch->tokens * batch->slots * sizeof(float), error));
        fill_with_ones(self->weights.bytes, batch->tokens * batch->slots);
        data = self->weights.bytes;
    }
    batch->weights = data;
    return CPUMOE_OK;
}

static cpumoe_matrix matrix_of_projection(const projection *found)
{
    const size_t first_row = found->half ? found->half->view_offset / sizeof(float) : 0;
    cpumoe_matrix matrix = matrix_of(found->product);

    matrix.rows = found->half ? (size_t)found->half->shape[0] : matrix.rows;
    matrix.data = (const uint8_t *)matrix.data + first_row * matrix.row_stride;
    matrix.scale = found->scales ? found->scales->data : NULL;
    matrix.bias = found->bias ? (const float *)found->bias->data + first_row : NULL;
    matrix.bias_stride = found->bias ? row_stride_of(found->bias) : 0;
    return matrix;
}

static cpumoe_status run_layer(runner *self, const fused_layer *found, cpumoe_error *error)
{
    const cpumoe_matrix up = matrix_of_projection(&found->up),
                        down = matrix_of_projection(&found->down),
                        gate = found->gate.product ? matrix_of_projection(&found->gate) : up;
    const cpumoe_layer layer = {
        .size = sizeof layer,
        .experts = (size_t)found->up.product->sources[0]->shape[2],
        .gate = found->gate.product ? &gate : NULL,
        .up = &up,
        .down = &down,
        .activation = found->activation,
        .clamp = found->clamp,
        .clamp_after = found->clamp_after,
        .gate_cap = found->gate_cap,
        .up_cap = found->up_cap,
        .swiglu_alpha = found->swiglu_alpha,
        .expert_norm = {found->norm_weight ? found->norm_weight->data : NULL, found->norm_epsilon,
                        .weight_first = found->norm_weight != NULL}};
    cpumoe_batch batch = batch_of(found->up.product, found->output);

    batch.output_per_slot = found->output_per_slot;
    TRY(find_operands(self, found, &batch, error));
    TRY(cpumoe_forward(self->workspace, &layer, &batch, error));
    if (found->divisor)
        fill_with_ones(found->divisor->data, rows_of(found->divisor));
    return CPUMOE_OK;
}

/* ---- Products ---- */

static cpumoe_status run_expert_product(runner *self, const tensor *product, cpumoe_error *error)
{
    const cpumoe_matrix matrix = matrix_of(product);
    const cpumoe_batch batch = batch_of(product, product);

    return cpumoe_expert_product(self->workspace, &matrix, (size_t)product->sources[0]->shape[2],
                                 &batch, product->sources[1]->shape[1] > 1, error);
}

static cpumoe_status run_linears(runner *self, const action *products, cpumoe_error *error)
{
    cpumoe_matrix matrices[MOST_LINEARS];
    cpumoe_batch batches[MOST_LINEARS];
    const cpumoe_matrix *matrix_list[MOST_LINEARS];
    const cpumoe_batch *batch_list[MOST_LINEARS];

    for (size_t i = 0; i < products->count; i++) {
        const linear *each = &products->linears[i];

        matrices[i] = matrix_of(each->product);
        batches[i] = batch_of(each->product, each->product);
        if (each->is_parked)
            batches[i].output = self->parked.bytes + each->scratch_offset;
        matrix_list[i] = &matrices[i];
        batch_list[i] = &batches[i];
    }
    return cpumoe_linears(self->workspace, products->count, matrix_list, batch_list, error);
}

enum { COPY_TASK_BYTES = 1 << 15 };

typedef struct {
    uint8_t *to;
    const uint8_t *from;
    size_t bytes;
} copy_args;

static void copy_part(void *argument, size_t index)
{
    const copy_args *copy = argument;
    const size_t start = index * COPY_TASK_BYTES;

    memcpy(copy->to + start, copy->from + start, size_min(COPY_TASK_BYTES, copy->bytes - start));
}

static void run_copy(runner *self, const linear *parked)
{
    copy_args copy = {parked->product->data, self->parked.bytes + parked->scratch_offset,
                      host.ggml_nbytes(parked->product)};

    if (copy.bytes > COPY_TASK_BYTES)
        run_on_team(self->team, divide_up(copy.bytes, COPY_TASK_BYTES), copy_part, &copy);
    else
        copy_part(&copy, 0);
}

cpumoe_status run_action(runner *self, const action *next, team *threads, cpumoe_error *error)
{
    self->team = threads;
    TRY(fit_context(self, error));
    switch (next->kind) {
    case ACTION_LAYER: return run_layer(self, &next->layer, error);
    case ACTION_EXPERT_PRODUCT: return run_expert_product(self, next->linears[0].product, error);
    case ACTION_LINEARS: return run_linears(self, next, error);
    case ACTION_COPY: run_copy(self, &next->linears[0]);
    }
    return CPUMOE_OK;
}
