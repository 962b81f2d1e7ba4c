/* The host's own functions, found in the libraries that it has loaded. */
#pragma once

#include "bindings/ggml/abi.h"
#include "bindings/openmp.h"

#include <cpumoe/cpumoe.h>

typedef struct {
    size_t bytes;
    void *memory;
    bool no_tensor_data;
} arena_options;

#define HOST_FUNCTIONS(X)                                                        \
    X(const char *, ggml_op_name, int)                                           \
    X(const char *, ggml_op_desc, const tensor *)                                \
    X(const char *, ggml_type_name, int)                                         \
    X(size_t, ggml_tensor_overhead, void)                                        \
    X(int, ggml_graph_n_nodes, host_graph *)                                     \
    X(tensor *, ggml_graph_node, host_graph *, int)                              \
    X(void *, ggml_init, arena_options)                                          \
    X(void, ggml_free, void *)                                                   \
    X(host_graph *, ggml_new_graph_custom, void *, size_t, bool)                 \
    X(void, ggml_graph_clear, host_graph *)                                      \
    X(void, ggml_graph_add_node, host_graph *, const tensor *)                   \
    X(host_buffer_type *, ggml_backend_cpu_buffer_type, void)                    \
    X(host_buffer *, ggml_backend_cpu_buffer_from_ptr, void *, size_t)           \
    X(host_buffer *, ggml_backend_buft_alloc_buffer, host_buffer_type *, size_t) \
    X(size_t, ggml_backend_buft_get_alignment, host_buffer_type *)               \
    X(bool, ggml_backend_buft_is_host, host_buffer_type *)                       \
    X(host_buffer_type *, ggml_backend_buffer_get_type, host_buffer *)           \
    X(void, ggml_backend_buffer_free, host_buffer *)                             \
    X(host_device *, ggml_backend_dev_by_type, int)                              \
    X(host_buffer_type *, ggml_backend_dev_host_buffer_type, host_device *)      \
    X(host_backend *, ggml_backend_dev_init, host_device *, const char *)        \
    X(host_registry *, ggml_backend_dev_backend_reg, host_device *)              \
    X(void *, ggml_backend_reg_get_proc_address, host_registry *, const char *)  \
    X(int, ggml_backend_graph_compute, host_backend *, host_graph *)             \
    X(size_t, ggml_backend_reg_count, void)                                      \
    X(void, ggml_backend_load_all, void)                                         \
    X(void, ggml_backend_register, host_registry *)                              \
    X(void, ggml_backend_free, host_backend *)

typedef struct {
#define X(result, name, ...) result (*name)(__VA_ARGS__);
    HOST_FUNCTIONS(X)
#undef X
    const char *version;
    const shim *layout;
} host_functions;

extern host_functions host;

bool has_ggml(void);

/* Fills in `host`. For a host that we don't know, says why on one line and returns false. */
bool attach_to_host(void);

/* False if the host's CPU backend doesn't run on OpenMP. */
bool find_openmp(openmp_team *team);

/* One line on stderr, as hosts hide their own log by default. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));
