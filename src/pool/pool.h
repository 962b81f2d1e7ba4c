/* The built-in executor: a crew of our own threads. */
#pragma once

#include "os/topology.h"
#include "pool/crew.h"

#include <cpumoe/cpumoe.h>

typedef struct thread_pool thread_pool;

/* The pool's caller is one of the `threads`. With `nodes` above 1, equal runs of threads are
 * confined to the machine's nodes, in order. `machine` must outlive the pool. */
cpumoe_status cm_pool_create(size_t threads, size_t nodes, const topology *machine,
                             thread_pool **created, cpumoe_error *error);

/* Accepts NULL. */
void cm_pool_destroy(thread_pool *pool);

/* A cpumoe_parallel_for. Concurrent callers take turns. */
void cm_pool_run(void *user, size_t count, loop_body body, void *argument);

/* For a pool with one caller: starts body(argument, 1) on the second thread, and waits for it. The
 * wait returns false in the child of a fork, as the call then runs in the parent. */
void cm_pool_start(thread_pool *pool, loop_body body, void *argument);
bool cm_pool_wait(thread_pool *pool);
