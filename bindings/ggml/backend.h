/* One of the host's CPU backends, with our actions put into each graph that it computes. */
#pragma once

#include "bindings/ggml/plan.h"

/* Once, before any backend is wrapped. */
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
