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
