/* Runs schedules on the context's executor.
 *
 * The executor is a parallel-for: the built-in pool, or one that the host supplies. A parallel
 * region is one call of it. A region can cost a host several microseconds, so each call of the
 * library makes one at most, even if it runs several schedules. */
#pragma once

#include "runtime/workspace.h"

/* How many workers are worth waking for work of this cost. */
size_t cm_workers_for(const cpumoe_workspace *workspace, size_t cost);

/* Divides the workers between the NUMA nodes to give a schedule its seats, and carves room for so
 * many jobs and stages. */
void cm_carve_schedule(job_schedule *schedule, carver *from, const cpumoe_workspace *workspace,
                       size_t workers, size_t jobs, size_t stages);

/* Runs a published schedule to its end, in the float mode of base/float_mode.h. The only error is
 * CPUMOE_CANCELLED. */
cpumoe_status cm_run_schedule(cpumoe_workspace *workspace, job_schedule *schedule, size_t workers,
                              cpumoe_error *error);

/* Makes and runs a schedule of one job, which calls run(subject, i, worker) for each i below
 * `count`. It uses the workspace's ONE_JOB_BUFFER. */
cpumoe_status cm_run_one_job(cpumoe_workspace *workspace, size_t workers, size_t count,
                             size_t cost_of_each,
                             void (*run)(const void *subject, size_t index, const worker *self),
                             const void *subject, cpumoe_error *error);

/* Calls `body`, which may run any number of schedules. Together they make one parallel region. */
cpumoe_status cm_in_one_region(cpumoe_workspace *workspace,
                               cpumoe_status (*body)(void *argument, cpumoe_error *error),
                               void *argument, cpumoe_error *error);

typedef cpumoe_status (*slice_runner)(void *argument, size_t first_token, size_t tokens,
                                      cpumoe_error *error);

/* Cuts a batch into slices of `most` tokens, and calls `run` for each in turn, all in one region.
 * No slice is larger than the first, so only the first can run out of memory, and then nothing has
 * been written. */
cpumoe_status cm_run_slices(cpumoe_workspace *workspace, size_t tokens, size_t most,
                            slice_runner run, void *argument, cpumoe_error *error);
