/* Checks whole layers. Each format meets each activation. The layer's number, its `variant`, and
 * coin flips choose the rest: router, clamps, biases, shared expert, norms and projections. */
#include "cli/check/check.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { HIDDEN = 256, EXPERTS = 6, TOP_K = 2, ACTIVATIONS = CPUMOE_SITU + 1, MOST_TOKENS = 14 };

static bool is_quantized(const cpumoe_format_info *format)
{
    return reference_format_of(format->format)->step != 0;
}

static const cpumoe_matrix *add_weights(checker *self, synthetic_layer *made, cpumoe_format format,
                                        size_t rows, size_t columns, size_t experts, bool affine)
{
    cpumoe_matrix *matrix = add_matrix_like(
        made, &self->random, random_layout(self, format, rows, columns), experts, affine);

    if (is_gptq(format) ? coin(self) : !random_below(&self->random, 8)) {
        uint32_t *orders = add_memory(made, experts * columns, sizeof *orders);

        random_orders(&self->random, orders, columns, experts);
        matrix->column_order = orders;
    }
    return matrix;
}

static const cpumoe_format router_formats[] = {CPUMOE_F32, CPUMOE_F16,   CPUMOE_BF16,   CPUMOE_Q8_0,
                                               CPUMOE_FP8, CPUMOE_MXFP8, CPUMOE_F8_E4M3};

static void add_router(checker *self, synthetic_layer *made, size_t variant)
{
    cpumoe_layer *layer = &made->layer;
    /* Drawn apart, as compilers evaluate arguments in different orders. */
    const bool affine = coin(self);
    const cpumoe_matrix layout =
        random_layout(self, router_formats[variant % COUNT_OF(router_formats)], EXPERTS, HIDDEN);

    layer->router = add_matrix_like(made, &self->random, layout, 1, affine);
    layer->scoring = (cpumoe_scoring)random_below(&self->random, CPUMOE_SPARSEMIXER + 1);
    layer->logit_cap = coin(self) ? 1.5F : 0;
    layer->top_k = TOP_K;
    layer->renormalize = coin(self);
    layer->route_scale = coin(self) ? 2.5F : 0;
    layer->route_scales = coin(self) ? add_floats(made, &self->random, EXPERTS, 1) : NULL;
    layer->weight_inputs = variant % 5 == 4;
    if (layer->scoring == CPUMOE_SPARSEMIXER) {
        layer->sparsemixer_epsilon = 0.4F;
        return;
    }
    layer->bias_on_logits = coin(self);
    layer->group_by_best = coin(self);
    if (coin(self))
        layer->selection_bias = add_floats(made, &self->random, EXPERTS, 0.1F);
    if (coin(self)) {
        layer->groups = 2 + coin(self);
        layer->top_groups = layer->groups - 1;
    }
}

static cpumoe_norm random_norm(checker *self, synthetic_layer *made, size_t count)
{
    if (coin(self))
        return (cpumoe_norm){0};
    return (cpumoe_norm){.weight = coin(self) ? add_floats(made, &self->random, count, 1) : NULL,
                         .epsilon = 0.125F,
                         .weight_first = coin(self)};
}

/* Adds norms and identity experts. If the routed experts take `inner` inputs rather than HIDDEN, it
 * also adds the projections to and from that size. */
static void add_compound_parts(checker *self, synthetic_layer *made, cpumoe_format format,
                               size_t inner)
{
    cpumoe_layer *layer = &made->layer;

    if (inner != HIDDEN) {
        layer->to_latent = add_weights(self, made, format, inner, HIDDEN, 1, coin(self));
        layer->from_latent = add_weights(self, made, format, HIDDEN, inner, 1, coin(self));
    }
    layer->identity_experts = coin(self) ? 2 : 0;
    layer->router_norm = random_norm(self, made, HIDDEN);
    layer->routed_input_norm = random_norm(self, made, inner);
    layer->expert_norm = random_norm(self, made, EXPERTS * inner);
    layer->expert_norm.per_expert = coin(self);
    layer->routed_output_norm = random_norm(self, made, inner);
    layer->shared_input_norm = random_norm(self, made, HIDDEN);
    layer->shared_output_norm = random_norm(self, made, HIDDEN);
    layer->output_norm = random_norm(self, made, HIDDEN);
}

static void make_layer(checker *self, synthetic_layer *made, const cpumoe_format_info *format,
                       size_t variant)
{
    const bool quantized = is_quantized(format), affine = coin(self), gated = variant % 8 != 3;
    const size_t width =
        rows_for(format->format, format->block_weights > 1 ? format->block_weights : 45);
    const cpumoe_format other = quantized && coin(self) ? CPUMOE_Q5_0 : format->format;
    const bool compound = variant % 5 < 2;
    const size_t inner = compound && format->block_weights < HIDDEN && coin(self) ? 128 : HIDDEN;
    cpumoe_layer *layer = &made->layer;
    random_source *random = &self->random;

    *made = (synthetic_layer){.layer = {.size = sizeof *layer,
                                        .experts = EXPERTS,
                                        .activation = (cpumoe_activation)(variant % ACTIVATIONS)}};
    layer->clamp = coin(self) ? 1 : 0;
    layer->clamp_after = coin(self);
    layer->swiglu_alpha = coin(self) ? 1.25F : 0;
    layer->gate_cap = coin(self) ? 2 : 0;
    layer->up_cap = coin(self) ? 3 : 0;
    layer->interleaved = gated && variant % 3 == 1;
    layer->gate = gated && !layer->interleaved
                      ? add_weights(self, made, other, width, inner, EXPERTS, affine)
                      : NULL;
    layer->up = add_weights(self, made, format->format, width << layer->interleaved, inner, EXPERTS,
                            affine);
    layer->down = add_weights(self, made, format->format, inner, width, EXPERTS, affine);
    if (coin(self)) {
        layer->shared_clamp = coin(self) ? 0.5F : 0;
        layer->shared_gate =
            gated ? add_weights(self, made, format->format, width, HIDDEN, 1, affine) : NULL;
        layer->shared_up = add_weights(self, made, other, width, HIDDEN, 1, affine);
        layer->shared_down = add_weights(self, made, format->format, HIDDEN, width, 1, affine);
        layer->shared_router =
            coin(self) ? add_matrix(made, random, CPUMOE_F32, 1, HIDDEN, 1, false) : NULL;
    }
    add_router(self, made, variant);
    if (compound)
        add_compound_parts(self, made, format->format, inner);
}

static void check_layer(checker *self, const cpumoe_format_info *format, size_t variant)
{
    const size_t tokens =
        self->quick ? 1 + (variant % 4 == 1) : 1 + random_below(&self->random, MOST_TOKENS);
    static float input[MOST_TOKENS][HIDDEN], output[MOST_TOKENS][HIDDEN];
    struct {
        int32_t ids[MOST_TOKENS * TOP_K];
        float weights[MOST_TOKENS * TOP_K];
    } routes = {{0}, {0}}, wanted_routes = routes;
    const cpumoe_batch batch = {
        .size = sizeof batch, .tokens = tokens, .input = input, .output = output};
    synthetic_layer made;
    bool matches = true;

    make_layer(self, &made, format, variant);
    random_floats(&self->random, (float *)input, tokens * HIDDEN, 1);
    if (variant % 4 == 1)
        input[tokens / 2][9] = coin(self) ? NAN : -INFINITY;
    require(cpumoe_route(self->cpu.workspace, &made.layer, &batch, routes.ids, routes.weights,
                         &last_error));
    require(cpumoe_forward(self->cpu.workspace, &made.layer, &batch, &last_error));

    for (size_t t = 0; t < tokens; t++) {
        int32_t *ids = wanted_routes.ids + t * TOP_K;
        float *weights = wanted_routes.weights + t * TOP_K;

        reference_route(&made.layer, input[t], ids, weights);
        matches &= layer_output_is_right(&self->cpu, &made.layer, input[t], TOP_K, ids, weights,
                                         output[t]);
    }
    if (is_quantized(format))
        add_to_hash(self, (const float *)output, tokens * HIDDEN);
    expect(self, memcmp((void *)&routes, (void *)&wanted_routes, sizeof routes) == 0,
           "the router of %s layer %zu", format->name, variant);
    expect(self, matches, "%s layer %zu, %zu tokens", format->name, variant, tokens);
    free_synthetic_layer(&made);
}

/* Float routers have kernels of their own, which must give the same bytes on every rung. This one
 * chooses every expert, so that each logit shows in a weight. */
static void check_router_kernel(checker *self, cpumoe_format format)
{
    enum { ROWS = 37, COLUMNS = 160, TOKENS = 13 };
    struct {
        int32_t ids[TOKENS * ROWS];
        float weights[TOKENS * ROWS];
    } found, wanted;
    synthetic_layer made = {.layer = {.size = sizeof made.layer, .experts = ROWS, .top_k = ROWS}};
    const float *input = add_floats(&made, &self->random, (size_t)TOKENS * COLUMNS, 1);

    made.layer.router =
        add_matrix_like(&made, &self->random, random_layout(self, format, ROWS, COLUMNS), 1, false);
    for (size_t t = 0; t < TOKENS; t++)
        reference_route(&made.layer, input + t * COLUMNS, wanted.ids + t * ROWS,
                        wanted.weights + t * ROWS);
    for (size_t count = 1; count <= TOKENS; count = next_count(count)) {
        const cpumoe_batch batch = {.size = sizeof batch, .tokens = count, .input = input};

        memset(&found, 0, sizeof found);
        require(cpumoe_route(self->one_thread.workspace, &made.layer, &batch, found.ids,
                             found.weights, &last_error));
        expect(self,
               memcmp(found.ids, wanted.ids, count * ROWS * sizeof *found.ids) == 0 &&
                   same_bytes(found.weights, wanted.weights, count * ROWS),
               "a router in %s, %zu tokens", format_name(format), count);
        add_to_hash(self, found.weights, count * ROWS);
    }
    free_synthetic_layer(&made);
}

void check_layers(checker *self)
{
    const size_t per_format = self->quick ? 1 : ACTIVATIONS;

    for (size_t i = 0; i < COUNT_OF(router_formats); i++)
        check_router_kernel(self, router_formats[i]);
    /* The reference is slow on large blocks, so a quick check has layers of only some of those. */
    for (size_t i = 0; cpumoe_format_at(i);
         i += self->quick && cpumoe_format_at(i)->block_weights == 256 ? 3 : 1)
        for (size_t variant = i; variant < i + per_format; variant++)
            check_layer(self, cpumoe_format_at(i), variant);
}
