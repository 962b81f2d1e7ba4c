#include "pool/pool.h"

#include "base/error.h"
#include "base/sizes.h"
#include "os/system.h"
#include "pool/helper.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

struct thread_pool {
    pthread_mutex_t turn;
    atomic_uint working_since, repair_claimed; /* fork counts */
    const topology *machine;
    size_t nodes;
    size_t threads;
    helper *helpers[]; /* [threads]; the first stands for the caller and is NULL */
};

typedef struct {
    void (*task)(void *argument, size_t index);
    void *argument;
    size_t count, threads;
} loop;

static cpumoe_status start_helpers(thread_pool *pool, cpumoe_error *error)
{
    for (size_t i = 1; i < pool->threads; i++) {
        const numa_node *node = &pool->machine->nodes[i * pool->nodes / pool->threads];
        TRY(cm_helper_start(pool->nodes > 1 ? &node->cpus : NULL, &pool->helpers[i], error));
    }
    return CPUMOE_OK;
}

static void stop_helpers(thread_pool *pool)
{
    for (size_t i = 1; i < pool->threads; i++) {
        cm_helper_stop(pool->helpers[i]);
        pool->helpers[i] = NULL;
    }
}

cpumoe_status cm_pool_create(size_t threads, size_t nodes, const topology *machine,
                             thread_pool **created, cpumoe_error *error)
{
    threads = size_min(threads, size_max(machine->cpus, 1));

    thread_pool *pool = calloc(1, sizeof *pool + threads * sizeof(helper *));
    if (!pool)
        return FAIL(error, CPUMOE_OUT_OF_MEMORY, "no memory for a pool of %zu threads", threads);
    pthread_mutex_init(&pool->turn, NULL);
    pool->working_since = pool->repair_claimed = cm_fork_count();
    pool->machine = machine;
    pool->nodes = nodes;
    pool->threads = threads;

    cpumoe_status status = start_helpers(pool, error);
    if (status == CPUMOE_OK)
        *created = pool;
    else
        cm_pool_destroy(pool);
    return status;
}

void cm_pool_destroy(thread_pool *pool)
{
    if (!pool)
        return;
    stop_helpers(pool);
    if (pool->working_since == cm_fork_count())
        pthread_mutex_destroy(&pool->turn);
    free(pool);
}

/* The child of a fork has none of our threads, and one of them may have held the mutex. */
static void repair_after_fork(thread_pool *pool)
{
    const unsigned forks = cm_fork_count();

    if (pool->working_since == forks)
        return;
    if (atomic_exchange(&pool->repair_claimed, forks) != forks) {
        pthread_mutex_init(&pool->turn, NULL);
        stop_helpers(pool);
        (void)start_helpers(pool, NULL); /* the caller stands in for any that don't start */
        pool->working_since = forks;
    }
    while (pool->working_since != forks)
        sched_yield();
}

static void run_share(void *argument, size_t thread)
{
    const loop *work = argument;

    for (size_t i = thread; i < work->count; i += work->threads)
        work->task(work->argument, i);
}

void cm_pool_run(void *user, size_t count, void (*task)(void *argument, size_t index),
                 void *argument)
{
    thread_pool *pool = user;
    loop work = {task, argument, count, size_min(count, pool->threads)};

    repair_after_fork(pool);
    pthread_mutex_lock(&pool->turn);
    for (size_t i = 1; i < work.threads; i++)
        if (pool->helpers[i])
            cm_helper_post(pool->helpers[i], run_share, &work, i);
    run_share(&work, 0);
    /* A thread that is asleep or has lost its core is not waited for. */
    for (size_t i = 1; i < work.threads; i++) {
        if (!pool->helpers[i] || cm_helper_recall(pool->helpers[i]))
            run_share(&work, i);
        else
            cm_helper_await(pool->helpers[i]);
    }
    pthread_mutex_unlock(&pool->turn);
}
