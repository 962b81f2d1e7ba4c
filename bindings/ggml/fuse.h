/* Reads a split of the host's graph as one call of cpumoe_forward. */
#pragma once

#include "bindings/ggml/nodes.h"

/* Points into itself, so it must not be moved. */
typedef struct {
    cpumoe_layer layer;
    cpumoe_matrix gate, up, down;
    cpumoe_batch batch; /* with no `weights` if the graph applies none after the experts */
} fused_layer;

/* False unless the graph is exactly one layer, in a form that we know. */
bool fuse_layer(host_graph *graph, fused_layer *fused);
