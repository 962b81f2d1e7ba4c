/* What we need of the operating system, beyond libc and POSIX threads. */
#pragma once

#include "base/compiler.h"

#include <cpumoe/cpumoe.h>

#include <stdatomic.h>
#include <time.h>

/* ---- Files ---- */

typedef struct {
    const uint8_t *data; /* NULL for an empty file */
    size_t size;
} mapping;

/* Maps a whole file, read-only. An error's message names the path. */
cpumoe_status cm_map_file(const char *path, mapping *file, cpumoe_error *error);
void cm_unmap(mapping *file);

#if defined(_WIN32)
#define PATH_SEPARATORS "/\\"
#else
#define PATH_SEPARATORS "/"
#endif

/* A broken link counts as an OTHER_FILE, so that the caller tries to open it and gets an error that
 * says what is wrong. */
typedef enum { NO_FILE, FOLDER, OTHER_FILE } file_kind;

file_kind cm_kind_of_file(const char *path);

/* Visits each name in the folder, in any order, until a visit fails. */
typedef cpumoe_status (*file_visitor)(void *user, const char *name, cpumoe_error *error);

cpumoe_status cm_list_folder(const char *path, file_visitor visit, void *user, cpumoe_error *error);

/* ---- Memory. Where the system ignores or refuses a request, results stay the same ---- */

/* The first address from this one on that begins a cache line. */
static inline void *align_to_line(void *address)
{
    return (uint8_t *)address + -(uintptr_t)address % CACHE_LINE;
}

/* The machine's RAM in bytes, or SIZE_MAX if that is unknown. */
size_t cm_physical_memory(void);

/* The machine's RAM, or the cgroup's limit if that is lower. The page cache counts against both. */
size_t cm_memory_limit(void);

/* Allocates zeroed memory, in huge pages if the system has them. Returns NULL if it can't. Release
 * `memory` with cm_unmap. */
uint8_t *cm_map_huge_pages(size_t size, mapping *memory);

/* Tells whether the page at `address` is in this process's page tables, and so certainly in memory.
 * False where that can't be known. */
typedef int page_probe;
page_probe cm_open_page_probe(void);
bool cm_is_mapped(page_probe probe, const void *address);
void cm_close_page_probe(page_probe probe);

/* Starts reading a range of a mapped file, and returns. */
void cm_read_ahead(const void *address, size_t size);

/* Moves the pages that begin in this range to a NUMA node. Returns 0 or an errno. */
int cm_move_to_node(const void *address, size_t size, int node);

/* ---- The CPU ---- */

/* Asks for permission to use AMX, for the whole process. Returns 0 or an errno. */
int cm_request_amx(void);

/* A number that changes in the child at each fork. That is how the pool learns that its threads are
 * gone. */
unsigned cm_fork_count(void);

/* Sleeps if the word has this value, until cm_wake_all. May return early. */
void cm_sleep_while(atomic_uint *word, unsigned value);
void cm_wake_all(atomic_uint *word);

static inline double monotonic_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static inline void pause_in_spin(void)
{
#if defined(__x86_64__)
    __asm__ volatile("pause");
#else
    __asm__ volatile("yield");
#endif
}
