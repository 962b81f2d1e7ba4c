/* The actions that we run in place of a graph's nodes. */
#pragma once

#include "bindings/ggml/fuse.h"

enum { MOST_LINEARS = 8 };

/* A dense product. One that runs ahead of its turn may find its memory still in use. It then goes
 * to the backend's scratch memory, and is copied when its turn comes. */
typedef struct {
    const tensor *product;
    bool is_parked;
    size_t scratch_offset;
} linear;

typedef enum { ACTION_LAYER, ACTION_EXPERT_PRODUCT, ACTION_LINEARS, ACTION_COPY } action_kind;

typedef struct {
    action_kind kind;
    size_t position; /* of the node whose turn it takes */
    union {
        fused_layer layer;
        struct {
            linear linears[MOST_LINEARS]; /* with one input. The other kinds have only the first */
            size_t count;
        };
    };
} action;

typedef struct {
    graph graph;
    action *actions;
    size_t count, capacity;
    size_t parked_bytes;
} graph_plan;

/* `self` starts out zeroed, and keeps its memory for the next graph. False for lack of memory. */
bool make_plan(graph_plan *self, host_graph *source);
void free_plan(graph_plan *self);
