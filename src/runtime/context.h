/* A context: the kernels, the executor and the log. Constant once created. */
#pragma once

#include "base/log.h"
#include "cpu/features.h"
#include "kernel/kernel.h"
#include "pool/pool.h"

enum { MOST_THREADS = 1024 };

struct cpumoe_context {
    kernel_table kernels;
    cpumoe_options options; /* with the defaults filled in, and no `isa` */
    logger log;
    size_t nodes; /* that the rows of each matrix are divided between */
    thread_pool *pool;
    topology machine;

    cpumoe_context_info info;
    char isa_reason[256], threads_reason[256], features[256], cpu[CPU_NAME_BYTES];
};

/* cpumoe_context_create, on a given machine. */
cpumoe_status cm_create_context(const cpumoe_options *options, const topology *machine,
                                cpumoe_context **context, cpumoe_error *error);
