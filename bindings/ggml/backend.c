#include "bindings/ggml/backend.h"

#include "base/error.h"
#include "bindings/ggml/hooks.h"
#include "bindings/ggml/report.h"
#include "bindings/ggml/room.h"
#include "bindings/ggml/runner.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef int (*graph_computer)(host_backend *backend, host_graph *source);
typedef void (*backend_destroyer)(host_backend *backend);
typedef void (*abort_setter)(host_backend *backend, bool (*callback)(void *user), void *user);

/* One of our nodes. Number n runs the plan's action number n. */
typedef struct {
    struct wrapper *owner;
    tensor *node;
    team team;
} custom_node;

/* What we keep for each backend. Nothing is shared between them, as a process may compute with
 * several models at once. */
typedef struct wrapper {
    host_backend *backend;
    struct wrapper *next;
    graph_computer host_compute;
    backend_destroyer host_free;
    bool (*abort_callback)(void *user);
    void *abort_user;

    graph_plan plan;
    runner runner;
    host_arena *arena; /* holds the custom nodes' tensors, and the empty node */
    tensor *empty_node;
    custom_node *custom_nodes;
    size_t custom_node_count;

    /* Of the graph that is being computed. */
    pthread_t first_thread;
    atomic_int status;
    cpumoe_error *error;
} wrapper;

/* ---- Finding a backend's wrapper ---- */

static pthread_mutex_t wrappers_lock = PTHREAD_MUTEX_INITIALIZER;
static wrapper *wrappers;

static wrapper *find_wrapper(const host_backend *backend, bool and_remove)
{
    pthread_mutex_lock(&wrappers_lock);
    wrapper **link = &wrappers;
    while (*link && (*link)->backend != backend)
        link = &(*link)->next;

    wrapper *found = *link;
    if (found && and_remove)
        *link = found->next;
    pthread_mutex_unlock(&wrappers_lock);
    return found;
}

/* ---- Stopping early ---- */

static abort_setter host_set_abort_callback;

/* Whether the graph has failed, or the program has aborted it. The host asks after each node, and
 * the library between the tasks of an action. Any thread may ask, but the program's own callback is
 * called only on the first, as it is in ggml. */
static bool should_stop(void *user)
{
    wrapper *self = user;

    if (self->abort_callback && self->status == GRAPH_OK &&
        pthread_equal(pthread_self(), self->first_thread) && self->abort_callback(self->abort_user))
        self->status = GRAPH_ABORTED;
    return self->status != GRAPH_OK;
}

void set_abort_callback(host_backend *backend, bool (*callback)(void *user), void *user)
{
    wrapper *self = find_wrapper(backend, false);

    if (self) {
        self->abort_callback = callback;
        self->abort_user = user;
    } else {
        host_set_abort_callback(backend, callback, user);
    }
}

/* ---- Computing ---- */

/* Every one of the host's threads comes here. The first runs the action, with the others as its
 * team. */
static void enter_custom_node(tensor *node, int thread, int threads, void *user)
{
    custom_node *here = user;
    wrapper *self = here->owner;

    (void)node;
    if (thread) {
        serve_team(&here->team, thread);
        return;
    }
    here->team.threads = threads;
    if (self->status == GRAPH_OK) {
        cpumoe_error cause;
        const action *next = &self->plan.actions[here - self->custom_nodes];
        const cpumoe_status status = run_action(&self->runner, next, &here->team, &cause);

        if (status != CPUMOE_OK && status != CPUMOE_CANCELLED) {
            cm_describe_error(self->error, "%s: %s", self->plan.graph.nodes[next->position]->name,
                              cause.message);
            self->status = GRAPH_FAILED;
        }
    }
    dismiss_team(&here->team);
}

/* Makes sure that there is a custom node for each action. They are kept for the next graph. */
static bool make_custom_nodes(wrapper *self)
{
    const size_t count = self->plan.capacity;

    if (self->custom_node_count >= self->plan.count)
        return true;
    host.ggml_free(self->arena);
    free(self->custom_nodes);
    self->custom_node_count = 0;
    self->arena = host.ggml_init(
        (arena_options){(count + 1) * host.ggml_tensor_overhead(), .no_tensor_data = true});
    self->custom_nodes = calloc(count, sizeof *self->custom_nodes);
    if (!self->arena || !self->custom_nodes)
        return false;

    self->empty_node = host.ggml_new_tensor_3d(self->arena, TYPE_F32, 1, 1, 1);
    for (custom_node *each = self->custom_nodes; each < self->custom_nodes + count; each++) {
        each->owner = self;
        each->node = new_custom_node(self->arena, enter_custom_node, each);
    }
    self->custom_node_count = count;
    return true;
}

/* Every node keeps its position, as the host's own fusions look at a node's neighbours. */
static void swap_nodes(wrapper *self, tensor **nodes)
{
    for (size_t i = 0; i < self->plan.graph.count; i++)
        if (self->plan.graph.facts[i].fate != LEFT_TO_HOST)
            nodes[i] = self->empty_node;
    for (size_t i = 0; i < self->plan.count; i++) {
        self->custom_nodes[i].team = (team){0};
        nodes[self->plan.actions[i].position] = self->custom_nodes[i].node;
    }
}

int compute_graph(host_backend *backend, host_graph *source, cpumoe_error *error)
{
    wrapper *self = find_wrapper(backend, false);
    scratch *parked = &self->runner.parked;

    if (!make_plan(&self->plan, source) || !make_custom_nodes(self) ||
        !make_room((void *)&parked->bytes, &parked->capacity, self->plan.parked_bytes, 1))
        return FAIL(error, GRAPH_FAILED, "no memory to plan a graph");
    self->first_thread = pthread_self();
    self->error = error;

    tensor **nodes = host.ggml_graph_nodes(source);
    swap_nodes(self, nodes);
    const int status = self->host_compute(backend, source);
    memcpy((void *)nodes, (void *)self->plan.graph.nodes,
           self->plan.graph.count * sizeof(tensor *));

    const int our_status = atomic_exchange(&self->status, GRAPH_OK);
    return our_status != GRAPH_OK ? our_status : status;
}

const graph_plan *last_plan(host_backend *backend)
{
    return &find_wrapper(backend, false)->plan;
}

/* ---- Our hooks in a backend ---- */

static int graph_compute(host_backend *backend, host_graph *source)
{
    cpumoe_error error;

    error.message[0] = '\0';
    close_report();

    const int status = compute_graph(backend, source, &error);
    if (error.message[0])
        say("the graph failed: %s", error.message);
    else
        report_plan(last_plan(backend));
    return status;
}

static void free_backend(host_backend *backend)
{
    wrapper *self = find_wrapper(backend, true);

    self->host_free(backend);
    free_plan(&self->plan);
    free_runner(&self->runner);
    host.ggml_free(self->arena);
    free(self->custom_nodes);
    free(self);
}

void prepare_backends(host_registry *cpu)
{
    host_set_abort_callback = (abort_setter)host.ggml_backend_reg_get_proc_address(
        cpu, "ggml_backend_set_abort_callback");
}

bool wrap_backend(host_backend *backend)
{
    wrapper *self = calloc(1, sizeof *self);

    if (!self)
        return false;
    self->backend = backend;
    self->runner = (runner){.cancelled = should_stop, .cancelled_user = self};
    self->host_compute =
        (graph_computer)install_hook(backend, BACKEND_GRAPH_COMPUTE, (any_function)graph_compute);
    self->host_free =
        (backend_destroyer)install_hook(backend, BACKEND_FREE, (any_function)free_backend);
    if (host_set_abort_callback)
        host_set_abort_callback(backend, should_stop, self);

    pthread_mutex_lock(&wrappers_lock);
    self->next = wrappers;
    wrappers = self;
    pthread_mutex_unlock(&wrappers_lock);
    return true;
}
