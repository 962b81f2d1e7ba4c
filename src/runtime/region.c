#include "runtime/region.h"

#include "base/error.h"
#include "base/float_mode.h"

size_t cm_workers_for(const cpumoe_workspace *workspace, size_t cost)
{
    /* To bring in another worker takes some twenty fetches of cache lines from another core, so it
     * must get at least this much to do. */
    const size_t least_share = 2 * COST_OF_A_MICROSECOND;
    return size_min(size_max(cost / least_share, 1), workspace->context->options.threads);
}

void cm_carve_schedule(job_schedule *schedule, carver *from, const cpumoe_workspace *workspace,
                       size_t workers, size_t jobs, size_t stages)
{
    const cpumoe_context *context = workspace->context;

    schedule->nodes = workers >= context->nodes ? context->nodes : 1;
    schedule->seats = workers / schedule->nodes;
    schedule->cursor_stride = cursor_stride_for(stages);
    schedule->cursors = carve(from, workers * schedule->cursor_stride, sizeof *schedule->cursors);
    schedule->stages = carve(from, stages, sizeof *schedule->stages);
    schedule->jobs = carve(from, jobs, sizeof *schedule->jobs);
    schedule->cancelled = context->options.cancelled;
    schedule->cancelled_user = context->options.cancelled_user;
}

/* ---- One schedule ---- */

typedef struct {
    job_schedule *schedule;
    const topology *machine;
} assignment;

static void work(void *argument, size_t index)
{
    const assignment *given = argument;
    const float_mode callers = enter_float_mode();

    cm_work(given->schedule, index,
            given->schedule->nodes > 1 ? cm_node_of_cpu(given->machine, cm_current_cpu()) : 0);
    leave_float_mode(callers);
}

cpumoe_status cm_run_schedule(cpumoe_workspace *workspace, job_schedule *schedule, size_t workers,
                              cpumoe_error *error)
{
    const cpumoe_context *context = workspace->context;
    assignment given = {schedule, &context->machine};

    if (context->stand_in)
        context->stand_in(context->options.parallel_for_user, schedule, workers);
    else if (workers == 1)
        work(&given, 0);
    else if (workspace->region)
        cm_run_on_crew(workspace->region, workers, work, &given);
    else
        context->options.parallel_for(context->options.parallel_for_user, workers, work, &given);
    return schedule->stopped ? FAIL(error, CPUMOE_CANCELLED, "the call was cancelled") : CPUMOE_OK;
}

/* ---- One job ---- */

typedef struct {
    job_schedule schedule;
    const cpumoe_workspace *workspace;
    size_t workers;
    void (*run)(const void *subject, size_t index, const worker *self);
    const void *subject;
} lone_job;

static void lay_out_lone_job(void *argument, carver *from)
{
    lone_job *self = argument;

    cm_carve_schedule(&self->schedule, from, self->workspace, self->workers, 1, 1);
}

static void run_items(task now, task next, const worker *self)
{
    const lone_job *loop = now.job->spec.subject;

    (void)next;
    for (size_t i = now.first; i < now.first + now.count; i++)
        loop->run(loop->subject, i, self);
}

cpumoe_status cm_run_one_job(cpumoe_workspace *workspace, size_t workers, size_t count,
                             size_t cost_of_each,
                             void (*run)(const void *subject, size_t index, const worker *self),
                             const void *subject, cpumoe_error *error)
{
    static const job_type items = {.run = run_items};
    lone_job self = {.workspace = workspace, .workers = workers, .run = run, .subject = subject};

    TRY(cm_reserve(workspace, ONE_JOB_BUFFER, lay_out_lone_job, &self, error));
    cm_begin_schedule(&self.schedule);
    cm_add_job(&self.schedule, &(job_spec){.type = &items,
                                           .subject = &self,
                                           .items = (uint32_t)count,
                                           .unit = 1,
                                           .most = (uint32_t)count,
                                           .item_cost = cost_of_each});
    cm_end_stage(&self.schedule);
    cm_publish_stages(&self.schedule, true);
    return cm_run_schedule(workspace, &self.schedule, workers, error);
}

/* ---- Several schedules ---- */

/* A region that lasts for several schedules. The host's executor is called once, and we make a crew
 * of the threads that it sends. The first to arrive is the leader and runs `body`, whose schedules
 * then go to that crew. */
typedef struct {
    crew crew;
    atomic_size_t arrivals;
    cpumoe_workspace *workspace;
    cpumoe_status (*body)(void *argument, cpumoe_error *error);
    void *argument;
    cpumoe_error *error;
    cpumoe_status status;
} long_region;

static void lead_or_serve(void *argument, size_t index)
{
    long_region *self = argument;
    const size_t member = self->arrivals++;

    (void)index;
    if (member) {
        cm_serve(&self->crew, member, false);
        return;
    }
    self->workspace->region = &self->crew;
    self->status = self->body(self->argument, self->error);
    self->workspace->region = NULL;
    cm_dismiss_crew(&self->crew);
}

cpumoe_status cm_in_one_region(cpumoe_workspace *workspace,
                               cpumoe_status (*body)(void *argument, cpumoe_error *error),
                               void *argument, cpumoe_error *error)
{
    const cpumoe_context *context = workspace->context;
    const size_t threads = context->options.threads;

    /* The built-in pool is such a crew already. */
    if (context->pool || workspace->region || threads == 1)
        return body(argument, error);

    long_region self = {.workspace = workspace, .body = body, .argument = argument, .error = error};
    cm_form_crew(&self.crew, workspace->crew_members, threads);
    context->options.parallel_for(context->options.parallel_for_user, threads, lead_or_serve,
                                  &self);
    return self.status;
}

typedef struct {
    size_t tokens, most;
    slice_runner run;
    void *argument;
} sliced_batch;

static cpumoe_status run_each_slice(void *argument, cpumoe_error *error)
{
    const sliced_batch *batch = argument;

    for (size_t done = 0; done < batch->tokens; done += batch->most)
        TRY(batch->run(batch->argument, done, size_min(batch->most, batch->tokens - done), error));
    return CPUMOE_OK;
}

cpumoe_status cm_run_slices(cpumoe_workspace *workspace, size_t tokens, size_t most,
                            slice_runner run, void *argument, cpumoe_error *error)
{
    sliced_batch batch = {tokens, most, run, argument};

    return tokens > most ? cm_in_one_region(workspace, run_each_slice, &batch, error)
                         : run_each_slice(&batch, error);
}
