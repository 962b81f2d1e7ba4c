/* Runs a schedule: which task a worker claims next, and how it waits. */
#include "schedule/schedule.h"

#include "base/sizes.h"
#include "os/system.h"

#include <sched.h>

/* ---- Seats and their runs ---- */

static _Atomic uint64_t *row_of_seat(const schedule *plan, size_t seat)
{
    return plan->cursors + seat * plan->cursor_stride;
}

static _Atomic uint64_t *cursor_of(const schedule *plan, size_t stage_index, size_t seat)
{
    return row_of_seat(plan, seat) + 1 + stage_index;
}

/* A host's threads may be on any node. If all of this one's seats are taken, sharing one does no
 * harm: its two workers take turns at the same cursors. */
worker cm_take_seat(schedule *plan, size_t index, size_t node)
{
    worker self = {.index = index, .node = node < plan->nodes ? node : 0};

    self.seat = self.node * plan->seats + index % plan->seats;
    for (size_t i = 0; i < plan->seats && !plan->drained; i++) {
        const size_t seat = self.node * plan->seats + (index + i) % plan->seats;

        if (!atomic_exchange_explicit(row_of_seat(plan, seat), 1, memory_order_relaxed)) {
            self.seat = seat;
            break;
        }
    }
    return self;
}

static bool is_vacant(const schedule *plan, size_t seat)
{
    return !atomic_load_explicit(row_of_seat(plan, seat), memory_order_relaxed);
}

/* The job at this place on the stage's line. */
static job *job_at(const schedule *plan, const stage *within, uint64_t place)
{
    size_t low = within->jobs.first, high = within->jobs.end - 1;

    while (low < high) {
        const size_t middle = (low + high) / 2;

        if (plan->jobs[middle].end <= place)
            low = middle + 1;
        else
            high = middle;
    }
    return &plan->jobs[low];
}

/* Tasks are large while their seat has much left to do, since a long stream of weights is read
 * faster. The last ones are small, so that the workers end together. */
static uint64_t task_cost(const schedule *plan, const stage *within, uint64_t left_in_run)
{
    if (plan->nodes * plan->seats == 1)
        return left_in_run;
    return size_min(size_max((left_in_run + within->later_cost) / 3, COST_OF_A_MICROSECOND / 2),
                    left_in_run);
}

/* Describes the task that would be claimed from a run whose cursor stands at `from`. Returns false
 * if none is left. A unit belongs to the run in which it starts. */
static bool find_task(const schedule *plan, size_t stage_index, size_t seat, uint64_t from,
                      claim *found)
{
    const stage *within = &plan->stages[stage_index];

    if (from >= within->run_cost)
        return false;

    const size_t node = (uint32_t)seat / (uint32_t)plan->seats;
    const uint64_t start = (seat - node * plan->seats) * within->run_cost;
    const uint64_t end = size_min(start + within->run_cost, within->cost);

    for (uint64_t place = start + from; place < end;) {
        job *of = job_at(plan, within, place);
        const uint64_t unit_cost = of->is.unit * of->is.item_cost;
        const size_t first = divide_up(place - of->start, unit_cost) * of->is.unit;
        const size_t before = size_min(node * of->node_items, of->is.items);
        const size_t items = size_min(of->node_items, of->is.items - before);

        place = of->start + first * of->is.item_cost;
        if (first >= items) {
            place = of->end;
        } else if (place < end) {
            const size_t units = divide_up(task_cost(plan, within, end - place), unit_cost);
            const size_t count =
                size_min(size_min(units * of->is.unit, of->is.most), items - first);

            *found = (claim){{of, before + first, count},
                             stage_index,
                             seat,
                             from,
                             place + count * of->is.item_cost - start};
            return true;
        }
    }
    return false;
}

static bool look_at_run(const schedule *plan, size_t stage_index, size_t seat, claim *found)
{
    const uint64_t from =
        atomic_load_explicit(cursor_of(plan, stage_index, seat), memory_order_relaxed);
    return find_task(plan, stage_index, seat, from, found);
}

/* ---- Claiming ---- */

static bool is_ready(const schedule *plan, worker *self, const job *which)
{
    if (which == self->known_ready)
        return true;
    for (size_t n = 0; n < COUNT_OF(which->is.needs); n++)
        for (size_t i = which->is.needs[n].first; i < which->is.needs[n].end; i++)
            if (atomic_load_explicit(&plan->jobs[i].left, memory_order_acquire))
                return false;
    self->known_ready = which;
    return true;
}

/* NOTHING_LEFT is about this run alone. */
static claim_result claim_from(schedule *plan, worker *self, size_t stage_index, size_t seat,
                               claim *claimed)
{
    _Atomic uint64_t *cursor = cursor_of(plan, stage_index, seat);
    uint64_t from = atomic_load_explicit(cursor, memory_order_relaxed);
    const claim *coming = &self->coming;

    do {
        if (coming->work.of && coming->stage == stage_index && coming->seat == seat &&
            coming->from == from)
            *claimed = *coming;
        else if (!find_task(plan, stage_index, seat, from, claimed))
            return NOTHING_LEFT;
        if (!is_ready(plan, self, claimed->work.of))
            return MUST_WAIT;
    } while (!atomic_compare_exchange_weak_explicit(cursor, &from, claimed->to,
                                                    memory_order_relaxed, memory_order_relaxed));
    return TASK_CLAIMED;
}

/* Where an executor has fewer threads than tasks, or they are slow to wake, a worker finds itself
 * alone among vacant seats. Their short runs lie end to end, and it joins them into one task. With
 * `for_real` it claims what it adds; without, it only looks. */
static void join_vacant_runs(const schedule *plan, claim *first, bool for_real)
{
    const stage *within = &plan->stages[first->stage];
    task *work = &first->work;

    for (claim more;;
         first->seat = more.seat, first->to = more.to, work->count += more.work.count) {
        const bool has_ended = first->to >= within->run_cost;
        const size_t seat = first->seat + has_ended;
        uint64_t from = has_ended ? 0 : first->to;

        if ((has_ended && seat % plan->seats == 0) || !is_vacant(plan, seat) ||
            !find_task(plan, first->stage, seat, from, &more) || more.work.of != work->of ||
            work->count + more.work.count > work->of->is.most)
            return;
        if (for_real && !atomic_compare_exchange_strong_explicit(
                            cursor_of(plan, first->stage, seat), &from, more.to,
                            memory_order_relaxed, memory_order_relaxed))
            return;
    }
}

/* The order in which a worker inspects the runs of a stage: from its own seat round its node, and
 * then round the other nodes. */
static size_t seat_to_inspect(const schedule *plan, const worker *self, size_t inspected)
{
    const uint32_t runs = plan->stages[self->helped_stage].runs;
    const uint32_t node = (uint32_t)(self->node + (uint32_t)inspected / runs) % plan->nodes;

    return node * plan->seats + (uint32_t)(self->seat + inspected) % runs;
}

/* Claims from any run of the earliest stage that has a task left. */
static claim_result help(schedule *plan, worker *self, size_t published, claim *claimed)
{
    for (; self->helped_stage < published; self->helped_stage++, self->runs_inspected = 0) {
        stage *within = &plan->stages[self->helped_stage];

        while (!atomic_load_explicit(&within->drained, memory_order_relaxed)) {
            const claim_result result =
                claim_from(plan, self, self->helped_stage,
                           seat_to_inspect(plan, self, self->runs_inspected), claimed);

            if (result == TASK_CLAIMED && self->is_alone)
                join_vacant_runs(plan, claimed, true);
            if (result != NOTHING_LEFT)
                return result;
            if (++self->runs_inspected == plan->nodes * within->runs)
                atomic_store_explicit(&within->drained, true, memory_order_relaxed);
        }
    }
    if (!plan->stages[published - 1].last)
        return MUST_WAIT;
    if (!atomic_load_explicit(&plan->drained, memory_order_relaxed))
        atomic_store_explicit(&plan->drained, true, memory_order_relaxed);
    return NOTHING_LEFT;
}

/* Claims from the worker's own run or, before it moves on from a stage, from a few others on its
 * node. Slow cores often have neighbouring numbers, so these are spread round it. */
static claim_result claim_nearby(schedule *plan, worker *self, claim *claimed)
{
    enum { SEATS_TRIED = 4 };
    const claim_result own = claim_from(plan, self, self->own_stage, self->seat, claimed);
    const size_t first = self->node * plan->seats, tried = size_min(plan->seats, SEATS_TRIED);

    for (size_t i = 1; own == NOTHING_LEFT && i < tried; i++) {
        const size_t seat = first + (self->seat + i * plan->seats / tried) % plan->seats;

        if (!is_vacant(plan, seat) &&
            claim_from(plan, self, self->own_stage, seat, claimed) == TASK_CLAIMED)
            return TASK_CLAIMED;
    }
    return own;
}

/* Finds what follows a task, so that the task can prefetch it. */
static bool find_following(const schedule *plan, const worker *self, size_t published,
                           const claim *claimed, claim *following)
{
    size_t stage_index = claimed->stage;

    if (find_task(plan, stage_index, claimed->seat, claimed->to, following))
        return true;
    if (claimed->seat != self->seat)
        return (claimed->seat + 1) % plan->seats &&
               look_at_run(plan, stage_index, claimed->seat + 1, following);
    while (++stage_index < published)
        if (look_at_run(plan, stage_index, self->seat, following))
            return true;
    return false;
}

static void foresee(const schedule *plan, worker *self, size_t published, const claim *claimed)
{
    /* It got what it foresaw from a vacant seat, so nobody else is at work there. */
    self->is_alone = claimed->seat != self->seat && is_vacant(plan, claimed->seat) &&
                     claimed->work.of == self->next.of && claimed->work.first == self->next.first;
    if (!find_following(plan, self, published, claimed, &self->coming))
        self->coming.work.of = NULL;

    claim joined = self->coming;
    if (joined.work.of && self->is_alone)
        join_vacant_runs(plan, &joined, false);
    self->next = joined.work;
}

claim_result cm_claim_task(schedule *plan, worker *self, claim *claimed)
{
    const size_t published = atomic_load_explicit(&plan->published, memory_order_acquire);
    claim_result result = NOTHING_LEFT;

    if (atomic_load_explicit(&plan->drained, memory_order_relaxed) ||
        atomic_load_explicit(&plan->stopped, memory_order_relaxed))
        return NOTHING_LEFT;
    while (self->own_stage < published &&
           (result = claim_nearby(plan, self, claimed)) == NOTHING_LEFT)
        self->own_stage++;
    if (result == MUST_WAIT)
        self->coming = *claimed;
    if (result != TASK_CLAIMED)
        result = help(plan, self, published, claimed);
    if (result == TASK_CLAIMED)
        foresee(plan, self, published, claimed);
    return result;
}

void cm_end_task(schedule *plan, const worker *self, const claim *done)
{
    job *of = done->work.of;
    const size_t count = done->work.count;

    if (!of->is.type->finish) {
        /* No job can need one of the last stage, where all workers would meet at its counter. */
        if (!plan->stages[done->stage].last)
            atomic_fetch_sub_explicit(&of->left, count, memory_order_release);
    } else if (atomic_fetch_sub_explicit(&of->left, count, memory_order_acq_rel) == count + 1) {
        of->is.type->finish(of, self);
        atomic_store_explicit(&of->left, 0, memory_order_release);
    }
}

/* ---- A worker's loop ---- */

/* `waits` counts the times in a row that the worker has found nothing ready. */
static void wait_a_little(const worker *self, size_t waits)
{
    enum { SPINS = 512 };
    const task coming = self->coming.work;

    if (waits == 0 && coming.of && coming.of->is.type->prefetch)
        coming.of->is.type->prefetch(coming);
    else if (waits < SPINS)
        pause_in_spin();
    else
        sched_yield();
}

void cm_work(schedule *plan, size_t index, size_t node)
{
    const uint64_t cost_between_questions = 200 * COST_OF_A_MICROSECOND;
    worker self = cm_take_seat(plan, index, node);
    uint64_t cost_since_asking = 0;
    size_t waits = 0;
    claim claimed;

    for (claim_result result; (result = cm_claim_task(plan, &self, &claimed)) != NOTHING_LEFT;) {
        if (result == MUST_WAIT) {
            wait_a_little(&self, waits++);
            continue;
        }
        waits = 0;
        claimed.work.of->is.type->run(claimed.work, self.next, &self);
        cm_end_task(plan, &self, &claimed);

        cost_since_asking += claimed.work.count * claimed.work.of->is.item_cost;
        if (plan->cancelled && cost_since_asking >= cost_between_questions) {
            cost_since_asking = 0;
            if (plan->cancelled(plan->cancelled_user))
                atomic_store_explicit(&plan->stopped, true, memory_order_relaxed);
        }
    }
}
