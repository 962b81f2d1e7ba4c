/* A crew is a leader and some other threads, its members, that run parallel loops together. It
 * doesn't start the threads: they may be the pool's or a host's.
 *
 * The leader announces a loop with a single store, which every member watches. Each member has a
 * fixed share of the loop's indices, and claims it on a cache line of its own. When the leader has
 * done its own share, it takes over any that is still unclaimed. So it never waits for a thread
 * that is asleep or has lost its core. */
#pragma once

#include "base/compiler.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef void (*loop_body)(void *argument, size_t index);

/* Where threads sleep once they have spun for long enough. */
typedef struct {
    atomic_uint wakeups; /* so far. This is the word that they sleep on */
    atomic_uint sleepers;
} wait_queue;

typedef struct {
    /* 2n once its share of loop number n is claimed, and 2n + 1 once that is done. */
    _Alignas(CACHE_LINE) _Atomic uint64_t progress;
} crew_member;

typedef struct {
    /* The latest loop: its number in the high bits, and its count of indices in the low 16. */
    _Alignas(CACHE_LINE) _Atomic uint64_t announced;
    loop_body body;
    void *argument;
    atomic_int leaders_cpu;
    crew_member *members; /* the first stands for the leader */
    size_t size;
    _Alignas(CACHE_LINE) wait_queue loop_announced, share_done;
} crew;

/* `size` includes the leader, and `members` has room for that many. */
void cm_form_crew(crew *self, crew_member *members, size_t size);

/* Makes the calling thread member number `member`, from 1 up, until the crew is dismissed. With
 * `may_move`, the thread moves to another CPU whenever it finds itself on the leader's. */
void cm_serve(crew *self, size_t member, bool may_move);

/* ---- For the leader ---- */

/* Has the members start on body(argument, i) for each i below `count`, which is at most 65535.
 * Member m's share is the indices m, m + size and so on. Share 0 is left to the caller. */
void cm_announce_loop(crew *self, size_t count, loop_body body, void *argument);

/* Returns when every share but the leader's is done. Runs those that nobody has claimed. */
void cm_join_loop(crew *self);

/* A cpumoe_parallel_for: both of the above, and the leader's own share between them. */
void cm_run_on_crew(void *self, size_t count, loop_body body, void *argument);

void cm_dismiss_crew(crew *self);
