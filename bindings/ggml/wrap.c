#include "bindings/ggml/wrap.h"

#include "base/error.h"
#include "base/exec_notes.h"
#include "bindings/ggml/backend.h"
#include "bindings/ggml/hooks.h"
#include "bindings/ggml/products.h"
#include "bindings/ggml/proof.h"
#include "bindings/ggml/report.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef host_backend *(*backend_maker)(host_device *device, const char *parameters);
typedef bool (*node_test)(host_device *device, const tensor *node);
typedef void *(*function_finder)(host_registry *registry, const char *name);

static backend_maker cpu_init_backend;
static node_test cpu_supports_op, blas_supports_op;
static function_finder cpu_get_proc_address;

/* ---- Our hooks in the host's devices and registry ---- */

static host_backend *init_backend(host_device *device, const char *parameters)
{
    host_backend *backend = cpu_init_backend(device, parameters);

    open_report();
    if (backend && !wrap_backend(backend))
        say("no memory to wrap a backend; it runs on without cpumoe");
    return backend;
}

/* While it loads a model, the host tries each weight in each kind of buffer, and asks whether a
 * made-up node could use it there. Some of those buffers would repack the weight for the host's own
 * kernels. We say no to them, so that our weights stay as they are in the file. */
static bool supports_op(host_device *device, const tensor *node)
{
    if (would_be_repacked(node))
        return false;
    note_weights(node);
    return cpu_supports_op(device, node);
}

/* The BLAS backend takes a prompt's products with any weights that aren't repacked, and expands
 * them to floats first. That is slower than either the host's repacked kernels or ours. */
static bool supports_op_in_blas(host_device *device, const tensor *node)
{
    return !(is_our_product(node) && format_of(node->sources[0])->block_weights > 1) &&
           blas_supports_op(device, node);
}

/* A second copy of the plug-in asks for this name, to learn that the first is at work. */
static const char plugin_mark[] = "cpumoe_version";

static void *get_proc_address(host_registry *registry, const char *name)
{
    void *function = cpu_get_proc_address(registry, name);

    if (function && strcmp(name, "ggml_backend_set_abort_callback") == 0)
        return (void *)set_abort_callback;
    return strcmp(name, plugin_mark) == 0 ? (void *)cpumoe_version : function;
}

/* ---- Installing them ---- */

host_device *find_device(const void *caller, int type)
{
    host_device *(*device_by_type)(int) =
        (host_device * (*)(int)) find_host_function(caller, "ggml_backend_dev_by_type");

    return device_by_type ? device_by_type(type) : NULL;
}

static cpumoe_status try_to_wrap(const void *caller, cpumoe_error *error)
{
    TRY(meet_host(caller, error));

    host_device *cpu = host.ggml_backend_dev_by_type(DEVICE_CPU);
    if (!cpu)
        return FAIL(error, CPUMOE_UNSUPPORTED, "the host has not loaded its CPU backend yet");

    host_registry *registry = host.ggml_backend_dev_backend_reg(cpu);
    if (host.ggml_backend_reg_get_proc_address(registry, plugin_mark))
        return CPUMOE_OK;

    TRY(find_hooks(error));
    TRY(prepare_report(error));
    prepare_backends(registry);
    TRY(prove_on(cpu, error));
    TRY(read_what_to_take(error));

    cpu_init_backend =
        (backend_maker)install_hook(cpu, DEVICE_INIT_BACKEND, (any_function)init_backend);
    cpu_supports_op = (node_test)install_hook(cpu, DEVICE_SUPPORTS_OP, (any_function)supports_op);
    cpu_get_proc_address = (function_finder)install_hook(registry, REGISTRY_GET_PROC_ADDRESS,
                                                         (any_function)get_proc_address);

    host_device *blas = host.ggml_backend_dev_by_name("BLAS");
    if (blas)
        blas_supports_op =
            (node_test)install_hook(blas, DEVICE_SUPPORTS_OP, (any_function)supports_op_in_blas);
    return CPUMOE_OK;
}

/* Leaves a note for `cpumoe exec`: see base/exec_notes.h. The file is never created here, as that
 * program may have ended and removed it long ago. */
static void tell_exec(char note)
{
    const char *path = getenv(EXEC_NOTES);
    FILE *file = path ? fopen(path, "r+b") : NULL;

    if (file) {
        fputc(note, file);
        fclose(file);
    }
}

bool wrap_host(const void *caller)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static bool tried, at_work;
    cpumoe_error error;

    pthread_mutex_lock(&lock);
    if (!tried) {
        tried = true;
        at_work = try_to_wrap(caller, &error) == CPUMOE_OK;
        if (!at_work)
            say("not used: %s; the host runs on without it", error.message);
        tell_exec(at_work ? NOTE_AT_WORK : NOTE_REFUSED);
    }
    pthread_mutex_unlock(&lock);
    return at_work;
}
