#include "cli/check/bound.h"

#include "reference/reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The bound, as a share of the sum of the terms' magnitudes. Only the kernels of these two rungs
 * round their inputs to 16 bits. */
static double allowed_share(const engine *cpu, size_t columns)
{
    const char *kernel = cpumoe_workspace_describe(cpu->workspace)->kernel;
    const bool rounds_inputs = strcmp(kernel, "amx") == 0 || strcmp(kernel, "avx512bf16") == 0;

    return (double)(columns + 1) * 0x1p-23 + (rounds_inputs ? 0x1p-8 : 0);
}

bool product_is_within_bound(const engine *cpu, const cpumoe_matrix *matrix, size_t expert,
                             const float *input, size_t tokens, const float *found)
{
    const reference_format *format = reference_format_of(matrix->format);
    const size_t rows = matrix->rows, columns = matrix->columns;
    const uint32_t *order = matrix->column_order ? matrix->column_order + expert * columns : NULL;
    const double share = allowed_share(cpu, columns);
    reference_weight *weights = reference_allocate(columns, sizeof *weights);
    float *wanted = reference_allocate(tokens * rows, sizeof *wanted);
    bool within = true;

    reference_product(matrix, expert, input, tokens, 1, wanted);
    for (size_t row = 0; row < rows; row++) {
        reference_decode_row(matrix, expert, row, weights);
        for (size_t t = 0; t < tokens; t++) {
            const float *x = input + t * columns;
            const size_t at = t * rows + row;
            double magnitudes = 0;

            for (size_t k = 0; k < columns; k++)
                magnitudes +=
                    fabsf(reference_weight_value(format, weights[k]) * x[order ? order[k] : k]);
            /* No bound applies where the input or the sum isn't finite. */
            within &= isfinite(wanted[at])
                          ? fabs((double)found[at] - wanted[at]) <= share * magnitudes
                          : !isfinite(found[at]);
        }
    }
    free(weights);
    free(wanted);
    return within;
}

/* The bound is that of a product, and an activation may magnify a difference at will. So a layer is
 * checked in two parts. The library computes each float product alone, and is held to the bound.
 * The reference does all the rest with those results, and must reach the layer's very bytes. */
typedef struct {
    const engine *cpu;
    bool within;
} layer_products;

static void multiply_on_rung(void *user, const cpumoe_matrix *matrix, size_t expert,
                             const float *input, float factor, float *output)
{
    layer_products *self = user;
    const int32_t id = (int32_t)expert;
    const cpumoe_batch batch = {.size = sizeof batch,
                                .tokens = 1,
                                .input = input,
                                .output = output,
                                .slots = 1,
                                .ids = &id};
    cpumoe_matrix bare = *matrix;

    if (reference_format_of(matrix->format)->step) {
        reference_product(matrix, expert, input, 1, factor, output);
        return;
    }
    bare.scale = NULL;
    bare.bias = NULL;
    require(
        cpumoe_expert_product(self->cpu->workspace, &bare, expert + 1, &batch, false, &last_error));
    self->within &= product_is_within_bound(self->cpu, &bare, expert, input, 1, output);
    reference_scale_and_bias(matrix, expert, factor, output);
}

bool layer_output_is_right(const engine *cpu, const cpumoe_layer *layer, const float *input,
                           size_t slots, const int32_t *ids, const float *weights,
                           const float *found)
{
    const size_t hidden = hidden_size(layer);
    float *wanted = reference_allocate(hidden, sizeof *wanted);
    layer_products products = {cpu, true};

    reference_forward_with((reference_multiplier){multiply_on_rung, &products}, layer, input, slots,
                           ids, weights, wanted);

    const bool same = memcmp((const void *)found, (void *)wanted, hidden * sizeof *found) == 0;
    free(wanted);
    return same && products.within;
}
