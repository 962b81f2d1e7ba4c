/* The plan of one slice of a forward call, and the tasks of its stages. forward.c fills in the plan
 * and runs the stages in the order below. */
#pragma once

#include "layer/call.h"
#include "layer/groups.h"

/* Rows in a kernel's input layout. */
typedef struct {
    input_layout layout;
    array rows;
} prepared_rows;

/* How a matrix's rows divide between NUMA nodes, and each node's into slabs. */
typedef struct {
    size_t node_rows, slab_rows, slabs;
} row_split;

/* The routed experts, or the shared one. A position is an index into `sorted.routes`. */
typedef struct {
    const expert_weights *weights;
    grouping sorted;
    size_t slots;
    float *route_weights; /* by position */
    bool weight_inputs;
    const prepared_rows *gate_input, *up_input; /* by token, or else one of these: */
    prepared_rows ordered[2]; /* by position, for a gate and an up with a column order */
    array activated;          /* by position */
    prepared_rows down_input; /* by position */
    row_split split;          /* of gate and up */
} expert_plan;

typedef struct {
    const cpumoe_workspace *workspace;
    const layer_call *call;
    size_t tokens;
    array input, output;
    int32_t *ids; /* from the router, with `weights` */
    float *weights;

    prepared_rows inputs[2 * EXPERT_KINDS]; /* one for each distinct layout */
    size_t input_count;
    atomic_bool *not_finite; /* by token */
    expert_plan experts[EXPERT_KINDS];
    row_split down_split;
    scratch widened, ordered, products, sums;
} layer_plan;

/* A task is a token: converts or quantizes it, once for each layout. */
void cm_prepare_token(const void *argument, size_t token, worker *self);

/* Only where a gate or up has a column order. A task is a position, the routed ones first. */
void cm_prepare_ordered(const void *argument, size_t task, worker *self);

/* Pass 1. A task is a slab of one expert's gate and up, and the activation. */
void cm_gate_up_task(const void *argument, size_t task, worker *self);
size_t cm_gate_up_tasks(const layer_plan *plan);

/* A task is a position: converts or quantizes its activated row. */
void cm_prepare_activated(const void *argument, size_t task, worker *self);

/* Pass 2. A task owns a slab of the output, and walks through all the experts for it. */
void cm_down_task(const void *argument, size_t task, worker *self);
size_t cm_down_tasks(const layer_plan *plan);
