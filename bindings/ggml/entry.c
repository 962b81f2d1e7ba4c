/* The functions that ggml looks for in a backend's library. The loader_*.c files have the other
 * ways in. */
#include "bindings/ggml/loader.h"
#include "bindings/ggml/wrap.h"
#include "os/system.h"

#include <limits.h>
#include <string.h>

typedef void (*backend_loader)(const char *folder);

static bool loading_siblings;

/* Under a name such as libggml-cpu-cpumoe.so, beside the host's own CPU backends, the plug-in
 * competes with them and wins. It must then load the best of the others itself. Returns the
 * function for that, and the folder, or NULL under any other name. */
static backend_loader find_sibling_loader(const void *caller, char *folder, size_t size)
{
    if (!find_own_path(folder, size))
        return NULL;

    char *name = folder + strlen(folder);
    while (name > folder && !strchr(PATH_SEPARATORS, name[-1]))
        name--;
    if (!strstr(name, "ggml-cpu-"))
        return NULL;
    *name = '\0';
    return (backend_loader)find_host_function(caller, "ggml_backend_load_all_from_path");
}

EXPORTED int ggml_backend_score(void);

int ggml_backend_score(void)
{
    return loading_siblings ? 0 : INT_MAX;
}

/* For $GGML_BACKEND_PATH and ggml_backend_load too. The result is the host's own CPU backend, which
 * it knows already, so its list of devices stays as it was. NULL refuses. */
EXPORTED host_registry *ggml_backend_init(void);

host_registry *ggml_backend_init(void)
{
    char folder[4096];
    const backend_loader load_all = find_sibling_loader(CALLER, folder, sizeof folder);

    if (load_all && !find_device(CALLER, DEVICE_CPU)) {
        loading_siblings = true;
        load_all(folder);
        loading_siblings = false;
    }
    if (!wrap_host(CALLER) && !load_all)
        return NULL;

    host_registry *(*registry_of)(host_device *) = (host_registry * (*)(host_device *))
        find_host_function(CALLER, "ggml_backend_dev_backend_reg");
    host_device *cpu = find_device(CALLER, DEVICE_CPU);
    return cpu && registry_of ? registry_of(cpu) : NULL;
}
