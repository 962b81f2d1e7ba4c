#include "bindings/ggml/loader.h"

#include "bindings/ggml/wrap.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

static const char inside_the_plugin;

bool find_own_path(char *path, size_t size)
{
    Dl_info self;
    return dladdr(&inside_the_plugin, &self) &&
           (size_t)snprintf(path, size, "%s", self.dli_fname) < size;
}

/* Looks in a loaded library and those that it needs. Python loads its libraries privately, so they
 * can only be asked one by one. */
static void *find_in(const char *path, const char *name)
{
    void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    void *symbol = library ? dlsym(library, name) : NULL;

    /* A copy of the plug-in exports a stand-in, defined below, which isn't the host's function. */
    if (symbol && dlsym(library, "cpumoe_plugin_version"))
        symbol = NULL;
    if (library)
        dlclose(library);
    return symbol;
}

typedef struct {
    size_t libraries_to_skip;
    const char *path;
} library_search;

static int visit_library(struct dl_phdr_info *library, size_t size, void *argument)
{
    library_search *search = argument;

    (void)size;
    search->path = library->dlpi_name;
    return search->libraries_to_skip-- == 0;
}

any_function find_host_function(const void *caller, const char *name)
{
    Dl_info library;
    void *symbol = dladdr(caller, &library) ? find_in(library.dli_fname, name) : NULL;

    /* Then try every loaded library. Opening one from inside dl_iterate_phdr can deadlock, so each
     * walk only fetches the path of the next. */
    for (size_t i = 0; !symbol; i++) {
        library_search search = {i, NULL};
        if (!dl_iterate_phdr(visit_library, &search))
            break;
        symbol = find_in(search.path, name);
    }
    return (any_function)symbol;
}

/* Marks this library as a copy of the plug-in, for find_in. */
EXPORTED const char cpumoe_plugin_version[] = CPUMOE_VERSION;

/* Under $LD_PRELOAD this stands in for ggml's own function, which llama.cpp calls for the CPU's
 * device before it places any weight. By then the host has loaded its backends in its own way. A
 * program without ggml never gets here, and so runs none of our code. */
EXPORTED host_device *ggml_backend_dev_by_type(int type);

host_device *ggml_backend_dev_by_type(int type)
{
    host_device *device = find_device(CALLER, type);

    if (device && type == DEVICE_CPU)
        wrap_host(CALLER);
    return device;
}
