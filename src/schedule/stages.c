/* Makes a schedule. */
#include "schedule/schedule.h"

#include "base/sizes.h"
#include "os/topology.h"

#include <string.h>

void cm_begin_schedule(schedule *plan)
{
    memset((void *)plan->cursors, 0,
           plan->nodes * plan->seats * plan->cursor_stride * sizeof *plan->cursors);
    plan->stage_count = plan->job_count = 0;
    atomic_init(&plan->published, 0);
    atomic_init(&plan->stopped, false);
    atomic_init(&plan->drained, false);
}

static uint32_t first_job_of_new_stage(const schedule *plan)
{
    return plan->stage_count ? plan->stages[plan->stage_count - 1].jobs.end : 0;
}

job_range cm_add_job(schedule *plan, const job_order *order)
{
    const uint32_t index = (uint32_t)plan->job_count++;
    job *added = &plan->jobs[index];

    added->is = *order;
    added->node_items = plan->nodes == 1 ? order->items : rows_per_node(order->items, plan->nodes);
    added->node_items = size_min(added->node_items, order->items);
    added->start = index > first_job_of_new_stage(plan) ? added[-1].end : 0;
    added->end = added->start + added->node_items * order->item_cost;
    atomic_init(&added->left, order->items + (order->type->finish != NULL));
    return (job_range){index, index + 1};
}

job_range cm_end_stage(schedule *plan)
{
    const job_range jobs = {first_job_of_new_stage(plan), (uint32_t)plan->job_count};

    if (jobs.first == jobs.end)
        return jobs;

    /* A run that is shorter than this would cost more to hand over than to do. */
    const uint64_t least_run = COST_OF_A_MICROSECOND / 8;
    stage *made = &plan->stages[plan->stage_count++];

    made->jobs = jobs;
    made->cost = plan->jobs[jobs.end - 1].end;
    made->runs = (uint32_t)size_min(size_max(made->cost / least_run, 1), plan->seats);
    made->run_cost = divide_up(made->cost, made->runs);
    made->last = false;
    atomic_init(&made->drained, false);
    return jobs;
}

void cm_publish_stages(schedule *plan, bool complete)
{
    const size_t before = atomic_load_explicit(&plan->published, memory_order_relaxed);
    uint64_t later_cost = 0;

    for (size_t i = plan->stage_count; i-- > before;) {
        plan->stages[i].later_cost = later_cost;
        later_cost += plan->stages[i].cost / plan->seats;
    }
    plan->stages[plan->stage_count - 1].last = complete;
    atomic_store_explicit(&plan->published, plan->stage_count, memory_order_release);
}
