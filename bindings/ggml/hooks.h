/* The places of five function pointers inside ggml's private objects. */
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

cpumoe_status find_hooks(cpumoe_error *error);

/* Returns the function that was there. */
any_function install_hook(void *object, hook which, any_function function);
