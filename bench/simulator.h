/* Replays a real schedule on a modelled machine.
 *
 * One thread stands in for every core. It makes each core's claims with the library's own code,
 * runs each task for real to learn how long it takes, and keeps a clock for the modelled machine.
 * So the call's output is right, and only the waiting is made up. */
#pragma once

#include "schedule/schedule.h"

enum { MOST_MODELLED_CORES = 256 };

typedef struct {
    size_t cores, sockets;
    bool has_slow_cores;     /* the last quarter of each socket's run at half speed */
    double line_seconds;     /* to get a cache line that another core has written */
    double socket_bandwidth; /* bytes a second. One core's is what its tasks reach here */
} modelled_machine;

typedef struct {
    modelled_machine machine;
    double call_began; /* set by the caller, from monotonic_seconds */
    double planning_seconds;

    /* The results. A core is busy while it runs a task or reads weights ahead for one, and not
     * while it claims or waits. */
    double seconds, busy_seconds;
    size_t tasks;
} simulation;

/* Each of these can be a context's `stand_in`, with a simulation as `user`. The first runs nothing,
 * and only sets `planning_seconds`. The second runs the schedule, and sets the results. */
void time_planning(void *user, job_schedule *schedule, size_t workers);
void simulate_schedule(void *user, job_schedule *schedule, size_t workers);
