#include "cli/bench/workload.h"

#include "base/sizes.h"
#include "os/system.h"
#include "reference/reference.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

size_t streaming_bytes(const cpumoe_context_info *machine)
{
    /* A hypervisor may understate the cache. */
    return size_max(10 * machine->cache_bytes, (size_t)320 << 20);
}

size_t expert_bytes(const cpumoe_layer *layer)
{
    return matrix_bytes(layer->gate) + matrix_bytes(layer->up) + matrix_bytes(layer->down);
}

/* What every call reads besides its routed experts. */
static size_t shared_bytes(const cpumoe_layer *layer)
{
    return matrix_bytes(layer->shared_gate) + matrix_bytes(layer->shared_up) +
           matrix_bytes(layer->shared_down) + matrix_bytes(layer->to_latent) +
           matrix_bytes(layer->from_latent);
}

size_t bytes_per_token(const cpumoe_layer *layer)
{
    return layer->top_k * expert_bytes(layer) + shared_bytes(layer) + matrix_bytes(layer->router) +
           matrix_bytes(layer->shared_router);
}

static void add_layer(workload *self, const cpumoe_layer *layer)
{
    self->layers[self->layer_count++] = layer;
    self->bytes += stored_experts(layer) * expert_bytes(layer) + shared_bytes(layer);
}

/* ---- Presets ---- */

static cpumoe_format format_for(workload *self, cpumoe_format wanted, size_t columns)
{
    const cpumoe_format stored = format_for_rows(wanted, columns);

    if (stored != wanted)
        snprintf(self->note, sizeof self->note,
                 "rows of %zu don't divide into %s blocks, so those matrices are %s", columns,
                 format_name(wanted), format_name(stored));
    return stored;
}

static const cpumoe_matrix *add_weights(workload *self, synthetic_layer *to, const preset *shape,
                                        cpumoe_format format, size_t rows, size_t columns,
                                        size_t experts)
{
    cpumoe_matrix *matrix = add_matrix(to, &self->random, format_for(self, format, columns), rows,
                                       columns, experts, shape->biases);

    matrix->scale = NULL;
    return matrix;
}

static void make_layer(workload *self, synthetic_layer *made, const preset *shape,
                       const mix *formats, size_t experts)
{
    /* Where a mix gives half of the layers more bits, every other layer gets them. */
    const cpumoe_format format = formats->experts,
                        down = format_in_mix(formats, ROLE_DOWN, true, self->layer_count % 2, 2);
    const size_t hidden = shape->hidden, width = shape->width, shared = shape->shared_width;
    cpumoe_layer *layer = &made->layer;

    *layer = shape->layer;
    layer->size = sizeof *layer;
    layer->groups = experts == layer->experts ? layer->groups : 0;
    layer->experts = experts;
    layer->gate =
        shape->ungated ? NULL : add_weights(self, made, shape, format, width, hidden, experts);
    layer->up = add_weights(self, made, shape, format, width, hidden, experts);
    layer->down = add_weights(self, made, shape, down, hidden, width, experts);
    if (shared) {
        layer->shared_gate =
            shape->ungated ? NULL : add_weights(self, made, shape, format, shared, hidden, 1);
        layer->shared_up = add_weights(self, made, shape, format, shared, hidden, 1);
        layer->shared_down = add_weights(self, made, shape, down, hidden, shared, 1);
    }
    layer->router = add_weights(self, made, shape, CPUMOE_F32, experts, hidden, 1);
    if (shape->shared_router)
        layer->shared_router = add_weights(self, made, shape, CPUMOE_F32, 1, hidden, 1);
    if (shape->selection_bias)
        layer->selection_bias = add_floats(made, &self->random, experts, 0.01F);
}

void make_mixed_workload(workload *self, const preset *shape, const mix *formats, size_t experts,
                         size_t least_bytes)
{
    const cpumoe_matrix flat =
        dense_matrix(formats->experts, 256, shape->hidden * shape->width / 256);
    const size_t each = 3 * matrix_bytes(&flat), memory = cm_memory_limit();
    /* layers before the formats repeat */
    const size_t turn = formats->favoured == HALF_OF_LAYERS ? 2 : 1;
    const size_t room = size_min((size_t)6 << 30, memory / 2);

    *self = (workload){.made = reference_allocate(MOST_LAYERS, sizeof *self->made)};
    snprintf(self->dtype, sizeof self->dtype, "%s", formats->name);
    if (!experts) {
        experts = size_max(size_min(shape->layer.experts, room / turn / each), shape->layer.top_k);
        if (experts < shape->layer.experts)
            snprintf(self->note, sizeof self->note,
                     "a slice of %zu of the %zu experts, to fit in %.1f GB; see --experts", experts,
                     shape->layer.experts, (double)room / 1e9);
    }
    if (turn * experts * each > memory)
        fail("out of memory: %zu experts in %s take %.1f GB, and this process may use %.1f; give "
             "fewer with --experts, or a smaller --dtype",
             experts, formats->name, (double)(turn * experts * each) / 1e9, (double)memory / 1e9);

    /* Every call reads its layer's shared expert, so there must also be enough other layers to push
     * that out of the cache. */
    while (self->layer_count < MOST_LAYERS &&
           (self->bytes < least_bytes || self->layer_count % turn ||
            (shape->shared_width &&
             self->layer_count * each * shape->layer.top_k < least_bytes / 10))) {
        make_layer(self, &self->made[self->layer_count], shape, formats, experts);
        add_layer(self, &self->made[self->layer_count].layer);
    }
}

void make_preset_workload(workload *self, const preset *shape, cpumoe_format format, size_t experts,
                          size_t least_bytes)
{
    const mix formats = plain_mix(format);
    make_mixed_workload(self, shape, &formats, experts, least_bytes);
}

/* ---- Models ---- */

void page_in(const cpumoe_matrix *matrix, size_t experts)
{
    for (size_t n = 0; matrix && n < experts * PLANE_KINDS; n++) {
        const cpumoe_plane plane = plane_of(matrix, n % PLANE_KINDS);
        const size_t bytes = span_of(plane, plane_extent(matrix, n % PLANE_KINDS));

        for (size_t offset = 0; offset < bytes; offset += 4096)
            (void)((const volatile uint8_t *)row_address(plane, n / PLANE_KINDS, 0))[offset];
    }
}

static void use_matrix(workload *self, const cpumoe_matrix *matrix, size_t experts)
{
    char fenced[sizeof self->dtype + 2], name[32];

    if (!matrix)
        return;
    snprintf(fenced, sizeof fenced, "+%s+", self->dtype);
    snprintf(name, sizeof name, "+%s+", format_name(matrix->format));
    if (!strstr(fenced, name))
        append(self->dtype, sizeof self->dtype, "%s%s", self->dtype[0] ? "+" : "",
               format_name(matrix->format));
    page_in(matrix, experts);
}

static void use_layer(workload *self, const cpumoe_layer *layer)
{
    add_layer(self, layer);
    use_matrix(self, layer->gate, stored_experts(layer));
    use_matrix(self, layer->up, stored_experts(layer));
    use_matrix(self, layer->down, stored_experts(layer));
}

void make_model_workload(workload *self, const cpumoe_model *model, size_t least_bytes)
{
    const size_t total = cpumoe_model_describe(model)->layers;
    const cpumoe_layer **layers = reference_allocate(total + 1, sizeof(const cpumoe_layer *));
    size_t count = 0;

    *self = (workload){0};
    for (size_t i = 0; i < total; i++) {
        const cpumoe_status status = cpumoe_model_layer(model, i, &layers[count], &last_error);
        require(status == CPUMOE_NOT_FOUND ? CPUMOE_OK : status);
        count += status == CPUMOE_OK && layers[count]->top_k &&
                 layers[count]->top_k <= stored_experts(layers[count]);
    }
    if (!count)
        fail("the model is dense, or has no top-k: bench times experts, and `cpumoe advise` times "
             "any model");

    /* Formats vary between layers, so take several even where one would fill the caches. */
    const size_t each = layers[0]->experts * expert_bytes(layers[0]);
    const size_t wanted =
        size_max(divide_up(least_bytes, each), size_min(4, ((size_t)4 << 30) / each));
    const size_t taken = size_min(size_min(wanted, count), MOST_LAYERS);
    for (size_t i = 0; i < taken; i++)
        use_layer(self, layers[i * count / taken]);
    free((void *)layers);
}

void free_workload(workload *self)
{
    for (size_t i = 0; self->made && i < self->layer_count; i++)
        free_synthetic_layer(&self->made[i]);
    free(self->made);
}

/* ---- Calls ---- */

bench_call make_call(workload *self, size_t tokens)
{
    size_t hidden = 0, slots = 0, experts = 0;

    for (size_t i = 0; i < self->layer_count; i++) {
        hidden = size_max(hidden, hidden_size(self->layers[i]));
        slots = size_max(slots, self->layers[i]->top_k);
        experts = size_max(experts, self->layers[i]->experts);
    }

    float *input = reference_allocate(tokens * hidden, sizeof *input);
    float *weights = reference_allocate(tokens * slots, sizeof *weights);
    random_floats(&self->random, input, tokens * hidden, 1);
    for (size_t i = 0; i < tokens * slots; i++)
        weights[i] = 1 / (float)slots;
    return (bench_call){.batch = {.size = sizeof(cpumoe_batch),
                                  .tokens = tokens,
                                  .input = input,
                                  .output = reference_allocate(tokens * hidden, sizeof(float)),
                                  .ids = reference_allocate(tokens * slots, sizeof(int32_t)),
                                  .weights = weights},
                        .labels = reference_allocate(experts, sizeof(int32_t))};
}

/* With skewed routes, the chance of expert n falls off as n^(-2/3). An eighth of the experts then
 * get half of the draws. */
static size_t draw_expert(workload *self, size_t experts)
{
    const double uniform = (double)(random_bits(&self->random) >> 11) * 0x1p-53;
    return (size_t)((self->skewed ? uniform * uniform * uniform : uniform) * (double)experts);
}

static void draw_routes(workload *self, const cpumoe_layer *layer, int32_t *ids, size_t tokens)
{
    for (size_t token = 0; token < tokens; token++, ids += layer->top_k) {
        for (size_t slot = 0; slot < layer->top_k;) {
            bool repeated = false;

            ids[slot] = (int32_t)draw_expert(self, stored_experts(layer));
            for (size_t earlier = 0; earlier < slot; earlier++)
                repeated |= ids[earlier] == ids[slot];
            slot += !repeated;
        }
    }
}

static double multiply_adds(const cpumoe_matrix *gate, const cpumoe_matrix *up,
                            const cpumoe_matrix *down)
{
    return up ? (double)(((gate ? 2 : 1) * up->rows + down->columns) * up->columns) : 0;
}

void next_routes(workload *self, bench_call *call)
{
    /* Multiplying by a prime above any count of experts shuffles them, so that those used one after
     * another aren't neighbours in memory. */
    const size_t scatter = 65599;
    const cpumoe_layer *layer = self->layers[self->next_layer];
    const size_t routes = call->batch.tokens * layer->top_k;
    int32_t *ids = (int32_t *)call->batch.ids;

    draw_routes(self, layer, ids, call->batch.tokens);
    /* The draw says only which routes share an expert. Give each such expert the next id in
     * turn. */
    memset(call->labels, 0xff, layer->experts * sizeof *call->labels);
    call->distinct_experts = 0;
    for (size_t i = 0; i < routes; i++) {
        if (call->labels[ids[i]] < 0)
            call->labels[ids[i]] = (int32_t)((self->next_expert + call->distinct_experts++) *
                                             scatter % stored_experts(layer));
        ids[i] = call->labels[ids[i]];
    }

    call->layer = layer;
    call->bytes = (double)(call->distinct_experts * expert_bytes(layer) + shared_bytes(layer));
    call->operations =
        2 * ((double)routes * multiply_adds(layer->gate, layer->up, layer->down) +
             (double)call->batch.tokens *
                 multiply_adds(layer->shared_gate, layer->shared_up, layer->shared_down));
    self->next_layer = (self->next_layer + 1) % self->layer_count;
    if (self->next_layer == 0)
        self->next_expert += call->distinct_experts;
}

void free_call(bench_call *call)
{
    free((void *)call->batch.input);
    free(call->batch.output);
    free((void *)call->batch.ids);
    free((void *)call->batch.weights);
    free(call->labels);
}
