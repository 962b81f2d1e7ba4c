#include "bindings/ggml/host.h"

#include "base/compiler.h"
#include "base/text.h"

#include <dlfcn.h>
#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

host_functions host;

void say(const char *format, ...)
{
    char line[600];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    make_printable(line);
    fprintf(stderr, "cpumoe: %s\n", line);
}

typedef struct {
    const char *prefix;
    const char *paths[32];
    size_t count;
} library_search;

static int note_library(struct dl_phdr_info *library, size_t size, void *argument)
{
    library_search *search = argument;
    const char *slash = strrchr(library->dlpi_name, '/');

    (void)size;
    if (slash && strncmp(slash + 1, search->prefix, strlen(search->prefix)) == 0)
        search->paths[search->count++] = library->dlpi_name;
    return search->count == COUNT_OF(search->paths);
}

/* In the loaded libraries whose names begin so, and in what they depend on. Python loads them
 * privately, so they must be asked one by one. Sets the function pointer at `function`. */
static bool find(const char *prefix, const char *name, void *function)
{
    library_search search = {.prefix = prefix};
    void *symbol = NULL;

    dl_iterate_phdr(note_library, &search);
    for (size_t i = 0; i < search.count && !symbol; i++) {
        void *library = dlopen(search.paths[i], RTLD_LAZY | RTLD_NOLOAD);
        if (library) {
            symbol = dlsym(library, name);
            dlclose(library);
        }
    }
    memcpy(function, (void *)&symbol, sizeof symbol);
    return symbol != NULL;
}

static const shim *shim_for(const char *version)
{
    char *rest;
    const long major = strtol(version, &rest, 10),
               minor = *rest == '.' ? strtol(rest + 1, NULL, 10) : -1;

    for (size_t i = 0; i < COUNT_OF(shims); i++)
        if (major == shims[i].major && minor >= shims[i].first_minor &&
            minor <= shims[i].last_minor)
            return &shims[i];
    return NULL;
}

/* Layouts have changed without a new version, so try ours on the host's own objects. */
static bool layout_fits(const shim *layout)
{
    enum { TENSOR_OVERHEAD = 368 };
    _Alignas(64) static char memory[64];
    host_buffer *buffer = host.ggml_backend_cpu_buffer_from_ptr(memory, sizeof memory);

    if (!buffer)
        return false;

    void *const *type = (void *const *)host.ggml_backend_buffer_get_type(buffer);
    bool fits = host.ggml_tensor_overhead() == TENSOR_OVERHEAD &&
                ((void **)buffer)[layout->type_of_buffer] == (void *)type;
    /* That type has functions in these places, and no device. */
    fits = fits && type[layout->buffer_type.alignment] && type[layout->buffer_type.is_host] &&
           !type[layout->buffer_type.device];
    host.ggml_backend_buffer_free(buffer);
    return fits;
}

static bool refuse(const char *why)
{
    say("not used: the host's ggml (%s) %s; it runs on without cpumoe", host.version, why);
    return false;
}

bool has_ggml(void)
{
    void *function;
    return find("libggml", "ggml_init", (void *)&function);
}

bool attach_to_host(void)
{
    const char *(*version)(void);

    host.version = find("libggml", "ggml_version", (void *)&version) ? version() : "of no version";
    host.layout = shim_for(host.version);
    if (!host.layout)
        return refuse("is unknown to this plug-in, which knows 0.12 to 0.21 and 1.0");
#define X(result, name, ...)                         \
    if (!find("libggml", #name, (void *)&host.name)) \
        return refuse("lacks " #name);
    HOST_FUNCTIONS(X)
#undef X
    return layout_fits(host.layout) || refuse("lays out its tables in an unknown way");
}

bool find_openmp(openmp_team *team)
{
    return find("libggml-cpu", "GOMP_parallel", (void *)&team->parallel) &&
           find("libggml-cpu", "omp_get_thread_num", (void *)&team->thread_number) &&
           find("libggml-cpu", "omp_get_num_threads", (void *)&team->thread_count);
}
