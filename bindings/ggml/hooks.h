/* Hooks: the function pointers inside ggml's private objects that we replace with our own. */
#pragma once

#include "bindings/ggml/host.h"
#include "bindings/ggml/loader.h"

typedef enum {
    DEVICE_INIT_BACKEND,
    DEVICE_SUPPORTS_OP,
    REGISTRY_GET_PROC_ADDRESS,
    BACKEND_GRAPH_COMPUTE,
    BACKEND_FREE,
    HOOK_COUNT
} hook;

/* Learns where each hook lies in its object. This must come before any is installed. */
cpumoe_status find_hooks(cpumoe_error *error);

/* Puts `function` into a device, a registry or a backend, and returns the one that was there. */
any_function install_hook(void *object, hook which, any_function function);
