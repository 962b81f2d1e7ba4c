/* Layers with latent projections, norms and identity experts, in every kind of call. */
#include "tests/library/support.h"

enum { IDENTITIES = 2 };

/* Adds projections, every norm and identity experts to the fixture. Its latent space is as wide as
 * its input, so the experts keep their size. */
static void make_compound(void)
{
    random_source random = {2};
    cpumoe_layer *layer = &fixture.layer;
    cpumoe_norm *norms[] = {&layer->router_norm,       &layer->routed_input_norm,
                            &layer->expert_norm,       &layer->routed_output_norm,
                            &layer->shared_input_norm, &layer->shared_output_norm,
                            &layer->output_norm};

    layer->to_latent = add_matrix(&fixture, &random, CPUMOE_Q8_0, HIDDEN, HIDDEN, 1, true);
    layer->from_latent = add_matrix(&fixture, &random, CPUMOE_Q4_K, HIDDEN, HIDDEN, 1, true);
    layer->identity_experts = IDENTITIES;
    for (size_t i = 0; i < COUNT_OF(norms); i++)
        *norms[i] = (cpumoe_norm){.weight = add_floats(&fixture, &random, EXPERTS * HIDDEN, 1),
                                  .epsilon = 0.01F,
                                  .weight_first = i % 2};
    layer->expert_norm.per_expert = true;
}

static void a_batch_of_several_slices_runs_in_place(void **state)
{
    enum { TOKENS = 4096 + 5, FIRST_CHECKED = TOKENS - 10 };
    const size_t skipped = (size_t)FIRST_CHECKED * HIDDEN;
    cpumoe_batch batch = make_test_batch(&fixture, TOKENS), end = batch;
    int32_t(*ids)[TOP_K] = add_memory(&fixture, TOKENS, sizeof *ids), wanted_ids[TOP_K];
    float *weights = add_memory(&fixture, (size_t)TOKENS * TOP_K, sizeof *weights);

    (void)state;
    make_compound();
    end.tokens = TOKENS - FIRST_CHECKED;
    end.input = (const float *)batch.input + skipped;
    end.output = (float *)batch.output + skipped;
    batch.input = memcpy(batch.output, batch.input, sizeof(float) * TOKENS * HIDDEN);

    assert_ok(
        cpumoe_route(fixture_cpu.workspace, &fixture.layer, &batch, *ids, weights, &last_error));
    reference_route(&fixture.layer, (const float *)batch.input + (size_t)(TOKENS - 1) * HIDDEN,
                    wanted_ids, weights);
    assert_memory_equal(ids[TOKENS - 1], wanted_ids, sizeof wanted_ids);

    assert_ok(forward(&batch));
    assert_matches_reference(&fixture.layer, &end);
}

static void given_routes_may_repeat_and_skip_identity_experts(void **state)
{
    static const int32_t ids[] = {11, 10, 11, -1, -1, -1, 10, 3, 3};
    static const float weights[] = {0.5F, -2, 3, 1, 1, 1, 0.25F, 1, 2};
    cpumoe_batch batch = make_test_batch(&fixture, 3);

    (void)state;
    make_compound();
    batch.ids = ids;
    batch.weights = weights;
    assert_ok(cpumoe_submit(fixture_cpu.workspace, &fixture.layer, &batch, &last_error));
    assert_ok(cpumoe_wait(fixture_cpu.workspace, &last_error));
    assert_matches_reference(&fixture.layer, &batch);
}

static void run_in_turn(void *calls, size_t count, void (*task)(void *, size_t), void *argument)
{
    ++*(size_t *)calls;
    while (count--)
        task(argument, count);
}

static void a_hosts_executor_is_called_once(void **state)
{
    size_t calls = 0;
    engine host = start_engine(
        (cpumoe_options){.threads = 4, .parallel_for = run_in_turn, .parallel_for_user = &calls});
    const cpumoe_batch batch = make_test_batch(&fixture, 40);

    (void)state;
    make_compound();
    assert_ok(cpumoe_forward(host.workspace, &fixture.layer, &batch, &last_error));
    assert_matches_reference(&fixture.layer, &batch);
    assert_int_equal(calls, 1);
    stop_engine(&host);
}

static void a_lack_of_memory_leaves_the_output_alone(void **state)
{
    const cpumoe_batch batch = make_test_batch(&fixture, 5);
    cpumoe_status status = CPUMOE_OUT_OF_MEMORY;
    long failures = 0;

    (void)state;
    make_compound();
    while (status == CPUMOE_OUT_OF_MEMORY) {
        engine fresh = start_engine((cpumoe_options){.threads = 1});

        assert_true(isnan(((float *)batch.output)[0]));
        resources_until_failure = ++failures;
        status = cpumoe_forward(fresh.workspace, &fixture.layer, &batch, &last_error);
        resources_until_failure = 0;
        stop_engine(&fresh);
    }
    assert_true(failures > 3);
    assert_matches_reference(&fixture.layer, &batch);
}

static void what_it_cant_mean_is_refused_by_name(void **state)
{
    cpumoe_batch batch = make_test_batch(&fixture, 2);
    cpumoe_layer *layer = &fixture.layer;

    (void)state;
    make_compound();
    assert_rejects(layer->to_latent, NULL, CPUMOE_BAD_ARGUMENT, "to_latent is NULL");
    assert_rejects(layer->to_latent, layer->shared_up, CPUMOE_BAD_ARGUMENT, "to_latent has 64");
    assert_rejects(layer->identity_experts, EXPERTS, CPUMOE_BAD_ARGUMENT, "leave no held expert");
    assert_rejects(layer->identity_experts, SIZE_MAX, CPUMOE_BAD_ARGUMENT, "leave no held expert");
    assert_rejects(layer->output_norm.epsilon, 0, CPUMOE_BAD_ARGUMENT, "output_norm: epsilon is 0");
    assert_rejects(layer->router_norm.per_expert, true, CPUMOE_BAD_ARGUMENT, "only expert_norm");
    batch.ids = (const int32_t[2 * TOP_K]){0}, batch.weights = batch.input;
    assert_rejects(batch.output_per_slot, true, CPUMOE_UNSUPPORTED, "takes no projections");
    assert_rejects(layer->held_experts, 5, CPUMOE_UNSUPPORTED, "a norm of the experts' sum");
    layer->output_norm = layer->routed_output_norm = (cpumoe_norm){0};
    assert_rejects(layer->held_experts, 5, CPUMOE_UNSUPPORTED, "from_latent's bias");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LAYER_TEST(a_batch_of_several_slices_runs_in_place),
        LAYER_TEST(given_routes_may_repeat_and_skip_identity_experts),
        LAYER_TEST(a_hosts_executor_is_called_once),
        LAYER_TEST(a_lack_of_memory_leaves_the_output_alone),
        LAYER_TEST(what_it_cant_mean_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
