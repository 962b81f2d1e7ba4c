/* Several linear layers in one call, large ones, a layer's output for each slot, and the random
 * weights that the tests of products rely on. */
#include "tests/library/support.h"

static void several_linears_give_what_each_gives_alone(void **state)
{
    enum { TOKENS = 600, COUNT = 5 };
    static const cpumoe_format formats[COUNT] = {CPUMOE_Q4_K, CPUMOE_Q8_0, CPUMOE_F32, CPUMOE_Q4_K,
                                                 CPUMOE_BF16};
    static float found[COUNT][TOKENS * 100], wanted[TOKENS * 100];
    synthetic_layer made = {0};
    random_source random = {1};
    float *input = add_floats(&made, &random, TOKENS * HIDDEN, 1);
    const cpumoe_matrix *matrices[COUNT];
    cpumoe_batch batches[COUNT];
    const cpumoe_batch *listed[COUNT];

    (void)state;
    input[7 * HIDDEN] = INFINITY;
    for (size_t i = 0; i < COUNT; i++) {
        matrices[i] = add_matrix(&made, &random, formats[i], 100 - 23 * i, HIDDEN, 1, i % 2);
        batches[i] = (cpumoe_batch){
            .size = sizeof batches[i], .tokens = TOKENS, .input = input, .output = found[i]};
        listed[i] = &batches[i];
    }
    assert_ok(cpumoe_linears(fixture_cpu.workspace, COUNT, matrices, listed, &last_error));
    for (size_t i = 0; i < COUNT; i++) {
        cpumoe_batch alone = batches[i];

        alone.output = wanted;
        assert_ok(cpumoe_linear(fixture_cpu.workspace, matrices[i], &alone, &last_error));
        assert_memory_equal(found[i], wanted, TOKENS * matrices[i]->rows * sizeof(float));
    }

    cpumoe_workspace *workspace = fixture_cpu.workspace;
    assert_refused(cpumoe_linears(workspace, 9, matrices, listed, &last_error), CPUMOE_BAD_ARGUMENT,
                   "count is 9; expected 1 to 8");
    assert_refused(cpumoe_linears(workspace, 1, matrices, NULL, &last_error), CPUMOE_BAD_ARGUMENT,
                   "batches is NULL");
    batches[2].input = input + 1;
    assert_refused(cpumoe_linears(workspace, COUNT, matrices, listed, &last_error),
                   CPUMOE_BAD_ARGUMENT, "batch 2 differs from the first");
    matrices[1] = fixture.layer.down;
    assert_refused(cpumoe_linears(workspace, COUNT, matrices, listed, &last_error),
                   CPUMOE_BAD_ARGUMENT, "matrix 1 has rows of 96; expected 256");
    free_synthetic_layer(&made);
}

/* Rows of these lengths put a kernel's streams whole pages apart, so slabs are split in two. */
static void tall_matrices_with_round_sizes_match_the_reference(void **state)
{
    enum { ROWS = 4096 + 3, COLUMNS = 2048, MOST = 5 };
    static const cpumoe_format formats[] = {CPUMOE_Q4_K, CPUMOE_Q8_0, CPUMOE_UINT4};
    static float found[MOST * ROWS], wanted[MOST * ROWS];
    synthetic_layer made = {0};
    random_source random = {2};
    float *input = add_floats(&made, &random, MOST * COLUMNS, 1);

    (void)state;
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        const cpumoe_matrix *matrix =
            add_matrix(&made, &random, formats[i], ROWS, COLUMNS, 1, true);

        reference_product(matrix, 0, input, MOST, 1, wanted);
        for (size_t tokens = 1; tokens <= MOST; tokens += MOST - 1) {
            const cpumoe_batch batch = {
                .size = sizeof batch, .tokens = tokens, .input = input, .output = found};

            memset(found, 0, sizeof found);
            assert_ok(cpumoe_linear(fixture_cpu.workspace, matrix, &batch, &last_error));
            assert_memory_equal(found, wanted, tokens * ROWS * sizeof(float));
        }
    }
    free_synthetic_layer(&made);
}

enum { SLOT_TOKENS = 800, SLOTS = 3 };

static void assert_each_slot_has_its_experts_result(const cpumoe_batch *batch)
{
    cpumoe_layer routed = fixture.layer;
    float wanted[HIDDEN];

    routed.shared_gate = routed.shared_up = routed.shared_down = routed.shared_router = NULL;
    assert_ok(forward(batch));
    for (size_t route = 0; route < SLOT_TOKENS * SLOTS; route += route < 30 ? 1 : 11) {
        const float *found = (const float *)batch->output + route * HIDDEN;

        reference_forward(&routed, (const float *)batch->input + route / SLOTS * HIDDEN, 1,
                          &batch->ids[route], &(float){1}, wanted);
        assert_memory_equal(found, wanted, sizeof wanted);
    }
}

static void an_output_for_each_slot_has_each_experts_own_result(void **state)
{
    static int32_t ids[SLOT_TOKENS * SLOTS];
    cpumoe_batch batch = make_test_batch(&fixture, SLOT_TOKENS * SLOTS);

    (void)state;
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        ids[i] = (int32_t)(i * 5 % (EXPERTS + 1)) - 1;
    ((float *)batch.input)[HIDDEN + 3] = NAN;
    batch.tokens = SLOT_TOKENS, batch.slots = SLOTS, batch.output_per_slot = true;
    assert_refused(forward(&batch), CPUMOE_BAD_ARGUMENT, "ids is NULL");

    batch.ids = ids;
    assert_each_slot_has_its_experts_result(&batch);
    fixture.layer.expert_norm.epsilon = 1e-5F;
    assert_each_slot_has_its_experts_result(&batch);

    fixture.layer.weight_inputs = true;
    assert_refused(forward(&batch), CPUMOE_UNSUPPORTED, "weight_inputs");
}

/* Random weights are scaled by the size of a first, trial row. With one column of FP8, that row is
 * zero for one seed in 128, so for dozens of these, whatever the order of the draws. */
static void random_weights_are_finite_even_if_a_row_is_all_zeros(void **state)
{
    size_t zero_rows = 0;

    (void)state;
    for (uint64_t seed = 0; seed < 4096; seed++) {
        synthetic_layer made = {0};
        random_source random = {seed};
        float weight;

        reference_product(add_matrix(&made, &random, CPUMOE_FP8, 1, 1, 1, false), 0, &(float){1}, 1,
                          1, &weight);
        assert_true(isfinite(weight));
        zero_rows += weight == 0;
        free_synthetic_layer(&made);
    }
    assert_in_range(zero_rows, 10, 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LAYER_TEST(several_linears_give_what_each_gives_alone),
        LAYER_TEST(tall_matrices_with_round_sizes_match_the_reference),
        LAYER_TEST(an_output_for_each_slot_has_each_experts_own_result),
        cmocka_unit_test(random_weights_are_finite_even_if_a_row_is_all_zeros),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
