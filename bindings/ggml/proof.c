#include "bindings/ggml/proof.h"

#include "base/error.h"
#include "bindings/ggml/backend.h"
#include "bindings/ggml/products.h"

#include <string.h>

enum { WIDTH = 32, EXPERTS = 3, SLOTS = 2, TOKENS = 3, RESULTS = WIDTH * TOKENS };
enum { GATE, UP, DOWN, DENSE, OTHER_DENSE, INPUT, ROUTE_WEIGHTS, IDS, LEAF_COUNT };

typedef struct {
    tensor *leaves[LEAF_COUNT], *output;
    host_graph *graph;
} trial;

/* An MoE layer, and then the sum of two dense products of its result. That should make two
 * actions. */
static void build_graph(host_arena *arena, trial *self)
{
    tensor **leaves = self->leaves;

    for (int i = GATE; i <= OTHER_DENSE; i++)
        leaves[i] =
            host.ggml_new_tensor_3d(arena, TYPE_Q8_0, WIDTH, WIDTH, i < DENSE ? EXPERTS : 1);
    leaves[INPUT] = host.ggml_new_tensor_3d(arena, TYPE_F32, WIDTH, 1, TOKENS);
    leaves[ROUTE_WEIGHTS] = host.ggml_new_tensor_3d(arena, TYPE_F32, 1, SLOTS, TOKENS);
    leaves[IDS] = host.ggml_new_tensor_3d(arena, TYPE_I32, SLOTS, TOKENS, 1);

    tensor *gate = host.ggml_mul_mat_id(arena, leaves[GATE], leaves[INPUT], leaves[IDS]);
    tensor *up = host.ggml_mul_mat_id(arena, leaves[UP], leaves[INPUT], leaves[IDS]);
    tensor *down = host.ggml_mul_mat_id(arena, leaves[DOWN],
                                        host.ggml_swiglu_split(arena, gate, up), leaves[IDS]);
    tensor *slots = host.ggml_mul(arena, down, leaves[ROUTE_WEIGHTS]);
    tensor *layer = host.ggml_add(
        arena, host.ggml_view_2d(arena, slots, WIDTH, TOKENS, slots->strides[2], 0),
        host.ggml_view_2d(arena, slots, WIDTH, TOKENS, slots->strides[2], slots->strides[1]));

    self->output = host.ggml_add(arena, host.ggml_mul_mat(arena, leaves[DENSE], layer),
                                 host.ggml_mul_mat(arena, leaves[OTHER_DENSE], layer));
    self->graph = host.ggml_new_graph_custom(arena, 64, false);
    host.ggml_build_forward_expand(self->graph, self->output);
}

static void fill_leaves(const trial *self)
{
    static const int32_t ids[TOKENS][SLOTS] = {{0, 2}, {2, 1}, {1, 0}};
    float values[EXPERTS * WIDTH * WIDTH];
    uint32_t state = 1;

    for (tensor *const *leaf = self->leaves; leaf < self->leaves + IDS; leaf++) {
        for (size_t i = 0; i < COUNT_OF(values); i++) {
            state = state * 1664525 + 1013904223;
            values[i] = (float)(state >> 16) / 32768 - 1;
        }
        host.ggml_quantize_chunk((*leaf)->type, values, (*leaf)->data, 0, (int64_t)rows_of(*leaf),
                                 (*leaf)->shape[0], NULL);
    }
    memcpy(self->leaves[IDS]->data, ids, sizeof ids);
}

/* Whether the results are within 3% of each other. Both sides round their activations to 8 bits
 * three times on the way, each by its own rule. */
static bool agree(const float *ours, const float *theirs)
{
    double difference = 0, size = 0;

    for (size_t i = 0; i < RESULTS; i++) {
        difference += (double)(ours[i] - theirs[i]) * (ours[i] - theirs[i]);
        size += (double)theirs[i] * theirs[i];
    }
    return difference < 0.03 * 0.03 * size;
}

static cpumoe_status compare(host_backend *backend, host_buffer *buffer, const trial *self,
                             cpumoe_error *error)
{
    const char *version = host.ggml_version();
    float theirs[RESULTS];

    if (self->output->buffer != buffer)
        return FAIL(error, CPUMOE_UNSUPPORTED,
                    "ggml %s keeps a tensor's buffer in an unknown place", version);
    host.ggml_backend_buffer_set_usage(buffer, USAGE_WEIGHTS);
    fill_leaves(self);
    if (host.ggml_backend_graph_compute_async(backend, self->graph) != GRAPH_OK)
        return FAIL(error, CPUMOE_UNSUPPORTED, "ggml %s failed on a trial graph", version);
    memcpy(theirs, self->output->data, sizeof theirs);

    /* Wipe the host's results, so that they can't pass for ours if we fail to compute a node. */
    for (int i = 0; i < host.ggml_graph_n_nodes(self->graph); i++) {
        const tensor *node = host.ggml_graph_nodes(self->graph)[i];
        memset(node->data, 0, host.ggml_nbytes(node));
    }
    if (!wrap_backend(backend))
        return FAIL(error, CPUMOE_OUT_OF_MEMORY, "no memory to wrap a backend");
    cm_describe_error(error, "a trial graph in ggml %s came out differently with cpumoe", version);
    return compute_graph(backend, self->graph, error) == GRAPH_OK &&
                   last_plan(backend)->count == 2 && agree(self->output->data, theirs)
               ? CPUMOE_OK
               : CPUMOE_UNSUPPORTED;
}

static void use_two_threads(host_device *cpu, host_backend *backend)
{
    void (*set_threads)(host_backend *, int) =
        (void (*)(host_backend *, int))host.ggml_backend_reg_get_proc_address(
            host.ggml_backend_dev_backend_reg(cpu), "ggml_backend_set_n_threads");

    if (set_threads)
        set_threads(backend, 2);
}

cpumoe_status prove_on(host_device *cpu, cpumoe_error *error)
{
    host_arena *arena = host.ggml_init((arena_options){1 << 16, .no_tensor_data = true});
    host_backend *backend = host.ggml_backend_dev_init(cpu, NULL);
    host_buffer *buffer = NULL;
    trial self;

    if (arena && backend) {
        use_two_threads(cpu, backend);
        build_graph(arena, &self);
        buffer = host.ggml_backend_alloc_ctx_tensors(arena, backend);
    }

    const cpumoe_status status =
        buffer ? compare(backend, buffer, &self, error)
               : FAIL(error, CPUMOE_OUT_OF_MEMORY, "no memory for a trial graph");
    host.ggml_backend_buffer_free(buffer);
    host.ggml_backend_free(backend);
    host.ggml_free(arena);
    return status;
}
