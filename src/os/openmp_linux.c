/* The CPUs that a process had before OpenMP pinned its main thread.
 *
 * With OMP_PROC_BIND or its kin set, an OpenMP runtime confines the main thread to one core as soon
 * as it is loaded, which `import torch` does. The system keeps no record of the earlier mask, but
 * the runtime does: it is the union of its "places". */
#include "os/topology.h"

#include "base/log.h"

#include <dlfcn.h>
#include <string.h>

/* Sets the function pointer at `function`. */
static bool find(void *library, const char *name, void *function)
{
    void *symbol = dlsym(library, name);

    memcpy(function, (void *)&symbol, sizeof symbol);
    return symbol != NULL;
}

static void add_places_of(void *runtime, cpu_mask *allowed)
{
    int (*count_places)(void), (*count_cpus)(int place), cpus[MOST_CPUS];
    void (*list_cpus)(int place, int *cpus);

    if (!find(runtime, "omp_get_num_places", (void *)&count_places) ||
        !find(runtime, "omp_get_place_num_procs", (void *)&count_cpus) ||
        !find(runtime, "omp_get_place_proc_ids", (void *)&list_cpus))
        return;
    for (int place = 0; place < count_places() && count_cpus(place) <= MOST_CPUS; place++) {
        list_cpus(place, cpus);
        for (int i = 0; i < count_cpus(place); i++)
            if (cpus[i] >= 0 && cpus[i] < MOST_CPUS)
                add_cpu(allowed, (size_t)cpus[i]);
    }
}

static bool is_binding_asked_for(void)
{
    return environment("OMP_PROC_BIND") || environment("OMP_PLACES") ||
           environment("GOMP_CPU_AFFINITY") || environment("KMP_AFFINITY");
}

void cm_add_openmp_places(cpu_mask *allowed)
{
    static const char *const runtimes[] = {"libgomp.so.1", "libomp.so", "libomp.so.5",
                                           "libiomp5.so"};
    void *(*open_library)(const char *name, int flags);

    /* dlopen is looked up, because naming it would draw a warning from every static link. */
    if (!is_binding_asked_for() || !find(RTLD_DEFAULT, "dlopen", (void *)&open_library))
        return;
    add_places_of(RTLD_DEFAULT, allowed);
    /* Python loads libraries privately. */
    for (size_t i = 0; i < COUNT_OF(runtimes); i++) {
        void *runtime = open_library(runtimes[i], RTLD_LAZY | RTLD_NOLOAD);

        if (runtime) {
            add_places_of(runtime, allowed);
            dlclose(runtime);
        }
    }
}
