/* The built-in executor. */
#pragma once

#include "os/topology.h"

#include <cpumoe/cpumoe.h>

typedef struct thread_pool thread_pool;

/* The caller of cm_pool_run is one of the `threads`. No more are started than the machine has
 * CPUs, as they could only get in each other's way. With `nodes` above 1, equal runs of threads
 * are confined to the machine's nodes, in order. `machine` must outlive the pool. */
cpumoe_status cm_pool_create(size_t threads, size_t nodes, const topology *machine,
                             thread_pool **created, cpumoe_error *error);

/* Accepts NULL. */
void cm_pool_destroy(thread_pool *pool);

/* A cpumoe_parallel_for. Concurrent callers take turns. */
void cm_pool_run(void *user, size_t count, void (*task)(void *argument, size_t index),
                 void *argument);
