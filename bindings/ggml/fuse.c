/* The match runs backwards from the layer's output:
 *
 *   sum         ADD of a VIEW of each slot, or CONT of the only one
 *   weighting   MUL by the routes' weights, unless those were applied to the input
 *   norm        perhaps MUL by a weight and then RMS_NORM
 *   projection  down
 *   activation  a function of two projections, or of one
 *   projection  gate and up, or a VIEW of each half of one
 *
 * A projection is a product, then perhaps MUL by per-expert scales, then perhaps ADD_ID. Beside a
 * GPU, the CPU's part of the graph ends before the weighting, and so does the layer. */
#include "bindings/ggml/fuse.h"

#include "bindings/ggml/products.h"

#include <math.h>

typedef struct {
    graph *graph;
    fused_layer *layer;
    uint32_t number;       /* marks its nodes among the graph's facts */
    uint32_t members[256]; /* their positions */
    size_t count;
    bool failed;
} match;

/* Makes the node part of the match, and returns its first source. */
static const tensor *take(match *self, const tensor *node)
{
    const ptrdiff_t at = position_of(self->graph, node);

    if (at == NOWHERE || self->graph->facts[at].fate != LEFT_TO_HOST ||
        self->count == COUNT_OF(self->members) || !(is_idle(node) || will_compute(node))) {
        self->failed = true;
    } else if (self->graph->facts[at].match != self->number) {
        self->graph->facts[at].match = self->number;
        self->members[self->count++] = (uint32_t)at;
    }
    return node->sources[0];
}

static bool have_same_shape(const tensor *a, const tensor *b)
{
    return a->shape[0] == b->shape[0] && a->shape[1] == b->shape[1] && a->shape[2] == b->shape[2] &&
           a->shape[3] == b->shape[3];
}

static bool is_floats(const tensor *values, int64_t columns, size_t rows)
{
    return values->type == TYPE_F32 && values->shape[0] == columns && rows_of(values) == rows &&
           row_stride_of(values);
}

/* ---- Ids ---- */

/* An id, if it can be known before the graph runs: it is there already, or will be looked up in a
 * table that is. Otherwise UNKNOWN_ID. */
enum { SKIPPED_ID = -1, UNKNOWN_ID = -2 };

static int32_t id_at(const graph *nodes, const tensor *ids, size_t index)
{
    const size_t columns = (size_t)ids->shape[0];

    if (ids->type != TYPE_I32 || !row_stride_of(ids) || index >= columns * rows_of(ids))
        return UNKNOWN_ID;
    if (position_of(nodes, ids) == NOWHERE && !ids->view_of) {
        const uint8_t *row = (const uint8_t *)ids->data + index / columns * row_stride_of(ids);
        return ((const int32_t *)row)[index % columns];
    }
    if (is(ids, OP_RESHAPE))
        return id_at(nodes, ids->sources[0], index);
    if (!is(ids, OP_GET_ROWS) || columns != 1 || ids->sources[0]->shape[2] != 1)
        return UNKNOWN_ID;

    const int32_t row = id_at(nodes, ids->sources[1], index);
    return row < 0 ? UNKNOWN_ID : id_at(nodes, ids->sources[0], (size_t)row);
}

/* Beside a GPU's cache of experts, a product skips the slots that the GPU has, but scales and
 * biases still go by the router's ids. That is the same wherever it matters. */
static bool selects_same_experts(const match *self, const tensor *product, const tensor *ids)
{
    const tensor *own = product->sources[2];

    if (own == ids)
        return true;
    if (!own || !have_same_shape(own, ids))
        return false;
    for (size_t i = 0; i < (size_t)own->shape[0] * rows_of(own); i++) {
        const int32_t id = id_at(self->graph, own, i);
        if (id == UNKNOWN_ID || (id != SKIPPED_ID && id != id_at(self->graph, ids, i)))
            return false;
    }
    return true;
}

/* ---- Projections ---- */

/* The model's scale for each expert, if the node is GET_ROWS of a REPEAT of that for each token. */
static const tensor *scales_behind(const tensor *node)
{
    if (!is(node, OP_GET_ROWS) || !is(node->sources[0], OP_REPEAT))
        return NULL;

    const tensor *scales = node->sources[0]->sources[0];
    return is_weight(scales) && is_floats(scales, 1, (size_t)node->sources[0]->shape[1]) &&
                   scales->shape[2] == 1 && row_stride_of(scales) == sizeof(float)
               ? scales
               : NULL;
}

static bool is_half(const tensor *view, const tensor *whole)
{
    return view->shape[1] == whole->shape[1] && view->shape[2] == whole->shape[2] &&
           view->strides[1] == whole->strides[1] && view->strides[2] == whole->strides[2] &&
           view->view_of == whole && view->view_offset % sizeof(float) == 0 &&
           view->view_offset / sizeof(float) + (size_t)view->shape[0] <= (size_t)whole->shape[0];
}

static bool match_projection(match *self, const tensor *node, projection *found)
{
    const tensor *scale_ids = NULL;

    if (is(node, OP_VIEW) && is_half(node, node->sources[0])) {
        found->half = node;
        node = take(self, node);
    }
    if (is(node, OP_ADD_ID)) {
        found->bias = node->sources[1];
        found->bias_ids = node->sources[2];
        node = take(self, node);
    }
    if (is(node, OP_MUL) && scales_behind(node->sources[1])) {
        found->scales = scales_behind(node->sources[1]);
        scale_ids = node->sources[1]->sources[1];
        take(self, take(self, node->sources[1]));
        node = take(self, node);
    }
    if (!is_our_product(node))
        return false;
    found->product = node;

    const tensor *weights = take(self, node);
    const size_t experts = (size_t)weights->shape[2];
    return (!found->bias ||
            (is_weight(found->bias) && is_floats(found->bias, weights->shape[1], experts) &&
             selects_same_experts(self, node, found->bias_ids))) &&
           (!found->scales ||
            (rows_of(found->scales) == experts && selects_same_experts(self, node, scale_ids)));
}

/* ---- Activations ---- */

/* One node for the whole function: a GLU of gate and up, or a unary function of up. */
static bool match_function(match *self, const tensor *node)
{
    enum { SWAPPED = 1, ALPHA = 2, LIMIT = 3 };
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

/* min(silu(gate), limit) * clamp(up, -limit, limit) */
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

/* For cap * tanh(x / cap), sets the cap and returns x. Returns any other node as it is. */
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

/* cap(gate) * sigmoid(gate) * cap(up) */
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

static bool match_activation(match *self, const tensor *node)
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

/* ---- From the down product to the output ---- */

/* Whether the divisor is computed from the largest magnitude in each row of `values`. */
static bool match_divisor(match *self, const tensor *divisor, const tensor *values)
{
    const tensor *node = divisor;

    while (!is(node, OP_POOL_1D) && node->sources[0] && !node->sources[1] && !self->failed)
        node = take(self, node);
    return is_floats(divisor, 1, rows_of(values)) && row_stride_of(divisor) == sizeof(float) &&
           is(node, OP_POOL_1D) && is_function(node->sources[0], "ABS") &&
           take(self, take(self, node)) == values;
}

/* To keep a GPU's 16-bit floats from overflowing, some models divide the down product's input by
 * about its largest value, and multiply the result by that again. Our scales can't overflow, so we
 * do neither. If the multiplication is left to another backend, we make the divisor 1. */
static bool match_down(match *self, const tensor *node)
{
    fused_layer *layer = self->layer;
    const tensor *factor = NULL;

    if (is(node, OP_MUL) && !scales_behind(node->sources[1])) {
        factor = node->sources[1];
        node = take(self, node);
    }
    if (!match_projection(self, node, &layer->down) || layer->down.half)
        return false;

    const tensor *input = layer->down.product->sources[1];
    if (!is(input, OP_DIV))
        return !factor && match_activation(self, input);

    const tensor *divisor = input->sources[1], *activated = take(self, input);
    layer->divisor = factor ? NULL : divisor;
    return (factor ? factor == divisor : layer->output_per_slot && !layer->norm_weight) &&
           !layer->down.bias && match_divisor(self, divisor, activated) &&
           match_activation(self, activated);
}

/* Returns what the norm applies to, or the node as it is. */
static const tensor *match_norm(match *self, const tensor *node)
{
    const tensor *weighted = node->sources[0];

    if (!is(node, OP_RMS_NORM) || !is(weighted, OP_MUL) || !is_weight(weighted->sources[1]) ||
        !is_floats(weighted->sources[1], node->shape[0], 1) || !(node->parameters[0].real > 0))
        return node;
    self->layer->norm_weight = weighted->sources[1];
    self->layer->norm_epsilon = node->parameters[0].real;
    return take(self, take(self, node));
}

static bool is_slot(const tensor *view, const tensor *slots, int64_t slot)
{
    return is(view, OP_VIEW) && view->sources[0] == slots && view->view_of == slots &&
           view->view_offset == (size_t)slot * slots->strides[1] &&
           view->strides[1] == slots->strides[2] && view->shape[0] == slots->shape[0] &&
           view->shape[1] == slots->shape[2] && rows_of(view) == (size_t)slots->shape[2];
}

/* Returns the tensor whose slots the node adds up, or NULL. */
static const tensor *match_sum(match *self, const tensor *node)
{
    const bool single = is(node, OP_CONT);
    const tensor *slots = node->sources[single ? 0 : 1]->view_of;

    if (!slots || single != (slots->shape[1] == 1) || node->shape[0] != slots->shape[0])
        return NULL;
    if (single)
        node = take(self, node);
    for (int64_t slot = slots->shape[1] - 1; slot > 0; slot--) {
        if (!is(node, OP_ADD) || !is_slot(node->sources[1], slots, slot))
            return NULL;
        take(self, node->sources[1]);
        node = take(self, node);
    }
    return is_slot(node, slots, 0) ? take(self, node) : NULL;
}

/* A MUL by one number for each slot that isn't a scale or a divisor, as those are part of down. */
static bool is_weighting(const tensor *node)
{
    const tensor *weights = node->sources[1];

    return is(node, OP_MUL) && !scales_behind(weights) && !is_function(weights, "EXP") &&
           is_floats(weights, 1, rows_of(node)) && weights->shape[1] == node->shape[1] &&
           weights->strides[1] == sizeof(float) &&
           weights->strides[2] >= sizeof(float) * (size_t)weights->shape[1];
}

static bool match_layer(match *self, const tensor *output)
{
    fused_layer *layer = self->layer;
    const tensor *node = output;

    layer->output_per_slot = !is(output, OP_ADD) && !is(output, OP_CONT);
    if (!layer->output_per_slot) {
        node = match_sum(self, output);
        if (node && is_weighting(node)) {
            layer->route_weights = node->sources[1];
            node = take(self, node);
        }
    }
    if (!node || !match_down(self, match_norm(self, node)) || self->failed)
        return false;

    const tensor *gate = layer->gate.product, *up = layer->up.product, *down = layer->down.product;
    const tensor *input = up->sources[1], *ids = down->sources[2];
    const int64_t experts = down->sources[0]->shape[2];
    if (!ids && !layer->output_per_slot)
        return false;
    layer->output_per_slot &= ids != NULL;

    /* The library gives zeros for a skipped slot, where the host would add the bias of other ids.
     */
    return up->sources[2] == ids && up->sources[0]->shape[2] == experts &&
           (!gate || (gate->sources[1] == input && gate->sources[2] == ids &&
                      gate->sources[0]->shape[2] == experts)) &&
           (!ids || input->shape[1] == 1) && input->shape[0] == output->shape[0] &&
           (!layer->down.bias || layer->down.bias_ids == ids) && output->type == TYPE_F32 &&
           row_stride_of(output);
}

/* ---- Whether it is safe ---- */

/* The results that we skip must have no reader outside the match. */
static bool is_closed(const match *self)
{
    const graph *nodes = self->graph;
    size_t readers = 0, readers_inside = 0;

    for (size_t i = 0; i < self->count; i++) {
        const tensor *node = nodes->nodes[self->members[i]];

        if (node != self->layer->output && node->flags & host.output_flag)
            return false;
        if (node != self->layer->output)
            readers += nodes->facts[self->members[i]].readers;
        for (size_t s = 0; s < COUNT_OF(node->sources); s++) {
            const ptrdiff_t at = node->sources[s] ? position_of(nodes, node->sources[s]) : NOWHERE;
            readers_inside += at != NOWHERE && nodes->facts[at].match == self->number;
        }
    }
    return readers == readers_inside;
}

/* We read the inputs at the position of the layer's last node, later than the host would have. */
static bool inputs_last(const match *self, size_t end)
{
    const fused_layer *layer = self->layer;
    const tensor *inputs[] = {layer->up.product->sources[1], layer->up.product->sources[2],
                              layer->route_weights};
    size_t first = end;

    for (size_t i = 0; i < self->count; i++)
        first = self->members[i] < first ? self->members[i] : first;
    for (size_t i = 0; i < COUNT_OF(inputs); i++) {
        const size_t ready = inputs[i] ? (size_t)(position_of(self->graph, inputs[i]) + 1) : end;
        if (is_overwritten(self->graph, inputs[i], ready > first ? ready : first, end,
                           self->number))
            return false;
    }
    return !layer->divisor || !share_memory(layer->divisor, layer->output);
}

static bool may_end_a_layer(const tensor *node)
{
    switch (operation_of(node)) {
    case OP_ADD: return is(node->sources[1], OP_VIEW);
    case OP_CONT: return is(node->sources[0], OP_VIEW);
    case OP_MUL:
    case OP_RMS_NORM:
    case OP_ADD_ID:
    case OP_MUL_MAT:
    case OP_MUL_MAT_ID: return true;
    default: return false;
    }
}

bool fuse_layer(graph *nodes, size_t end, fused_layer *layer)
{
    const tensor *output = nodes->nodes[end];
    match self;

    if (nodes->facts[end].fate != LEFT_TO_HOST || !may_end_a_layer(output))
        return false;
    *layer = (fused_layer){.output = output};
    self.graph = nodes;
    self.layer = layer;
    self.number = ++nodes->matches;
    self.count = 0;
    self.failed = false;
    if (!match_layer(&self, output) || !is_closed(&self) || !inputs_last(&self, end))
        return false;
    for (size_t i = 0; i < self.count; i++)
        nodes->facts[self.members[i]].fate = IN_FUSED_LAYER;
    return true;
}
