/* Matches the activation of a layer, in each of the ways in which llama.cpp writes one. */
#include "bindings/ggml/match.h"

#include <math.h>

/* Matches an activation that is a single node: a GLU of gate and up, or a unary function of up. */
static bool match_function(match *self, const tensor *node)
{
    enum { SWAPPED = 1, ALPHA = 2, LIMIT = 3 }; /* a GLU's parameters */
    static const struct {
        const char *gated, *plain;
        cpumoe_activation activation;
        bool clamps;
    } functions[] = {
        {"SWIGLU", "SILU", CPUMOE_SILU, false},        {"GEGLU", "GELU", CPUMOE_GELU_TANH, false},
        {"GEGLU_ERF", "GELU_ERF", CPUMOE_GELU, false}, {"REGLU", "RELU", CPUMOE_RELU, false},
        {"SWIGLU_CLAMP", "", CPUMOE_SILU, true},       {"SWIGLU_OAI", "", CPUMOE_SWIGLU_OAI, true}};
    fused_layer *layer = self->layer;
    const bool gated = is(node, OP_GLU);
    size_t i = 0;

    while (!is_function(node, gated ? functions[i].gated : functions[i].plain))
        if (++i == COUNT_OF(functions))
            return false;
    layer->activation = functions[i].activation;
    if (!gated)
        return match_projection(self, take(self, node), &layer->up);

    layer->clamp = functions[i].clamps ? node->parameters[LIMIT].real : 0;
    layer->swiglu_alpha = layer->activation == CPUMOE_SWIGLU_OAI ? node->parameters[ALPHA].real : 0;
    return node->sources[1] && !node->parameters[SWAPPED].integer &&
           (!functions[i].clamps || isnormal(layer->clamp)) && layer->clamp >= 0 &&
           (layer->activation != CPUMOE_SWIGLU_OAI ||
            (isnormal(layer->swiglu_alpha) && layer->swiglu_alpha > 0)) &&
           match_projection(self, take(self, node), &layer->gate) &&
           match_projection(self, node->sources[1], &layer->up);
}

static bool is_clamp(const tensor *node, float least, float most)
{
    return is(node, OP_CLAMP) && node->parameters[0].real == least &&
           node->parameters[1].real == most;
}

/* Matches the factors of min(silu(gate), limit) * clamp(up, -limit, limit). */
static bool match_clamp_after(match *self, const tensor *gate, const tensor *up)
{
    const float limit = gate->parameters[1].real;

    self->layer->clamp = limit;
    self->layer->clamp_after = true;
    return isnormal(limit) && limit > 0 && is_clamp(gate, -INFINITY, limit) &&
           is_clamp(up, -limit, limit) && is_function(gate->sources[0], "SILU") &&
           match_projection(self, take(self, take(self, gate)), &self->layer->gate) &&
           match_projection(self, take(self, up), &self->layer->up);
}

static bool is_scale(const tensor *node, float factor)
{
    return is(node, OP_SCALE) && node->parameters[0].real == factor &&
           node->parameters[1].real == 0;
}

/* If the node is cap * tanh(x / cap), takes it, sets the cap and returns x. Returns any other node
 * as it is. */
static const tensor *match_cap(match *self, const tensor *node, float *cap)
{
    const float factor = node->parameters[0].real;

    if (!is_scale(node, factor) || !isnormal(factor) || factor < 0 ||
        !is_function(node->sources[0], "TANH") ||
        !is_scale(node->sources[0]->sources[0], 1 / factor))
        return node;
    *cap = factor;
    return take(self, take(self, take(self, node)));
}

/* Matches the factors of (cap(gate) * sigmoid(gate)) * cap(up). */
static bool match_situ(match *self, const tensor *gated, const tensor *up)
{
    fused_layer *layer = self->layer;

    if (!is(gated, OP_MUL) || !is_function(gated->sources[1], "SIGMOID"))
        return false;
    layer->activation = CPUMOE_SITU;

    const tensor *gate = match_cap(self, take(self, gated), &layer->gate_cap);
    return take(self, gated->sources[1]) == gate && match_projection(self, gate, &layer->gate) &&
           match_projection(self, match_cap(self, up, &layer->up_cap), &layer->up);
}

bool match_activation(match *self, const tensor *node)
{
    if (is(node, OP_SQR) && is_function(node->sources[0], "RELU")) {
        self->layer->activation = CPUMOE_RELU_SQUARED;
        return match_projection(self, take(self, take(self, node)), &self->layer->up);
    }
    if (!is(node, OP_MUL))
        return match_function(self, node);

    const tensor *gate = take(self, node), *up = node->sources[1];
    return have_same_shape(gate, up) &&
           (is(gate, OP_CLAMP) ? match_clamp_after(self, gate, up) : match_situ(self, gate, up));
}
