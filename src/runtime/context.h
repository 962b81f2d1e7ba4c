/* A context holds what is chosen once for many calls: the kernels, the executor and the log. It
 * doesn't change after it is created, so threads may share it. */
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
    /* Whether kernels of 16 lanes should take adjacent rows even for one token: see
     * kernel/walk.h. */
    bool prefers_adjacent_rows;
    cpumoe_options options; /* with the defaults filled in, and no `isa` */
    logger log;
    size_t nodes;      /* the NUMA nodes that each matrix's rows are divided between */
    thread_pool *pool; /* NULL if the host supplies the executor */
    topology machine;
    placed_matrices *placed; /* NULL unless $CPUMOE_NUMA is 1 and there are several nodes */

    /* For tests and the simulator: runs each schedule, in place of the executor. */
    void (*stand_in)(void *parallel_for_user, struct job_schedule *schedule, size_t workers);

    cpumoe_context_info info;
    char rung_reason[256], threads_reason[256], features[256], cpu[CPU_NAME_BYTES];
};

/* cpumoe_context_create, on a given machine. */
cpumoe_status cm_create_context(const cpumoe_options *options, const topology *machine,
                                cpumoe_context **context, cpumoe_error *error);

/* Makes `placed`, the record of the matrices that have been moved to their NUMA nodes. */
cpumoe_status cm_start_placing(cpumoe_context *context, cpumoe_error *error);

/* Spreads a matrix over the nodes, if the context has that record and the matrix isn't in it yet.
 * The matrix must have its strides filled in, or be absent. */
void cm_place_once(const cpumoe_context *context, const cpumoe_matrix *weights, size_t experts);
