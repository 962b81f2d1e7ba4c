/* Quantizing a row of activations, and multiplying it by a matrix. */
#include "reference/reference.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *reference_allocate(size_t count, size_t each)
{
    void *memory = calloc(count ? count : 1, each);

    if (!memory) {
        fprintf(stderr,
                "cpumoe: out of memory: the system refused another %.0f MB. Free some, raise "
                "this process's limit, or ask for fewer tokens or experts\n",
                ceil((double)count * (double)each / 1e6));
        exit(1);
    }
    return memory;
}

/* Rounds to the nearest integer as ggml does: adding 1.5 * 2^23 leaves it in the low bits. */
static int8_t round_to_code(float scaled)
{
    const float shifted = scaled + 12582912.0F;
    int32_t stored;

    memcpy(&stored, &shifted, sizeof stored);
    const int32_t nearest = (stored & 0x7fffff) - 0x400000;
    return (int8_t)(nearest > 127 ? 127 : nearest);
}

/* Quantizes 256 values by the Q8_K rule, or 32 by the rule for groups. Returns their scale. */
static float quantize(const float *values, size_t count, int8_t *codes)
{
    float extreme = 0, size = 0;

    for (size_t i = 0; i < count; i++) {
        if (fabsf(values[i]) > size) {
            size = fabsf(values[i]);
            extreme = values[i];
        }
    }
    if (size == 0) {
        memset(codes, 0, count);
        return 0;
    }

    const float multiplier = count == 256 ? -127 / extreme : 127 / size;
    for (size_t i = 0; i < count; i++)
        codes[i] = round_to_code(values[i] * multiplier);
    return count == 256 ? 1 / multiplier : size / 127;
}

void reference_quantize_q8_k(const float *values, size_t count, uint8_t *blocks)
{
    for (size_t first = 0; first < count; first += 256, blocks += 292) {
        int8_t *codes = (int8_t *)blocks + 4;
        const float scale = quantize(values + first, 256, codes);
        int16_t sums[16] = {0};

        for (size_t run = 0; run < 16; run++)
            for (size_t i = 0; i < 16; i++)
                sums[run] = (int16_t)(sums[run] + codes[16 * run + i]);
        memcpy(blocks, &scale, sizeof scale);
        memcpy(blocks + 260, sums, sizeof sums);
    }
}

/* The products are added in four chains, with column k in chain k % 4. In FP8, each scale group
 * starts four new chains, which are multiplied by its scale and added to those of the row. */
static float float_dot(const cpumoe_matrix *matrix, const reference_weight *weights,
                       const float *input)
{
    const bool scaled = reference_format_of(matrix->format)->has_group_scale;
    const size_t width = matrix->format == CPUMOE_FP8     ? matrix->group_columns
                         : matrix->format == CPUMOE_MXFP8 ? 32
                                                          : matrix->columns;
    float totals[4] = {0};

    for (size_t first = 0; first < matrix->columns; first += width) {
        float chains[4] = {0};

        for (size_t k = first; k < first + width && k < matrix->columns; k++)
            chains[k % 4] += weights[k].scale * input[k];
        for (size_t i = 0; i < 4; i++)
            totals[i] += scaled ? chains[i] * weights[first].group_scale : chains[i];
    }
    return (totals[0] + totals[1]) + (totals[2] + totals[3]);
}

/* `codes` are the quantized inputs, and `scales` has one scale for every `span` of them. */
static float quantized_dot(const reference_format *format, const reference_weight *weights,
                           const int8_t *codes, const float *scales, size_t span, size_t columns)
{
    float total = 0;

    for (size_t first = 0; first < columns; first += format->step) {
        int32_t products = 0, minimums = 0, inputs = 0;

        for (size_t k = first; k < first + format->step; k++) {
            products +=
                (format->step == 256 ? weights[k].subscale : 1) * weights[k].value * codes[k];
            minimums += weights[k].minimum * codes[k];
            inputs += codes[k];
        }

        float step = (float)products * weights[first].scale;
        if (format->has_minimum)
            step -= (float)minimums * weights[first].minimum_scale;
        if (format->has_offset)
            step += (float)inputs * weights[first].offset;
        total += step * scales[first / span];
    }
    return total;
}

static float scaled_and_biased(const cpumoe_matrix *matrix, size_t expert, size_t row, float factor,
                               float sum)
{
    float result = sum * ((matrix->scale ? matrix->scale[expert] : 1) * factor);

    if (matrix->bias)
        result += reference_load((const uint8_t *)matrix->bias + expert * matrix->bias_stride,
                                 matrix->bias_format, row);
    return isnan(result) ? NAN : result;
}

void reference_scale_and_bias(const cpumoe_matrix *matrix, size_t expert, float factor, float *sums)
{
    for (size_t row = 0; row < matrix->rows; row++)
        sums[row] = scaled_and_biased(matrix, expert, row, factor, sums[row]);
}

void reference_product(const cpumoe_matrix *matrix, size_t expert, const float *given,
                       size_t tokens, float factor, float *output)
{
    const reference_format *format = reference_format_of(matrix->format);
    const size_t columns = matrix->columns, span = format->step == 256 ? 256 : 32;
    reference_weight *weights = reference_allocate(columns, sizeof *weights);
    int8_t *codes = reference_allocate(tokens, columns);
    float *scales = reference_allocate(tokens * columns / span, sizeof *scales);
    bool *spoiled = reference_allocate(tokens, sizeof *spoiled);
    float *input = reference_allocate(tokens * columns, sizeof *input);

    for (size_t i = 0; i < tokens * columns; i++) {
        const size_t k = i % columns;
        input[i] =
            given[i - k + (matrix->column_order ? matrix->column_order[expert * columns + k] : k)];
    }
    for (size_t i = 0; format->step && i < tokens * columns; i += span)
        scales[i / span] = quantize(input + i, span, codes + i);
    for (size_t i = 0; format->step && i < tokens * columns; i++)
        spoiled[i / columns] |= !isfinite(input[i]);

    for (size_t row = 0; row < matrix->rows; row++) {
        reference_decode_row(matrix, expert, row, weights);
        for (size_t token = 0; token < tokens; token++) {
            const size_t at = token * columns;
            const float sum = format->step ? quantized_dot(format, weights, codes + at,
                                                           scales + at / span, span, columns)
                                           : float_dot(matrix, weights, input + at);

            output[token * matrix->rows + row] =
                spoiled[token] ? NAN : scaled_and_biased(matrix, expert, row, factor, sum);
        }
    }
    free(weights);
    free(codes);
    free(scales);
    free(spoiled);
    free(input);
}
