/* The pool, which is the built-in executor. It starts threads of our own, and makes a crew of
 * them. */
#pragma once

#include "os/topology.h"
#include "pool/crew.h"

#include <cpumoe/cpumoe.h>

typedef struct thread_pool thread_pool;

/* The thread that calls the pool counts as one of the `threads`. With `nodes` above 1, the threads
 * are divided evenly between the machine's NUMA nodes, in order, and each is confined to its node's
 * CPUs. `machine` must outlive the pool. */
cpumoe_status cm_pool_create(size_t threads, size_t nodes, const topology *machine,
                             thread_pool **created, cpumoe_error *error);

/* Accepts NULL. */
void cm_pool_destroy(thread_pool *pool);

/* A cpumoe_parallel_for. Concurrent callers take turns. */
void cm_pool_run(void *user, size_t count, loop_body body, void *argument);

/* These two run a function in the background, on a pool of two threads that has one caller. The
 * first starts body(argument, 1) on the second thread and returns. The second waits for it. In the
 * child of a fork it returns false at once, as the function is running in the parent. */
void cm_pool_start(thread_pool *pool, loop_body body, void *argument);
bool cm_pool_wait(thread_pool *pool);
