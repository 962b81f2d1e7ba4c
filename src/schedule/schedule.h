/* How the work of one call is shared between threads. Nothing here knows of experts or matrices.
 *
 * A schedule is data: a list of stages, each a list of jobs. A job is so many like items, such as
 * the rows of a matrix, and names the earlier jobs that it needs. There is no barrier between
 * stages. Each stage is laid out on a line by cost, and that line is cut into equal runs:
 *
 *                 seat 0        seat 1        seat 2        seat 3
 *              |-------------|-------------|-------------|-------------|
 *     stage 0  [ job 0             ][ job 1   ][ job 2                 ]
 *     stage 1  [ job 3    ][ job 4                    ][ job 5         ]   job 3 needs job 0
 *
 * A worker takes a seat, and claims tasks from the front of that seat's run in one stage after
 * another, so it streams through memory in order. A task is a range of one job's items. When the
 * worker's next job isn't ready, or it has no more, it claims from other seats' runs.
 *
 * No task is claimed before it is ready. So a worker waits only for tasks that others are running,
 * and any one worker can finish the schedule alone.
 *
 * With several NUMA nodes, each has its own seats, and an equal share of every job's items. */
#pragma once

#include "base/compiler.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Costs are in multiply-adds, or work that takes as long. A core does about this many in a
 * microsecond. */
enum { COST_OF_A_MICROSECOND = 1 << 17 };

typedef struct job job;
typedef struct worker worker;

typedef struct {
    job *job; /* NULL for no task */
    size_t first, count;
} task;

typedef struct {
    /* `next` is the task that this worker will most likely run afterwards. */
    void (*run)(task now, task next, const worker *self);

    /* Optional. Runs once, after the job's last task and before any job that needs it. */
    void (*finish)(const job *done, const worker *self);

    /* Optional. Asks for a task's memory, while its worker has to wait. */
    void (*prefetch)(task coming);
} job_type;

typedef struct {
    uint32_t first, end;
} job_range;

/* What is to be done. `subject` and `part` are for the type's functions. */
typedef struct {
    const job_type *type;
    void *subject;
    const void *part;
    uint32_t items;
    uint32_t unit, most; /* a task has whole units of items, and no more items than `most` */
    uint64_t item_cost;
    job_range needs[2];
} job_spec;

struct job {
    _Alignas(CACHE_LINE) job_spec spec;
    _Alignas(CACHE_LINE) uint32_t node_items; /* each node's share */
    uint64_t start, end;                      /* on its stage's line */
    _Alignas(CACHE_LINE) atomic_size_t left;  /* items not yet done, and 1 more for `finish` */
};

typedef struct {
    job_range jobs;
    uint32_t segments; /* for each node */
    bool last;
    atomic_bool drained; /* all of it has been claimed */
    uint64_t cost, segment_cost;
    uint64_t later_cost; /* of a seat's runs in the stages after this one */
} stage;

typedef struct job_schedule {
    size_t nodes, seats; /* seats on each node */
    job *jobs;
    stage *stages;

    /* A row for each seat: whether it is taken, then how much of each of its runs is claimed. */
    _Atomic uint64_t *cursors;
    size_t cursor_stride;

    bool (*cancelled)(void *user);
    void *cancelled_user;

    _Alignas(CACHE_LINE) atomic_size_t published; /* stages that workers may see */
    atomic_bool stopped;                          /* by a cancellation */
    atomic_bool drained;                          /* every task has been claimed */

    _Alignas(CACHE_LINE) size_t stage_count, job_count; /* so far */
} job_schedule;

/* ---- Making a schedule ---- */

static inline size_t cursor_stride_for(size_t stages)
{
    const size_t in_a_line = CACHE_LINE / sizeof(uint64_t);
    return (stages + in_a_line) / in_a_line * in_a_line;
}

/* Empties a schedule whose other fields are set. */
void cm_begin_schedule(job_schedule *schedule);

/* Adds a job to the stage being made, and returns the range that holds it alone. */
job_range cm_add_job(job_schedule *schedule, const job_spec *spec);

/* Ends the stage being made, and returns its jobs. A stage with none is left out. */
job_range cm_end_stage(job_schedule *schedule);

/* Lets workers see the stages made so far, of which at least one must be new. Unless the schedule
 * is `complete`, the `finish` of one of its jobs must add the rest, and call this again. */
void cm_publish_stages(job_schedule *schedule, bool complete);

/* ---- Running it ---- */

/* A task, and the change to a cursor that claims it. */
typedef struct {
    task work;
    size_t stage, seat;
    uint64_t from, to;
} claim;

/* One thread's place in a schedule. */
struct worker {
    size_t index; /* among the executor's tasks */
    size_t node, seat;
    size_t own_stage;          /* its runs in earlier stages are all claimed */
    size_t helped_stage;       /* and so are everybody's, before this one */
    size_t segments_inspected; /* in that stage */
    const job *known_ready;
    bool is_alone; /* among vacant seats */
    claim coming;  /* what it would claim next */
    task next;     /* and the task that would make, once vacant runs are joined to it */
};

/* `node` is where the thread runs. */
worker cm_take_seat(job_schedule *schedule, size_t index, size_t node);

typedef enum { TASK_CLAIMED, MUST_WAIT, NOTHING_LEFT } claim_result;

/* Never blocks. After TASK_CLAIMED, run the task and call cm_end_task. */
claim_result cm_claim_task(job_schedule *schedule, worker *self, claim *claimed);

void cm_end_task(job_schedule *schedule, const worker *self, const claim *done);

/* Claims and runs tasks until none is left, or the schedule is cancelled. */
void cm_work(job_schedule *schedule, size_t index, size_t node);
