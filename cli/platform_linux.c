/* platform.h, for Linux. */
#include "cli/platform.h"

#include "base/sizes.h"
#include "cli/tool.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

guarded_memory allocate_guarded(size_t bytes, bool guard_the_end)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE), usable = round_up(bytes, page);
    uint8_t *pages = mmap(NULL, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (pages == MAP_FAILED ||
        (usable && mprotect(pages + page, usable, PROT_READ | PROT_WRITE) != 0))
        fail("can't map %zu bytes: %s", bytes, strerror(errno));
    return (guarded_memory){pages + page + (guard_the_end ? usable - bytes : 0), pages,
                            usable + 2 * page};
}

void free_guarded(guarded_memory *memory)
{
    munmap(memory->pages, memory->page_bytes);
}

bool has_huge_pages(void)
{
    FILE *file = fopen("/sys/kernel/mm/transparent_hugepage/enabled", "r");
    char choices[64];
    const bool enabled =
        file && fgets(choices, sizeof choices, file) && !strstr(choices, "[never]");

    if (file)
        fclose(file);
    return enabled;
}

long page_faults(void)
{
    struct rusage usage;
    return getrusage(RUSAGE_SELF, &usage) == 0 ? usage.ru_minflt + usage.ru_majflt : 0;
}

#if defined(STATIC_TOOL)
void *open_cuda_driver(void)
{
    return NULL;
}

void *library_symbol(void *library, const char *name)
{
    (void)library, (void)name;
    return NULL;
}
#else
void *open_cuda_driver(void)
{
    return dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
}

void *library_symbol(void *library, const char *name)
{
    return dlsym(library, name);
}
#endif
