#include "bindings/ggml/backend.h"

#include "bindings/ggml/fuse.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    host_backend table;
    host_backend *cpu; /* for nodes that aren't products, in layers that we don't fuse */
    void *arena;
    host_graph *one_node;
    void (*set_cpu_threads)(host_backend *cpu, int threads);
    bool on_openmp;
    openmp_team team;
    cpumoe_context *context;
    cpumoe_workspace *workspace;
    float *ones;
    size_t one_count;
} backend;

/* ---- The line in the log ---- */

enum { MOST_LAYERS = 1024 };
static atomic_bool layers_seen[MOST_LAYERS], announced;

void note_layer(const tensor *weights)
{
    if (strncmp(weights->name, "blk.", 4) == 0)
        layers_seen[strtoul(weights->name + 4, NULL, 10) % MOST_LAYERS] = true;
}

static size_t layers_taken(void)
{
    size_t count = 0;

    for (size_t i = 0; i < MOST_LAYERS; i++)
        count += layers_seen[i];
    return count;
}

static void announce(const backend *self)
{
    if (self->context && !announced && !atomic_exchange(&announced, true))
        say("running the experts of %zu layers on %s, in ggml %s", layers_taken(),
            cpumoe_context_describe(self->context)->isa, host.version);
}

/* ---- Threads ---- */

static void drop_context(backend *self)
{
    cpumoe_workspace_destroy(self->workspace);
    cpumoe_context_destroy(self->context);
    self->workspace = NULL;
    self->context = NULL;
}

/* Hosts switch between two counts. On OpenMP, a context for the larger serves both. */
static void fit_context(backend *self)
{
    const size_t current = self->context ? cpumoe_context_describe(self->context)->threads : 0;
    const size_t wanted = self->team.threads;
    cpumoe_error error;

    if (self->on_openmp ? current >= wanted : current == wanted)
        return;
    drop_context(self);

    const cpumoe_options options = {.size = sizeof options,
                                    .threads = wanted,
                                    .parallel_for = self->on_openmp ? run_on_openmp : NULL,
                                    .parallel_for_user = &self->team};
    if (cpumoe_context_create(&options, &self->context, &error) ||
        cpumoe_workspace_create(self->context, &self->workspace, &error)) {
        say("%s", error.message);
        drop_context(self);
    }
}

void set_thread_count(host_backend *table, int threads)
{
    backend *self = table->context;

    if (self->set_cpu_threads)
        self->set_cpu_threads(self->cpu, threads);
    self->team.threads = threads < 1 ? 1 : threads > 1024 ? 1024 : (size_t)threads;
}

/* ---- Computing ---- */

static const float *ones(backend *self, size_t count)
{
    if (count > self->one_count) {
        free(self->ones);
        self->ones = malloc(count * sizeof *self->ones);
        self->one_count = self->ones ? count : 0;
        for (size_t i = 0; i < self->one_count; i++)
            self->ones[i] = 1;
    }
    return self->ones;
}

static bool run_fused(backend *self, host_graph *graph)
{
    fused_layer fused;

    if (!fuse_layer(graph, &fused))
        return false;
    if (!fused.batch.weights)
        fused.batch.weights = ones(self, fused.batch.tokens * fused.batch.slots);
    return cpumoe_forward(self->workspace, &fused.layer, &fused.batch, NULL) == CPUMOE_OK;
}

static bool run_product(backend *self, const tensor *node)
{
    if (!is_our_product(node) || !(node->flags & FLAG_COMPUTE))
        return false;

    const cpumoe_matrix matrix = matrix_of(node);
    const cpumoe_batch batch = batch_of(node, node);
    return cpumoe_expert_product(self->workspace, &matrix, node->sources[0]->shape[2], &batch,
                                 node->sources[1]->shape[1] > 1, NULL) == CPUMOE_OK;
}

/* A call that the library refuses has written nothing, so the host's CPU backend can take over. */
static int compute(host_backend *table, host_graph *graph)
{
    backend *self = table->context;

    fit_context(self);
    announce(self);
    if (run_fused(self, graph))
        return GRAPH_OK;
    for (int i = 0; i < host.ggml_graph_n_nodes(graph); i++) {
        const tensor *node = host.ggml_graph_node(graph, i);
        if (is_view(node) || run_product(self, node))
            continue;

        host.ggml_graph_clear(self->one_node);
        host.ggml_graph_add_node(self->one_node, node);
        if (host.ggml_backend_graph_compute(self->cpu, self->one_node) != GRAPH_OK)
            return GRAPH_FAILED;
    }
    return GRAPH_OK;
}

static const char *backend_name(host_backend *table)
{
    (void)table;
    return "cpumoe";
}

static void destroy_backend(host_backend *table)
{
    backend *self = table->context;

    drop_context(self);
    host.ggml_backend_free(self->cpu);
    host.ggml_free(self->arena);
    free(self->ones);
    free(self);
}

host_backend *create_backend(host_device *device, const char *parameters)
{
    static const uint8_t guid[16] = {0x63, 0x70, 0x75, 0x6d, 0x6f, 0x65, 0x4b, 0x1d,
                                     0x9a, 0x27, 0xe5, 0x30, 0x8c, 0x51, 0xf6, 0x02};
    host_device *cpu_device = host.ggml_backend_dev_by_type(DEVICE_CPU);
    backend *self = calloc(1, sizeof *self);

    (void)parameters;
    if (self && cpu_device)
        self->cpu = host.ggml_backend_dev_init(cpu_device, NULL);
    if (!self || !self->cpu) {
        free(self);
        return NULL;
    }
    self->table = (host_backend){
        guid, backend_name, destroy_backend, .compute = compute, .device = device, .context = self};
    self->arena = host.ggml_init((arena_options){.bytes = 4096, .no_tensor_data = true});
    self->one_node = host.ggml_new_graph_custom(self->arena, 1, false);
    self->on_openmp = find_openmp(&self->team);
    self->team.threads = 1;

    void *symbol = host.ggml_backend_reg_get_proc_address(
        host.ggml_backend_dev_backend_reg(cpu_device), "ggml_backend_set_n_threads");
    memcpy((void *)&self->set_cpu_threads, (void *)&symbol, sizeof symbol);
    return &self->table;
}
