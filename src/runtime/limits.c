/* cpumoe_measure: finds the machine's limits by timing the rung's probes, which are loops that only
 * read memory or only multiply, on all of the context's threads. */
#include "base/error.h"
#include "os/system.h"
#include "runtime/region.h"

/* The work is cut into items that are small enough for the threads to end together. */
enum { ITEMS_PER_WORKER = 32, ROUNDS = 8192, PEAK_ATTEMPTS = 4, PAGE = 4096 };

typedef struct {
    const probes *probe;
    const uint8_t *memory;
    size_t item_bytes;
    int style;
    double (*peak)(size_t rounds);
    double *done_by_an_item; /* bytes or operations */
} measurement;

static void read_item(const void *subject, size_t index, const worker *self)
{
    const measurement *what = subject;

    (void)self;
    what->probe->read(what->memory + index * what->item_bytes, what->item_bytes, what->style);
}

static void peak_item(const void *subject, size_t index, const worker *self)
{
    const measurement *what = subject;
    double operations = what->peak(ROUNDS);

    (void)self;
    if (index == 0)
        *what->done_by_an_item = operations;
}

/* Times a job of so many items, and raises `*best` to the bytes or operations a second that it
 * reached. */
static cpumoe_status time_items(cpumoe_workspace *workspace, size_t items,
                                void (*run)(const void *, size_t, const worker *),
                                const measurement *probe, double *best, cpumoe_error *error)
{
    const measurement warm_up = {.peak = workspace->context->kernels.probe.f32_peak,
                                 .done_by_an_item = &(double){0}};
    const size_t threads = workspace->context->options.threads, cost = 20 * COST_OF_A_MICROSECOND;

    /* Wake the threads first, as sleeping ones take a while to reach their cores. */
    TRY(cm_run_one_job(workspace, threads, 4 * threads, cost, peak_item, &warm_up, error));

    const double start = monotonic_seconds();
    TRY(cm_run_one_job(workspace, threads, items, cost, run, probe, error));

    const double rate = (double)items * *probe->done_by_an_item / (monotonic_seconds() - start);
    *best = rate > *best ? rate : *best;
    return CPUMOE_OK;
}

/* Tries each style of reading on a part of the memory of its own, so that none finds it cached. */
static cpumoe_status read_limit(cpumoe_workspace *workspace, const uint8_t *memory, size_t bytes,
                                double *best, cpumoe_error *error)
{
    const size_t skipped = -(uintptr_t)memory % PAGE,
                 pages = (bytes - skipped) / PAGE / READ_STYLES;
    const size_t items = size_min(pages, ITEMS_PER_WORKER * workspace->context->options.threads);
    const size_t item_bytes = pages / items * PAGE;
    measurement reading = {.probe = &workspace->context->kernels.probe,
                           .memory = memory + skipped,
                           .item_bytes = item_bytes,
                           .done_by_an_item = &(double){(double)item_bytes}};

    for (; reading.style < READ_STYLES; reading.style++, reading.memory += pages * PAGE)
        TRY(time_items(workspace, items, read_item, &reading, best, error));
    return CPUMOE_OK;
}

static cpumoe_status arithmetic_limit(cpumoe_workspace *workspace, cpumoe_limit limit, double *best,
                                      cpumoe_error *error)
{
    const probes *probe = &workspace->context->kernels.probe;
    const measurement multiplying = {.peak = limit == CPUMOE_LIMIT_INT8  ? probe->int8_peak
                                             : limit == CPUMOE_LIMIT_F32 ? probe->f32_peak
                                                                         : probe->bf16_peak,
                                     .done_by_an_item = &(double){0}};

    for (int attempt = 0; attempt < PEAK_ATTEMPTS; attempt++)
        TRY(time_items(workspace, ITEMS_PER_WORKER * workspace->context->options.threads, peak_item,
                       &multiplying, best, error));
    return CPUMOE_OK;
}

cpumoe_status cpumoe_measure(cpumoe_workspace *workspace, cpumoe_limit limit, const void *memory,
                             size_t bytes, double *per_second, cpumoe_error *error)
{
    TRY(cm_begin_call(workspace, error));
    if (!per_second)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "per_second is NULL");
    if ((unsigned)limit > CPUMOE_LIMIT_BF16)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "limit is %d; expected a cpumoe_limit", (int)limit);

    if (limit == CPUMOE_LIMIT_READ && (!memory || bytes < (size_t)1 << 20))
        return FAIL(error, CPUMOE_BAD_ARGUMENT,
                    "the read limit needs 1 MiB of memory, not %zu bytes", memory ? bytes : 0);

    double best = 0;
    TRY(limit == CPUMOE_LIMIT_READ ? read_limit(workspace, memory, bytes, &best, error)
                                   : arithmetic_limit(workspace, limit, &best, error));
    *per_second = best;
    return CPUMOE_OK;
}
