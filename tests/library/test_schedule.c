/* The scheduler alone, on made-up jobs. One thread plays all the workers, in a random order. */
#include "tests/library/support.h"

#include "base/sizes.h"
#include "os/topology.h"
#include "schedule/schedule.h"

enum { JOBS = 40, STAGES = 12, ITEMS = 700, WORKERS = 70 };

static struct {
    job_schedule schedule;
    job jobs[JOBS];
    stage stages[STAGES];
    _Atomic uint64_t cursors[WORKERS * 16];
    uint8_t times_run[JOBS][ITEMS], times_finished[JOBS];
    random_source random;
} world;

static void count_items(task now, task next, const worker *self)
{
    (void)next, (void)self;
    for (size_t i = now.first; i < now.first + now.count; i++)
        world.times_run[now.job - world.jobs][i]++;
}

static void assert_items_ran_once(const job *which)
{
    for (size_t i = 0; i < ITEMS; i++)
        assert_int_equal(world.times_run[which - world.jobs][i], i < which->spec.items);
}

static void count_finish(const job *done, const worker *self)
{
    (void)self;
    assert_items_ran_once(done);
    world.times_finished[done - world.jobs]++;
}

static const job_type plain = {.run = count_items};
static const job_type finishing = {.run = count_items, .finish = count_finish};

static void assert_done(const job *which)
{
    assert_items_ran_once(which);
    assert_int_equal(world.times_finished[which - world.jobs], which->spec.type == &finishing);
}

static void begin(size_t nodes, size_t seats, uint64_t seed)
{
    memset(&world, 0, sizeof world);
    world.random.state = seed;
    world.schedule = (job_schedule){.nodes = nodes,
                                    .seats = seats,
                                    .jobs = world.jobs,
                                    .stages = world.stages,
                                    .cursors = world.cursors,
                                    .cursor_stride = cursor_stride_for(STAGES)};
    cm_begin_schedule(&world.schedule);
}

static uint32_t draw(size_t limit)
{
    return (uint32_t)random_below(&world.random, limit);
}

static void add_random_stage(void)
{
    const uint32_t earlier = (uint32_t)world.schedule.job_count;

    for (size_t n = 1 + draw(3); n--;) {
        job_spec spec = {.type = draw(2) ? &plain : &finishing,
                         .items = 1 + draw(draw(2) ? ITEMS : 9),
                         .unit = 1U << draw(6),
                         .item_cost = 1 + draw((size_t)1 << draw(22))};

        spec.most = spec.unit * (1 + draw(40));
        for (size_t i = 0; i < COUNT_OF(spec.needs); i++) {
            spec.needs[i].end = draw(earlier + 1);
            spec.needs[i].first = draw(spec.needs[i].end + 1);
        }
        cm_add_job(&world.schedule, &spec);
    }
    cm_end_stage(&world.schedule);
}

typedef struct {
    worker self;
    claim held;
    bool is_running, has_left;
} test_worker;

static void assert_sound(task claimed)
{
    const job_spec *spec = &claimed.job->spec;

    assert_in_range(claimed.count, 1, spec->most);
    assert_int_equal(claimed.first % spec->unit, 0);
    for (size_t n = 0; n < COUNT_OF(spec->needs); n++)
        for (size_t i = spec->needs[n].first; i < spec->needs[n].end; i++)
            assert_done(&world.jobs[i]);
}

/* `running` counts the tasks that are claimed and not yet ended. */
static void take_turn(test_worker *at, size_t *running)
{
    if (at->is_running) {
        count_items(at->held.work, (task){0}, &at->self);
        cm_end_task(&world.schedule, &at->self, &at->held);
        at->is_running = false;
        --*running;
        return;
    }
    switch (cm_claim_task(&world.schedule, &at->self, &at->held)) {
    case TASK_CLAIMED:
        assert_sound(at->held.work);
        at->is_running = true;
        ++*running;
        break;
    case MUST_WAIT: assert_true(*running > 0); break;
    default: at->has_left = true;
    }
}

static void each_item_runs_once_after_its_needs_and_nobody_waits_for_the_absent(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 300; seed++) {
        test_worker workers[WORKERS] = {0};
        const size_t nodes = 1 + seed % 3, seats = 1 + seed * 7 % (WORKERS / nodes);
        size_t running = 0;

        begin(nodes, seats, seed);
        for (size_t n = 1 + draw(STAGES); n--;)
            add_random_stage();
        cm_publish_stages(&world.schedule, true);

        /* The others never come. */
        const size_t present = 1 + draw(nodes * seats);
        for (size_t i = 0; i < present; i++)
            workers[i].self = cm_take_seat(&world.schedule, draw(nodes * seats), draw(nodes));
        for (size_t left = 0; left < present;) {
            test_worker *at = &workers[draw(present)];

            if (!at->has_left) {
                take_turn(at, &running);
                left += at->has_left;
            }
        }
        for (size_t i = 0; i < world.schedule.job_count; i++)
            assert_done(&world.jobs[i]);
    }
}

static void plan_one_job(size_t nodes, size_t seats)
{
    begin(nodes, seats, 1);
    cm_add_job(&world.schedule, &(job_spec){.type = &plain,
                                            .items = 640,
                                            .unit = 8,
                                            .most = 32,
                                            .item_cost = COST_OF_A_MICROSECOND});
    cm_end_stage(&world.schedule);
    cm_publish_stages(&world.schedule, true);
}

static void a_slow_core_holds_up_one_task_alone(void **state)
{
    size_t items = 0;
    claim stuck, next;

    (void)state;
    plan_one_job(1, 8);

    worker slow = cm_take_seat(&world.schedule, 5, 0), fast = cm_take_seat(&world.schedule, 0, 0);
    assert_int_equal(cm_claim_task(&world.schedule, &slow, &stuck), TASK_CLAIMED);
    assert_int_equal(stuck.work.first, 5 * 80);
    while (cm_claim_task(&world.schedule, &fast, &next) == TASK_CLAIMED)
        items += next.work.count;
    assert_int_equal(items, 640 - stuck.work.count);
}

static void a_worker_takes_its_own_nodes_rows_first_whatever_its_index(void **state)
{
    (void)state;
    for (size_t n = 0; n < 16; n++) {
        const size_t index = n / 2, node = n % 2;
        size_t items = 0;

        plan_one_job(2, 4);

        worker self = cm_take_seat(&world.schedule, index, node);
        for (claim next; cm_claim_task(&world.schedule, &self, &next) == TASK_CLAIMED;) {
            assert_int_equal(next.work.first / rows_per_node(640, 2), items < 320 ? node : !node);
            items += next.work.count;
        }
        assert_int_equal(items, 640);
    }
}

static void threads_that_alternate_between_nodes_each_get_a_seat(void **state)
{
    unsigned seats = 0;

    (void)state;
    plan_one_job(2, 4);
    for (size_t index = 0; index < 8; index++)
        seats |= 1U << cm_take_seat(&world.schedule, index, index % 2).seat;
    assert_int_equal(seats, 0xff);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_item_runs_once_after_its_needs_and_nobody_waits_for_the_absent),
        cmocka_unit_test(a_slow_core_holds_up_one_task_alone),
        cmocka_unit_test(a_worker_takes_its_own_nodes_rows_first_whatever_its_index),
        cmocka_unit_test(threads_that_alternate_between_nodes_each_get_a_seat),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
