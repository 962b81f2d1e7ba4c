/* The functions that ggml looks for in a backend's library. The loader_*.c files have the other
 * ways in. */
#include "bindings/ggml/loader.h"
#include "bindings/ggml/wrap.h"
#include "os/system.h"

#include <limits.h>
#include <string.h>

typedef void (*backend_loader)(const char *folder);

static bool loading_siblings;

/* llama.cpp scores the files named libggml-cpu-*.so in its folder, and loads only the best. If the
 * plug-in has been put there under such a name, it wins, and must then load the best of the others
 * itself. This returns the host's function for that, and the folder. Under any other name it
 * returns NULL. */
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

/* ggml calls this in the library that won, and in one named by $GGML_BACKEND_PATH or given to
 * ggml_backend_load. We return the registry of the host's own CPU backend. The host knows that one
 * already, so its list of devices stays as it was. NULL means that we refuse. */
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
