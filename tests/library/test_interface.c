/* Bad arguments, descriptors of other sizes, memory, and the advice on linear layers. */
#include "tests/library/support.h"

static void a_bad_layer_is_refused_by_name(void **state)
{
    const cpumoe_batch batch = make_test_batch(&fixture, 2);
    cpumoe_layer *layer = &fixture.layer;

    (void)state;
    assert_rejects(layer->size, 0, CPUMOE_BAD_ARGUMENT, "layer: size is 0");
    assert_rejects(layer->experts, 0, CPUMOE_BAD_ARGUMENT, "experts is 0");
    assert_rejects(layer->experts, 11, CPUMOE_BAD_ARGUMENT, "router: 12 rows");
    assert_rejects(layer->up, NULL, CPUMOE_BAD_ARGUMENT, "up is NULL");
    assert_rejects(layer->shared_down, NULL, CPUMOE_BAD_ARGUMENT, "shared_down is NULL");
    assert_rejects(layer->down, layer->up, CPUMOE_BAD_ARGUMENT,
                   "down: 96 rows of 256; expected 256 rows of 96");
    assert_rejects(layer->router, NULL, CPUMOE_BAD_ARGUMENT, "no router");
    assert_rejects(layer->top_k, 13, CPUMOE_BAD_ARGUMENT, "top_k is 13");
    assert_rejects(layer->groups, 5, CPUMOE_BAD_ARGUMENT, "don't divide into 5 groups");
    assert_rejects(layer->groups, 4, CPUMOE_BAD_ARGUMENT, "top_groups is 0");
    assert_rejects(layer->first_expert, 12, CPUMOE_BAD_ARGUMENT, "from number 12");
    assert_rejects(layer->activation, (cpumoe_activation)7, CPUMOE_UNSUPPORTED, "activation 7");
    assert_rejects(layer->scoring, (cpumoe_scoring)9, CPUMOE_UNSUPPORTED, "scoring 9");

    layer->groups = 6, layer->top_groups = 2;
    assert_rejects(layer->top_groups, 7, CPUMOE_BAD_ARGUMENT, "top_groups is 7");
    assert_rejects(layer->top_k, 5, CPUMOE_BAD_ARGUMENT, "2 groups hold only 4 experts");
    assert_rejects(layer->scoring, CPUMOE_SPARSEMIXER, CPUMOE_UNSUPPORTED, "and no groups");
}

static void a_bad_matrix_is_refused_by_name(void **state)
{
    const cpumoe_batch batch = make_test_batch(&fixture, 2);
    cpumoe_matrix *down = (cpumoe_matrix *)fixture.layer.down;

    (void)state;
    assert_rejects(down->format, CPUMOE_Q4_K, CPUMOE_BAD_ARGUMENT,
                   "down: rows of 96 are not a multiple of 256, the block size of Q4_K");
    assert_rejects(down->format, (cpumoe_format)9, CPUMOE_UNSUPPORTED, "unknown format 9");
    assert_rejects(down->rows, 0, CPUMOE_BAD_ARGUMENT, "down: 0 rows");
    assert_rejects(down->data, NULL, CPUMOE_BAD_ARGUMENT, "data");
    assert_rejects(down->row_stride, 53, CPUMOE_BAD_ARGUMENT, "a row takes 54 bytes");
    assert_rejects(down->expert_stride, SIZE_MAX / 4, CPUMOE_BAD_ARGUMENT, "more than all memory");
    assert_rejects(down->bias_format, CPUMOE_Q8_0, CPUMOE_BAD_ARGUMENT, "bias");

    const void *all_but_the_last[EXPERTS] = {NULL};
    for (size_t i = 0; i + 1 < EXPERTS; i++)
        all_but_the_last[i] = down->data;
    down->data = NULL;
    assert_rejects(down->expert_data, all_but_the_last, CPUMOE_BAD_ARGUMENT,
                   "expert_data[11] is NULL");
}

static void a_bad_batch_is_refused_by_name(void **state)
{
    cpumoe_batch batch = make_test_batch(&fixture, 2);
    int32_t ids[2 * TOP_K] = {0};

    (void)state;
    batch.ids = ids, batch.weights = batch.input;
    assert_rejects(ids[5], EXPERTS, CPUMOE_BAD_ARGUMENT, "token 1 has expert 12 in slot 2");
    assert_rejects(ids[0], -2, CPUMOE_BAD_ARGUMENT, "expert -2");
    assert_rejects(batch.slots, SIZE_MAX, CPUMOE_BAD_ARGUMENT, "; expected 1 to");
    assert_rejects(batch.weights, NULL, CPUMOE_BAD_ARGUMENT, "weights is NULL");
    assert_rejects(batch.ids, NULL, CPUMOE_BAD_ARGUMENT, "ids is NULL");
    assert_rejects(batch.input, NULL, CPUMOE_BAD_ARGUMENT, "input is NULL");
    assert_rejects(batch.input_stride, 8, CPUMOE_BAD_ARGUMENT, "input: the stride is 8");
    assert_rejects(batch.output_stride, 1025, CPUMOE_BAD_ARGUMENT, "multiples of 4");
    assert_rejects(batch.output_format, CPUMOE_Q8_0, CPUMOE_BAD_ARGUMENT, "output: format 8");
    assert_rejects(batch.tokens, SIZE_MAX / 2, CPUMOE_BAD_ARGUMENT, "more than all memory");
    assert_refused(cpumoe_forward(NULL, &fixture.layer, &batch, &last_error), CPUMOE_BAD_ARGUMENT,
                   "workspace is NULL");
    assert_int_equal(cpumoe_forward(fixture_cpu.workspace, NULL, NULL, NULL), CPUMOE_BAD_ARGUMENT);
    assert_ok(forward(&(cpumoe_batch){.size = sizeof batch}));
}

static void the_other_calls_name_their_bad_arguments(void **state)
{
    const float values[256] = {0};
    uint8_t block[292];
    cpumoe_model *model;
    const cpumoe_layer *layer;
    const cpumoe_matrix *matrix;

    (void)state;
#define REFUSED(function, words, ...) \
    assert_refused(function(__VA_ARGS__, &last_error), CPUMOE_BAD_ARGUMENT, words)

    REFUSED(cpumoe_quantize_q8_k, "count is 255", fixture_cpu.context, values, 255, block);
    REFUSED(cpumoe_quantize_q8_k, "context is NULL", NULL, values, 256, block);
    REFUSED(cpumoe_quantize_q8_k, "values is NULL", fixture_cpu.context, NULL, 256, block);
    REFUSED(cpumoe_quantize_q8_k, "blocks is NULL", fixture_cpu.context, values, 256, NULL);
    REFUSED(cpumoe_wait, "workspace is NULL", NULL);
    REFUSED(cpumoe_model_open, "path is NULL", NULL, NULL, &model);
    REFUSED(cpumoe_model_open, "model is NULL", "path", NULL, NULL);
    REFUSED(cpumoe_model_layer_sized, "model is NULL", NULL, 0, sizeof *layer, &layer);
    REFUSED(cpumoe_model_matrix, "model is NULL", NULL, "name", &matrix);
#undef REFUSED
}

static void descriptors_may_come_from_older_and_newer_headers(void **state)
{
    struct {
        cpumoe_batch batch;
        size_t later_field;
    } newer = {make_test_batch(&fixture, 2), 0};

    (void)state;
    newer.batch.size = sizeof newer;
    assert_ok(forward(&newer.batch));
    newer.later_field = 1;
    assert_refused(forward(&newer.batch), CPUMOE_UNSUPPORTED, "batch sets a field");

    newer.batch.size = offsetof(cpumoe_batch, slots);
    newer.batch.ids = (const int32_t *)&newer; /* past the old struct's end, so not to be read */
    assert_ok(forward(&newer.batch));
}

static void a_warm_workspace_allocates_nothing(void **state)
{
    cpumoe_batch batch = make_test_batch(&fixture, 64);

    (void)state;
    assert_ok(forward(&batch));
    resources_until_failure = -1;
    for (; batch.tokens; batch.tokens /= 2) {
        assert_ok(forward(&batch));
        assert_ok(cpumoe_linear(fixture_cpu.workspace, fixture.layer.router, &batch, &last_error));
    }
    assert_int_equal(resources_until_failure, -1);
}

static cpumoe_status whole_life(const cpumoe_batch *batch)
{
    engine cpu = {0};
    cpumoe_status status = cpumoe_context_create(
        &(cpumoe_options){.size = sizeof(cpumoe_options), .threads = 2}, &cpu.context, &last_error);

    if (status == CPUMOE_OK)
        status = cpumoe_workspace_create(cpu.context, &cpu.workspace, &last_error);
    if (status == CPUMOE_OK)
        status = cpumoe_submit(cpu.workspace, &fixture.layer, batch, &last_error);
    if (status == CPUMOE_OK)
        status = cpumoe_wait(cpu.workspace, &last_error);
    stop_engine(&cpu);
    return status;
}

/* The address sanitizer's build finds any leak. */
static void each_allocation_and_thread_may_fail(void **state)
{
    const cpumoe_batch batch = make_test_batch(&fixture, 3);
    long failing = 1;

    (void)state;
    for (;; failing++) {
        resources_until_failure = failing;
        const cpumoe_status status = whole_life(&batch);
        if (resources_until_failure > 0) {
            assert_ok(status);
            break;
        }
        assert_true(status == CPUMOE_OUT_OF_MEMORY || status == CPUMOE_SYSTEM_ERROR);
        assert_true(isnan(((float *)batch.output)[0]));
    }
    resources_until_failure = 0;
    assert_true(failing > 8);
}

static char logged[2048];

static void keep_log(void *user, cpumoe_log_level level, const char *message)
{
    (void)user, (void)level;
    snprintf(logged + strlen(logged), sizeof logged - strlen(logged), "%s\n", message);
}

static engine start_logging(cpumoe_options options)
{
    engine cpu;

    options.size = sizeof options, options.log = keep_log;
    setenv("CPUMOE_LOG", "debug", 1);
    assert_ok(cpumoe_context_create(&options, &cpu.context, &last_error));
    unsetenv("CPUMOE_LOG");
    assert_ok(cpumoe_workspace_create(cpu.context, &cpu.workspace, &last_error));
    logged[0] = '\0';
    return cpu;
}

static bool prefers(const engine *cpu, cpumoe_format format, size_t rows, const char *words)
{
    cpumoe_matrix matrix = dense_matrix(format, rows, 2048);
    const char *reason;

    matrix.data = logged;
    const bool ours = cpumoe_linear_preferred(cpu->context, &matrix, 1, &reason);
    assert_non_null(strstr(reason, words));
    return ours;
}

static void small_and_quantized_linears_are_ours(void **state)
{
    engine cpu = start_logging((cpumoe_options){0}),
           strict = start_logging((cpumoe_options){.linear_limit = 4096});

    (void)state;
    assert_true(prefers(&cpu, CPUMOE_BF16, 256, "within the limit"));
    assert_false(prefers(&cpu, CPUMOE_BF16, 257, "over the limit"));
    assert_non_null(strstr(
        logged, "257 x 2048 BF16 (1052672 bytes, limit 1048576), 1 tokens: the host's BLAS"));
    assert_false(prefers(&cpu, CPUMOE_F32, 0, "refuse"));
    assert_false(prefers(&strict, CPUMOE_F16, 2, "over the limit"));
    assert_true(prefers(&strict, CPUMOE_Q4_K, 100000, "quantized"));
    stop_engine(&cpu);
    stop_engine(&strict);
}

static void a_bad_planar_or_transposed_matrix_is_refused_by_name(void **state)
{
    const cpumoe_batch batch = make_test_batch(&fixture, 1);
    const cpumoe_matrix *sound =
        add_matrix(&fixture, &(random_source){1}, CPUMOE_GPTQ, 16, HIDDEN, 1, false);
    cpumoe_matrix bad;

    (void)state;
#define REFUSED_WITH(change, status, words) \
    bad = *sound;                           \
    bad.change;                             \
    assert_refused(cpumoe_linear(fixture_cpu.workspace, &bad, &batch, &last_error), status, words)

    REFUSED_WITH(group_columns = 96, CPUMOE_UNSUPPORTED, "group_columns is 96");
    REFUSED_WITH(group_columns = 16, CPUMOE_UNSUPPORTED, "from 32");
    REFUSED_WITH(group_zeros.data = NULL, CPUMOE_BAD_ARGUMENT, "group_zeros.data");
    REFUSED_WITH(group_scales.row_stride = 2, CPUMOE_BAD_ARGUMENT, "group_scales.row_stride is 2");
    REFUSED_WITH(group_scale_format = CPUMOE_Q8_0, CPUMOE_BAD_ARGUMENT, "must be F32");
    REFUSED_WITH(rows = 8, CPUMOE_UNSUPPORTED, "needs 16 or more");
    REFUSED_WITH(format = CPUMOE_INT4, CPUMOE_UNSUPPORTED, "INT4 can't be transposed");
    REFUSED_WITH(reserved[1] = true, CPUMOE_UNSUPPORTED, "sets a field");
    REFUSED_WITH(zeros_borrow = true, CPUMOE_UNSUPPORTED, "zeros_borrow needs zeros_less_one");
    sound = add_matrix(&fixture, &(random_source){1}, CPUMOE_UINT4, 16, HIDDEN, 1, false);
    REFUSED_WITH(zeros_less_one = true, CPUMOE_UNSUPPORTED, "is for GPTQ, not UINT4");
#undef REFUSED_WITH

    /* It would be summed in another order, and so rank the experts differently. */
    cpumoe_matrix router = dense_matrix(CPUMOE_F32, 16, HIDDEN);
    router.transposed = true;
    make_dense(&router);
    router.data = batch.input;
    assert_rejects(fixture.layer.router, &router, CPUMOE_UNSUPPORTED, "can't be transposed floats");

    fixture.layer.interleaved = true;
    assert_refused(forward(&batch), CPUMOE_BAD_ARGUMENT, "and no gate");
    assert_true(isnan(*(float *)batch.output));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LAYER_TEST(a_bad_layer_is_refused_by_name),
        LAYER_TEST(a_bad_matrix_is_refused_by_name),
        LAYER_TEST(a_bad_planar_or_transposed_matrix_is_refused_by_name),
        LAYER_TEST(a_bad_batch_is_refused_by_name),
        LAYER_TEST(the_other_calls_name_their_bad_arguments),
        LAYER_TEST(descriptors_may_come_from_older_and_newer_headers),
        LAYER_TEST(a_warm_workspace_allocates_nothing),
        LAYER_TEST(each_allocation_and_thread_may_fail),
        cmocka_unit_test(small_and_quantized_linears_are_ours),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
