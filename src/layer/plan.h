/* What every kind of call shares: bundles, the passes that each goes through, and the
 * schedule that is made of them.
 *
 * A linear layer has two passes: prepare the inputs, and multiply. An MoE layer has gate and up,
 * down, and the sum. The bundles are taken in waves of a few hundred routes, and each pass of a
 * wave is a stage. The passes of neighbouring waves are staggered:
 *
 *     up 0 | up 1, down 0 | up 2, down 1, sum 0 | up 3, down 2, sum 1 | ...
 *
 * So other work lies between a job and those that it needs, and workers rarely wait. Only a few
 * waves are under way at a time, so the rows that pass between their jobs take turns in a ring, and
 * stay in the cache. */
#pragma once

#include "layer/bundles.h"

enum { RING_ROWS = 1536, MOST_MATRICES = 8, MOST_PASSES = 4 };

/* One job for each bundle that is the shared expert's, or for each that isn't. */
typedef struct {
    job_spec (*describe)(void *subject, const route_bundle *bundle);
    void *subject;
    bool shared;
} job_maker;

typedef struct {
    size_t count;
    job_maker makers[MOST_MATRICES];
} pass;

typedef struct {
    route_bundle *bundles, *end;
    bool first, last;
    job_range latest; /* while planning: the jobs of its latest stage */
} wave;

typedef struct {
    size_t pass_count;
    pass passes[MOST_PASSES];

    /* An optional last pass, with one job for each wave. These jobs run in order. */
    job_spec (*describe_sum)(void *subject, const wave *finished);
    void *sum_subject;
} pipeline;

typedef struct {
    job_schedule schedule;
    cpumoe_workspace *workspace;
    size_t workers;
    route_bundle *bundles;
    wave *waves;
} call_plan;

/* Upper bounds, from which a plan's memory follows. */
typedef struct {
    size_t routes, experts;
    size_t jobs_for_a_bundle, passes;
    size_t other_jobs, other_stages;
} plan_bounds;

/* `workspace` and `workers` must be set. */
void cm_carve_plan(call_plan *plan, carver *from, plan_bounds bounds);

static inline void add_maker(pass *to, job_spec (*describe)(void *, const route_bundle *),
                             void *subject, bool shared)
{
    to->makers[to->count++] = (job_maker){describe, subject, shared};
}

/* The most routes in a wave, and so in a bundle, of a pipeline with so many passes, its sum
 * included. It is a multiple of MOST_TOKENS. */
size_t cm_wave_routes(const call_plan *plan, size_t passes);

/* Adds the stages that take the plan's bundles, up to `end`, through the passes, and completes the
 * schedule. Each bundle's first job needs `inputs`, and the first sum needs `sum_inputs`. */
void cm_plan_waves(call_plan *plan, const pipeline *passes, route_bundle *end, job_range inputs,
                   job_range sum_inputs);
