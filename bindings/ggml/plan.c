#include "bindings/ggml/plan.h"

#include "base/sizes.h"
#include "bindings/ggml/products.h"
#include "bindings/ggml/room.h"

#include <stdlib.h>

static bool add_action(graph_plan *self, const action *next)
{
    if (!make_room((void *)&self->actions, &self->capacity, self->count + 1, sizeof *next))
        return false;
    self->actions[self->count++] = *next;
    return true;
}

static bool is_untaken_product(const graph *nodes, size_t at)
{
    return nodes->facts[at].fate == LEFT_TO_HOST && is_our_product(nodes->nodes[at]) &&
           will_compute(nodes->nodes[at]);
}

/* Whether the node at `at` may write its result as early as position `first`: no node in between
 * may read or write that memory. A fused layer reads its inputs later than its nodes say, so the
 * answer is no if there is one in between. */
static bool may_write_early(const graph *nodes, size_t first, size_t at)
{
    for (size_t i = first; i < at; i++) {
        const tensor *node = nodes->nodes[i];

        if (nodes->facts[i].fate == IN_FUSED_LAYER || share_memory(node, nodes->nodes[at]))
            return false;
        for (size_t s = 0; s < COUNT_OF(node->sources); s++)
            if (node->sources[s] && share_memory(node->sources[s], nodes->nodes[at]))
                return false;
    }
    return true;
}

/* How much of the scratch memory holds parked results, and the position at which the last of them
 * is copied out. After that it is all free again. */
typedef struct {
    size_t bytes, last_copy;
} parking;

/* Adds an action for the dense product at `first`. Any that follow it closely with the same input
 * join it, as attention's query, key and value do, so that the input is quantized once. */
static bool add_linears(graph_plan *self, size_t first, parking *parked)
{
    enum { LOOK_AHEAD = 24 };
    graph *nodes = &self->graph;
    const tensor *input = nodes->nodes[first]->sources[1];
    action products = {ACTION_LINEARS, first, .linears = {{.product = nodes->nodes[first]}},
                       .count = 1};

    if (parked->last_copy < first)
        parked->bytes = 0;
    for (size_t at = first + 1;
         at < size_min(first + LOOK_AHEAD, nodes->count) && products.count < MOST_LINEARS; at++) {
        const tensor *node = nodes->nodes[at];

        if (node->sources[1] != input || !is(node, OP_MUL_MAT) || !is_untaken_product(nodes, at) ||
            !is(node->sources[0], OP_NONE) || is_overwritten(nodes, input, first, at, UINT32_MAX))
            continue;

        const linear joined = {node, !may_write_early(nodes, first, at), parked->bytes};
        products.linears[products.count++] = joined;
        nodes->facts[at].fate = TAKEN_AS_PRODUCT;
        if (!joined.is_parked)
            continue;
        if (!add_action(self, &(action){ACTION_COPY, at, .linears = {joined}}))
            return false;
        parked->bytes += round_up(host.ggml_nbytes(node), CACHE_LINE);
        parked->last_copy = size_max(parked->last_copy, at);
        self->parked_bytes = size_max(self->parked_bytes, parked->bytes);
    }
    return add_action(self, &products);
}

bool make_plan(graph_plan *self, host_graph *source)
{
    graph *nodes = &self->graph;
    action next = {.kind = ACTION_LAYER};
    parking parked = {0};

    self->count = self->parked_bytes = 0;
    if (!read_graph(nodes, source))
        return false;

    /* Layers come first. The search goes backwards, so that it meets a layer at its last node and
     * matches all of it. */
    for (next.position = nodes->count; next.position--;)
        if (fuse_layer(nodes, next.position, &next.layer) && !add_action(self, &next))
            return false;

    /* Then the products that are in no layer. */
    for (size_t at = 0; at < nodes->count; at++) {
        const tensor *node = nodes->nodes[at];

        if (!is_untaken_product(nodes, at))
            continue;
        nodes->facts[at].fate = TAKEN_AS_PRODUCT;
        if (is(node, OP_MUL_MAT) ? !add_linears(self, at, &parked)
                                 : !add_action(self, &(action){ACTION_EXPERT_PRODUCT, at,
                                                               .linears = {{.product = node}}}))
            return false;
    }
    return true;
}

void free_plan(graph_plan *self)
{
    free_graph(&self->graph);
    free(self->actions);
}
