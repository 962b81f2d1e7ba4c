/* Makes a schedule: lays each stage's jobs out on a line, and cuts that into segments. */
#include "schedule/schedule.h"

#include "base/sizes.h"
#include "os/topology.h"

#include <string.h>

void cm_begin_schedule(job_schedule *schedule)
{
    memset((void *)schedule->cursors, 0,
           schedule->nodes * schedule->seats * schedule->cursor_stride * sizeof *schedule->cursors);
    schedule->stage_count = schedule->job_count = 0;
    atomic_init(&schedule->published, 0);
    atomic_init(&schedule->stopped, false);
    atomic_init(&schedule->all_claimed, false);
}

static uint32_t first_job_of_new_stage(const job_schedule *schedule)
{
    return schedule->stage_count ? schedule->stages[schedule->stage_count - 1].jobs.end : 0;
}

job_range cm_add_job(job_schedule *schedule, const job_spec *spec)
{
    const uint32_t index = (uint32_t)schedule->job_count++;
    job *added = &schedule->jobs[index];

    added->spec = *spec;
    added->node_items =
        schedule->nodes == 1 ? spec->items : rows_per_node(spec->items, schedule->nodes);
    added->node_items = size_min(added->node_items, spec->items);
    added->start = index > first_job_of_new_stage(schedule) ? added[-1].end : 0;
    added->end = added->start + added->node_items * spec->item_cost;
    atomic_init(&added->left, spec->items + (spec->type->finish != NULL));
    return (job_range){index, index + 1};
}

job_range cm_end_stage(job_schedule *schedule)
{
    const job_range jobs = {first_job_of_new_stage(schedule), (uint32_t)schedule->job_count};

    if (jobs.first == jobs.end)
        return jobs;

    /* A segment that is shorter than this would cost more to hand to another core than to do. */
    const uint64_t least_segment = COST_OF_A_MICROSECOND / 8;
    stage *made = &schedule->stages[schedule->stage_count++];

    made->jobs = jobs;
    made->cost = schedule->jobs[jobs.end - 1].end;
    made->segments = (uint32_t)size_min(size_max(made->cost / least_segment, 1), schedule->seats);
    made->segment_cost = divide_up(made->cost, made->segments);
    made->last = false;
    atomic_init(&made->all_claimed, false);
    return jobs;
}

void cm_publish_stages(job_schedule *schedule, bool complete)
{
    const size_t before = atomic_load_explicit(&schedule->published, memory_order_relaxed);
    uint64_t later_cost = 0;

    for (size_t i = schedule->stage_count; i-- > before;) {
        schedule->stages[i].later_cost = later_cost;
        later_cost += schedule->stages[i].cost / schedule->seats;
    }
    schedule->stages[schedule->stage_count - 1].last = complete;
    atomic_store_explicit(&schedule->published, schedule->stage_count, memory_order_release);
}
