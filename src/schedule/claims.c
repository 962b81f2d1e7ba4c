/* Runs a schedule: which task a worker claims next, and how it waits. */
#include "schedule/schedule.h"

#include "base/sizes.h"
#include "os/system.h"

#include <sched.h>

/* ---- Seats and their runs ---- */

static _Atomic uint64_t *row_of_seat(const job_schedule *schedule, size_t seat)
{
    return schedule->cursors + seat * schedule->cursor_stride;
}

static _Atomic uint64_t *cursor_of(const job_schedule *schedule, size_t stage_index, size_t seat)
{
    return row_of_seat(schedule, seat) + 1 + stage_index;
}

/* A host's threads may be on any node. If all of this one's seats are taken, sharing one does no
 * harm: its two workers take turns at the same cursors. */
worker cm_take_seat(job_schedule *schedule, size_t index, size_t node)
{
    worker self = {.index = index, .node = node < schedule->nodes ? node : 0};

    self.seat = self.node * schedule->seats + index % schedule->seats;
    for (size_t i = 0; i < schedule->seats && !schedule->drained; i++) {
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

/* The job at this place on the stage's line. */
static job *job_at(const job_schedule *schedule, const stage *within, uint64_t place)
{
    size_t low = within->jobs.first, high = within->jobs.end - 1;

    while (low < high) {
        const size_t middle = (low + high) / 2;

        if (schedule->jobs[middle].end <= place)
            low = middle + 1;
        else
            high = middle;
    }
    return &schedule->jobs[low];
}

/* Tasks are large while their seat has much left to do, since a long stream of weights is read
 * faster. The last ones are small, so that the workers end together. */
static uint64_t task_cost(const job_schedule *schedule, const stage *within,
                          uint64_t left_in_segment)
{
    if (schedule->nodes * schedule->seats == 1)
        return left_in_segment;
    return size_min(size_max((left_in_segment + within->later_cost) / 3, COST_OF_A_MICROSECOND / 2),
                    left_in_segment);
}

/* Describes the task that would be claimed from a run whose cursor stands at `from`. Returns false
 * if none is left. A unit belongs to the run in which it starts. */
static bool find_task(const job_schedule *schedule, size_t stage_index, size_t seat, uint64_t from,
                      claim *found)
{
    const stage *within = &schedule->stages[stage_index];

    if (from >= within->segment_cost)
        return false;

    const size_t node = (uint32_t)seat / (uint32_t)schedule->seats;
    const uint64_t start = (seat - node * schedule->seats) * within->segment_cost;
    const uint64_t end = size_min(start + within->segment_cost, within->cost);

    for (uint64_t place = start + from; place < end;) {
        job *of = job_at(schedule, within, place);
        const uint64_t unit_cost = of->spec.unit * of->spec.item_cost;
        const size_t first = divide_up(place - of->start, unit_cost) * of->spec.unit;
        const size_t before = size_min(node * of->node_items, of->spec.items);
        const size_t items = size_min(of->node_items, of->spec.items - before);

        place = of->start + first * of->spec.item_cost;
        if (first >= items) {
            place = of->end;
        } else if (place < end) {
            const size_t units = divide_up(task_cost(schedule, within, end - place), unit_cost);
            const size_t count =
                size_min(size_min(units * of->spec.unit, of->spec.most), items - first);

            *found = (claim){{of, before + first, count},
                             stage_index,
                             seat,
                             from,
                             place + count * of->spec.item_cost - start};
            return true;
        }
    }
    return false;
}

static bool look_at_segment(const job_schedule *schedule, size_t stage_index, size_t seat,
                            claim *found)
{
    const uint64_t from =
        atomic_load_explicit(cursor_of(schedule, stage_index, seat), memory_order_relaxed);
    return find_task(schedule, stage_index, seat, from, found);
}

/* ---- Claiming ---- */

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

/* NOTHING_LEFT is about this run alone. */
static claim_result claim_from(job_schedule *schedule, worker *self, size_t stage_index,
                               size_t seat, claim *claimed)
{
    _Atomic uint64_t *cursor = cursor_of(schedule, stage_index, seat);
    uint64_t from = atomic_load_explicit(cursor, memory_order_relaxed);
    const claim *coming = &self->coming;

    do {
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

/* Where an executor has fewer threads than tasks, or they are slow to wake, a worker finds itself
 * alone among vacant seats. Their short runs lie end to end, and it joins them into one task. With
 * `for_real` it claims what it adds; without, it only looks. */
static void join_vacant_segments(const job_schedule *schedule, claim *first, bool for_real)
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
        if (for_real && !atomic_compare_exchange_strong_explicit(
                            cursor_of(schedule, first->stage, seat), &from, more.to,
                            memory_order_relaxed, memory_order_relaxed))
            return;
    }
}

/* The order in which a worker inspects the runs of a stage: from its own seat round its node, and
 * then round the other nodes. */
static size_t seat_to_inspect(const job_schedule *schedule, const worker *self, size_t inspected)
{
    const uint32_t segments = schedule->stages[self->helped_stage].segments;
    const uint32_t node = (uint32_t)(self->node + (uint32_t)inspected / segments) % schedule->nodes;

    return node * schedule->seats + (uint32_t)(self->seat + inspected) % segments;
}

/* Claims from any run of the earliest stage that has a task left. */
static claim_result help(job_schedule *schedule, worker *self, size_t published, claim *claimed)
{
    for (; self->helped_stage < published; self->helped_stage++, self->segments_inspected = 0) {
        stage *within = &schedule->stages[self->helped_stage];

        while (!atomic_load_explicit(&within->drained, memory_order_relaxed)) {
            const claim_result result =
                claim_from(schedule, self, self->helped_stage,
                           seat_to_inspect(schedule, self, self->segments_inspected), claimed);

            if (result == TASK_CLAIMED && self->is_alone)
                join_vacant_segments(schedule, claimed, true);
            if (result != NOTHING_LEFT)
                return result;
            if (++self->segments_inspected == schedule->nodes * within->segments)
                atomic_store_explicit(&within->drained, true, memory_order_relaxed);
        }
    }
    if (!schedule->stages[published - 1].last)
        return MUST_WAIT;
    if (!atomic_load_explicit(&schedule->drained, memory_order_relaxed))
        atomic_store_explicit(&schedule->drained, true, memory_order_relaxed);
    return NOTHING_LEFT;
}

/* Claims from the worker's own run or, before it moves on from a stage, from a few others on its
 * node. Slow cores often have neighbouring numbers, so these are spread round it. */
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

/* Finds what follows a task, so that the task can prefetch it. */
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

static void foresee(const job_schedule *schedule, worker *self, size_t published,
                    const claim *claimed)
{
    /* It got what it foresaw from a vacant seat, so nobody else is at work there. */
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

    if (atomic_load_explicit(&schedule->drained, memory_order_relaxed) ||
        atomic_load_explicit(&schedule->stopped, memory_order_relaxed))
        return NOTHING_LEFT;
    while (self->own_stage < published &&
           (result = claim_nearby(schedule, self, claimed)) == NOTHING_LEFT)
        self->own_stage++;
    if (result == MUST_WAIT)
        self->coming = *claimed;
    if (result != TASK_CLAIMED)
        result = help(schedule, self, published, claimed);
    if (result == TASK_CLAIMED)
        foresee(schedule, self, published, claimed);
    return result;
}

void cm_end_task(job_schedule *schedule, const worker *self, const claim *done)
{
    job *of = done->work.job;
    const size_t count = done->work.count;

    if (!of->spec.type->finish) {
        /* No job can need one of the last stage, where all workers would meet at its counter. */
        if (!schedule->stages[done->stage].last)
            atomic_fetch_sub_explicit(&of->left, count, memory_order_release);
    } else if (atomic_fetch_sub_explicit(&of->left, count, memory_order_acq_rel) == count + 1) {
        of->spec.type->finish(of, self);
        atomic_store_explicit(&of->left, 0, memory_order_release);
    }
}

/* ---- A worker's loop ---- */

/* `waits` counts the times in a row that the worker has found nothing ready. */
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
    const uint64_t cost_between_questions = 200 * COST_OF_A_MICROSECOND;
    worker self = cm_take_seat(schedule, index, node);
    uint64_t cost_since_asking = 0;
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

        cost_since_asking += claimed.work.count * claimed.work.job->spec.item_cost;
        if (schedule->cancelled && cost_since_asking >= cost_between_questions) {
            cost_since_asking = 0;
            if (schedule->cancelled(schedule->cancelled_user))
                atomic_store_explicit(&schedule->stopped, true, memory_order_relaxed);
        }
    }
}
