/* ggml's public interface, as far as we use it. Its functions are looked up in the running host, so
 * the plug-in is built without ggml, and has no list of the versions that it works with. */
#pragma once

#include "base/compiler.h"

#include <cpumoe/cpumoe.h>

typedef struct host_arena host_arena; /* ggml_context */
typedef struct host_backend host_backend;
typedef struct host_buffer host_buffer;
typedef struct host_device host_device;
typedef struct host_graph host_graph;
typedef struct host_registry host_registry;

enum { DEVICE_CPU = 0 };
enum { USAGE_WEIGHTS = 1 };
enum { TYPE_F32 = 0, TYPE_Q8_0 = 8, TYPE_I32 = 26 };
enum { GRAPH_FAILED = -1, GRAPH_OK = 0, GRAPH_ABORTED = 1 };

/* The first fields of a ggml_tensor, under names of our own. meet_host checks that each lies where
 * we expect it. A tensor that is computed from others is a node of a graph. */
typedef struct tensor {
    int type;
    host_buffer *buffer;
    int64_t shape[4];  /* `ne`, with the length of a row first */
    size_t strides[4]; /* `nb`, in bytes */
    int operation;     /* ggml renumbers these often, so use operation_of */
    union {
        int32_t integer;
        float real;
    } parameters[16];
    int32_t flags;
    struct tensor *sources[10];
    struct tensor *view_of;
    size_t view_offset;
    void *data;
    char name[64];
} tensor;

/* ggml_init_params */
typedef struct {
    size_t bytes;
    void *memory;
    bool no_tensor_data;
} arena_options;

/* A custom node is one for which ggml calls a function of ours, on each of its threads. */
typedef void (*custom_function)(tensor *node, int thread, int threads, void *user);

#define HOST_FUNCTIONS(X)                                                                         \
    X(const char *, ggml_version, void)                                                           \
    X(const char *, ggml_op_name, int)                                                            \
    X(const char *, ggml_op_desc, const tensor *)                                                 \
    X(const char *, ggml_type_name, int)                                                          \
    X(size_t, ggml_type_size, int)                                                                \
    X(int64_t, ggml_blck_size, int)                                                               \
    X(size_t, ggml_nbytes, const tensor *)                                                        \
    X(size_t, ggml_tensor_overhead, void)                                                         \
    X(size_t, ggml_quantize_chunk, int, const float *, void *, int64_t, int64_t, int64_t,         \
      const float *)                                                                              \
    X(host_arena *, ggml_init, arena_options)                                                     \
    X(void, ggml_free, host_arena *)                                                              \
    X(tensor *, ggml_new_tensor_3d, host_arena *, int, int64_t, int64_t, int64_t)                 \
    X(tensor *, ggml_set_name, tensor *, const char *)                                            \
    X(void, ggml_set_output, tensor *)                                                            \
    X(tensor *, ggml_view_2d, host_arena *, tensor *, int64_t, int64_t, size_t, size_t)           \
    X(tensor *, ggml_clamp, host_arena *, tensor *, float, float)                                 \
    X(tensor *, ggml_add, host_arena *, tensor *, tensor *)                                       \
    X(tensor *, ggml_mul, host_arena *, tensor *, tensor *)                                       \
    X(tensor *, ggml_mul_mat, host_arena *, tensor *, tensor *)                                   \
    X(tensor *, ggml_mul_mat_id, host_arena *, tensor *, tensor *, tensor *)                      \
    X(tensor *, ggml_swiglu_split, host_arena *, tensor *, tensor *)                              \
    X(tensor *, ggml_custom_4d, host_arena *, int, int64_t, int64_t, int64_t, int64_t, tensor **, \
      int, custom_function, int, void *)                                                          \
    X(host_graph *, ggml_new_graph_custom, host_arena *, size_t, bool)                            \
    X(void, ggml_build_forward_expand, host_graph *, tensor *)                                    \
    X(int, ggml_graph_n_nodes, host_graph *)                                                      \
    X(tensor **, ggml_graph_nodes, host_graph *)                                                  \
    X(host_buffer *, ggml_backend_alloc_ctx_tensors, host_arena *, host_backend *)                \
    X(bool, ggml_backend_buffer_is_host, host_buffer *)                                           \
    X(int, ggml_backend_buffer_get_usage, host_buffer *)                                          \
    X(void, ggml_backend_buffer_set_usage, host_buffer *, int)                                    \
    X(void, ggml_backend_buffer_free, host_buffer *)                                              \
    X(host_device *, ggml_backend_dev_by_type, int)                                               \
    X(host_device *, ggml_backend_dev_by_name, const char *)                                      \
    X(host_backend *, ggml_backend_dev_init, host_device *, const char *)                         \
    X(bool, ggml_backend_dev_supports_op, host_device *, const tensor *)                          \
    X(host_registry *, ggml_backend_dev_backend_reg, host_device *)                               \
    X(void *, ggml_backend_reg_get_proc_address, host_registry *, const char *)                   \
    X(int, ggml_backend_graph_compute_async, host_backend *, host_graph *)                        \
    X(void, ggml_backend_free, host_backend *)

typedef struct {
#define X(result, name, ...) result (*name)(__VA_ARGS__);
    HOST_FUNCTIONS(X)
#undef X
    int32_t output_flag;  /* the program will read this node */
    int32_t compute_flag; /* a node without it is skipped. Zero in hosts that skip none */
} host_interface;

extern host_interface host;

/* Fills in `host` from the ggml that the code at `caller` uses, and checks our idea of a tensor
 * against it. */
cpumoe_status meet_host(const void *caller, cpumoe_error *error);

/* The operations that we tell apart, under ggml's names. */
/* clang-format off */
#define OPERATIONS(X) \
    X(NONE) X(VIEW) X(RESHAPE) X(PERMUTE) X(TRANSPOSE) X(MUL_MAT) X(MUL_MAT_ID) X(ADD) \
    X(ADD_ID) X(MUL) X(DIV) X(SQR) X(SCALE) X(CLAMP) X(CONT) X(REPEAT) X(GET_ROWS) X(RMS_NORM) \
    X(POOL_1D) X(UNARY) X(GLU) X(CUSTOM)
/* clang-format on */

typedef enum {
#define X(name) OP_##name,
    OPERATIONS(X)
#undef X
        OP_OTHER
} operation;

operation operation_of(const tensor *node);

static inline bool is(const tensor *node, operation wanted)
{
    return node && operation_of(node) == wanted;
}

/* Whether the node is just a weight or an input, or a view of another tensor. */
static inline bool computes_nothing(const tensor *node)
{
    return operation_of(node) <= OP_TRANSPOSE;
}

/* Whether the node is a UNARY or GLU operation of this kind, such as "SILU". */
bool is_function(const tensor *node, const char *name);

/* Our format for the tensor's type: the one that has the same name, and blocks of the same size.
 * NULL if there is none. */
const cpumoe_format_info *format_of(const tensor *values);

/* Makes a custom node that calls `function` on all of the host's threads. The arena needs room for
 * a tensor. */
tensor *new_custom_node(host_arena *arena, custom_function function, void *user);
