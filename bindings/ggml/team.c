#include "bindings/ggml/team.h"

#include "os/system.h"

#include <sched.h>

enum { DISMISSED = -1 };

/* A wait is usually a few microseconds. A longer one may be for a thread that has no core. */
static void wait_a_moment(unsigned *waited)
{
    enum { SPINS = 1 << 12 };

    if (++*waited < SPINS)
        pause_in_spin();
    else
        sched_yield();
}

/* A thread always gets the same indices, and so the same rows of a matrix from token to token. */
static void run_share(const team *self, int thread)
{
    for (size_t i = (size_t)thread; i < self->count; i += (size_t)self->threads)
        self->body(self->argument, i);
}

void run_on_team(team *self, size_t count, void (*body)(void *argument, size_t index),
                 void *argument)
{
    self->body = body;
    self->argument = argument;
    self->count = count;
    atomic_store_explicit(&self->busy, self->threads - 1, memory_order_relaxed);
    atomic_fetch_add_explicit(&self->rounds, 1, memory_order_release);
    run_share(self, 0);
    for (unsigned waited = 0; atomic_load_explicit(&self->busy, memory_order_acquire);)
        wait_a_moment(&waited);
}

void dismiss_team(team *self)
{
    atomic_store_explicit(&self->rounds, DISMISSED, memory_order_release);
}

void serve_team(team *self, int thread)
{
    for (int served = 0;; served++) {
        int rounds;
        unsigned waited = 0;

        while ((rounds = atomic_load_explicit(&self->rounds, memory_order_acquire)) == served)
            wait_a_moment(&waited);
        if (rounds == DISMISSED)
            return;
        run_share(self, thread);
        atomic_fetch_sub_explicit(&self->busy, 1, memory_order_release);
    }
}
