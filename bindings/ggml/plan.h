/* Decides what we do with a graph. The plan is a list of actions, each of which stands in for some
 * of the graph's nodes, and runs at the position of one of them. */
#pragma once

#include "bindings/ggml/fuse.h"

enum { MOST_LINEARS = 8 };

/* A dense product. Several with the same input run together, at the position of the first. A later
 * one may then find its output's memory still in use by another tensor. Its result is parked in
 * scratch memory, and copied out at its own position:
 *
 *     the host's nodes   Q = Wq x      ...      K = Wk x      ...      V = Wv x
 *     our actions        Q, K and V             copy K                 copy V, if parked */
typedef struct {
    const tensor *product;
    bool is_parked;
    size_t scratch_offset;
} linear;

typedef enum {
    ACTION_LAYER,          /* cpumoe_forward */
    ACTION_EXPERT_PRODUCT, /* cpumoe_expert_product, for a MUL_MAT_ID that is in no layer */
    ACTION_LINEARS,        /* cpumoe_linears */
    ACTION_COPY            /* of a parked result */
} action_kind;

typedef struct {
    action_kind kind;
    size_t position; /* of the node in whose place it runs */
    union {
        fused_layer layer;
        struct {
            linear linears[MOST_LINEARS]; /* an expert product or a copy has just one */
            size_t count;
        };
    };
} action;

typedef struct {
    graph graph;
    action *actions;
    size_t count, capacity;
    size_t parked_bytes; /* the most that are parked at any time */
} graph_plan;

/* `self` starts out zeroed, and keeps its memory for the next graph. False for lack of memory. */
bool make_plan(graph_plan *self, host_graph *source);
void free_plan(graph_plan *self);
