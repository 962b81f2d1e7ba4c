/* The plug-in's entry point, and its one device.
 *
 * The device is an accelerator with a buffer type of its own, which is plain host memory. That puts
 * it ahead of the host's repacking for expert weights, and leaves them in the host's mapping. */
#include "bindings/ggml/backend.h"
#include "bindings/ggml/nodes.h"

#include <stdlib.h>
#include <string.h>

static host_device device;
static host_registry registry;

static host_device *find_gpu(void)
{
    host_device *gpu = host.ggml_backend_dev_by_type(DEVICE_GPU);
    return gpu ? gpu : host.ggml_backend_dev_by_type(DEVICE_INTEGRATED_GPU);
}

/* ---- Buffers: the host's own, under our type ---- */

static union {
    void (*function)(void);
    host_device *device;
} buffer_type[16];

host_buffer_type *our_buffer_type(void)
{
    return (host_buffer_type *)buffer_type;
}

static host_buffer *adopt(host_buffer *buffer)
{
    if (buffer)
        ((host_buffer_type **)buffer)[host.layout->type_of_buffer] = our_buffer_type();
    return buffer;
}

static const char *buffer_type_name(host_buffer_type *self)
{
    (void)self;
    return "cpumoe";
}

/* Pinned if there is a GPU, as it would be without us. */
static host_buffer *allocate(host_buffer_type *self, size_t size)
{
    host_device *gpu = find_gpu();
    host_buffer_type *pinned = gpu ? host.ggml_backend_dev_host_buffer_type(gpu) : NULL;

    (void)self;
    return adopt(host.ggml_backend_buft_alloc_buffer(
        pinned ? pinned : host.ggml_backend_cpu_buffer_type(), size));
}

static size_t alignment(host_buffer_type *self)
{
    (void)self;
    return host.ggml_backend_buft_get_alignment(host.ggml_backend_cpu_buffer_type());
}

static bool is_host_memory(host_buffer_type *self)
{
    (void)self;
    return true;
}

static void lay_out_buffer_type(const shim *layout)
{
    buffer_type[layout->buffer_type.name].function = (void (*)(void))buffer_type_name;
    buffer_type[layout->buffer_type.allocate].function = (void (*)(void))allocate;
    buffer_type[layout->buffer_type.alignment].function = (void (*)(void))alignment;
    buffer_type[layout->buffer_type.is_host].function = (void (*)(void))is_host_memory;
    buffer_type[layout->buffer_type.device].device = &device;
}

/* ---- The device ---- */

static const char *device_name(host_device *self)
{
    (void)self;
    return "cpumoe";
}

static const char *device_description(host_device *self)
{
    (void)self;
    return "MoE experts on the CPU";
}

static void device_memory(host_device *self, size_t *free_bytes, size_t *total_bytes)
{
    (void)self;
    *free_bytes = *total_bytes = 0;
}

static int device_type(host_device *self)
{
    (void)self;
    return DEVICE_ACCELERATOR;
}

static void describe_device(host_device *self, device_properties *properties)
{
    *properties =
        (device_properties){device_name(self), device_description(self), .type = DEVICE_ACCELERATOR,
                            .wraps_host_memory = true, .allows_mapping = true};
}

static host_buffer_type *device_buffer_type(host_device *self)
{
    (void)self;
    return our_buffer_type();
}

static host_buffer *wrap_memory(host_device *self, void *memory, size_t size, size_t largest_tensor)
{
    (void)self, (void)largest_tensor;
    return adopt(host.ggml_backend_cpu_buffer_from_ptr(memory, size));
}

/* The host offers a GPU only the nodes that would otherwise run on its own CPU backend. */
static bool is_for_the_gpu(const tensor *product)
{
    const char *least = getenv("GGML_OP_OFFLOAD_MIN_BATCH");
    /* While loading, the host asks about a made-up batch with no weights. That one must be ours. */
    const bool is_real = product->sources[0]->data != NULL;

    return is_real && find_gpu() && product->shape[2] >= (least ? strtol(least, NULL, 10) : 32);
}

static bool supports_node(host_device *self, const tensor *node)
{
    const tensor *product = product_behind(node);

    (void)self;
    if (product && is_for_the_gpu(product))
        return false;
    if (product && product == node && node->sources[0]->data)
        note_layer(node->sources[0]);
    return product || (spreads_expert_scales(node) && !find_gpu());
}

static bool supports_buffer_type(host_device *self, host_buffer_type *type)
{
    (void)self;
    return host.ggml_backend_buft_is_host(type);
}

static host_device device = {device_name,
                             device_description,
                             device_memory,
                             device_type,
                             describe_device,
                             create_backend,
                             device_buffer_type,
                             .wrap_memory = wrap_memory,
                             .supports_node = supports_node,
                             .supports_buffer_type = supports_buffer_type,
                             .registry = &registry};

/* ---- The registry ---- */

static const char *registry_name(host_registry *self)
{
    (void)self;
    return "cpumoe";
}

static size_t device_count(host_registry *self)
{
    (void)self;
    return 1;
}

static host_device *device_at(host_registry *self, size_t index)
{
    (void)self, (void)index;
    return &device;
}

static void *function_named(host_registry *self, const char *name)
{
    (void)self;
    return strcmp(name, "ggml_backend_set_n_threads") == 0 ? (void *)set_thread_count : NULL;
}

/* A bad $CPUMOE_ISA and the like are reported here, once, and the host runs on without us. */
static bool settings_are_sound(void)
{
    cpumoe_context *context;
    cpumoe_error error;
    const cpumoe_status status = cpumoe_context_create(
        &(cpumoe_options){.size = sizeof(cpumoe_options), .threads = 1}, &context, &error);

    if (status != CPUMOE_OK)
        say("not used: %s", error.message);
    cpumoe_context_destroy(context);
    return status == CPUMOE_OK;
}

static host_registry *start(void)
{
    if (!attach_to_host() || !settings_are_sound())
        return NULL;
    lay_out_buffer_type(host.layout);
    registry = (host_registry){host.layout->api_version, registry_name, device_count, device_at,
                               function_named,           NULL};
    return &registry;
}

static bool preloaded;

/* The host calls this for $GGML_BACKEND_PATH, or from ggml_backend_load. NULL refuses. */
__attribute__((visibility("default"))) host_registry *ggml_backend_init(void);

host_registry *ggml_backend_init(void)
{
    return preloaded ? NULL : start();
}

/* A host whose CPU backend is linked in mostly never reads that variable, so $LD_PRELOAD works too.
 * The programs that it also reaches, which have no ggml, are left alone. */
__attribute__((constructor)) static void register_if_preloaded(void)
{
    const char *list = getenv("LD_PRELOAD");

    preloaded = list && strstr(list, "libggml-cpumoe") && has_ggml();
    if (!preloaded || !start())
        return;
    /* The host loads its other backends only while it has none at all. */
    if (!host.ggml_backend_reg_count())
        host.ggml_backend_load_all();
    host.ggml_backend_register(&registry);
}
