#include "cli/platform.h"

#include "base/sizes.h"
#include "cli/tool.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

bool begin_replacement(const char *path, replacement *self)
{
    struct stat old;
    const bool exists = stat(path, &old) == 0;

    signal(SIGXFSZ, SIG_IGN); /* so that a limit on file size is an error, and we clean up */
    self->temporary[0] = '\0';
    if (exists && !S_ISREG(old.st_mode)) {
        self->file = fopen(path, "wb");
        return self->file != NULL;
    }
    /* A symbolic link stays, and its target is replaced. */
    if (!exists || !realpath(path, self->path))
        snprintf(self->path, sizeof self->path, "%s", path);
    if (exists && access(path, W_OK) != 0)
        return false;
    snprintf(self->temporary, sizeof self->temporary, "%s.%ld.part", self->path, (long)getpid());
    self->file = fopen(self->temporary, "wbx");
    if (self->file && exists)
        fchmod(fileno(self->file), old.st_mode & 0777);
    return self->file != NULL;
}

bool end_replacement(replacement *self)
{
    const bool in_place = !self->temporary[0];
    bool whole = fflush(self->file) == 0 && !ferror(self->file) &&
                 (in_place || fsync(fileno(self->file)) == 0);

    whole &= fclose(self->file) == 0;
    if (in_place || (whole && rename(self->temporary, self->path) == 0))
        return whole;

    const int cause = errno;
    remove(self->temporary);
    errno = cause;
    return false;
}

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

long page_faults(void)
{
    struct rusage usage;
    return getrusage(RUSAGE_SELF, &usage) == 0 ? usage.ru_minflt + usage.ru_majflt : 0;
}

#if !defined(BIN_TO_LIB)
#define BIN_TO_LIB "../lib"
#endif

bool find_plugin(char path[LONGEST_TOOL_PATH])
{
    static const char *const folders[] = {".", BIN_TO_LIB, "../lib"};
    char program[LONGEST_TOOL_PATH], candidate[2 * LONGEST_TOOL_PATH];

    if (!realpath("/proc/self/exe", program))
        return false;
    *strrchr(program, '/') = '\0';
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        snprintf(candidate, sizeof candidate, "%s/%s/libggml-cpumoe.so", program, folders[i]);
        if (realpath(candidate, path))
            return true;
    }
    return false;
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
