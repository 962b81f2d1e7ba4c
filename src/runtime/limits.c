/* Times the probes of the context's rung on its threads. */
#include "base/error.h"
#include "os/system.h"
#include "runtime/workspace.h"

/* Tasks are small enough that the threads end together. */
enum { TASKS_PER_WORKER = 32, ROUNDS = 8192, PEAK_ATTEMPTS = 4, PAGE = 4096 };

typedef struct {
    const probes *probe;
    const uint8_t *memory;
    size_t task_bytes;
    int style;
    double (*peak)(size_t rounds);
    double *operations; /* of a task */
} measurement;

static void read_task(const void *plan, size_t index, worker *self)
{
    const measurement *job = plan;

    (void)self;
    job->probe->read(job->memory + index * job->task_bytes, job->task_bytes, job->style);
}

static void peak_task(const void *plan, size_t index, worker *self)
{
    const measurement *job = plan;
    double operations = job->peak(ROUNDS);

    (void)self;
    if (index == 0)
        *job->operations = operations;
}

static double tasks_per_second(cpumoe_workspace *workspace, size_t tasks,
                               void (*task)(const void *, size_t, worker *), const measurement *job)
{
    const measurement warm_up = {.peak = workspace->context->kernels.probe.f32_peak,
                                 .operations = &(double){0}};
    const size_t threads = workspace->context->options.threads;

    /* Sleeping threads take a while to reach their cores. */
    cm_run_stage(workspace, threads, 4 * threads, peak_task, &warm_up);

    const double start = monotonic_seconds();

    cm_run_stage(workspace, threads, tasks, task, job);
    return (double)tasks / (monotonic_seconds() - start);
}

static double read_limit(cpumoe_workspace *workspace, const uint8_t *memory, size_t bytes)
{
    const size_t skipped = -(uintptr_t)memory % PAGE,
                 pages = (bytes - skipped) / PAGE / READ_STYLES;
    const size_t tasks = size_min(pages, TASKS_PER_WORKER * workspace->context->options.threads);
    measurement job = {
        &workspace->context->kernels.probe, memory + skipped, pages / tasks * PAGE, 0, NULL, NULL};
    double best = 0;

    for (; job.style < READ_STYLES; job.style++, job.memory += pages * PAGE) {
        double rate = tasks_per_second(workspace, tasks, read_task, &job) * (double)job.task_bytes;
        best = rate > best ? rate : best;
    }
    return best;
}

cpumoe_status cpumoe_measure(cpumoe_workspace *workspace, cpumoe_limit limit, const void *memory,
                             size_t bytes, double *per_second, cpumoe_error *error)
{
    TRY(cm_begin_call(workspace, error));
    if (!per_second)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "per_second is NULL");
    if ((unsigned)limit > CPUMOE_LIMIT_BF16)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "limit is %d; expected a cpumoe_limit", (int)limit);

    if (limit == CPUMOE_LIMIT_READ) {
        if (!memory || bytes < (size_t)1 << 20)
            return FAIL(error, CPUMOE_BAD_ARGUMENT,
                        "the read limit needs 1 MiB of memory, not %zu bytes", memory ? bytes : 0);
        *per_second = read_limit(workspace, memory, bytes);
        return CPUMOE_OK;
    }

    const probes *probe = &workspace->context->kernels.probe;
    double operations = 0;
    measurement job = {.peak = limit == CPUMOE_LIMIT_INT8  ? probe->int8_peak
                               : limit == CPUMOE_LIMIT_F32 ? probe->f32_peak
                                                           : probe->bf16_peak,
                       .operations = &operations};
    *per_second = 0;
    for (int attempt = 0; attempt < PEAK_ATTEMPTS; attempt++) {
        const double rate = tasks_per_second(
            workspace, TASKS_PER_WORKER * workspace->context->options.threads, peak_task, &job);
        *per_second = rate * operations > *per_second ? rate * operations : *per_second;
    }
    return CPUMOE_OK;
}
