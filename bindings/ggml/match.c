/* Which nodes belong to a match, and whether the rest of the graph can do without them. */
#include "bindings/ggml/match.h"

const tensor *take(match *self, const tensor *node)
{
    const ptrdiff_t at = position_of(self->graph, node);

    if (at == NOWHERE || self->graph->facts[at].fate != LEFT_TO_HOST ||
        self->count == COUNT_OF(self->members) || !(computes_nothing(node) || will_compute(node))) {
        self->failed = true;
    } else if (self->graph->facts[at].match != self->number) {
        self->graph->facts[at].match = self->number;
        self->members[self->count++] = (uint32_t)at;
    }
    return node->sources[0];
}

/* A fused layer writes only its output. So no other node of the match may be read from outside it,
 * by a later node or by the program. */
static bool has_no_outside_readers(const match *self)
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

/* The fused layer reads its inputs at the position of its last node, later than the host would
 * have. No node in between may have been given their memory. */
static bool inputs_survive(const match *self, size_t end)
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
    return has_no_outside_readers(self) && inputs_survive(self, end);
}
