/* The cores, caches and memory nodes that this process may use. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MOST_CPUS = 4096, MOST_NODES = 32 };

typedef struct {
    uint64_t bits[MOST_CPUS / 64];
} cpu_mask;

typedef struct {
    int id;
    cpu_mask cpus;
} numa_node;

typedef struct {
    cpu_mask allowed;
    bool caller_is_pinned;   /* OpenMP has narrowed the caller to a part of `allowed` */
    size_t cpus;             /* logical, within the affinity mask */
    size_t cores;            /* physical */
    size_t efficiency_cores; /* among those */
    size_t cache_bytes;      /* of all their last-level caches; 0 if unknown */
    double quota;            /* of the cgroup, in CPUs; 0 if none */
    size_t node_count;       /* those with a CPU in the mask; 0 if unknown */
    numa_node nodes[MOST_NODES];
} topology;

static inline void add_cpu(cpu_mask *mask, size_t cpu)
{
    mask->bits[cpu / 64] |= (uint64_t)1 << cpu % 64;
}

static inline bool has_cpu(const cpu_mask *mask, size_t cpu)
{
    return mask->bits[cpu / 64] >> cpu % 64 & 1;
}

/* How many of a matrix's rows each NUMA node gets: node n has those from n times this on. The
 * scheduler and the code that moves weights must agree on it. It is a multiple of 32, which is two
 * of the widest tiles. */
static inline size_t rows_per_node(size_t rows, size_t nodes)
{
    return (rows + 32 * nodes - 1) / (32 * nodes) * 32;
}

void cm_detect_topology(topology *machine);

/* Reads the /sys and /proc that lie under `root`, which is "" except in tests. What can't be read
 * is left unknown. */
void cm_read_topology(const char *root, const cpu_mask *allowed, topology *machine);

/* The tightest limit of the cgroups that we are in, in bytes, or SIZE_MAX. */
size_t cm_read_memory_limit(const char *root);

/* Adds the CPUs that an OpenMP runtime in this process has been told to bind its threads to. */
void cm_add_openmp_places(cpu_mask *allowed);

/* An index into `nodes`; 0 for a CPU that is on none of them, or for -1. */
size_t cm_node_of_cpu(const topology *machine, int cpu);

/* The default thread count: one for each physical core, within the quota. `reason` gets a
 * description of what was found. */
size_t cm_default_threads(const topology *machine, char *reason, size_t reason_size);

/* Keeps the calling thread on these CPUs, if the system agrees. */
void cm_confine_thread(const cpu_mask *cpus);

/* The CPU that the calling thread is on, or -1. */
int cm_current_cpu(void);

/* Moves the calling thread to any other CPU that it may use, and leaves it as free as before. */
void cm_leave_cpu(int cpu);
