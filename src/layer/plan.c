#include "layer/plan.h"

#include "layer/matrix.h"

/* A wave holds a section of the ring from its first pass to its last. One section more than that
 * lets a new wave begin without waiting for the stage just before it. */
static size_t ring_sections(size_t passes)
{
    return passes + 1;
}

/* A wave should be large enough to give each thread a few tasks. With more than two passes, results
 * are kept for a sum, and then smaller waves are better, as they stay in the cache. Otherwise a
 * wave is as large as the ring allows. */
size_t cm_wave_routes(const call_plan *plan, size_t passes)
{
    const size_t threads = plan->workspace->context->options.threads;
    const size_t most = RING_ROWS / ring_sections(size_max(passes, 2)) / MOST_TOKENS;

    return MOST_TOKENS * (passes <= 2 ? most : size_min(size_max(threads / 2, 2), most));
}

void cm_carve_plan(call_plan *plan, carver *from, plan_bounds bounds)
{
    /* Every bundle but an expert's last has more than MOST_TOKENS / 2 routes. Two neighbouring
     * waves together have more routes than one may, unless the batch is just cut in two. */
    const size_t bundles =
        size_min(bounds.routes, bounds.experts + 2 * bounds.routes / MOST_TOKENS);
    const size_t waves =
        size_min(bundles + 1, 2 * bounds.routes / cm_wave_routes(plan, bounds.passes) + 2);
    const size_t jobs = bundles * bounds.jobs_for_a_bundle + waves + bounds.other_jobs;

    plan->bundles = carve(from, bundles, sizeof *plan->bundles);
    plan->waves = carve(from, waves, sizeof *plan->waves);
    cm_carve_schedule(&plan->schedule, from, plan->workspace, plan->workers, jobs,
                      waves * bounds.passes + bounds.other_stages);
}

/* Divides the bundles into waves, gives each bundle its rows in the ring, and returns the number of
 * waves. `*fits` says whether the ring has room for all the routes at once, so that no row is used
 * twice. Even a small batch is cut in two for several workers, so that there is something to
 * stagger. */
static size_t cut_waves(call_plan *plan, route_bundle *end, size_t passes, bool *fits)
{
    const size_t most = cm_wave_routes(plan, passes);
    size_t routes = 0, count = 0, row = 0;
    route_bundle *bundle;

    for (bundle = plan->bundles; bundle < end; bundle++)
        routes += bundle->count;
    *fits = routes <= most * ring_sections(passes);

    const size_t enough = plan->workers > 1 && passes > 1 ? size_min(most, (routes + 1) / 2) : most;
    bundle = plan->bundles;
    do {
        wave *made = &plan->waves[count];
        size_t taken = 0;

        if (!*fits)
            row = count % ring_sections(passes) * most;
        *made = (wave){.bundles = bundle, .first = count == 0};
        for (; bundle < end && taken < enough && taken + bundle->count <= most; bundle++) {
            bundle->ring_row = (uint32_t)row;
            row += bundle->count;
            taken += bundle->count;
        }
        made->end = bundle;
        count++;
    } while (bundle < end);
    return count;
}

/* Adds the stage of one pass over one wave. `vacated` is the last jobs of the wave that had this
 * section of the ring before: its rows are free once those have ended. */
static void add_pass(call_plan *plan, const pass *which, wave *of, job_range vacated)
{
    for (route_bundle *bundle = of->bundles; bundle < of->end; bundle++) {
        job_range added = {(uint32_t)plan->schedule.job_count, (uint32_t)plan->schedule.job_count};

        for (const job_maker *each = which->makers; each < which->makers + which->count; each++) {
            if (each->shared != bundle->shared)
                continue;

            job_spec spec = each->describe(each->subject, bundle);
            spec.needs[0] = bundle->latest;
            spec.needs[1] = vacated;
            added.end = cm_add_job(&plan->schedule, &spec).end;
        }
        if (added.end > added.first)
            bundle->latest = added;
    }
    of->latest = cm_end_stage(&plan->schedule);
}

static job_range add_sum(call_plan *plan, const pipeline *passes, wave *of, job_range earlier_sum)
{
    job_spec spec = passes->describe_sum(passes->sum_subject, of);

    spec.needs[0] = of->latest;
    spec.needs[1] = earlier_sum;
    cm_add_job(&plan->schedule, &spec);
    return of->latest = cm_end_stage(&plan->schedule);
}

void cm_plan_waves(call_plan *plan, const pipeline *passes, route_bundle *end, job_range inputs,
                   job_range sum_inputs)
{
    const size_t depth = passes->pass_count + (passes->describe_sum != NULL);
    const size_t sections = ring_sections(depth);
    bool fits;
    const size_t count = cut_waves(plan, end, depth, &fits);
    /* No later wave takes the rows of the waves from this one on, so one final sum adds them
     * all. */
    const size_t first_final = fits ? 0 : count - size_min(count, sections);
    wave *waves = plan->waves;

    for (route_bundle *bundle = plan->bundles; bundle < end; bundle++)
        bundle->latest = inputs;
    /* In each turn, wave `turn - n` has its pass `n`. See the drawing in plan.h. */
    for (size_t turn = 0; turn + 1 < count + depth; turn++) {
        for (size_t n = turn < count ? 0 : turn + 1 - count; n < depth && n <= turn; n++) {
            const size_t index = turn - n;
            const bool reuses_rows = !fits && depth > 1 && index >= sections;

            if (n < passes->pass_count)
                add_pass(plan, &passes->passes[n], &waves[index],
                         reuses_rows ? waves[index - sections].latest : (job_range){0});
            else if (index < first_final)
                sum_inputs = add_sum(plan, passes, &waves[index], sum_inputs);
        }
    }
    if (passes->describe_sum) {
        waves[first_final].end = end;
        waves[first_final].last = true;
        waves[first_final].latest.end = waves[count - 1].latest.end;
        add_sum(plan, passes, &waves[first_final], sum_inputs);
    }
    cm_publish_stages(&plan->schedule, true);
}
