/* ggml's private tables, as far as they are the same in every host that we accept. What differs
 * between hosts is in a `shim`. tests/hosts checks these offsets against ggml's own headers. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct host_buffer host_buffer;
typedef struct host_buffer_type host_buffer_type;
typedef struct host_graph host_graph;
typedef struct host_device host_device;
typedef struct host_backend host_backend;
typedef struct host_registry host_registry;

enum { DEVICE_CPU = 0, DEVICE_GPU = 1, DEVICE_INTEGRATED_GPU = 2, DEVICE_ACCELERATOR = 3 };
enum { FLAG_OUTPUT = 2, FLAG_COMPUTE = 16 };
enum { GRAPH_OK = 0, GRAPH_FAILED = -1 };

typedef struct tensor {
    int type;
    host_buffer *buffer;
    int64_t shape[4];
    size_t strides[4];
    int operation; /* its numbers change often: go by name */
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

typedef struct {
    const char *name, *description;
    size_t free_memory, total_memory;
    int type;
    const char *id;
    bool is_async, has_host_buffers, wraps_host_memory, has_events;
    bool allows_mapping; /* padding, in older hosts */
} device_properties;

struct host_backend {
    const uint8_t *guid;
    const char *(*name)(host_backend *self);
    void (*destroy)(host_backend *self);
    void *transfers_and_plans[10];
    int (*compute)(host_backend *self, host_graph *graph);
    void *events_and_optimizer[3];
    host_device *device;
    void *context;
};

struct host_device {
    const char *(*name)(host_device *self);
    const char *(*description)(host_device *self);
    void (*memory)(host_device *self, size_t *free_bytes, size_t *total_bytes);
    int (*type)(host_device *self);
    void (*properties)(host_device *self, device_properties *properties);
    host_backend *(*create_backend)(host_device *self, const char *parameters);
    host_buffer_type *(*buffer_type)(host_device *self);
    void *pinned_buffer_type;
    host_buffer *(*wrap_memory)(host_device *self, void *memory, size_t size,
                                size_t largest_tensor);
    bool (*supports_node)(host_device *self, const tensor *node);
    bool (*supports_buffer_type)(host_device *self, host_buffer_type *type);
    void *offload_and_events[4];
    host_registry *registry;
    void *context;
};

struct host_registry {
    int api_version;
    const char *(*name)(host_registry *self);
    size_t (*device_count)(host_registry *self);
    host_device *(*device)(host_registry *self, size_t index);
    void *(*function)(host_registry *self, const char *name);
    void *context;
};

/* One layout of the tables that differ. Places count pointers from the start of a struct. */
typedef struct {
    int major, first_minor, last_minor; /* of ggml_version() */
    int api_version;
    struct {
        size_t name, allocate, alignment, is_host, device;
    } buffer_type;
    size_t type_of_buffer;
} shim;

static const shim shims[] = {
    /* From April 2026, when buffers gained two-dimensional transfers. */
    {0, 12, 21, .api_version = 2, .buffer_type = {0, 1, 2, 5, 6}, .type_of_buffer = 11},
    /* Buffers and their types gained functions for many tensors at once. */
    {1, 0, 0, .api_version = 3, .buffer_type = {0, 1, 3, 7, 8}, .type_of_buffer = 14},
};
