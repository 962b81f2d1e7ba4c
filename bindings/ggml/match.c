/* Which nodes belong to a match, and whether the rest of the graph can do without them. */
#include "bindings/ggml/match.h"

const tensor *take(match *self, const tensor *node)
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

bool is_safe_to_fuse(const match *self, size_t end)
{
    return is_closed(self) && inputs_last(self, end);
}
