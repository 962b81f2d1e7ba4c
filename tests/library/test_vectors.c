/* The reference and the kernels against values that ggml 0.21.0 wrote, and the elementary functions
 * against libm. */
#include "tests/library/support.h"

#include "model/gguf.h"

#include <ctype.h>

static cpumoe_model *open_vectors(const char *path)
{
    cpumoe_model *model = reference_allocate(1, sizeof *model);
    gguf_keys keys;

    assert_ok(cm_read_gguf_files(model, path, &keys, &last_error));
    assert_ok(cm_sort_tensors(model, &last_error));
    return model;
}

static void on_each_rung(void (*test)(const engine *cpu, const cpumoe_model *vectors),
                         const char *path)
{
    cpumoe_model *vectors = open_vectors(path);
    const char *name, *missing;

    for (size_t i = 0; (name = cpumoe_isa_at(i, &missing)); i++) {
        if (missing)
            continue;
        engine cpu = start_engine((cpumoe_options){.isa = name});
        test(&cpu, vectors);
        stop_engine(&cpu);
    }
    cpumoe_model_close(vectors);
}

/* Unlike cmocka's assert_float_equal, this fails on a NaN. */
static void assert_near(double found, double wanted, double relative, double absolute)
{
    assert_true(fabs(found - wanted) <= relative * fabs(wanted) + absolute);
}

enum { ROWS = 16, COLUMNS = 512 };

/* `values` becomes NULL if the file lacks that format. */
static cpumoe_matrix find_blocks(const cpumoe_model *vectors, const cpumoe_format_info *format,
                                 const float **values)
{
    cpumoe_matrix matrix = dense_matrix(format->format, ROWS, COLUMNS);
    char name[16] = "";

    for (size_t i = 0; format->name[i]; i++)
        name[i] = (char)tolower(format->name[i]);
    const tensor *packed = cm_find_tensor(vectors, "%s.packed", name),
                 *decoded = cm_find_tensor(vectors, "%s.values", name);
    *values = packed ? (const float *)decoded->data : NULL;
    if (!packed)
        return matrix;
    assert_int_equal(packed->type, format->format);
    matrix.data = packed->data;
    return matrix;
}

static void the_reference_decodes_every_format_as_ggml_does(void **state)
{
    cpumoe_model *vectors = open_vectors(VECTORS "/blocks.gguf");
    reference_weight weights[COLUMNS];
    size_t formats = 0;

    (void)state;
    for (size_t index = 0; index < FORMAT_COUNT; index++) {
        const cpumoe_format_info *format = cpumoe_format_at(index);
        const float *values;
        const cpumoe_matrix matrix = find_blocks(vectors, format, &values);

        if (!values)
            continue;
        formats++;
        for (size_t i = 0; i < ROWS * COLUMNS; i++) {
            if (i % COLUMNS == 0)
                reference_decode_row(&matrix, 0, i / COLUMNS, weights);
            const float value =
                reference_weight_value(reference_format_of(format->format), weights[i % COLUMNS]);
            if (!(isnan(value) && isnan(values[i])))
                assert_memory_equal(&value, &values[i], sizeof value);
        }
    }
    assert_int_equal(formats, 27);
    cpumoe_model_close(vectors);
}

/* An input of 127 quantizes with a scale of exactly 1, so the identity shows each weight. */
static void read_weights_through_kernels(const engine *cpu, const cpumoe_model *vectors)
{
    static float input[COLUMNS][COLUMNS], output[COLUMNS][ROWS], wanted[COLUMNS][ROWS];
    const cpumoe_batch batch = {
        .size = sizeof batch, .tokens = COLUMNS, .input = input, .output = output};

    for (size_t k = 0; k < COLUMNS; k++)
        input[k][k] = 127;
    for (size_t index = 0; index < FORMAT_COUNT; index++) {
        const float *values;
        const cpumoe_matrix matrix = find_blocks(vectors, cpumoe_format_at(index), &values);

        if (!values || is_float_format(matrix.format))
            continue;
        assert_ok(cpumoe_linear(cpu->workspace, &matrix, &batch, &last_error));
        reference_product(&matrix, 0, input[0], 2, 1, wanted[0]);
        assert_memory_equal(output, wanted, 2 * sizeof wanted[0]);
        for (size_t row = 0; row < ROWS / 2; row++)
            for (size_t k = 0; k < COLUMNS; k++)
                assert_near(output[k][row] / 127, values[row * COLUMNS + k], 2e-7, 1e-6);
    }
}

static void each_rung_multiplies_by_the_weights_that_ggml_decodes(void **state)
{
    (void)state;
    on_each_rung(read_weights_through_kernels, VECTORS "/blocks.gguf");
}

static void quantize_each_kind(const engine *cpu, const cpumoe_model *vectors)
{
    static const char *const kinds[] = {"random",  "scaled",   "sparse",  "zero", "tied",
                                        "extreme", "denormal", "halfway", "nan",  "inf"};
    uint8_t found[2560 / 256 * 292];

    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        const float *values = (const float *)cm_find_tensor(vectors, "%s.input", kinds[i])->data;
        const uint8_t *wanted = cm_find_tensor(vectors, "%s.q8_k", kinds[i])->data;

        memset(found, 0xee, sizeof found);
        assert_ok(cpumoe_quantize_q8_k(cpu->context, values, 2560, found, &last_error));
        assert_memory_equal(found, wanted, sizeof found);
        reference_quantize_q8_k(values, 2560, found);
        assert_memory_equal(found, wanted, sizeof found);
    }
}

static void q8_k_has_the_bytes_of_ggml(void **state)
{
    (void)state;
    on_each_rung(quantize_each_kind, VECTORS "/q8_k.gguf");
}

/* The bounds are those of docs/numerics.md. */
static void elementary_functions_are_within_their_bounds(void **state)
{
    const cpumoe_layer silu = {.activation = CPUMOE_SILU}, gelu = {.activation = CPUMOE_GELU},
                       gelu_tanh = {.activation = CPUMOE_GELU_TANH};

    (void)state;
    for (int thousandths = -86000; thousandths <= 86000; thousandths++) {
        const float x = (float)thousandths / 1000;
        const double wide = x, sigmoid = 1 / (1 + exp(-wide));
        const double inner = sqrt(2 / M_PI) * (wide + 0.044715 * wide * wide * wide);

        assert_near(reference_exp(x), exp(wide), 2e-7, 0);
        assert_near(reference_score(CPUMOE_SIGMOID, x), sigmoid, 3e-7, 0);
        assert_near(reference_score(CPUMOE_SQRT_SOFTPLUS, x), sqrt(log1p(exp(wide))), 3e-7, 0);
        assert_near(reference_activation(&silu, x), wide * sigmoid, 3e-7, 0);
        assert_near(reference_activation(&gelu, x), wide * erfc(-wide / sqrt(2)) / 2, 3e-7, 3e-7);
        assert_near(reference_activation(&gelu_tanh, x), wide * (1 + tanh(inner)) / 2, 3e-7, 3e-7);
        assert_near(reference_cap(x, 25), 25 * tanh(wide / 25), 1e-6, 0);
        assert_near(reference_cap(x, 0.5F), 0.5 * tanh(wide / 0.5), 1e-6, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_reference_decodes_every_format_as_ggml_does),
        cmocka_unit_test(each_rung_multiplies_by_the_weights_that_ggml_decodes),
        cmocka_unit_test(q8_k_has_the_bytes_of_ggml),
        cmocka_unit_test(elementary_functions_are_within_their_bounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
