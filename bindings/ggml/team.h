/* The host's threads as the library's executor.
 *
 * They all enter each of our nodes. The first makes the library's call, and the others serve its
 * rounds of tasks until it dismisses them. The host's own barrier then follows the node. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>

/* One for each node, zeroed before the graph runs. */
typedef struct {
    atomic_int rounds; /* posted so far, or -1 once the team is dismissed */
    atomic_int busy;   /* the other threads that have not finished this round */
    int threads;       /* set by the first thread */
    void (*task)(void *argument, size_t index);
    void *argument;
    size_t tasks;
} team;

/* For the first thread. */
void run_on_team(team *self, size_t tasks, void (*task)(void *argument, size_t index),
                 void *argument);
void dismiss_team(team *self);

/* For the others. Returns once the team is dismissed. */
void serve_team(team *self, int thread);
