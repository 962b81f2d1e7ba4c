/* A context: the kernels, the executor and the log. Constant once created. */
#pragma once

#include "base/log.h"
#include "cpu/features.h"
#include "kernel/kernel.h"
#include "pool/pool.h"

enum { MOST_THREADS = 1024 };

struct job_schedule;
typedef struct placed_matrices placed_matrices;

struct cpumoe_context {
    kernel_table kernels;
    bool prefers_adjacent_rows; /* in kernels of 16 lanes, even for one token: see kernel/streams.h
                                 */
    cpumoe_options options;     /* with the defaults filled in, and no `isa` */
    logger log;
    size_t nodes; /* that the rows of each matrix are divided between */
    thread_pool *pool;
    topology machine;
    placed_matrices *placed; /* with $CPUMOE_NUMA=1 on several nodes */

    /* For tests and the simulator: runs each schedule, in place of the executor. */
    void (*stand_in)(void *parallel_for_user, struct job_schedule *schedule, size_t workers);

    cpumoe_context_info info;
    char rung_reason[256], threads_reason[256], features[256], cpu[CPU_NAME_BYTES];
};

/* cpumoe_context_create, on a given machine. */
cpumoe_status cm_create_context(const cpumoe_options *options, const topology *machine,
                                cpumoe_context **context, cpumoe_error *error);

/* For $CPUMOE_NUMA=1. The first sets `placed`. The second spreads a matrix over the nodes unless it
 * has been seen before; the matrix has its strides filled in, or is absent. */
cpumoe_status cm_start_placing(cpumoe_context *context, cpumoe_error *error);
void cm_place_once(const cpumoe_context *context, const cpumoe_matrix *weights, size_t experts);
