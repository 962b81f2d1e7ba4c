/* Threads that wait for loops from one leader.
 *
 * The leader announces a loop with a single store, which every member watches. A member then claims
 * its share, on a cache line of its own. The leader takes back any share that is still unclaimed
 * when it has done its own, so it never waits for a thread that is asleep or has lost its core. */
#pragma once

#include "base/compiler.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef void (*loop_body)(void *argument, size_t index);

/* Where threads sleep once they have spun for long enough. */
typedef struct {
    atomic_uint rings, sleepers;
} bell;

typedef struct {
    _Alignas(
        CACHE_LINE) _Atomic uint64_t progress; /* 2n once loop n is claimed, 2n + 1 once done */
} crew_member;

typedef struct {
    _Alignas(CACHE_LINE) _Atomic uint64_t announced; /* the loop's number and its count */
    loop_body body;
    void *argument;
    atomic_int leaders_cpu;
    crew_member *members; /* the first stands for the leader */
    size_t size;
    _Alignas(CACHE_LINE) bell loop_announced, share_done;
} crew;

void cm_form_crew(crew *self, crew_member *members, size_t size);

/* The life of a member other than the first, until the crew is dismissed. With `may_move`, the
 * thread leaves the leader's CPU when it finds itself there. */
void cm_serve(crew *self, size_t member, bool may_move);

/* ---- For the leader ---- */

/* Member m's share is the indices m, m + size and so on, below `count`, which is at most 65535. */
void cm_announce_loop(crew *self, size_t count, loop_body body, void *argument);

/* Returns when every share but the first is done. */
void cm_join_loop(crew *self);

/* A cpumoe_parallel_for: both of the above, and the leader's own share between them. */
void cm_run_on_crew(void *self, size_t count, loop_body body, void *argument);

void cm_dismiss_crew(crew *self);
