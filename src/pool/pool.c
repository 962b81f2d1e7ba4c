#include "pool/pool.h"

#include "base/error.h"
#include "base/sizes.h"
#include "os/system.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    thread_pool *pool;
    pthread_t thread;
} pool_thread;

struct thread_pool {
    crew crew;
    void *allocation;
    pthread_mutex_t turn;       /* held by the caller that leads the crew */
    atomic_uint working_since;  /* the fork count at which the threads were started */
    atomic_uint repair_claimed; /* the one at which some thread set out to start them again */
    const topology *machine;
    size_t nodes;
    size_t started;        /* threads, the caller included */
    pool_thread threads[]; /* the first stands for the caller. The crew's members follow */
};

static void *serve(void *argument)
{
    const pool_thread *self = argument;
    thread_pool *pool = self->pool;
    const size_t member = (size_t)(self - pool->threads);

    /* A thread inherits its creator's CPUs, which OpenMP may have narrowed to one. */
    if (pool->nodes > 1)
        cm_confine_thread(&pool->machine->nodes[member * pool->nodes / pool->crew.size].cpus);
    else if (pool->machine->caller_is_pinned)
        cm_confine_thread(&pool->machine->allowed);
    cm_serve(&pool->crew, member, true);
    return NULL;
}

/* A signal that is sent to the process should reach one of the host's threads, not ours. So a new
 * thread inherits a mask that blocks all signals but faults and the profiler's. */
static int create_thread(pool_thread *self)
{
#if defined(_WIN32)
    return pthread_create(&self->thread, NULL, serve, self);
#else
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGPROF};
    sigset_t blocked, callers;

    sigfillset(&blocked);
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &callers);
    int problem = pthread_create(&self->thread, NULL, serve, self);
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    return problem;
#endif
}

static cpumoe_status start_threads(thread_pool *pool, size_t threads, cpumoe_error *error)
{
    pthread_mutex_init(&pool->turn, NULL);
    cm_form_crew(&pool->crew, align_to_line(pool->threads + threads), threads);
    for (pool->started = 1; pool->started < threads; pool->started++) {
        pool->threads[pool->started].pool = pool;

        const int problem = create_thread(&pool->threads[pool->started]);
        if (problem)
            return FAIL(error, CPUMOE_SYSTEM_ERROR, "can't start a thread: %s", strerror(problem));
    }
    return CPUMOE_OK;
}

cpumoe_status cm_pool_create(size_t threads, size_t nodes, const topology *machine,
                             thread_pool **created, cpumoe_error *error)
{
    void *allocation = calloc(1, sizeof(thread_pool) + (size_t)2 * CACHE_LINE +
                                     threads * (sizeof(pool_thread) + sizeof(crew_member)));
    if (!allocation)
        return FAIL(error, CPUMOE_OUT_OF_MEMORY, "no memory for a pool of %zu threads", threads);

    thread_pool *pool = align_to_line(allocation);
    pool->allocation = allocation;
    pool->working_since = pool->repair_claimed = cm_fork_count();
    pool->machine = machine;
    pool->nodes = nodes;

    const cpumoe_status status = start_threads(pool, threads, error);
    if (status == CPUMOE_OK)
        *created = pool;
    else
        cm_pool_destroy(pool);
    return status;
}

static bool has_its_threads(const thread_pool *pool)
{
    return pool->working_since == cm_fork_count();
}

void cm_pool_destroy(thread_pool *pool)
{
    if (!pool)
        return;
    if (has_its_threads(pool)) {
        cm_dismiss_crew(&pool->crew);
        for (size_t i = 1; i < pool->started; i++)
            pthread_join(pool->threads[i].thread, NULL);
        pthread_mutex_destroy(&pool->turn);
    }
    free(pool->allocation);
}

/* Starts the threads again if this process is the child of a fork, which has none of them. The
 * mutex is made anew too, as a thread that is gone may have held it. One caller does this while any
 * others wait. */
static void repair_after_fork(thread_pool *pool)
{
    const unsigned forks = cm_fork_count();

    if (pool->working_since == forks)
        return;
    if (atomic_exchange(&pool->repair_claimed, forks) != forks) {
        /* If a thread doesn't start, the crew's leader does its share. */
        (void)start_threads(pool, pool->crew.size, NULL);
        pool->working_since = forks;
    }
    while (pool->working_since != forks)
        sched_yield();
}

void cm_pool_run(void *user, size_t count, loop_body body, void *argument)
{
    thread_pool *pool = user;

    repair_after_fork(pool);
    pthread_mutex_lock(&pool->turn);
    cm_run_on_crew(&pool->crew, count, body, argument);
    pthread_mutex_unlock(&pool->turn);
}

void cm_pool_start(thread_pool *pool, loop_body body, void *argument)
{
    repair_after_fork(pool);
    cm_announce_loop(&pool->crew, 2, body, argument);
}

bool cm_pool_wait(thread_pool *pool)
{
    if (!has_its_threads(pool))
        return false;
    cm_join_loop(&pool->crew);
    return true;
}
