/* What os/system.h and os/topology.h need of Linux's system calls. */
#include "os/system.h"

#include "base/error.h"
#include "base/sizes.h"
#include "os/topology.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

cpumoe_status cm_map_file(const char *path, mapping *file, cpumoe_error *error)
{
    /* Without O_NONBLOCK, opening a FIFO would wait for a writer. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    const char *problem = NULL;
    struct stat facts;

    *file = (mapping){0};
    if (descriptor < 0 || fstat(descriptor, &facts) != 0) {
        problem = strerror(errno);
    } else if (!S_ISREG(facts.st_mode)) {
        problem = "not a regular file";
    } else if (facts.st_size > 0) {
        void *data = mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_SHARED, descriptor, 0);
        if (data == MAP_FAILED)
            problem = strerror(errno);
        else
            *file = (mapping){data, (size_t)facts.st_size};
    }
    if (descriptor >= 0)
        close(descriptor);
    return problem ? FAIL(error, CPUMOE_SYSTEM_ERROR, "%s: %s", path, problem) : CPUMOE_OK;
}

void cm_unmap(mapping *file)
{
    if (file->data)
        munmap((void *)file->data, file->size);
    *file = (mapping){0};
}

file_kind cm_kind_of_file(const char *path)
{
    struct stat facts;

    if (stat(path, &facts) == 0)
        return S_ISDIR(facts.st_mode) ? FOLDER : OTHER_FILE;
    return lstat(path, &facts) != 0 && errno == ENOENT ? NO_FILE : OTHER_FILE;
}

cpumoe_status cm_list_folder(const char *path, file_visitor visit, void *user, cpumoe_error *error)
{
    DIR *folder = opendir(path);
    cpumoe_status status = CPUMOE_OK;

    if (!folder)
        return FAIL(error, CPUMOE_SYSTEM_ERROR, "%s: %s", path, strerror(errno));
    for (const struct dirent *entry; status == CPUMOE_OK && (entry = readdir(folder));)
        status = visit(user, entry->d_name, error);
    closedir(folder);
    return status;
}

uint8_t *cm_map_huge_pages(size_t size, mapping *memory)
{
    const size_t huge_page = (size_t)2 << 20, room = size_add(round_up(size, huge_page), huge_page);
    uint8_t *data = mmap(NULL, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (data == MAP_FAILED)
        return NULL;
    madvise(data, room, MADV_HUGEPAGE);
    *memory = (mapping){data, room};
    return data + -(uintptr_t)data % huge_page;
}

static size_t page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

size_t cm_physical_memory(void)
{
    long pages = sysconf(_SC_PHYS_PAGES);
    return pages > 0 ? (size_t)pages * page_size() : SIZE_MAX;
}

size_t cm_memory_limit(void)
{
    return size_min(cm_physical_memory(), cm_read_memory_limit(""));
}

static uint8_t *page_of(const void *address)
{
    return (uint8_t *)address - (uintptr_t)address % page_size();
}

/* We read the process's page map. mincore won't do: for a file that the user doesn't own, it calls
 * every page resident. */
page_probe cm_open_page_probe(void)
{
    return open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
}

bool cm_is_mapped(page_probe probe, const void *address)
{
    enum { PRESENT_BIT = 63 };
    uint64_t entry;
    const off_t place = (off_t)((uintptr_t)address / page_size() * sizeof entry);

    return pread(probe, &entry, sizeof entry, place) == sizeof entry && entry >> PRESENT_BIT;
}

void cm_close_page_probe(page_probe probe)
{
    if (probe >= 0)
        close(probe);
}

void cm_read_ahead(const void *address, size_t size)
{
    /* Linux cuts a request short at the device's read-ahead size, which is at least this. */
    const size_t request = (size_t)128 << 10;
    const uint8_t *end = (const uint8_t *)address + size;

    for (uint8_t *at = page_of(address); at < end; at += size_min(request, (size_t)(end - at)))
        madvise(at, size_min(request, (size_t)(end - at)), MADV_WILLNEED);
}

int cm_move_to_node(const void *address, size_t size, int node)
{
    enum { DEFAULT_POLICY = 0, PREFERRED_POLICY = 1, MOVE = 2 };
    const size_t page = page_size();
    const uint8_t *first = page_of((const uint8_t *)address + page - 1);
    const uint8_t *end = page_of((const uint8_t *)address + size + page - 1);
    const unsigned long nodes = 1UL << node;

    if (first >= end)
        return 0;
    /* Only pages that we have mapped can move. */
    for (const volatile uint8_t *at = first; at < end; at += page)
        (void)*at;
    if (syscall(SYS_mbind, first, end - first, PREFERRED_POLICY, &nodes, MOST_NODES + 1, MOVE))
        return errno;
    /* Take the policy back, which leaves the pages where they now are. Each range with a policy of
     * its own is a separate mapping, and a process may have only so many. */
    syscall(SYS_mbind, first, end - first, DEFAULT_POLICY, NULL, 0, 0);
    return 0;
}

int cm_request_amx(void)
{
#if defined(__x86_64__)
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    return syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0 ? 0 : errno;
#else
    return ENOTSUP;
#endif
}

enum { FUTEX_WAIT_PRIVATE = 128, FUTEX_WAKE_PRIVATE = 129 };

void cm_sleep_while(atomic_uint *word, unsigned value)
{
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, NULL);
}

void cm_wake_all(atomic_uint *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT32_MAX);
}

static atomic_uint forks;

static void count_fork(void)
{
    forks++;
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, count_fork);
}

unsigned cm_fork_count(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    return forks;
}

void cm_detect_topology(topology *machine)
{
    cpu_mask allowed = {0};

    if (sched_getaffinity(0, sizeof allowed, (cpu_set_t *)&allowed) != 0)
        for (long cpu = 0; cpu < sysconf(_SC_NPROCESSORS_ONLN) && cpu < MOST_CPUS; cpu++)
            add_cpu(&allowed, (size_t)cpu);

    const cpu_mask callers = allowed;
    cm_add_openmp_places(&allowed);
    cm_read_topology("", &allowed, machine);
    machine->caller_is_pinned = memcmp(&callers, &allowed, sizeof allowed) != 0;
}

void cm_confine_thread(const cpu_mask *cpus)
{
    sched_setaffinity(0, sizeof *cpus, (const cpu_set_t *)cpus);
}

int cm_current_cpu(void)
{
    return sched_getcpu();
}

void cm_leave_cpu(int cpu)
{
    cpu_mask allowed;

    if (cpu < 0 || cpu >= MOST_CPUS ||
        sched_getaffinity(0, sizeof allowed, (cpu_set_t *)&allowed) != 0)
        return;

    cpu_mask others = allowed;
    others.bits[cpu / 64] &= ~((uint64_t)1 << cpu % 64);
    cm_confine_thread(&others);
    cm_confine_thread(&allowed);
}
