#include "layer/plan.h"

#include "layer/matrix.h"

/* A wave has a place in the ring from its first pass to its last, and one more place lets the next
 * wave begin without waiting. */
static size_t ring_places(size_t passes)
{
    return passes + 1;
}

/* A wave should give each thread a few tasks. Beyond that, smaller ones are kinder to the cache,
 * which matters only where results are kept for a sum. */
size_t cm_wave_routes(const call_plan *plan, size_t passes)
{
    const size_t threads = plan->workspace->context->options.threads;
    const size_t most = RING_ROWS / ring_places(size_max(passes, 2)) / MOST_TOKENS;

    return MOST_TOKENS * (passes <= 2 ? most : size_min(size_max(threads / 2, 2), most));
}

void cm_carve_plan(call_plan *plan, carver *from, plan_bounds bounds)
{
    /* Bundles and waves are more than half full, but for an expert's last bundle, and a few waves.
     */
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

/* Returns the number of waves, and gives each bundle its rows in the ring. A batch that fits in the
 * ring as a whole is still cut in two, so that there is something to stagger. */
static size_t cut_waves(call_plan *plan, route_bundle *end, size_t passes, bool *fits)
{
    const size_t most = cm_wave_routes(plan, passes);
    size_t routes = 0, count = 0, row = 0;
    route_bundle *bundle;

    for (bundle = plan->bundles; bundle < end; bundle++)
        routes += bundle->count;
    *fits = routes <= most * ring_places(passes);

    const size_t enough = plan->workers > 1 && passes > 1 ? size_min(most, (routes + 1) / 2) : most;
    bundle = plan->bundles;
    do {
        wave *made = &plan->waves[count];
        size_t taken = 0;

        if (!*fits)
            row = count % ring_places(passes) * most;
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

/* `vacated` is the last jobs of the wave that had this one's place in the ring. */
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
    const size_t places = ring_places(depth);
    bool fits;
    const size_t count = cut_waves(plan, end, depth, &fits);
    /* The waves from this one on keep their places to the end, and one sum takes them all. */
    const size_t staying = fits ? 0 : count - size_min(count, places);
    wave *waves = plan->waves;

    for (route_bundle *bundle = plan->bundles; bundle < end; bundle++)
        bundle->latest = inputs;
    for (size_t turn = 0; turn + 1 < count + depth; turn++) {
        for (size_t n = turn < count ? 0 : turn + 1 - count; n < depth && n <= turn; n++) {
            const size_t index = turn - n;
            const bool reuses_rows = !fits && depth > 1 && index >= places;

            if (n < passes->pass_count)
                add_pass(plan, &passes->passes[n], &waves[index],
                         reuses_rows ? waves[index - places].latest : (job_range){0});
            else if (index < staying)
                sum_inputs = add_sum(plan, passes, &waves[index], sum_inputs);
        }
    }
    if (passes->describe_sum) {
        waves[staying].end = end;
        waves[staying].last = true;
        waves[staying].latest.end = waves[count - 1].latest.end;
        add_sum(plan, passes, &waves[staying], sum_inputs);
    }
    cm_publish_stages(&plan->schedule, true);
}
