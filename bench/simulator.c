#include "bench/simulator.h"

#include "cli/bench/measure.h"
#include "layer/multiply.h"
#include "os/system.h"

#include <math.h>
#include <string.h>

/* What the scheduler's own work costs, as the number of cache lines that it must fetch from other
 * cores, one after another. */
enum {
    LINES_TO_START = 5, /* the announcement, the share, and the schedule's first fields */
    LINES_TO_JOIN = 2,
    LINES_FOR_A_NEW_JOB = 2, /* the job and its bundle; then the counters that it needs */
    LINES_IN_FLIGHT = 8      /* independent reads, as of other seats' cursors, overlap */
};

enum { MOST_JOBS = 4096 }; /* beyond these, counters share lines */

typedef enum { CLAIMING, PREFETCHING, RUNNING, COUNTING, FINISHING, GONE } activity;

typedef struct {
    worker self;
    claim current;
    double slowness;
    activity doing;
    double delay; /* still to pass before the activity goes on */
    double left;  /* of a task, in seconds with all the bandwidth that it wants */
    double wanted_bandwidth;
    double prefetched; /* bytes of the coming task */
    size_t published;  /* FINISHING: what becomes visible at its end */
} core;

typedef struct {
    simulation *results;
    job_schedule *schedule;
    double now, line;
    size_t count;
    core cores[MOST_MODELLED_CORES];

    /* Updates of one line take turns. These are the times from which each is free. */
    double seat_free[MOST_MODELLED_CORES], counter_free[MOST_JOBS];
} world;

/* This machine interrupts a thread for tens of microseconds now and then, which a model of 64 cores
 * would meet in every call. So a piece of work lasts the median of the latest times of its kind. */
static double typical_time(uint64_t kind, double measured)
{
    enum { KINDS = 1 << 14, SAMPLES = 9 };
    static struct {
        uint64_t kind;
        size_t count;
        double times[SAMPLES];
    } table[KINDS];
    const size_t place = kind * UINT64_C(0x9e3779b97f4a7c15) >> 50;
    double sorted[SAMPLES];

    table[place].count = table[place].kind == kind ? table[place].count : 0;
    table[place].kind = kind;
    table[place].times[table[place].count++ % SAMPLES] = measured;
    memcpy(sorted, table[place].times, sizeof sorted);
    return median(sorted, size_min(table[place].count, SAMPLES));
}

/* Tasks of one kind have the same code and the same cost. */
static uint64_t kind_of(const job *of, size_t count)
{
    return (uintptr_t)of->spec.type ^ (of->spec.item_cost * MOST_ROWS + count) << 12;
}

/* Queues for a contended cache line, and returns how long it takes to get it. */
static double take_turn(const world *state, double *free_from)
{
    *free_from = fmax(*free_from, state->now) + state->line;
    return *free_from - state->now;
}

/* Only the jobs that multiply have weights to prefetch. */
static double weight_bytes(task work)
{
    if (!work.job->spec.type->prefetch)
        return 0;

    const multiplication *how = work.job->spec.subject;
    const matrix *weights = how->weights;
    return (double)(work.count * row_bytes(weights->format, weights->is.columns) *
                    (how->gate ? 2 : 1));
}

static size_t segments_inspected(const job_schedule *schedule, const worker *before,
                                 const worker *after)
{
    const size_t nearby = after->own_stage == before->own_stage ? 0 : LINES_IN_FLIGHT;

    if (after->helped_stage == before->helped_stage)
        return nearby + after->segments_inspected - before->segments_inspected;
    /* A seat's cursors share a line, so no more lines are read than there are seats. */
    return schedule->nodes * schedule->seats;
}

/* As in cm_work, a core that must wait first asks for the weights that it will take next. */
static void prefetch_or_wait(const world *state, core *at)
{
    const task coming = at->self.coming.work;

    if (at->prefetched > 0 || !coming.job || !coming.job->spec.type->prefetch) {
        at->delay += state->line;
        return;
    }

    const double start = monotonic_seconds();
    coming.job->spec.type->prefetch(coming);
    at->left = typical_time(~kind_of(coming.job, coming.count), monotonic_seconds() - start) *
               at->slowness;
    at->prefetched = fmin(weight_bytes(coming), PREFETCHED_BYTES);
    at->wanted_bandwidth = at->prefetched / at->left;
    at->doing = PREFETCHING;
}

static void claim_and_run(world *state, core *at)
{
    const worker before = at->self;
    const job *last_job = at->current.work.job;
    const double start = monotonic_seconds();
    const claim_result result = cm_claim_task(state->schedule, &at->self, &at->current);
    const double claimed = monotonic_seconds();
    const size_t inspected = segments_inspected(state->schedule, &before, &at->self);

    at->delay = typical_time(result + 4 * inspected, claimed - start) * at->slowness +
                state->line * (double)inspected / LINES_IN_FLIGHT;
    if (result == MUST_WAIT)
        prefetch_or_wait(state, at);
    if (result == NOTHING_LEFT)
        at->doing = GONE;
    if (result != TASK_CLAIMED)
        return;

    const task work = at->current.work;
    const bool is_prefetched = work.job == before.coming.work.job &&
                               work.first == before.coming.work.first &&
                               work.count == before.coming.work.count;
    const double began = monotonic_seconds();
    work.job->spec.type->run(work, at->self.next, &at->self);
    at->left =
        typical_time(kind_of(work.job, work.count), monotonic_seconds() - began) * at->slowness;
    at->wanted_bandwidth = (weight_bytes(work) - (is_prefetched ? at->prefetched : 0)) / at->left;
    at->prefetched = 0;
    at->delay += take_turn(state, &state->seat_free[at->current.seat]) +
                 (work.job == last_job ? 0 : LINES_FOR_A_NEW_JOB * state->line);
    at->doing = RUNNING;
    state->results->tasks++;
}

/* A job's `finish` runs at once, but the others must not see its effects until its time is up. */
static void count_task(world *state, core *at)
{
    job *of = at->current.work.job;
    const bool finishes = of->spec.type->finish && of->left == at->current.work.count + 1;
    const size_t published = state->schedule->published;
    const double start = monotonic_seconds();

    cm_end_task(state->schedule, &at->self, &at->current);
    at->doing = finishes ? FINISHING : CLAIMING;
    if (finishes) {
        at->left = typical_time(kind_of(of, 0), monotonic_seconds() - start) * at->slowness;
        at->wanted_bandwidth = 0;
        at->published = state->schedule->published;
        state->schedule->published = published;
        of->left = 1;
    }
}

static void start_next_activity(world *state, core *at)
{
    job *of = at->current.work.job;

    switch (at->doing) {
    case CLAIMING: claim_and_run(state, at); break;
    case PREFETCHING: at->doing = CLAIMING; break;
    case RUNNING:
        if (!state->schedule->stages[at->current.stage].last)
            at->delay =
                take_turn(state, &state->counter_free[(of - state->schedule->jobs) % MOST_JOBS]);
        at->doing = COUNTING;
        break;
    case COUNTING: count_task(state, at); break;
    default:
        state->schedule->published = size_max(state->schedule->published, at->published);
        of->left = 0;
        at->doing = CLAIMING;
    }
}

static bool is_working(const core *at)
{
    return at->delay <= 0 && at->left > 0;
}

/* Moves the clock to the next moment at which some core ends an activity. If a socket's cores want
 * more bandwidth than it has, those that read weights slow down in proportion. */
static void advance(world *state)
{
    const double limit = state->results->machine.socket_bandwidth;
    double wanted[MOST_NODES] = {0}, pace[MOST_MODELLED_CORES], elapsed = INFINITY;

    for (const core *at = state->cores; at < state->cores + state->count; at++)
        wanted[at->self.node] += is_working(at) ? at->wanted_bandwidth : 0;
    for (size_t i = 0; i < state->count; i++) {
        const core *at = &state->cores[i];

        pace[i] = at->wanted_bandwidth > 0 ? fmin(1, limit / wanted[at->self.node]) : 1;
        if (at->doing != GONE || at->delay > 0)
            elapsed = fmin(elapsed, is_working(at) ? at->left / pace[i] : at->delay);
    }
    for (size_t i = 0; i < state->count; i++) {
        core *at = &state->cores[i];

        if (is_working(at)) {
            at->left = elapsed >= at->left / pace[i] ? 0 : at->left - elapsed * pace[i];
            state->results->busy_seconds += elapsed;
        } else {
            at->delay = fmax(at->delay - elapsed, 0);
        }
    }
    state->now += elapsed;
}

static bool start_due_activities(world *state)
{
    bool any_left = false;

    for (core *at = state->cores; at < state->cores + state->count; at++) {
        while (at->doing != GONE && at->delay <= 0 && at->left <= 0)
            start_next_activity(state, at);
        any_left |= at->doing != GONE || at->delay > 0;
    }
    return any_left;
}

void time_planning(void *user, job_schedule *schedule, size_t workers)
{
    simulation *results = user;

    (void)schedule, (void)workers;
    results->planning_seconds = monotonic_seconds() - results->call_began;
}

void simulate_schedule(void *user, job_schedule *schedule, size_t workers)
{
    static world state;
    simulation *results = user;
    const modelled_machine *machine = &results->machine;
    const double planning = results->planning_seconds;
    const size_t on_a_socket = divide_up(workers, schedule->nodes);

    /* Other cores begin once the caller has checked the arguments and planned. */
    state = (world){.results = results,
                    .schedule = schedule,
                    .now = planning,
                    .line = machine->line_seconds,
                    .count = workers};
    for (size_t i = 0; i < workers; i++)
        state.cores[i] = (core){
            .self = cm_take_seat(schedule, i, i / on_a_socket),
            .slowness = machine->has_slow_cores && i % on_a_socket >= on_a_socket * 3 / 4 ? 2 : 1,
            .delay = i ? LINES_TO_START * state.line : 0};
    results->busy_seconds = planning;
    results->tasks = 0;
    while (start_due_activities(&state))
        advance(&state);
    results->seconds = state.now + LINES_TO_JOIN * state.line;
}
