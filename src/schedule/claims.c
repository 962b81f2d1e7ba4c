/* Runs a schedule: decides which task a worker claims next, and how it waits.
 *
 * A worker looks for a task in these places, and takes the first that is ready:
 *
 *   1. its own segment of the earliest stage where it has work left;
 *   2. once that segment is used up, those of a few other seats in the same stage;
 *   3. any seat's segment of the earliest stage that has a task left.
 *
 * The cursors need no memory ordering, as they only decide who does a task. Results pass between
 * threads through each job's `left`, and new stages through `published`. */
#include "schedule/schedule.h"

#include "base/sizes.h"
#include "os/system.h"

#include <sched.h>

/* ---- Seats and their segments ---- */

static _Atomic uint64_t *row_of_seat(const job_schedule *schedule, size_t seat)
{
    return schedule->cursors + seat * schedule->cursor_stride;
}

static _Atomic uint64_t *cursor_of(const job_schedule *schedule, size_t stage_index, size_t seat)
{
    return row_of_seat(schedule, seat) + 1 + stage_index;
}

/* Takes a vacant seat on the thread's own node. A host's threads can be on any node, so there may
 * be none. The worker then shares a seat, which does no harm: the two take turns at its cursors. */
worker cm_take_seat(job_schedule *schedule, size_t index, size_t node)
{
    worker self = {.index = index, .node = node < schedule->nodes ? node : 0};

    self.seat = self.node * schedule->seats + index % schedule->seats;
    for (size_t i = 0; i < schedule->seats && !schedule->all_claimed; i++) {
        const size_t seat = self.node * schedule->seats + (index + i) % schedule->seats;

        if (!atomic_exchange_explicit(row_of_seat(schedule, seat), 1, memory_order_relaxed)) {
            self.seat = seat;
            break;
        }
    }
    return self;
}

static bool is_vacant(const job_schedule *schedule, size_t seat)
{
    return !atomic_load_explicit(row_of_seat(schedule, seat), memory_order_relaxed);
}

/* Finds the job that lies at this position on the stage's line. */
static job *job_at(const job_schedule *schedule, const stage *within, uint64_t position)
{
    size_t low = within->jobs.first, high = within->jobs.end - 1;

    while (low < high) {
        const size_t middle = (low + high) / 2;

        if (schedule->jobs[middle].end <= position)
            low = middle + 1;
        else
            high = middle;
    }
    return &schedule->jobs[low];
}

/* How much work to claim at once: a third of what the seat has left to do, in this stage and later
 * ones. So early tasks are large, which is good because a long stream of weights is read faster,
 * and the last ones are small, so that the workers end together. */
static uint64_t task_cost(const job_schedule *schedule, const stage *within,
                          uint64_t left_in_segment)
{
    if (schedule->nodes * schedule->seats == 1)
        return left_in_segment;
    return size_min(size_max((left_in_segment + within->later_cost) / 3, COST_OF_A_MICROSECOND / 2),
                    left_in_segment);
}

/* Describes the task that would be claimed from a segment whose cursor stands at `from`, and
 * changes nothing. Returns false if the segment is used up.
 *
 * A segment may begin or end in the middle of one of a job's units. Such a unit belongs to the
 * segment in which it starts. */
static bool find_task(const job_schedule *schedule, size_t stage_index, size_t seat, uint64_t from,
                      claim *found)
{
    const stage *within = &schedule->stages[stage_index];

    if (from >= within->segment_cost)
        return false;

    const size_t node = (uint32_t)seat / (uint32_t)schedule->seats;
    const uint64_t start = (seat - node * schedule->seats) * within->segment_cost;
    const uint64_t end = size_min(start + within->segment_cost, within->cost);

    for (uint64_t position = start + from; position < end;) {
        job *owner = job_at(schedule, within, position);
        const uint64_t unit_cost = owner->spec.unit * owner->spec.item_cost;
        /* The first unit from here on, as an item of this node's share. The nodes below have the
         * items `before` that share. */
        const size_t first = divide_up(position - owner->start, unit_cost) * owner->spec.unit;
        const size_t before = size_min(node * owner->node_items, owner->spec.items);
        const size_t items = size_min(owner->node_items, owner->spec.items - before);

        position = owner->start + first * owner->spec.item_cost;
        if (first >= items) {
            position = owner->end;
        } else if (position < end) {
            const size_t units = divide_up(task_cost(schedule, within, end - position), unit_cost);
            const size_t count =
                size_min(size_min(units * owner->spec.unit, owner->spec.most), items - first);

            *found = (claim){{owner, before + first, count},
                             stage_index,
                             seat,
                             from,
                             position + count * owner->spec.item_cost - start};
            return true;
        }
    }
    return false;
}

/* find_task, from where the cursor stands now. */
static bool look_at_segment(const job_schedule *schedule, size_t stage_index, size_t seat,
                            claim *found)
{
    const uint64_t from =
        atomic_load_explicit(cursor_of(schedule, stage_index, seat), memory_order_relaxed);
    return find_task(schedule, stage_index, seat, from, found);
}

/* ---- Claiming ---- */

/* Whether all the jobs that this one needs have ended. */
static bool is_ready(const job_schedule *schedule, worker *self, const job *which)
{
    if (which == self->known_ready)
        return true;
    for (size_t n = 0; n < COUNT_OF(which->spec.needs); n++)
        for (size_t i = which->spec.needs[n].first; i < which->spec.needs[n].end; i++)
            if (atomic_load_explicit(&schedule->jobs[i].left, memory_order_acquire))
                return false;
    self->known_ready = which;
    return true;
}

/* Claims the next task of one segment, if it is ready. Here NOTHING_LEFT means that this segment is
 * used up. After MUST_WAIT, `claimed` describes the task that wasn't ready. */
static claim_result claim_from(job_schedule *schedule, worker *self, size_t stage_index,
                               size_t seat, claim *claimed)
{
    _Atomic uint64_t *cursor = cursor_of(schedule, stage_index, seat);
    uint64_t from = atomic_load_explicit(cursor, memory_order_relaxed);
    const claim *coming = &self->coming;

    do {
        /* If the prediction still holds, it saves the search. */
        if (coming->work.job && coming->stage == stage_index && coming->seat == seat &&
            coming->from == from)
            *claimed = *coming;
        else if (!find_task(schedule, stage_index, seat, from, claimed))
            return NOTHING_LEFT;
        if (!is_ready(schedule, self, claimed->work.job))
            return MUST_WAIT;
    } while (!atomic_compare_exchange_weak_explicit(cursor, &from, claimed->to,
                                                    memory_order_relaxed, memory_order_relaxed));
    return TASK_CLAIMED;
}

/* Extends a claim over the segments of the vacant seats that follow it, as far as they hold the
 * same job. With `and_claim` false it only works out the result, and moves no cursor.
 *
 * Seats stay vacant if the executor has fewer threads than the schedule has seats, or if they are
 * slow to wake. Whoever does their work would otherwise do it in many short tasks, which read
 * memory slowly. */
static void join_vacant_segments(const job_schedule *schedule, claim *first, bool and_claim)
{
    const stage *within = &schedule->stages[first->stage];
    task *work = &first->work;

    for (claim more;;
         first->seat = more.seat, first->to = more.to, work->count += more.work.count) {
        const bool has_ended = first->to >= within->segment_cost;
        const size_t seat = first->seat + has_ended;
        uint64_t from = has_ended ? 0 : first->to;

        if ((has_ended && seat % schedule->seats == 0) || !is_vacant(schedule, seat) ||
            !find_task(schedule, first->stage, seat, from, &more) || more.work.job != work->job ||
            work->count + more.work.count > work->job->spec.most)
            return;
        if (and_claim && !atomic_compare_exchange_strong_explicit(
                             cursor_of(schedule, first->stage, seat), &from, more.to,
                             memory_order_relaxed, memory_order_relaxed))
            return;
    }
}

/* The seat that a worker looks at after it has `inspected` so many in vain. It starts at its own,
 * goes round its node, and then round each of the other nodes. */
static size_t seat_to_inspect(const job_schedule *schedule, const worker *self, size_t inspected)
{
    const uint32_t segments = schedule->stages[self->helped_stage].segments;
    const uint32_t node = (uint32_t)(self->node + (uint32_t)inspected / segments) % schedule->nodes;

    return node * schedule->seats + (uint32_t)(self->seat + inspected) % segments;
}

/* Claims from any segment of the earliest stage that has a task left. The first worker to find that
 * a stage has none marks it, which saves the others the search. */
static claim_result claim_anywhere(job_schedule *schedule, worker *self, size_t published,
                                   claim *claimed)
{
    for (; self->helped_stage < published; self->helped_stage++, self->segments_inspected = 0) {
        stage *within = &schedule->stages[self->helped_stage];

        while (!atomic_load_explicit(&within->all_claimed, memory_order_relaxed)) {
            const claim_result result =
                claim_from(schedule, self, self->helped_stage,
                           seat_to_inspect(schedule, self, self->segments_inspected), claimed);

            if (result == TASK_CLAIMED && self->is_alone)
                join_vacant_segments(schedule, claimed, true);
            if (result != NOTHING_LEFT)
                return result;
            if (++self->segments_inspected == schedule->nodes * within->segments)
                atomic_store_explicit(&within->all_claimed, true, memory_order_relaxed);
        }
    }
    if (!schedule->stages[published - 1].last)
        return MUST_WAIT;
    if (!atomic_load_explicit(&schedule->all_claimed, memory_order_relaxed))
        atomic_store_explicit(&schedule->all_claimed, true, memory_order_relaxed);
    return NOTHING_LEFT;
}

/* Claims from the worker's own segment. If that is used up, it tries a few other seats on its node
 * before it moves on to the next stage, in case their workers are slow. Slow cores often have
 * neighbouring numbers, so the seats that it tries are spread evenly round the node. */
static claim_result claim_nearby(job_schedule *schedule, worker *self, claim *claimed)
{
    enum { SEATS_TRIED = 4 };
    const claim_result own = claim_from(schedule, self, self->own_stage, self->seat, claimed);
    const size_t first = self->node * schedule->seats,
                 tried = size_min(schedule->seats, SEATS_TRIED);

    for (size_t i = 1; own == NOTHING_LEFT && i < tried; i++) {
        const size_t seat = first + (self->seat + i * schedule->seats / tried) % schedule->seats;

        if (!is_vacant(schedule, seat) &&
            claim_from(schedule, self, self->own_stage, seat, claimed) == TASK_CLAIMED)
            return TASK_CLAIMED;
    }
    return own;
}

/* Finds the claim that will probably come after `claimed`. That is the rest of the same segment.
 * Failing that, a worker at its own seat goes on to a later stage, and one that is helping goes on
 * to the next seat. */
static bool find_following(const job_schedule *schedule, const worker *self, size_t published,
                           const claim *claimed, claim *following)
{
    size_t stage_index = claimed->stage;

    if (find_task(schedule, stage_index, claimed->seat, claimed->to, following))
        return true;
    if (claimed->seat != self->seat)
        return (claimed->seat + 1) % schedule->seats &&
               look_at_segment(schedule, stage_index, claimed->seat + 1, following);
    while (++stage_index < published)
        if (look_at_segment(schedule, stage_index, self->seat, following))
            return true;
    return false;
}

/* Notes what the worker will do after this task, so that the task can prefetch for it. */
static void predict_next_task(const job_schedule *schedule, worker *self, size_t published,
                              const claim *claimed)
{
    /* If the task came from a vacant seat and is just the one predicted, nobody else is claiming
     * there. */
    self->is_alone = claimed->seat != self->seat && is_vacant(schedule, claimed->seat) &&
                     claimed->work.job == self->next.job && claimed->work.first == self->next.first;
    if (!find_following(schedule, self, published, claimed, &self->coming))
        self->coming.work.job = NULL;

    claim joined = self->coming;
    if (joined.work.job && self->is_alone)
        join_vacant_segments(schedule, &joined, false);
    self->next = joined.work;
}

claim_result cm_claim_task(job_schedule *schedule, worker *self, claim *claimed)
{
    const size_t published = atomic_load_explicit(&schedule->published, memory_order_acquire);
    claim_result result = NOTHING_LEFT;

    if (atomic_load_explicit(&schedule->all_claimed, memory_order_relaxed) ||
        atomic_load_explicit(&schedule->stopped, memory_order_relaxed))
        return NOTHING_LEFT;
    while (self->own_stage < published &&
           (result = claim_nearby(schedule, self, claimed)) == NOTHING_LEFT)
        self->own_stage++;
    if (result == MUST_WAIT)
        self->coming = *claimed;
    if (result != TASK_CLAIMED)
        result = claim_anywhere(schedule, self, published, claimed);
    if (result == TASK_CLAIMED)
        predict_next_task(schedule, self, published, claimed);
    return result;
}

void cm_end_task(job_schedule *schedule, const worker *self, const claim *done)
{
    job *owner = done->work.job;
    const size_t count = done->work.count;

    if (!owner->spec.type->finish) {
        /* No job can need one of the last stage, so it isn't counted. That keeps all the workers
         * from meeting at one counter as the call ends. */
        if (!schedule->stages[done->stage].last)
            atomic_fetch_sub_explicit(&owner->left, count, memory_order_release);
    } else if (atomic_fetch_sub_explicit(&owner->left, count, memory_order_acq_rel) == count + 1) {
        /* Only the 1 for `finish` is left, so this was the job's last task. */
        owner->spec.type->finish(owner, self);
        atomic_store_explicit(&owner->left, 0, memory_order_release);
    }
}

/* ---- A worker's loop ---- */

/* `waits` counts the times in a row that the worker has found nothing ready. It uses the first to
 * prefetch, then spins, and at last yields, as it may be waiting for a thread that has no core. */
static void wait_a_little(const worker *self, size_t waits)
{
    enum { SPINS = 512 };
    const task coming = self->coming.work;

    if (waits == 0 && coming.job && coming.job->spec.type->prefetch)
        coming.job->spec.type->prefetch(coming);
    else if (waits < SPINS)
        pause_in_spin();
    else
        sched_yield();
}

void cm_work(job_schedule *schedule, size_t index, size_t node)
{
    const uint64_t cost_between_checks = 200 * COST_OF_A_MICROSECOND;
    worker self = cm_take_seat(schedule, index, node);
    uint64_t cost_since_check = 0;
    size_t waits = 0;
    claim claimed;

    for (claim_result result;
         (result = cm_claim_task(schedule, &self, &claimed)) != NOTHING_LEFT;) {
        if (result == MUST_WAIT) {
            wait_a_little(&self, waits++);
            continue;
        }
        waits = 0;
        claimed.work.job->spec.type->run(claimed.work, self.next, &self);
        cm_end_task(schedule, &self, &claimed);

        cost_since_check += claimed.work.count * claimed.work.job->spec.item_cost;
        if (schedule->cancelled && cost_since_check >= cost_between_checks) {
            cost_since_check = 0;
            if (schedule->cancelled(schedule->cancelled_user))
                atomic_store_explicit(&schedule->stopped, true, memory_order_relaxed);
        }
    }
}
