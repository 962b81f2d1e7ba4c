#include "pool/crew.h"

#include "base/sizes.h"
#include "os/system.h"
#include "os/topology.h"

enum { COUNT_BITS = 16 };

static const uint64_t dismissed = UINT64_MAX;

/* ---- Waiting ---- */

/* Call this after the store that the waiters are looking for. No wakeup is lost: all these atomics
 * are sequentially consistent, so either we see the sleeper, or it sees that store. */
static void wake_sleepers(wait_queue *queue)
{
    if (queue->sleepers) {
        queue->wakeups++;
        cm_wake_all(&queue->wakeups);
    }
}

/* Returns false if it gives up. */
static bool spin_until_above(const _Atomic uint64_t *word, uint64_t value)
{
    /* This is long enough to bridge a host's own work between two calls, and short enough to leave
     * the cores to the host when it has more to do. */
    const double spin_seconds = 100e-6;
    double deadline = 0;

    for (;;) {
        for (int i = 0; i < 64; i++) {
            if (*word > value)
                return true;
            pause_in_spin();
        }

        const double now = monotonic_seconds();
        if (deadline == 0)
            deadline = now + spin_seconds;
        else if (now > deadline)
            return false;
    }
}

static void wait_until_above(const _Atomic uint64_t *word, uint64_t value, wait_queue *queue)
{
    if (spin_until_above(word, value))
        return;
    queue->sleepers++;
    for (unsigned wakeups = queue->wakeups; *word <= value; wakeups = queue->wakeups)
        cm_sleep_while(&queue->wakeups, wakeups);
    queue->sleepers--;
}

/* ---- Loops ---- */

void cm_form_crew(crew *self, crew_member *members, size_t size)
{
    *self = (crew){.leaders_cpu = -1, .members = members, .size = size};
    for (size_t i = 0; i < size; i++)
        atomic_init(&members[i].progress, 0);
}

static uint64_t number_of(uint64_t announced)
{
    return announced >> COUNT_BITS;
}

static size_t count_of(uint64_t announced)
{
    return announced & ((1 << COUNT_BITS) - 1);
}

/* The member and the leader may both try, and one of them wins. */
static bool claim_share(crew *self, size_t member, uint64_t announced)
{
    _Atomic uint64_t *progress = &self->members[member].progress;
    uint64_t seen = *progress;

    return seen < 2 * number_of(announced) &&
           atomic_compare_exchange_strong(progress, &seen, 2 * number_of(announced));
}

static void run_share(const crew *self, size_t member, uint64_t announced)
{
    for (size_t i = member; i < count_of(announced); i += self->size)
        self->body(self->argument, i);
}

void cm_serve(crew *self, size_t member, bool may_move)
{
    for (uint64_t announced = 0;;) {
        wait_until_above(&self->announced, announced, &self->loop_announced);
        announced = self->announced;
        if (announced == dismissed)
            return;
        /* In a virtual machine, Linux often wakes a thread on the CPU of the thread that woke it,
         * and leaves it there. */
        if (may_move && cm_current_cpu() == self->leaders_cpu)
            cm_leave_cpu(self->leaders_cpu);
        if (member < count_of(announced) && claim_share(self, member, announced)) {
            run_share(self, member, announced);
            self->members[member].progress = 2 * number_of(announced) + 1;
            wake_sleepers(&self->share_done);
        }
    }
}

void cm_announce_loop(crew *self, size_t count, loop_body body, void *argument)
{
    self->body = body;
    self->argument = argument;
    atomic_store_explicit(&self->leaders_cpu, cm_current_cpu(), memory_order_relaxed);
    self->announced = (number_of(self->announced) + 1) << COUNT_BITS | count;
    wake_sleepers(&self->loop_announced);
}

void cm_join_loop(crew *self)
{
    const uint64_t announced = self->announced;

    for (size_t member = 1; member < size_min(count_of(announced), self->size); member++) {
        if (claim_share(self, member, announced))
            run_share(self, member, announced);
        else
            wait_until_above(&self->members[member].progress, 2 * number_of(announced),
                             &self->share_done);
    }
}

void cm_run_on_crew(void *self, size_t count, loop_body body, void *argument)
{
    cm_announce_loop(self, count, body, argument);
    run_share(self, 0, count);
    cm_join_loop(self);
}

void cm_dismiss_crew(crew *self)
{
    self->announced = dismissed;
    wake_sleepers(&self->loop_announced);
}
