/* Reads the machine's cores, caches and NUMA nodes, and the cgroup's limits, from Linux's files. */
#include "os/topology.h"

#include "base/compiler.h"
#include "base/sizes.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TEXT_BYTES = 4096 };

/* Reads the start of the file at the formatted path into `text`. A missing file gives "". */
PRINTF_LIKE(2) static char *read_text(char text[TEXT_BYTES], const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, TEXT_BYTES, format, arguments);
    va_end(arguments);

    FILE *file = fopen(text, "r");
    text[file ? fread(text, 1, TEXT_BYTES - 1, file) : 0] = '\0';
    if (file)
        fclose(file);
    return text;
}

/* A list such as "0-3,8". */
static cpu_mask parse_list(const char *text)
{
    cpu_mask mask = {0};

    while (*text >= '0' && *text <= '9') {
        char *end;
        size_t first = strtoul(text, &end, 10);
        size_t last = *end == '-' ? strtoul(end + 1, &end, 10) : first;

        for (size_t cpu = first; cpu <= last && cpu < MOST_CPUS; cpu++)
            add_cpu(&mask, cpu);
        text = end + (*end == ',');
    }
    return mask;
}

static void merge(cpu_mask *into, cpu_mask more)
{
    for (size_t i = 0; i < COUNT_OF(into->bits); i++)
        into->bits[i] |= more.bits[i];
}

/* Returns the size of this CPU's last-level cache, or 0. Adds the CPUs that share it to
 * `counted`. */
static size_t last_level_cache(const char *root, size_t cpu, cpu_mask *counted)
{
    char text[TEXT_BYTES];

    for (int index = 3; index >= 2; index--) {
        const char *folder = "sys/devices/system/cpu";
        size_t kib = strtoul(
            read_text(text, "%s/%s/cpu%zu/cache/index%d/size", root, folder, cpu, index), NULL, 10);
        if (kib) {
            merge(counted, parse_list(read_text(text, "%s/%s/cpu%zu/cache/index%d/shared_cpu_list",
                                                root, folder, cpu, index)));
            return size_multiply(kib, 1024);
        }
    }
    return 0;
}

static void read_cores(const char *root, const cpu_mask *allowed, topology *machine)
{
    char text[TEXT_BYTES];
    const cpu_mask efficient = parse_list(read_text(text, "%s/sys/devices/cpu_atom/cpus", root));
    cpu_mask core_counted = {0}, cache_counted = {0};

    for (size_t cpu = 0; cpu < MOST_CPUS; cpu++) {
        if (!has_cpu(allowed, cpu))
            continue;
        machine->cpus++;
        if (!has_cpu(&core_counted, cpu)) {
            machine->cores++;
            machine->efficiency_cores += has_cpu(&efficient, cpu);
            read_text(text, "%s/sys/devices/system/cpu/cpu%zu/topology/thread_siblings_list", root,
                      cpu);
            merge(&core_counted, parse_list(text));
        }
        if (!has_cpu(&cache_counted, cpu))
            machine->cache_bytes += last_level_cache(root, cpu, &cache_counted);
    }
}

static void read_nodes(const char *root, const cpu_mask *allowed, topology *machine)
{
    char text[TEXT_BYTES];
    const cpu_mask online = parse_list(read_text(text, "%s/sys/devices/system/node/online", root));

    for (int id = 0; id < MOST_NODES; id++) {
        if (!has_cpu(&online, id))
            continue;

        numa_node node = {
            id, parse_list(read_text(text, "%s/sys/devices/system/node/node%d/cpulist", root, id))};
        uint64_t any = 0;
        for (size_t i = 0; i < COUNT_OF(node.cpus.bits); i++)
            any |= node.cpus.bits[i] &= allowed->bits[i];
        if (any)
            machine->nodes[machine->node_count++] = node;
    }
}

/* One cgroup's CPU quota, in CPUs. It is zero or less if there is none, for which version 2 writes
 * "max" and version 1 writes -1. */
static double quota_of(const char *root, const char *cgroup, bool version2)
{
    char text[TEXT_BYTES], *rest;
    long quota, period;

    if (version2) {
        quota = strtol(read_text(text, "%s/sys/fs/cgroup%s/cpu.max", root, cgroup), &rest, 10);
        period = strtol(rest, NULL, 10);
    } else {
        quota = strtol(read_text(text, "%s/sys/fs/cgroup/cpu%s/cpu.cfs_quota_us", root, cgroup),
                       NULL, 10);
        period = strtol(read_text(text, "%s/sys/fs/cgroup/cpu%s/cpu.cfs_period_us", root, cgroup),
                        NULL, 10);
    }
    return period > 0 ? (double)quota / (double)period : 0;
}

/* One cgroup's memory limit in bytes, or zero if there is none. Version 2's memory.high counts as a
 * limit too, as the page cache is dropped above it. */
static double memory_limit_of(const char *root, const char *cgroup, bool version2)
{
    char text[TEXT_BYTES];

    if (!version2)
        return (double)strtoull(
            read_text(text, "%s/sys/fs/cgroup/memory%s/memory.limit_in_bytes", root, cgroup), NULL,
            10);

    const double most =
        (double)strtoull(read_text(text, "%s/sys/fs/cgroup%s/memory.max", root, cgroup), NULL, 10);
    const double high =
        (double)strtoull(read_text(text, "%s/sys/fs/cgroup%s/memory.high", root, cgroup), NULL, 10);
    return high > 0 && (most == 0 || high < most) ? high : most;
}

static bool lists_controller(const char *controllers, const char *name)
{
    char fenced[128], wanted[16];

    snprintf(fenced, sizeof fenced, ",%.120s,", controllers);
    snprintf(wanted, sizeof wanted, ",%s,", name);
    return strstr(fenced, wanted) != NULL;
}

/* The tightest limit of our cgroup and its ancestors, or 0. A container may see only the top of
 * that path. */
static double tightest_limit(const char *root, const char *controller,
                             double (*limit_of)(const char *root, const char *cgroup,
                                                bool version2))
{
    char text[TEXT_BYTES], *lines;
    double tightest = 0;

    read_text(text, "%s/proc/self/cgroup", root);
    for (char *line = strtok_r(text, "\n", &lines); line; line = strtok_r(NULL, "\n", &lines)) {
        char *controllers = strchr(line, ':');
        char *cgroup = controllers ? strchr(++controllers, ':') : NULL;
        if (!cgroup)
            continue;

        *cgroup++ = '\0';
        bool version2 = *controllers == '\0';
        if (!version2 && !lists_controller(controllers, controller))
            continue;
        for (char *end = cgroup + strlen(cgroup); end; end = strrchr(cgroup, '/')) {
            *end = '\0';
            double limit = limit_of(root, cgroup, version2);
            if (limit > 0 && (tightest == 0 || limit < tightest))
                tightest = limit;
        }
    }
    return tightest;
}

size_t cm_read_memory_limit(const char *root)
{
    const double limit = tightest_limit(root, "memory", memory_limit_of);

    /* Version 1 writes a huge number for no limit. */
    return limit > 0 && limit < 0x1p62 ? (size_t)limit : SIZE_MAX;
}

void cm_read_topology(const char *root, const cpu_mask *allowed, topology *machine)
{
    *machine = (topology){.allowed = *allowed};
    read_cores(root, allowed, machine);
    read_nodes(root, allowed, machine);
    machine->quota = tightest_limit(root, "cpu", quota_of);
}

size_t cm_node_of_cpu(const topology *machine, int cpu)
{
    for (size_t node = 0; cpu >= 0 && cpu < MOST_CPUS && node < machine->node_count; node++)
        if (has_cpu(&machine->nodes[node].cpus, (size_t)cpu))
            return node;
    return 0;
}

size_t cm_default_threads(const topology *machine, char *reason, size_t reason_size)
{
    size_t threads = machine->cores;
    char efficient[64] = "", nodes[48] = "", quota[48] = "no CPU quota";

    if (machine->efficiency_cores)
        snprintf(efficient, sizeof efficient, " (%zu of them efficiency cores)",
                 machine->efficiency_cores);
    if (machine->node_count > 1)
        snprintf(nodes, sizeof nodes, " on %zu NUMA nodes", machine->node_count);
    if (machine->quota > 0) {
        snprintf(quota, sizeof quota, "a quota of %.2f CPUs", machine->quota);
        /* Rounded down: a throttled process stalls for the rest of the quota's period. */
        if (machine->quota < (double)threads)
            threads = (size_t)machine->quota;
    }
    snprintf(reason, reason_size, "%zu physical core%s%s%s among the %zu CPU%s allowed, and %s",
             machine->cores, machine->cores == 1 ? "" : "s", efficient, nodes, machine->cpus,
             machine->cpus == 1 ? "" : "s", quota);
    return size_max(threads, 1);
}
