/* platform.h, for Windows. windows.manifest makes UTF-8 the code page, so the functions that take
 * `char` strings accept any path. */
#include "cli/platform.h"

#include "base/sizes.h"
#include "cli/tool.h"

#include <windows.h>

#include <psapi.h>

guarded_memory allocate_guarded(size_t bytes, bool guard_the_end)
{
    const size_t page = 4096, usable = round_up(bytes, page);
    uint8_t *pages = VirtualAlloc(NULL, usable + 2 * page, MEM_RESERVE, PAGE_NOACCESS);

    if (!pages || (usable && !VirtualAlloc(pages + page, usable, MEM_COMMIT, PAGE_READWRITE)))
        fail("can't map %zu bytes: error %lu", bytes, GetLastError());
    return (guarded_memory){pages + page + (guard_the_end ? usable - bytes : 0), pages,
                            usable + 2 * page};
}

void free_guarded(guarded_memory *memory)
{
    VirtualFree(memory->pages, 0, MEM_RELEASE);
}

bool has_huge_pages(void)
{
    return false;
}

long page_faults(void)
{
    PROCESS_MEMORY_COUNTERS counters;
    return K32GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters)
               ? (long)counters.PageFaultCount
               : 0;
}

void *open_cuda_driver(void)
{
    return LoadLibraryExA("nvcuda.dll", NULL, LOAD_LIBRARY_SEARCH_SYSTEM32);
}

void *library_symbol(void *library, const char *name)
{
    return (void *)GetProcAddress(library, name);
}
