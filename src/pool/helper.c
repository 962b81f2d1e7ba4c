#include "pool/helper.h"

#include "base/error.h"
#include "os/system.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* Long enough to bridge the stages of a layer, short enough to leave the cores to the host. */
static const double spin_seconds = 100e-6;

enum { IDLE = 1, POSTED = 2, RUNNING = 4, STOPPING = 8 };

struct helper {
    atomic_int state;
    atomic_int sleepers;
    atomic_int owners_cpu; /* at its last post */
    void (*call)(void *argument, size_t index);
    void *argument;
    size_t index;

    pthread_mutex_t mutex;
    pthread_cond_t changed;
    pthread_t thread;
    const cpu_mask *cpus;
    unsigned fork_count;
};

static void set_state(helper *self, int state)
{
    /* Both atomics are sequentially consistent: either we see the sleeper, or it sees the state. */
    self->state = state;
    if (self->sleepers) {
        pthread_mutex_lock(&self->mutex);
        pthread_cond_broadcast(&self->changed);
        pthread_mutex_unlock(&self->mutex);
    }
}

static bool spin_for_state(helper *self, int wanted)
{
    double deadline = 0;

    for (;;) {
        for (int i = 0; i < 64; i++) {
            if (self->state & wanted)
                return true;
            pause_in_spin();
        }
        double now = monotonic_seconds();
        if (deadline == 0)
            deadline = now + spin_seconds;
        else if (now > deadline)
            return false;
    }
}

/* May return early. */
static void wait_for_state(helper *self, int wanted)
{
    if (spin_for_state(self, wanted))
        return;
    pthread_mutex_lock(&self->mutex);
    self->sleepers++;
    /* A post that was recalled before we woke must not send us back to sleep: more are coming. */
    if (!(self->state & wanted))
        pthread_cond_wait(&self->changed, &self->mutex);
    self->sleepers--;
    pthread_mutex_unlock(&self->mutex);
}

static bool leave_posted(helper *self, int state)
{
    int expected = POSTED;
    return atomic_compare_exchange_strong(&self->state, &expected, state);
}

static void *serve(void *argument)
{
    helper *self = argument;

    if (self->cpus)
        cm_confine_thread(self->cpus);
    while (self->state != STOPPING) {
        wait_for_state(self, POSTED | STOPPING);
        /* In a virtual machine, Linux often wakes a thread on its waker's CPU and leaves it there.
         */
        if (cm_current_cpu() == self->owners_cpu)
            cm_leave_cpu(self->owners_cpu);
        if (leave_posted(self, RUNNING)) {
            self->call(self->argument, self->index);
            set_state(self, IDLE);
        }
    }
    return NULL;
}

/* The host's asynchronous signals are not for our threads, which inherit the mask set here. */
static int create_thread(helper *self)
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

static void destroy(helper *self)
{
    pthread_cond_destroy(&self->changed);
    pthread_mutex_destroy(&self->mutex);
    free(self);
}

cpumoe_status cm_helper_start(const cpu_mask *cpus, helper **started, cpumoe_error *error)
{
    /* The padding keeps the next helper's state off this one's cache lines. */
    helper *self = calloc(1, sizeof *self + CACHE_LINE);
    if (!self)
        return FAIL(error, CPUMOE_OUT_OF_MEMORY, "no memory for a thread");

    self->state = IDLE;
    self->owners_cpu = -1;
    self->cpus = cpus;
    self->fork_count = cm_fork_count();
    pthread_mutex_init(&self->mutex, NULL);
    pthread_cond_init(&self->changed, NULL);

    int problem = create_thread(self);
    if (problem) {
        destroy(self);
        return FAIL(error, CPUMOE_SYSTEM_ERROR, "can't start a thread: %s", strerror(problem));
    }
    *started = self;
    return CPUMOE_OK;
}

void cm_helper_stop(helper *self)
{
    if (self && cm_helper_alive(self)) {
        set_state(self, STOPPING);
        pthread_join(self->thread, NULL);
        destroy(self);
    } else {
        free(self);
    }
}

bool cm_helper_alive(const helper *self)
{
    return self->fork_count == cm_fork_count();
}

void cm_helper_post(helper *self, void (*call)(void *argument, size_t index), void *argument,
                    size_t index)
{
    self->call = call;
    self->argument = argument;
    self->index = index;
    atomic_store_explicit(&self->owners_cpu, cm_current_cpu(), memory_order_relaxed);
    set_state(self, POSTED);
}

bool cm_helper_recall(helper *self)
{
    return leave_posted(self, IDLE);
}

void cm_helper_await(helper *self)
{
    while (self->state != IDLE)
        wait_for_state(self, IDLE);
}
