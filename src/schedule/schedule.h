/* The scheduler, which shares the work of one call between threads. It knows nothing of experts or
 * matrices.
 *
 * A schedule is a list of stages, and a stage is a list of jobs. A job is a number of items that
 * all cost the same, such as the rows of a matrix. It names the earlier jobs that must end before
 * it can start. That is the only order there is: no barrier stands between stages.
 *
 * To divide a stage, its jobs are laid end to end on a line, each as long as its cost. The line is
 * cut into equal segments, one for each seat:
 *
 *                 seat 0        seat 1        seat 2        seat 3
 *              |-------------|-------------|-------------|-------------|
 *     stage 0  [ job 0             ][ job 1   ][ job 2                 ]
 *     stage 1  [ job 3    ][ job 4                    ][ job 5         ]   job 3 needs job 0
 *
 * A worker is a thread that has come to work on the schedule. It takes a seat, and goes through
 * that seat's segment of one stage after another, so it streams through memory in order. It claims
 * a task at a time, which is a range of one job's items, by moving the segment's cursor:
 *
 *     a segment  |== claimed ==|-- next task --|---------- the rest ----------|
 *                              ^ the cursor
 *
 * Any worker may move any cursor. One whose next job isn't ready, or whose own segments are used
 * up, claims from the other seats.
 *
 * No task is claimed before it is ready. So a worker waits only for tasks that others are running,
 * never for a thread to arrive, and any one worker can finish the schedule alone.
 *
 * With several NUMA nodes, each node has its own seats and its own copy of the line, which holds an
 * equal share of every job's items. */
#pragma once

#include "base/compiler.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Costs are counted in multiply-adds, or in other work that takes as long. A core does about this
 * many in a microsecond. */
enum { COST_OF_A_MICROSECOND = 1 << 17 };

typedef struct job job;
typedef struct worker worker;

/* The items from `first` to just before `first + count` of one job. */
typedef struct {
    job *job; /* NULL for no task */
    size_t first, count;
} task;

/* The code of a kind of job. */
typedef struct {
    /* Does the task `now`. `next` is the one that this worker will most likely run afterwards, so
     * its memory is worth prefetching. It may be no task. */
    void (*run)(task now, task next, const worker *self);

    /* Optional. Runs once, on the worker that ends the job's last task, and before any job that
     * needs this one can start. */
    void (*finish)(const job *done, const worker *self);

    /* Optional. Prefetches the memory of a task that a worker is waiting to claim. */
    void (*prefetch)(task coming);
} job_type;

/* The jobs from index `first` to just before `end` of a schedule. */
typedef struct {
    uint32_t first, end;
} job_range;

/* A job as its maker describes it to cm_add_job. */
typedef struct {
    const job_type *type;
    void *subject;    /* for the type's functions: what to do, such as a multiplication */
    const void *part; /* and what to do it for, such as a bundle of routes */
    uint32_t items;
    uint32_t unit; /* tasks are cut at multiples of this many items */
    uint32_t most; /* items in a task */
    uint64_t item_cost;
    job_range needs[2]; /* the jobs that must end before this one starts */
} job_spec;

/* A job in a schedule. Workers write only to `left`, so it has a cache line of its own. */
struct job {
    _Alignas(CACHE_LINE) job_spec spec;
    _Alignas(CACHE_LINE) uint32_t node_items; /* how many of the items each node gets */
    uint64_t start, end;                      /* where it lies on its stage's line */
    _Alignas(CACHE_LINE) atomic_size_t left;  /* items not yet done, plus 1 for a `finish` */
};

typedef struct {
    job_range jobs;
    uint32_t segments; /* on each node. A cheap stage has fewer than there are seats */
    bool last;         /* no stage will follow */
    atomic_bool all_claimed;
    uint64_t cost; /* the length of its line */
    uint64_t segment_cost;
    uint64_t later_cost; /* of one seat's segments in the stages after this one */
} stage;

typedef struct job_schedule {
    size_t nodes, seats; /* `seats` is for each node */
    job *jobs;
    stage *stages;

    /* A row for each seat, `cursor_stride` entries apart. The first entry says whether a worker has
     * taken the seat. Then comes a cursor for each stage, which is how much of the segment's cost
     * has been claimed. */
    _Atomic uint64_t *cursors;
    size_t cursor_stride;

    /* As in cpumoe_options. */
    bool (*cancelled)(void *user);
    void *cancelled_user;

    _Alignas(CACHE_LINE) atomic_size_t published; /* how many stages the workers may see */
    atomic_bool stopped;                          /* by a cancellation */
    atomic_bool all_claimed;

    _Alignas(CACHE_LINE) size_t stage_count, job_count; /* made so far */
} job_schedule;

/* ---- Making a schedule ---- */

/* The entries in a seat's row of cursors. Rows are whole cache lines, so that seats share none. */
static inline size_t cursor_stride_for(size_t stages)
{
    const size_t in_a_line = CACHE_LINE / sizeof(uint64_t);
    return (stages + in_a_line) / in_a_line * in_a_line;
}

/* Empties a schedule. Its seats and its memory must be set, as cm_carve_schedule does. */
void cm_begin_schedule(job_schedule *schedule);

/* Adds a job to the stage being made, and returns the range that holds it alone. */
job_range cm_add_job(job_schedule *schedule, const job_spec *spec);

/* Ends the stage being made, and returns its jobs. A stage with none is left out. */
job_range cm_end_stage(job_schedule *schedule);

/* Lets workers see the stages made so far, of which at least one must be new.
 *
 * A schedule can grow while it runs, as when the experts' jobs depend on what the router chooses.
 * Pass `complete` false for that. The `finish` of one of the published jobs must then add the other
 * stages, and call this again. */
void cm_publish_stages(job_schedule *schedule, bool complete);

/* ---- Running it ---- */

/* A task, and the move of a cursor that claims it: that of this stage and seat, `from` one value
 * `to` another. */
typedef struct {
    task work;
    size_t stage, seat;
    uint64_t from, to;
} claim;

/* What one worker knows of its way through a schedule. No other thread reads it. */
struct worker {
    size_t index; /* the one that the executor gave it, which selects its scratch memory */
    size_t node, seat;

    /* Where its search for a task goes on. */
    size_t own_stage;          /* its own segments of earlier stages are all claimed */
    size_t helped_stage;       /* every seat's segments of earlier stages are all claimed */
    size_t segments_inspected; /* in `helped_stage`, and found to be used up */
    const job *known_ready;    /* the last job that it found ready, to save looking again */

    /* What it expects to do next. */
    bool is_alone; /* it is claiming from vacant seats, and nobody competes for them */
    claim coming;  /* the claim that it expects to make */
    task next;     /* that claim's task, and any vacant segments that would be joined to it */
};

/* Makes a worker of the calling thread. `index` is the executor's, and `node` is the NUMA node that
 * the thread is on. */
worker cm_take_seat(job_schedule *schedule, size_t index, size_t node);

typedef enum { TASK_CLAIMED, MUST_WAIT, NOTHING_LEFT } claim_result;

/* Tries to claim a task, and never blocks. After TASK_CLAIMED, run the task and call cm_end_task.
 * After MUST_WAIT, try again: there is work left, but it isn't ready. */
claim_result cm_claim_task(job_schedule *schedule, worker *self, claim *claimed);

/* Counts the task as done. If it was its job's last, this runs the job's `finish`. */
void cm_end_task(job_schedule *schedule, const worker *self, const claim *done);

/* A worker's whole life: takes a seat, and then claims and runs tasks until none is left or the
 * schedule is cancelled. */
void cm_work(job_schedule *schedule, size_t index, size_t node);
