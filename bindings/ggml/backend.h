/* Wraps one of the host's CPU backends, so that our actions run inside each graph that it computes.
 *
 * We change the graph's list of nodes, call the host's own function to compute it, and put the list
 * back. A custom node takes the position of each action, and an empty node that of every other node
 * that we took:
 *
 *     the host's list   norm   gate    up      activation   down    sum      add
 *     while it runs     norm   empty   empty   empty        empty   custom   add */
#pragma once

#include "bindings/ggml/plan.h"

/* Call this once, before any backend is wrapped. */
void prepare_backends(host_registry *cpu);

/* False for lack of memory, and then the backend stays as it was. */
bool wrap_backend(host_backend *backend);

/* Stands in for the host's function of this name, so that a long action can be stopped half way. */
void set_abort_callback(host_backend *backend, bool (*callback)(void *user), void *user);

/* Computes a graph on a wrapped backend, and returns ggml's status. `error` gets the cause of a
 * failure of ours, or is left alone. */
int compute_graph(host_backend *backend, host_graph *source, cpumoe_error *error);

/* What the backend did with its last graph. */
const graph_plan *last_plan(host_backend *backend);
