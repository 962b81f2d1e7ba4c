/* A team is the host's threads inside one of our custom nodes, serving as the library's executor.
 *
 * The first thread makes the library's call. Each parallel loop that the call asks for is a round,
 * which the others wait for and take part in, until the first dismisses them. The host's own
 * barrier then follows the node.
 *
 * This is simpler than the library's crew (pool/crew.h), because ggml sends every thread into the
 * node and would only spin at its barrier otherwise. So nobody sleeps, nobody takes over another's
 * share, and a team needs no memory for each thread. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>

/* One for each node, zeroed before the graph runs. */
typedef struct {
    atomic_int rounds; /* posted so far, or -1 once the team is dismissed */
    atomic_int busy;   /* the other threads that have not finished this round */
    int threads;       /* set by the first thread */
    void (*body)(void *argument, size_t index);
    void *argument;
    size_t count;
} team;

/* For the first thread. A round calls body(argument, i) for each i below `count`. */
void run_on_team(team *self, size_t count, void (*body)(void *argument, size_t index),
                 void *argument);
void dismiss_team(team *self);

/* For the others. Returns once the team is dismissed. */
void serve_team(team *self, int thread);
