/* What the layer and its pieces compute, at the edges of their input. */
#include "tests/library/support.h"

#include "cli/check/bound.h"
#include "runtime/workspace.h"

#include <fenv.h>
#include <sys/mman.h>

static void odd_routes_are_ordinary_input(void **state)
{
    static const int32_t ids[][4] = {{5, 5, 5, 5}, {-1, 11, -1, 0}, {5, 2, 5, 2}, {-1, -1, -1, -1}};
    static const float weights[][4] = {
        {1, 2, -3, 0.5F}, {NAN, 1, INFINITY, 0}, {1, 1, 1, 1}, {1, 1, 1, 1}};
    static const float zeros[HIDDEN];
    cpumoe_batch batch = make_test_batch(&fixture, 4);

    (void)state;
    batch.slots = 4, batch.ids = (const int32_t *)ids, batch.weights = (const float *)weights;
    assert_ok(forward(&batch));
    assert_matches_reference(&fixture.layer, &batch);

    fixture.layer.shared_gate = fixture.layer.shared_up = fixture.layer.shared_down =
        fixture.layer.shared_router = NULL;
    assert_ok(forward(&batch));
    assert_memory_equal((float *)batch.output + 3 * HIDDEN, zeros, sizeof zeros);
}

static void every_token_may_go_to_one_expert(void **state)
{
    enum { TOKENS = 101 };
    static const int32_t ids[TOKENS] = {0};
    cpumoe_batch batch = make_test_batch(&fixture, TOKENS);

    (void)state;
    batch.slots = 1, batch.ids = ids, batch.weights = batch.input;
    assert_ok(forward(&batch));
    assert_matches_reference(&fixture.layer, &batch);
}

static void a_token_has_the_same_bytes_in_a_batch_of_several_slices(void **state)
{
    const cpumoe_batch batch = make_test_batch(&fixture, 4100);
    cpumoe_batch alone = make_test_batch(&fixture, 1);

    (void)state;
    assert_ok(forward(&batch));
    for (size_t token = 0; token < batch.tokens; token += 683) {
        alone.input = (const float *)batch.input + token * HIDDEN;
        assert_ok(forward(&alone));
        assert_memory_equal(alone.output, (float *)batch.output + token * HIDDEN,
                            HIDDEN * sizeof(float));
    }
}

static void stale_memory_changes_nothing(void **state)
{
    const cpumoe_batch batch = make_test_batch(&fixture, 9);

    (void)state;
    assert_ok(forward(&batch));
    spoil_workspace(fixture_cpu.workspace);
    memset(batch.output, 0xff, batch.tokens * HIDDEN * sizeof(float));
    assert_ok(forward(&batch));
    assert_matches_reference(&fixture.layer, &batch);
}

static void a_token_that_is_or_becomes_infinite_spoils_itself_alone(void **state)
{
    const cpumoe_batch batch = make_test_batch(&fixture, 6);
    float *input = (float *)batch.input;
    const uint32_t *output = batch.output;

    (void)state;
    input[1 * HIDDEN + 7] = NAN;
    input[3 * HIDDEN + 255] = -INFINITY;
    for (size_t i = 0; i < HIDDEN; i++)
        input[4 * HIDDEN + i] *= 1e25F;
    assert_ok(forward(&batch));
    assert_matches_reference(&fixture.layer, &batch);
    for (size_t i = 0; i < batch.tokens * HIDDEN; i++)
        assert_int_equal(output[i] == 0x7fc00000,
                         i / HIDDEN == 1 || i / HIDDEN == 3 || i / HIDDEN == 4);
}

static void odd_scores_give_distinct_valid_ids(void **state)
{
    static const float odd[] = {NAN, INFINITY, -INFINITY, -1e30F, 0};
    const cpumoe_batch batch = make_test_batch(&fixture, 1);
    cpumoe_matrix *router = (cpumoe_matrix *)fixture.layer.router;
    random_source random = {1};
    int32_t ids[TOP_K], wanted_ids[TOP_K];
    float weights[TOP_K], wanted_weights[TOP_K];

    (void)state;
    memset((void *)router->data, 0, router->expert_stride);
    for (size_t round = 0; round < 600; round++) {
        for (size_t i = 0; i < EXPERTS; i++)
            ((float *)router->bias)[i] =
                odd[round < 30 ? round / 6 : random_below(&random, COUNT_OF(odd))];
        fixture.layer.scoring = (cpumoe_scoring)(round % 3);
        fixture.layer.groups = round % 2 * 4, fixture.layer.top_groups = 2;
        assert_ok(
            cpumoe_route(fixture_cpu.workspace, &fixture.layer, &batch, ids, weights, &last_error));
        reference_route(&fixture.layer, batch.input, wanted_ids, wanted_weights);
        assert_memory_equal(ids, wanted_ids, sizeof ids);
        assert_memory_equal(weights, wanted_weights, sizeof weights);
        for (size_t i = 0; i < TOP_K; i++) {
            assert_in_range(ids[i], round < 30 ? i : 0,
                            round < 30 ? i : EXPERTS - 1); /* ties go to the lower id */
            assert_int_not_equal(ids[i], ids[(i + 1) % TOP_K]);
        }
    }
}

static void the_callers_rounding_mode_is_ignored_and_kept(void **state)
{
    const cpumoe_batch batch = make_test_batch(&fixture, 5);

    (void)state;
    fesetround(FE_UPWARD);
    const cpumoe_status status = forward(&batch);
    volatile float one = 1;
    const bool kept = one + 1e-20F > 1;
    fesetround(FE_TONEAREST);
    assert_ok(status);
    assert_true(kept);
    assert_matches_reference(&fixture.layer, &batch);
}

static void half_floats_with_strides_may_be_computed_in_place(void **state)
{
    enum { TOKENS = 5, STRIDE = HIDDEN + 3 };
    const cpumoe_format formats[] = {CPUMOE_F16, CPUMOE_BF16};
    uint16_t rows[TOKENS][STRIDE], wanted;

    (void)state;
    for (size_t f = 0; f < COUNT_OF(formats); f++) {
        const cpumoe_batch wide = make_test_batch(&fixture, TOKENS);
        float *input = (float *)wide.input;

        for (size_t i = 0; i < TOKENS * HIDDEN; i++) {
            reference_store(rows[i / HIDDEN], formats[f], i % HIDDEN, input[i]);
            input[i] = reference_load(rows[i / HIDDEN], formats[f], i % HIDDEN);
        }
        assert_ok(forward(&wide));
        assert_ok(forward(&(cpumoe_batch){.size = sizeof wide,
                                          TOKENS,
                                          rows,
                                          sizeof rows[0],
                                          rows,
                                          sizeof rows[0],
                                          formats[f],
                                          formats[f]}));
        for (size_t i = 0; i < TOKENS * HIDDEN; i++) {
            reference_store(&wanted, formats[f], 0, ((float *)wide.output)[i]);
            assert_int_equal(rows[i / HIDDEN][i % HIDDEN], wanted);
        }
    }
}

static void routes_to_experts_not_held_are_skipped(void **state)
{
    const cpumoe_batch batch = make_test_batch(&fixture, 12);

    (void)state;
    fixture.layer.first_expert = 4;
    for (fixture.layer.held_experts = 0; fixture.layer.held_experts <= 3;
         fixture.layer.held_experts++) {
        assert_ok(forward(&batch));
        assert_matches_reference(&fixture.layer, &batch);
    }
}

static void experts_may_lie_past_four_gibibytes_or_anywhere(void **state)
{
    const cpumoe_batch batch = make_test_batch(&fixture, 12);
    const cpumoe_layer original = fixture.layer;
    const size_t stride = ((size_t)1 << 29) + 1;
    uint8_t *sparse = mmap(NULL, EXPERTS * stride, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    cpumoe_matrix up = *original.up, down = *original.down;
    const void *pointers[EXPERTS];

    (void)state;
    assert_true(sparse != MAP_FAILED);
    for (size_t i = 0; i < EXPERTS; i++) {
        memcpy(sparse + i * stride, (const uint8_t *)up.data + i * up.expert_stride,
               up.expert_stride);
        pointers[i] = (const uint8_t *)down.data + i * down.expert_stride;
    }
    up.data = sparse, up.expert_stride = stride;
    down.data = NULL, down.expert_data = pointers;
    fixture.layer.up = &up, fixture.layer.down = &down;
    assert_ok(forward(&batch));
    assert_matches_reference(&original, &batch);
    munmap(sparse, EXPERTS * stride);
}

static void (*counted_kernel)(const product *job);
static atomic_size_t rows_read;

static void count_rows(const product *args)
{
    rows_read += args->rows;
    counted_kernel(args);
}

static void each_distinct_expert_is_read_once_in_both_passes(void **state)
{
    static const int32_t ids[] = {1, 7, 4, 7, 1, 4, 4, 1, 9, 7, 4, 1};
    const format_index formats[] = {FORMAT_Q4_K, FORMAT_Q4_0};
    cpumoe_batch batch = make_test_batch(&fixture, 4);

    (void)state;
    batch.ids = ids, batch.weights = batch.input;
    for (size_t pass = 0; pass < 2; pass++) {
        product_kernel *kernel = &fixture_cpu.context->kernels.products[formats[pass]];

        counted_kernel = kernel->run, kernel->run = count_rows, rows_read = 0;
        assert_ok(forward(&batch));
        assert_int_equal(rows_read, 4 * (pass ? HIDDEN : WIDTH));
        kernel->run = counted_kernel;
    }
}

static void the_expert_product_serves_each_slot(void **state)
{
    enum { TOKENS = 70, SLOTS = 2 };
    const cpumoe_matrix *gate = fixture.layer.gate;
    cpumoe_batch batch = make_test_batch(&fixture, TOKENS * SLOTS);
    int32_t ids[TOKENS * SLOTS];
    float wanted[WIDTH];

    (void)state;
    for (int i = 0; i < TOKENS * SLOTS; i++)
        ids[i] = i % 2 ? 3 : i % 13 - 1;
    batch.tokens = TOKENS, batch.slots = SLOTS, batch.ids = ids;
    for (int per_slot = 0; per_slot < 2; per_slot++) {
        assert_ok(cpumoe_expert_product(fixture_cpu.workspace, gate, EXPERTS, &batch, per_slot,
                                        &last_error));
        for (size_t i = 0; i < TOKENS * SLOTS; i++) {
            memset(wanted, 0, sizeof wanted);
            if (ids[i] >= 0)
                reference_product(gate, ids[i],
                                  (const float *)batch.input + (per_slot ? i : i / SLOTS) * HIDDEN,
                                  1, 1, wanted);
            assert_memory_equal((float *)batch.output + i * WIDTH, wanted, sizeof wanted);
        }
    }
}

static void the_linear_takes_each_float_format_and_a_bias(void **state)
{
    enum { ROWS = 21, TOKENS = 7 };
    const cpumoe_format formats[] = {CPUMOE_F32, CPUMOE_F16, CPUMOE_BF16};
    random_source random = {2};
    float input[TOKENS * 100], output[TOKENS * ROWS], wanted[TOKENS * ROWS];

    (void)state;
    for (size_t i = 0; i < 18; i++) {
        const size_t columns = i < 9 ? 96 : 100;
        synthetic_layer made = {0};
        const cpumoe_matrix *weights =
            add_matrix(&made, &random, formats[i % 3], ROWS, columns, 1, true);
        const cpumoe_matrix *rows =
            add_matrix(&made, &random, formats[i / 3 % 3], TOKENS, columns, 1, false);
        cpumoe_matrix bare = *weights;
        cpumoe_batch batch = {.size = sizeof batch,
                              .tokens = TOKENS,
                              .input = rows->data,
                              .input_format = rows->format,
                              .output = output};

        for (size_t k = 0; k < TOKENS * columns; k++)
            input[k] = reference_load(rows->data, rows->format, k);
        assert_ok(cpumoe_linear(fixture_cpu.workspace, weights, &batch, &last_error));

        bare.scale = NULL, bare.bias = NULL;
        batch.output = wanted;
        assert_ok(cpumoe_linear(fixture_cpu.workspace, &bare, &batch, &last_error));
        assert_true(product_is_within_bound(&fixture_cpu, &bare, 0, input, TOKENS, wanted));
        for (size_t t = 0; t < TOKENS; t++)
            reference_scale_and_bias(weights, 0, 1, wanted + t * ROWS);
        assert_memory_equal(output, wanted, sizeof output);
        free_synthetic_layer(&made);
    }
}

/* A quantized format that takes any number of rows. */
static const cpumoe_format_info *random_row_major_format(random_source *random)
{
    for (;;) {
        const cpumoe_format_info *format = cpumoe_format_at(random_below(random, FORMAT_COUNT));

        if (reference_format_of(format->format)->step && !is_always_transposed(format->format))
            return format;
    }
}

static void random_shapes_formats_and_routes_match_the_reference(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 60; seed++) {
        random_source random = {seed};
        const cpumoe_format_info *first = random_row_major_format(&random),
                                 *second = random_row_major_format(&random);
        const size_t hidden = first->block_weights * (1 + random_below(&random, 3)),
                     width = second->block_weights * (1 + random_below(&random, 2));
        const size_t experts = 1 + random_below(&random, 9), slots = 1 + random_below(&random, 3);
        synthetic_layer made = {.layer = {.size = sizeof made.layer,
                                          .experts = experts,
                                          .activation = (cpumoe_activation)(seed % 6)}};
        engine cpu = start_engine((cpumoe_options){.threads = 1 + random_below(&random, 9),
                                                   .scalar_quantizers = seed % 2});
        int32_t ids[8 * 3];

        made.layer.gate =
            add_matrix(&made, &random, first->format, width, hidden, experts, seed % 3);
        made.layer.up = add_matrix(&made, &random, CPUMOE_Q4_1, width, hidden, experts, seed % 5);
        made.layer.down =
            add_matrix(&made, &random, second->format, hidden, width, experts, seed % 7);
        cpumoe_batch batch = make_test_batch(&made, 1 + random_below(&random, 8));
        for (size_t i = 0; i < COUNT_OF(ids); i++)
            ids[i] = (int32_t)random_below(&random, experts + 1) - 1;
        batch.slots = slots, batch.ids = ids, batch.weights = batch.input;
        assert_ok(cpumoe_forward(cpu.workspace, &made.layer, &batch, &last_error));
        assert_matches_reference(&made.layer, &batch);
        stop_engine(&cpu);
        free_synthetic_layer(&made);
    }
}

/* With one thread and few tokens, a transposed matrix has slabs of the most rows. */
static void the_widest_slabs_match_the_reference(void **state)
{
    enum { SIDE = 2080, NARROW = 32, SLOTS = 5 };
    static const int32_t ids[12 * SLOTS] = {1};
    engine cpu = start_engine((cpumoe_options){.threads = 1});
    random_source random = {1};

    (void)state;
    for (int wide_up = 0; wide_up < 2; wide_up++) {
        const size_t hidden = wide_up ? NARROW : SIDE, width = wide_up ? SIDE : NARROW;
        synthetic_layer made = {
            .layer = {.size = sizeof made.layer, .experts = 2, .interleaved = true}};

        made.layer.up = add_matrix(&made, &random, CPUMOE_GPTQ, 2 * width, hidden, 2, true);
        made.layer.down = add_matrix(&made, &random, CPUMOE_GPTQ, hidden, width, 2, true);
        cpumoe_batch batch = make_test_batch(&made, COUNT_OF(ids) / SLOTS);
        batch.slots = SLOTS, batch.ids = ids, batch.weights = batch.input;
        assert_ok(cpumoe_forward(cpu.workspace, &made.layer, &batch, &last_error));
        assert_matches_reference(&made.layer, &batch);
        free_synthetic_layer(&made);
    }
    stop_engine(&cpu);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LAYER_TEST(odd_routes_are_ordinary_input),
        LAYER_TEST(every_token_may_go_to_one_expert),
        LAYER_TEST(a_token_has_the_same_bytes_in_a_batch_of_several_slices),
        LAYER_TEST(stale_memory_changes_nothing),
        LAYER_TEST(a_token_that_is_or_becomes_infinite_spoils_itself_alone),
        LAYER_TEST(odd_scores_give_distinct_valid_ids),
        LAYER_TEST(the_callers_rounding_mode_is_ignored_and_kept),
        LAYER_TEST(half_floats_with_strides_may_be_computed_in_place),
        LAYER_TEST(routes_to_experts_not_held_are_skipped),
        LAYER_TEST(experts_may_lie_past_four_gibibytes_or_anywhere),
        LAYER_TEST(each_distinct_expert_is_read_once_in_both_passes),
        LAYER_TEST(the_expert_product_serves_each_slot),
        LAYER_TEST(the_linear_takes_each_float_format_and_a_bias),
        cmocka_unit_test(random_shapes_formats_and_routes_match_the_reference),
        cmocka_unit_test(the_widest_slabs_match_the_reference),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
