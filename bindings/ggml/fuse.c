/* Matches a whole layer. llama.cpp writes one as these nodes, and the match follows them backwards
 * from the output:
 *
 *     input --+--> gate --+
 *             +--> up ----+--> activation --> down --> norm --> weighting --> sum --> output
 *
 *     sum         ADD of a VIEW of each slot, or CONT of the only one
 *     weighting   MUL by the routes' weights, unless those were applied to the input
 *     norm        optional: MUL by a weight, and then RMS_NORM
 *     down        a projection (match_projection.c)
 *     activation  a function of two projections, or of one (match_activation.c)
 *     gate, up    two projections, or a VIEW of each half of one
 *
 * When the host also uses a GPU, the CPU's part of the graph ends before the weighting. The layer
 * then ends there too, with an output for each slot. */
#include "bindings/ggml/fuse.h"

#include "bindings/ggml/match.h"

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

/* Matches the down projection, and all that leads to it.
 *
 * To keep a GPU's 16-bit floats from overflowing, some models divide down's input by about its
 * largest value, and multiply the result by that divisor again. Our scales can't overflow, so we do
 * neither. But the multiplication may be in another backend's graph, where it will still happen. We
 * then fill the divisor with ones. */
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

/* If the node is a norm of each expert's result, takes it and returns its input. Returns any other
 * node as it is. */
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

/* Whether `view` selects one slot of each token from `slots`, which is [length, slots, tokens]. */
static bool is_slot(const tensor *view, const tensor *slots, int64_t slot)
{
    return is(view, OP_VIEW) && view->sources[0] == slots && view->view_of == slots &&
           view->view_offset == (size_t)slot * slots->strides[1] &&
           view->strides[1] == slots->strides[2] && view->shape[0] == slots->shape[0] &&
           view->shape[1] == slots->shape[2] && rows_of(view) == (size_t)slots->shape[2];
}

/* If the node adds up all the slots of a tensor, in order, takes the sum and returns that tensor.
 * Otherwise returns NULL. */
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

/* Whether the node multiplies by the routes' weights, which are one number for each slot. An
 * expert's scale and a divisor (which comes from EXP) have the same shape, but they belong to
 * down. */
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

    /* The three products must have the same experts and ids, and gate and up the same input. Down's
     * bias must go by those very ids: the library gives zeros for a skipped slot, where the host
     * would add the bias that the other ids select. */
    return up->sources[2] == ids && up->sources[0]->shape[2] == experts &&
           (!gate || (gate->sources[1] == input && gate->sources[2] == ids &&
                      gate->sources[0]->shape[2] == experts)) &&
           (!ids || input->shape[1] == 1) && input->shape[0] == output->shape[0] &&
           (!layer->down.bias || layer->down.bias_ids == ids) && output->type == TYPE_F32 &&
           row_stride_of(output);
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
    if (!match_layer(&self, output) || !is_safe_to_fuse(&self, end))
        return false;
    for (size_t i = 0; i < self.count; i++)
        nodes->facts[self.members[i]].fate = IN_FUSED_LAYER;
    return true;
}
