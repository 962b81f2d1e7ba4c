/* Recognises the nodes of a feed-forward layer, so that one call can stand for them all. */
#pragma once

#include "bindings/ggml/graph.h"

/* The nodes of one of a layer's three matrices. All but `product` may be NULL. */
typedef struct {
    const tensor *product;
    const tensor *half; /* a view of some of its rows, where gate and up are one matrix */
    const tensor *scales, *bias, *bias_ids;
} projection;

/* A layer as it was found in a graph. The numbers mean what they do in cpumoe_layer. */
typedef struct {
    projection gate, up, down; /* a layer without a gate has no product there */
    cpumoe_activation activation;
    float clamp, gate_cap, up_cap, swiglu_alpha;
    bool clamp_after;
    const tensor *norm_weight;
    float norm_epsilon;

    const tensor *route_weights; /* NULL if every weight is 1 */
    const tensor *output;
    bool output_per_slot;  /* the sum of the slots is left to later nodes */
    const tensor *divisor; /* to be filled with ones: see match_down */
} fused_layer;

/* Looks for a layer whose last node is at position `end`. If it can run in that node's place, its
 * nodes are marked as fused. A dense layer counts as one with a single expert. */
bool fuse_layer(graph *nodes, size_t end, fused_layer *layer);
