/* Times the probes of the context's rung on its threads. */
#include "base/error.h"
#include "os/system.h"
#include "runtime/region.h"

/* Tasks are small enough that the threads end together. */
enum { TASKS_PER_WORKER = 32, ROUNDS = 8192, PEAK_ATTEMPTS = 4, PAGE = 4096 };

typedef struct {
    const probes *probe;
    const uint8_t *memory;
    size_t task_bytes;
    int style;
    double (*peak)(size_t rounds);
    double *done_by_a_task; /* bytes or operations */
} measurement;

static void read_task(const void *plan, size_t index, const worker *self)
{
    const measurement *what = plan;

    (void)self;
    what->probe->read(what->memory + index * what->task_bytes, what->task_bytes, what->style);
}

static void peak_task(const void *plan, size_t index, const worker *self)
{
    const measurement *what = plan;
    double operations = what->peak(ROUNDS);

    (void)self;
    if (index == 0)
        *what->done_by_a_task = operations;
}

/* Raises `*best` to the rate of these tasks, times what each does. */
static cpumoe_status time_tasks(cpumoe_workspace *workspace, size_t tasks,
                                void (*run)(const void *, size_t, const worker *),
                                const measurement *probe, double *best, cpumoe_error *error)
{
    const measurement warm_up = {.peak = workspace->context->kernels.probe.f32_peak,
                                 .done_by_a_task = &(double){0}};
    const size_t threads = workspace->context->options.threads, cost = 20 * COST_OF_A_MICROSECOND;

    /* Sleeping threads take a while to reach their cores. */
    TRY(cm_run_one_job(workspace, threads, 4 * threads, cost, peak_task, &warm_up, error));

    const double start = monotonic_seconds();
    TRY(cm_run_one_job(workspace, threads, tasks, cost, run, probe, error));

    const double rate = (double)tasks * *probe->done_by_a_task / (monotonic_seconds() - start);
    *best = rate > *best ? rate : *best;
    return CPUMOE_OK;
}

static cpumoe_status read_limit(cpumoe_workspace *workspace, const uint8_t *memory, size_t bytes,
                                double *best, cpumoe_error *error)
{
    const size_t skipped = -(uintptr_t)memory % PAGE,
                 pages = (bytes - skipped) / PAGE / READ_STYLES;
    const size_t tasks = size_min(pages, TASKS_PER_WORKER * workspace->context->options.threads);
    const size_t task_bytes = pages / tasks * PAGE;
    measurement reading = {.probe = &workspace->context->kernels.probe,
                           .memory = memory + skipped,
                           .task_bytes = task_bytes,
                           .done_by_a_task = &(double){(double)task_bytes}};

    for (; reading.style < READ_STYLES; reading.style++, reading.memory += pages * PAGE)
        TRY(time_tasks(workspace, tasks, read_task, &reading, best, error));
    return CPUMOE_OK;
}

static cpumoe_status arithmetic_limit(cpumoe_workspace *workspace, cpumoe_limit limit, double *best,
                                      cpumoe_error *error)
{
    const probes *probe = &workspace->context->kernels.probe;
    const measurement multiplying = {.peak = limit == CPUMOE_LIMIT_INT8  ? probe->int8_peak
                                             : limit == CPUMOE_LIMIT_F32 ? probe->f32_peak
                                                                         : probe->bf16_peak,
                                     .done_by_a_task = &(double){0}};

    for (int attempt = 0; attempt < PEAK_ATTEMPTS; attempt++)
        TRY(time_tasks(workspace, TASKS_PER_WORKER * workspace->context->options.threads, peak_task,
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
