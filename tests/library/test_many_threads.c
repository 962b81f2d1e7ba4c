/* Calls that are cut for many threads: their bytes under every kind of executor, their one parallel
 * region, their memory, and cancelling them. */
#include "tests/library/support.h"

#include "cli/bench/workload.h"
#include "runtime/workspace.h"

#include <pthread.h>
#include <unistd.h>

/* ---- Executors ---- */

typedef void (*body)(void *argument, size_t index);

static size_t regions, widest_region;

static void count_region(size_t count)
{
    regions++;
    widest_region = size_max(widest_region, count);
}

static void run_in_turn(void *user, size_t count, body run, void *argument)
{
    (void)user;
    count_region(count);
    for (size_t i = 0; i < count; i++)
        run(argument, i);
}

static void run_reversed(void *user, size_t count, body run, void *argument)
{
    (void)user;
    count_region(count);
    while (count--)
        run(argument, count);
}

typedef struct {
    pthread_t thread;
    body run;
    void *argument;
    size_t index;
    unsigned delay; /* in microseconds */
    pthread_barrier_t *all_there;
} runner;

static void *run_one(void *argument)
{
    const runner *self = argument;

    pthread_barrier_wait(self->all_there);
    if (self->delay)
        usleep(self->delay);
    self->run(self->argument, self->index);
    return NULL;
}

static void run_on_threads(size_t count, body run, void *argument, unsigned longest_delay)
{
    static runner runners[MOST_THREADS];
    random_source random = {count};
    pthread_barrier_t all_there;

    count_region(count);
    pthread_barrier_init(&all_there, NULL, (unsigned)count);
    for (size_t i = 0; i < count; i++) {
        runners[i] = (runner){.run = run,
                              .argument = argument,
                              .index = i,
                              .delay = (unsigned)random_below(&random, longest_delay + 1),
                              .all_there = &all_there};
        assert_int_equal(pthread_create(&runners[i].thread, NULL, run_one, &runners[i]), 0);
    }
    for (size_t i = 0; i < count; i++)
        pthread_join(runners[i].thread, NULL);
    pthread_barrier_destroy(&all_there);
}

static void run_oversubscribed(void *user, size_t count, body run, void *argument)
{
    (void)user;
    run_on_threads(count, run, argument, 0);
}

static void run_late(void *user, size_t count, body run, void *argument)
{
    (void)user;
    run_on_threads(count, run, argument, 3000);
}

/* NULL is the built-in pool. */
static const cpumoe_parallel_for executors[] = {run_in_turn, run_reversed, run_oversubscribed,
                                                run_late, NULL};

/* The pool starts no more threads than the machine has CPUs, so the machine is made up. */
static engine start_many(cpumoe_options options, size_t nodes)
{
    const topology machine = {.cpus = options.threads, .node_count = nodes};
    engine cpu = {0};

    options.size = sizeof options;
    assert_ok(cm_create_context(&options, &machine, &cpu.context, &last_error));
    assert_ok(cpumoe_workspace_create(cpu.context, &cpu.workspace, &last_error));
    regions = widest_region = 0;
    return cpu;
}

/* ---- Bytes ---- */

enum { LARGE_HIDDEN = 1024, LARGE_WIDTH = 512 };

/* One token of it is enough work for over 80 threads. */
static void make_large_layer(synthetic_layer *made)
{
    random_source random = {2};
    cpumoe_layer *layer = &made->layer;

    *made = (synthetic_layer){.layer = {.size = sizeof *layer, .experts = 16, .top_k = 4}};
    layer->gate = add_matrix(made, &random, CPUMOE_Q4_K, LARGE_WIDTH, LARGE_HIDDEN, 16, true);
    layer->up = add_matrix(made, &random, CPUMOE_Q4_0, LARGE_WIDTH, LARGE_HIDDEN, 16, false);
    layer->down = add_matrix(made, &random, CPUMOE_Q6_K, LARGE_HIDDEN, LARGE_WIDTH, 16, true);
    layer->shared_up = add_matrix(made, &random, CPUMOE_Q4_K, 512, LARGE_HIDDEN, 1, false);
    layer->shared_down = add_matrix(made, &random, CPUMOE_Q8_0, LARGE_HIDDEN, 512, 1, false);
    layer->shared_router = add_matrix(made, &random, CPUMOE_F32, 1, LARGE_HIDDEN, 1, false);
    layer->router = add_matrix(made, &random, CPUMOE_F32, 16, LARGE_HIDDEN, 1, true);
}

/* `wanted` is a batch that has already run, on the fixture's engine. */
static void assert_same_under_every_executor(synthetic_layer *made, const cpumoe_batch *wanted,
                                             size_t threads, size_t nodes)
{
    const size_t bytes = wanted->tokens * made->layer.up->columns * sizeof(float);
    cpumoe_batch batch = *wanted;

    batch.output = reference_allocate(bytes, 1);
    for (size_t i = 0; i < COUNT_OF(executors); i++) {
        engine cpu =
            start_many((cpumoe_options){.threads = threads, .parallel_for = executors[i]}, nodes);

        memset(batch.output, 0xff, bytes);
        assert_ok(cpumoe_forward(cpu.workspace, &made->layer, &batch, &last_error));
        assert_memory_equal(batch.output, wanted->output, bytes);
        if (executors[i]) {
            assert_int_equal(regions, 1);
            assert_int_equal(widest_region, threads);
        }
        stop_engine(&cpu);
    }
    free(batch.output);
}

static void many_threads_give_the_same_bytes_in_one_region(void **state)
{
    static const size_t cases[][3] = {{1, 64, 1},  {1, 80, 2},   {3, 200, 1},
                                      {16, 64, 1}, {70, 256, 3}, {400, 64, 2}};
    synthetic_layer made;

    (void)state;
    make_large_layer(&made);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cpumoe_batch batch = make_test_batch(&made, cases[i][0]);

        assert_ok(cpumoe_forward(fixture_cpu.workspace, &made.layer, &batch, &last_error));
        assert_same_under_every_executor(&made, &batch, cases[i][1], cases[i][2]);
        batch.tokens = 1;
        assert_matches_reference(&made.layer, &batch);
    }
    free_synthetic_layer(&made);
}

static void a_batch_of_several_slices_is_one_region_too(void **state)
{
    const cpumoe_batch batch = make_test_batch(&fixture, 4200);

    (void)state;
    assert_ok(forward(&batch));
    assert_same_under_every_executor(&fixture, &batch, 64, 1);
}

/* There are enough routes for the ring of results to be reused several times, and most of them go
 * to two experts. */
static void skewed_routes_and_column_orders_match_the_reference(void **state)
{
    enum { TOKENS = 900, SLOTS = 4 };
    static int32_t ids[TOKENS * SLOTS];
    static uint32_t orders[EXPERTS * HIDDEN];
    static cpumoe_matrix up;
    cpumoe_batch batch = make_test_batch(&fixture, TOKENS);
    random_source random = {3};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        ids[i] = (int32_t)random_below(&random, i % SLOTS ? 2 : EXPERTS + 1) - (i % SLOTS == 0);
    random_orders(&random, orders, HIDDEN, EXPERTS);
    up = *fixture.layer.up;
    up.column_order = orders;
    fixture.layer.up = &up;
    batch.slots = SLOTS, batch.ids = ids, batch.weights = batch.input;
    assert_ok(forward(&batch));
    assert_matches_reference(&fixture.layer, &batch);
    assert_same_under_every_executor(&fixture, &batch, 96, 1);
}

static void products_give_the_same_bytes_in_one_region(void **state)
{
    enum { TOKENS = 1100, SLOTS = 2, OUTPUTS = TOKENS * SLOTS * WIDTH };
    static int32_t ids[TOKENS * SLOTS];
    static float wanted[OUTPUTS], found[OUTPUTS];
    cpumoe_batch batch = make_test_batch(&fixture, TOKENS);

    (void)state;
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        ids[i] = (int32_t)(i * i % (EXPERTS + 1)) - 1;
    batch.slots = SLOTS, batch.ids = ids, batch.output = wanted;
    assert_ok(cpumoe_expert_product(fixture_cpu.workspace, fixture.layer.gate, EXPERTS, &batch,
                                    false, &last_error));
    batch.output = found;
    for (size_t i = 0; i < COUNT_OF(executors); i++) {
        engine cpu = start_many((cpumoe_options){.threads = 64, .parallel_for = executors[i]}, 2);

        memset(found, 0xff, sizeof found);
        assert_ok(cpumoe_expert_product(cpu.workspace, fixture.layer.gate, EXPERTS, &batch, false,
                                        &last_error));
        assert_memory_equal(found, wanted, sizeof found);
        assert_ok(cpumoe_linear(cpu.workspace, fixture.layer.gate, &batch, &last_error));
        for (size_t route = 0; route < COUNT_OF(ids); route++)
            if (ids[route] == 0)
                assert_memory_equal(found + route / SLOTS * WIDTH, wanted + route * WIDTH,
                                    WIDTH * sizeof(float));
        assert_int_equal(regions, executors[i] ? 2 : 0);
        stop_engine(&cpu);
    }
}

/* ---- Cancelling ---- */

static atomic_long questions_until_yes;

static bool is_cancelled(void *user)
{
    return --*(atomic_long *)user <= 0;
}

static void a_long_call_can_be_cancelled_and_the_workspace_used_again(void **state)
{
    synthetic_layer made;

    (void)state;
    make_large_layer(&made);

    cpumoe_batch batch = make_test_batch(&made, 300);
    for (size_t i = 0; i < COUNT_OF(executors); i++) {
        engine cpu = start_many((cpumoe_options){.threads = 8,
                                                 .parallel_for = executors[i],
                                                 .cancelled = is_cancelled,
                                                 .cancelled_user = &questions_until_yes},
                                1);

        batch.tokens = 300;
        questions_until_yes = 3;
        *(float *)batch.output = NAN;
        assert_refused(cpumoe_forward(cpu.workspace, &made.layer, &batch, &last_error),
                       CPUMOE_CANCELLED, "cancelled");
        assert_true(questions_until_yes > -8); /* no worker asked twice after the answer */
        assert_true(isnan(*(float *)batch.output));

        batch.tokens = 2;
        questions_until_yes = 1000;
        assert_ok(cpumoe_forward(cpu.workspace, &made.layer, &batch, &last_error));
        assert_matches_reference(&made.layer, &batch);
        stop_engine(&cpu);
    }
    free_synthetic_layer(&made);
}

/* ---- Plans and memory, with nothing run ---- */

static size_t seats_with_work;

/* Counts the seats whose own segments hold rows of both passes. */
static void inspect_plan(void *user, job_schedule *schedule, size_t workers)
{
    (void)user;
    seats_with_work = 0;
    for (size_t seat = 0; seat < workers; seat++) {
        size_t stages = 0;

        for (size_t i = 0; i < schedule->published; i++)
            stages += schedule->stages[i].segments > seat &&
                      schedule->jobs[schedule->stages[i].jobs.first].spec.type->prefetch != NULL;
        seats_with_work += stages >= 4;
    }
}

static size_t planned_bytes(engine *cpu, workload *load, size_t tokens)
{
    bench_call call = make_call(load, tokens);

    cpu->context->stand_in = inspect_plan;
    next_routes(load, &call);
    assert_ok(cpumoe_forward(cpu->workspace, call.layer, &call.batch, &last_error));
    free_call(&call);
    return cpumoe_workspace_describe(cpu->workspace)->bytes;
}

static void a_workspace_neither_multiplies_with_threads_nor_grows_for_less(void **state)
{
    static const size_t thread_counts[] = {2, 5, 64, 1024};
    size_t largest[COUNT_OF(thread_counts)];
    workload load;

    (void)state;
    make_preset_workload(&load, find_preset("qwen3-30b-a3b"), CPUMOE_Q4_K, 8, 1);
    for (size_t i = 0; i < COUNT_OF(thread_counts); i++) {
        const cpumoe_options options = {.threads = thread_counts[i], .parallel_for = run_in_turn};

        for (size_t tokens = 1; tokens <= 4096; tokens += tokens < 16 ? 1 : tokens) {
            engine cpu = start_many(options, 1);

            largest[i] = planned_bytes(&cpu, &load, tokens);
            for (size_t fewer = tokens - 1; fewer; fewer = fewer <= 16 ? fewer - 1 : fewer / 3)
                assert_int_equal(planned_bytes(&cpu, &load, fewer), largest[i]);
            stop_engine(&cpu);
        }
        assert_true(largest[i] < largest[0] + largest[0] / 4);
    }
    assert_true(largest[0] < 80000000);
    free_workload(&load);
}

static void one_token_gives_each_of_128_threads_rows_of_both_passes(void **state)
{
    engine cpu = start_many((cpumoe_options){.threads = 128, .parallel_for = run_in_turn}, 1);
    workload load;

    (void)state;
    make_preset_workload(&load, find_preset("qwen3-30b-a3b"), CPUMOE_Q4_K, 8, 1);
    planned_bytes(&cpu, &load, 1);
    assert_int_equal(seats_with_work, 128);
    free_workload(&load);
    stop_engine(&cpu);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LAYER_TEST(many_threads_give_the_same_bytes_in_one_region),
        LAYER_TEST(a_batch_of_several_slices_is_one_region_too),
        LAYER_TEST(skewed_routes_and_column_orders_match_the_reference),
        LAYER_TEST(products_give_the_same_bytes_in_one_region),
        cmocka_unit_test(a_long_call_can_be_cancelled_and_the_workspace_used_again),
        cmocka_unit_test(a_workspace_neither_multiplies_with_threads_nor_grows_for_less),
        cmocka_unit_test(one_token_gives_each_of_128_threads_rows_of_both_passes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
