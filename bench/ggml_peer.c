#include "bench/ggml_peer.h"

#include "cli/platform.h"
#include "reference/reference.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef struct {
    size_t bytes;
    void *memory;
    bool no_alloc;
} init_params;

/* X(required, result, name, parameters). Contexts, tensors and the like are all `void *`. */
#define FUNCTIONS(X)                                                            \
    X(1, void *, ggml_init, init_params)                                        \
    X(1, const char *, ggml_type_name, int)                                     \
    X(1, int, ggml_cpu_has_avx2, void)                                          \
    X(1, int, ggml_cpu_has_neon, void)                                          \
    X(1, void *, ggml_new_tensor_3d, void *, int, size_t, size_t, size_t)       \
    X(1, void *, ggml_view_2d, void *, void *, size_t, size_t, size_t, size_t)  \
    X(1, void *, ggml_mul_mat, void *, void *, void *)                          \
    X(1, void *, ggml_mul_mat_id, void *, void *, void *, void *)               \
    X(1, void *, ggml_mul, void *, void *, void *)                              \
    X(1, void *, ggml_add, void *, void *, void *)                              \
    X(1, void, ggml_set_input, void *)                                          \
    X(1, void, ggml_set_output, void *)                                         \
    X(1, void *, ggml_new_graph, void *)                                        \
    X(1, void, ggml_build_forward_expand, void *, void *)                       \
    X(1, void *, ggml_gallocr_new, void *)                                      \
    X(1, bool, ggml_gallocr_alloc_graph, void *, void *)                        \
    X(1, void, ggml_gallocr_free, void *)                                       \
    X(1, void *, ggml_backend_cpu_init, void)                                   \
    X(1, void, ggml_backend_cpu_set_n_threads, void *, int)                     \
    X(1, void *, ggml_backend_cpu_buffer_type, void)                            \
    X(1, void *, ggml_backend_cpu_buffer_from_ptr, const void *, size_t)        \
    X(1, void *, ggml_backend_buft_alloc_buffer, void *, size_t)                \
    X(1, void *, ggml_backend_buffer_get_base, void *)                          \
    X(1, void, ggml_backend_buffer_free, void *)                                \
    X(1, void, ggml_backend_tensor_alloc, void *, void *, void *)               \
    X(1, void, ggml_backend_tensor_set, void *, const void *, size_t, size_t)   \
    X(1, void, ggml_backend_tensor_get, void *, void *, size_t, size_t)         \
    X(1, int, ggml_backend_graph_compute, void *, void *)                       \
    /* Mainline */                                                              \
    X(0, const char *, ggml_version, void)                                      \
    X(0, void *, ggml_swiglu_split, void *, void *, void *)                     \
    X(0, void *, ggml_backend_cpu_reg, void)                                    \
    X(0, void *, ggml_backend_reg_get_proc_address, void *, const char *)       \
    X(0, void *, ggml_backend_get_device, void *)                               \
    X(0, bool, ggml_backend_dev_supports_op, void *, void *)                    \
    /* ik_llama.cpp */                                                          \
    X(0, const char *, ggml_unary_op_name, int)                                 \
    X(0, void *, ggml_moe_up_gate, void *, void *, void *, void *, void *, int) \
    X(0, void *, ggml_mul_multi_add, void *, void *, void *)                    \
    X(0, void, iqk_repack_tensor, void *)

enum { TYPE_F32 = 0, TYPE_I32 = 26, GATE = 0, UP, DOWN, MATRICES };

struct ggml_library {
#define X(required, result, name, ...) result (*name)(__VA_ARGS__);
    FUNCTIONS(X)
#undef X
    void *backend;
    void *context; /* one for all tensors and graphs, as ik_llama.cpp allows only 64 */
    char name[64];
};

struct ggml_layer {
    const ggml_library *ggml;
    const cpumoe_layer *layer;
    void *weights[MATRICES], *buffers[MATRICES];

    size_t tokens; /* that the graph was built for */
    void *allocator, *graph, *input, *ids, *route_weights, *output;
};

ggml_library *open_ggml(const char *path, size_t threads)
{
    ggml_library *ggml = reference_allocate(1, sizeof *ggml);
    void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL), *symbol;

    if (!library)
        fail("can't load %s", path);
#define X(required, result, name, ...)     \
    symbol = dlsym(library, #name);        \
    if ((required) && !symbol)             \
        fail("%s has no %s", path, #name); \
    memcpy((void *)&ggml->name, (void *)&symbol, sizeof symbol);
    FUNCTIONS(X)
#undef X
    if (!ggml->ggml_cpu_has_avx2() && !ggml->ggml_cpu_has_neon())
        fail("%s was built without AVX2 or NEON, and is no peer for speed", path);
    ggml->context = ggml->ggml_init((init_params){.bytes = 1 << 30, .no_alloc = true});
    ggml->backend = ggml->ggml_backend_cpu_init();
    ggml->ggml_backend_cpu_set_n_threads(ggml->backend, (int)threads);
    if (ggml->iqk_repack_tensor)
        snprintf(ggml->name, sizeof ggml->name, "ik_llama");
    else
        snprintf(ggml->name, sizeof ggml->name, "ggml %s", ggml->ggml_version());
    return ggml;
}

const char *ggml_library_name(const ggml_library *ggml)
{
    return ggml->name;
}

static void *new_weights(ggml_layer *self, const cpumoe_matrix *matrix)
{
    return self->ggml->ggml_new_tensor_3d(self->ggml->context, (int)matrix->format, matrix->columns,
                                          matrix->rows, self->layer->experts);
}

/* Mainline repacks what is stored in its extra buffer type, where the product accepts that. */
static void *repacking_buffer(ggml_layer *self, const cpumoe_matrix *matrix, size_t bytes)
{
    const ggml_library *ggml = self->ggml;
    void *device = ggml->ggml_backend_get_device(ggml->backend), *context = ggml->context;
    void *symbol = ggml->ggml_backend_reg_get_proc_address(ggml->ggml_backend_cpu_reg(),
                                                           "ggml_backend_dev_get_extra_bufts");
    void **(*extra_types)(void *device);

    memcpy((void *)&extra_types, (void *)&symbol, sizeof symbol);
    for (void **type = extra_types(device); type && *type; type++) {
        void *buffer = ggml->ggml_backend_buft_alloc_buffer(*type, 2 * bytes),
             *trial = new_weights(self, matrix);

        ggml->ggml_backend_tensor_alloc(buffer, trial, ggml->ggml_backend_buffer_get_base(buffer));
        void *input = ggml->ggml_new_tensor_3d(context, TYPE_F32, matrix->columns, 1, 1);
        void *product =
            is_dense(self->layer)
                ? ggml->ggml_mul_mat(context, trial, input)
                : ggml->ggml_mul_mat_id(context, trial, input,
                                        ggml->ggml_new_tensor_3d(context, TYPE_I32, 1, 1, 1));
        if (ggml->ggml_backend_dev_supports_op(device, product))
            return buffer;
        ggml->ggml_backend_buffer_free(buffer);
    }
    return NULL;
}

/* Returns whether it was repacked. */
static bool load_matrix(ggml_layer *self, int role, const cpumoe_matrix *matrix, bool repack)
{
    const ggml_library *ggml = self->ggml;
    const size_t bytes = self->layer->experts * matrix->expert_stride;
    void *tensor = self->weights[role] = new_weights(self, matrix), *copy = NULL;

    if (repack)
        copy =
            ggml->iqk_repack_tensor
                ? ggml->ggml_backend_buft_alloc_buffer(ggml->ggml_backend_cpu_buffer_type(), bytes)
                : repacking_buffer(self, matrix, bytes);
    self->buffers[role] =
        copy ? copy : ggml->ggml_backend_cpu_buffer_from_ptr(matrix->data, bytes + 64);
    ggml->ggml_backend_tensor_alloc(self->buffers[role], tensor,
                                    ggml->ggml_backend_buffer_get_base(self->buffers[role]));
    if (copy)
        ggml->ggml_backend_tensor_set(tensor, matrix->data, 0, bytes);
    if (!copy || !ggml->iqk_repack_tensor)
        return copy != NULL;
    ggml->iqk_repack_tensor(tensor);
    return *(const int *)tensor != (int)matrix->format; /* a tensor begins with its type */
}

static void free_graph(ggml_layer *self)
{
    if (self->tokens)
        self->ggml->ggml_gallocr_free(self->allocator);
}

void free_ggml_layer(ggml_layer *self)
{
    free_graph(self);
    for (int role = 0; role < MATRICES; role++)
        self->ggml->ggml_backend_buffer_free(self->buffers[role]);
    free(self);
}

ggml_layer *load_ggml_layer(ggml_library *ggml, const cpumoe_layer *layer, bool repacked)
{
    const cpumoe_matrix *matrices[MATRICES] = {layer->gate, layer->up, layer->down};
    bool any_repacked = false;

    for (int role = 0; role < MATRICES; role++) {
        if (!matrices[role])
            continue;

        const cpumoe_format format = matrices[role]->format;
        const char *ours = format_name(format), *theirs = ggml->ggml_type_name((int)format);

        if (!theirs || strncasecmp(ours, theirs, strlen(ours)) != 0)
            return NULL;
    }

    ggml_layer *self = reference_allocate(1, sizeof *self);
    *self = (ggml_layer){.ggml = ggml, .layer = layer};
    for (int role = 0; role < MATRICES; role++)
        any_repacked |= matrices[role] && load_matrix(self, role, matrices[role], repacked);
    if (any_repacked == repacked)
        return self;
    free_ggml_layer(self);
    return NULL;
}

static void *build_fused(const ggml_layer *self)
{
    const ggml_library *ggml = self->ggml;
    void *context = ggml->context;
    int silu = 0;

    while (strcmp(ggml->ggml_unary_op_name(silu), "SILU") != 0)
        silu++;
    void *activated = ggml->ggml_moe_up_gate(context, self->weights[UP], self->weights[GATE],
                                             self->input, self->ids, silu);
    return ggml->ggml_mul_multi_add(
        context, ggml->ggml_mul_mat_id(context, self->weights[DOWN], activated, self->ids),
        self->route_weights);
}

static void *build_mainline(const ggml_layer *self)
{
    const ggml_library *ggml = self->ggml;
    const size_t hidden = self->layer->down->rows, slots = self->layer->top_k,
                 row = hidden * sizeof(float);
    void *context = ggml->context, *sum = NULL;
    void *activated = ggml->ggml_swiglu_split(
        context, ggml->ggml_mul_mat_id(context, self->weights[GATE], self->input, self->ids),
        ggml->ggml_mul_mat_id(context, self->weights[UP], self->input, self->ids));
    void *weighted = ggml->ggml_mul(
        context, ggml->ggml_mul_mat_id(context, self->weights[DOWN], activated, self->ids),
        self->route_weights);

    for (size_t slot = 0; slot < slots; slot++) {
        void *view =
            ggml->ggml_view_2d(context, weighted, hidden, self->tokens, slots * row, slot * row);
        sum = sum ? ggml->ggml_add(context, sum, view) : view;
    }
    return sum;
}

static void *new_input(const ggml_layer *self, int type, size_t first, size_t second, size_t third)
{
    void *tensor = self->ggml->ggml_new_tensor_3d(self->ggml->context, type, first, second, third);

    self->ggml->ggml_set_input(tensor);
    return tensor;
}

static void build_graph(ggml_layer *self, size_t tokens)
{
    const ggml_library *ggml = self->ggml;

    free_graph(self);
    self->tokens = tokens;
    if (is_dense(self->layer)) {
        self->input = new_input(self, TYPE_F32, self->layer->up->columns, tokens, 1);
        self->output = ggml->ggml_mul_mat(ggml->context, self->weights[UP], self->input);
    } else {
        self->input = new_input(self, TYPE_F32, self->layer->up->columns, 1, tokens);
        self->ids = new_input(self, TYPE_I32, self->layer->top_k, tokens, 1);
        self->route_weights = new_input(self, TYPE_F32, 1, self->layer->top_k, tokens);
        self->output = ggml->ggml_moe_up_gate ? build_fused(self) : build_mainline(self);
    }
    ggml->ggml_set_output(self->output);
    self->graph = ggml->ggml_new_graph(ggml->context);
    ggml->ggml_build_forward_expand(self->graph, self->output);
    self->allocator = ggml->ggml_gallocr_new(ggml->ggml_backend_cpu_buffer_type());
    if (!ggml->ggml_gallocr_alloc_graph(self->allocator, self->graph))
        fail("%s has no memory for its graph", ggml->name);
}

double run_ggml_layer(ggml_layer *self, const cpumoe_batch *batch)
{
    const ggml_library *ggml = self->ggml;
    const size_t column_bytes = batch->tokens * sizeof(float),
                 routes = batch->tokens * self->layer->top_k;

    if (self->tokens != batch->tokens)
        build_graph(self, batch->tokens);
    ggml->ggml_backend_tensor_set(self->input, batch->input, 0,
                                  column_bytes * self->layer->up->columns);
    if (!is_dense(self->layer)) {
        ggml->ggml_backend_tensor_set(self->ids, batch->ids, 0, routes * sizeof *batch->ids);
        ggml->ggml_backend_tensor_set(self->route_weights, batch->weights, 0,
                                      routes * sizeof *batch->weights);
    }

    const double start = monotonic_seconds();
    if (ggml->ggml_backend_graph_compute(ggml->backend, self->graph) != 0)
        fail("%s failed to compute the layer", ggml->name);
    const double time = monotonic_seconds() - start;

    ggml->ggml_backend_tensor_get(self->output, batch->output, 0,
                                  column_bytes * output_width(self->layer));
    return time;
}
