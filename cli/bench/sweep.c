#include "cli/bench/sweep.h"

#include "base/sizes.h"
#include "cli/json.h"
#include "os/topology.h"

#include <math.h>
#include <stdio.h>

size_t likely_thread_counts(bool from_one, size_t counts[MOST_THREAD_COUNTS])
{
    topology machine;
    char reason[256];
    size_t found = 0;

    cm_detect_topology(&machine);

    const size_t cores = cm_default_threads(&machine, reason, sizeof reason);
    const size_t most =
        machine.quota > 0 ? size_min(machine.cpus, (size_t)ceil(machine.quota)) : machine.cpus;
    for (size_t n = 1; n <= size_min(size_max(most, cores), THREAD_LIMIT); n++)
        if (n == cores / 2 || n == 3 * cores / 4 || n == machine.cores - machine.efficiency_cores ||
            n == cores || n == most || (from_one && !(n & (n - 1))))
            counts[found++] = n;
    return found;
}

static size_t threads_of(const bench_row *row)
{
    return row->who->cpu.info->threads;
}

/* The row that differs from this one only in having the next count of threads, or NULL. */
static const bench_row *with_more_threads(const bench_report *report, const bench_row *row)
{
    for (const bench_row *other = row + 1; other < report->rows + report->row_count; other++)
        if (other->who->scalar_quantizers == row->who->scalar_quantizers)
            return threads_of(other) > threads_of(row) ? other : NULL;
    return NULL;
}

/* More threads are better only if they gain more than the two rows' noise. */
static const bench_row *best_from(const bench_report *report, const bench_row *first)
{
    const bench_row *best = first;

    for (const bench_row *row = first; row; row = with_more_threads(report, row))
        if (row->time * (1 + (row->spread + best->spread) / 4) < best->time)
            best = row;
    return best;
}

void print_scaling(const bench_report *report)
{
    for (const bench_row *first = report->rows; first < report->rows + report->row_count; first++) {
        if (threads_of(first) > 1)
            continue;

        const bench_row *best = best_from(report, first);
        printf("\n%s on %s%s, batch %zu: best with %zu thread%s\n", first->dtype,
               first->who->cpu.info->isa, first->who->scalar_quantizers ? "*" : "", first->tokens,
               threads_of(best), best == first ? "" : "s");
        printf("  threads        ms  speed-up  efficiency   GB/s  read limit\n");
        for (const bench_row *row = first; row; row = with_more_threads(report, row))
            printf("  %7zu %9.3f %8.2fx %10.0f%% %6.1f %11.1f\n", threads_of(row), 1e3 * row->time,
                   first->time / row->time, 100 * first->time / row->time / (double)threads_of(row),
                   row->byte_rate / 1e9, row->read_limit / 1e9);
    }
}

void scaling_as_json(const bench_report *report)
{
    json_open("scaling", '[');
    for (const bench_row *first = report->rows; first < report->rows + report->row_count; first++) {
        if (threads_of(first) > 1)
            continue;
        json_open(NULL, '{');
        json_string("dtype", first->dtype);
        json_string("isa", first->who->cpu.info->isa);
        json_bool("scalar_quantizers", first->who->scalar_quantizers);
        json_number("batch", (double)first->tokens);
        json_number("best_threads", (double)threads_of(best_from(report, first)));
        json_open("counts", '[');
        for (const bench_row *row = first; row; row = with_more_threads(report, row)) {
            json_open(NULL, '{');
            json_number("threads", (double)threads_of(row));
            json_number("ms", 1e3 * row->time);
            json_number("speedup", first->time / row->time);
            json_number("efficiency", first->time / row->time / (double)threads_of(row));
            json_close('}');
        }
        json_close(']');
        json_close('}');
    }
    json_close(']');
}
