/* Each job of a call names all the jobs that it needs.
 *
 * With real threads, a missing need shows only if one of them happens to be slow at the right
 * moment. Here one thread runs the schedule once for each job, and holds that job back for as long
 * as any other may run. */
#include "tests/library/support.h"

#include "runtime/workspace.h"

enum { MOST_JOBS = 1000 };

static size_t held_back, jobs_seen;

static bool may_run(const job_schedule *schedule, const bool *done, size_t index)
{
    const job_spec *spec = &schedule->jobs[index].spec;

    for (size_t n = 0; n < COUNT_OF(spec->needs); n++)
        for (size_t i = spec->needs[n].first; i < spec->needs[n].end; i++)
            if (!done[i])
                return false;
    return !done[index];
}

static void run_whole_job(job *which)
{
    const job_spec *spec = &which->spec;
    const worker self = {0};

    for (size_t first = 0; first < spec->items; first += spec->most)
        spec->type->run((task){which, first, size_min(spec->most, spec->items - first)}, (task){0},
                        &self);
    if (spec->type->finish)
        spec->type->finish(which, &self);
}

/* The count of jobs may grow on the way, as the router's last job plans the experts' jobs. */
static void run_with_one_held_back(void *user, job_schedule *schedule, size_t workers)
{
    bool done[MOST_JOBS] = {false};

    (void)user, (void)workers;
    for (jobs_seen = 0; jobs_seen < schedule->job_count; jobs_seen++) {
        size_t next = held_back;

        assert_in_range(schedule->job_count, 1, MOST_JOBS);
        for (size_t i = schedule->job_count; i--;)
            next = i != held_back && may_run(schedule, done, i) ? i : next;
        assert_true(may_run(schedule, done, next));
        run_whole_job(&schedule->jobs[next]);
        done[next] = true;
    }
}

typedef cpumoe_status call(cpumoe_workspace *workspace, const cpumoe_batch *batch);

/* `outputs` counts the floats that the call writes. */
static void assert_any_job_may_be_late(call *run, cpumoe_batch batch, size_t outputs)
{
    static const size_t thread_counts[] = {2, 64};
    const float *wanted = batch.output;

    assert_ok(run(fixture_cpu.workspace, &batch));
    batch.output = reference_allocate(outputs, sizeof(float));
    for (size_t i = 0; i < COUNT_OF(thread_counts); i++) {
        engine cpu = start_engine((cpumoe_options){.threads = thread_counts[i]});

        cpu.context->stand_in = run_with_one_held_back;
        held_back = 0;
        do {
            spoil_workspace(cpu.workspace);
            memset(batch.output, 0xff, outputs * sizeof(float));
            assert_ok(run(cpu.workspace, &batch));
            assert_true(memcmp(batch.output, (const void *)wanted, outputs * sizeof(float)) == 0);
        } while (++held_back < jobs_seen);
        stop_engine(&cpu);
    }
    free(batch.output);
}

static void give_routes(cpumoe_batch *batch)
{
    int32_t *ids = add_memory(&fixture, batch->tokens * TOP_K, sizeof *ids);
    random_source random = {1};

    for (size_t i = 0; i < batch->tokens * TOP_K; i++)
        ids[i] = (int32_t)random_below(&random, EXPERTS);
    batch->slots = TOP_K, batch->ids = ids, batch->weights = batch->input;
}

static cpumoe_status run_layer(cpumoe_workspace *workspace, const cpumoe_batch *batch)
{
    return cpumoe_forward(workspace, &fixture.layer, batch, &last_error);
}

/* Batches of one wave, of two, and of a few more routes than the ring holds with 2 threads and with
 * 64. */
static const size_t token_counts[] = {1, 9, 110, 420};

static void check_layer(bool routes_are_given)
{
    for (size_t i = 0; i < COUNT_OF(token_counts); i++) {
        cpumoe_batch batch = make_test_batch(&fixture, token_counts[i]);

        if (routes_are_given)
            give_routes(&batch);
        assert_any_job_may_be_late(run_layer, batch, batch.tokens * HIDDEN);
    }
}

static void a_layer_with_a_float_router(void **state)
{
    (void)state;
    check_layer(false);
}

/* This router can't read the caller's rows as they are. */
static void a_layer_with_a_quantized_router(void **state)
{
    (void)state;
    fixture.layer.router =
        add_matrix(&fixture, &(random_source){2}, CPUMOE_Q8_0, EXPERTS, HIDDEN, 1, false);
    check_layer(false);
}

/* No router's job then stands between the shared expert's gate and the sum. */
static void a_layer_with_given_routes(void **state)
{
    (void)state;
    check_layer(true);
}

/* Column orders add a pass. */
static void a_layer_with_column_orders(void **state)
{
    uint32_t *orders = add_memory(&fixture, (size_t)EXPERTS * HIDDEN, sizeof *orders);

    (void)state;
    random_orders(&(random_source){2}, orders, HIDDEN, EXPERTS);
    ((cpumoe_matrix *)fixture.layer.up)->column_order = orders;
    check_layer(true);
}

static cpumoe_status run_product(cpumoe_workspace *workspace, const cpumoe_batch *batch)
{
    return cpumoe_expert_product(workspace, fixture.layer.gate, EXPERTS, batch, false, &last_error);
}

static void an_expert_product_of_more_routes_than_the_ring_holds(void **state)
{
    cpumoe_batch batch = make_test_batch(&fixture, 600);
    const size_t outputs = batch.tokens * TOP_K * WIDTH;

    (void)state;
    give_routes(&batch);
    batch.output = add_memory(&fixture, outputs, sizeof(float));
    assert_any_job_may_be_late(run_product, batch, outputs);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LAYER_TEST(a_layer_with_a_float_router),
        LAYER_TEST(a_layer_with_a_quantized_router),
        LAYER_TEST(a_layer_with_given_routes),
        LAYER_TEST(a_layer_with_column_orders),
        LAYER_TEST(an_expert_product_of_more_routes_than_the_ring_holds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
