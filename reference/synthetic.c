#include "reference/synthetic.h"

#include "reference/reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* SplitMix64, by Steele, Lea and Flood. */
uint64_t random_bits(random_source *source)
{
    uint64_t mixed = source->state += 0x9e3779b97f4a7c15;

    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
    return mixed ^ mixed >> 31;
}

size_t random_below(random_source *source, size_t limit)
{
    return random_bits(source) % limit;
}

/* The sum of four uniform numbers. */
static float random_float(random_source *source)
{
    const uint64_t bits = random_bits(source);
    const int sum =
        (int)((bits & 0xffff) + (bits >> 16 & 0xffff) + (bits >> 32 & 0xffff) + (bits >> 48));
    return (float)(sum - 2 * 0xffff) / 37837;
}

void random_floats(random_source *source, float *values, size_t count, float deviation)
{
    for (size_t i = 0; i < count; i++)
        values[i] = random_float(source) * deviation;
}

cpumoe_matrix dense_matrix(cpumoe_format format, size_t rows, size_t columns)
{
    const cpumoe_format_info *sizes = cpumoe_format_describe(format);
    const size_t stride = columns / sizes->block_weights * sizes->block_bytes;

    return (cpumoe_matrix){.size = sizeof(cpumoe_matrix),
                           .rows = rows,
                           .columns = columns,
                           .format = format,
                           .row_stride = stride,
                           .expert_stride = rows * stride};
}

static uint8_t *row_at(const cpumoe_matrix *matrix, size_t row)
{
    return (uint8_t *)matrix->data + row * matrix->row_stride;
}

static float near(random_source *source, float scale)
{
    return scale * (float)(768 + random_below(source, 512)) / 1024;
}

static uint16_t half_near(random_source *source, float scale)
{
    uint16_t stored;

    reference_store(&stored, CPUMOE_F16, 0, near(source, scale));
    return stored;
}

static void tame_block(random_source *source, const reference_format *format, uint8_t *block,
                       float scale)
{
    uint8_t *at = block + format->scale_at;
    const uint16_t half = half_near(source, scale);

    if (format->format == CPUMOE_MXFP4) {
        at[0] = (uint8_t)(128 + ilogbf(near(source, scale)));
    } else if (format->format == CPUMOE_NVFP4) {
        for (int i = 0; i < 4; i++)
            at[i] = (uint8_t)(half_near(source, scale / 128) >> 7 | 1);
    } else if (format->format == CPUMOE_IQ1_M) {
        for (int i = 0; i < 4; i++)
            at[2 * i + 1] = (uint8_t)((at[2 * i + 1] & 15) | half >> 4 * i << 4);
    } else {
        memcpy(at, &half, sizeof half);
    }

    /* About the middle of the codes, as in real weights. */
    if (format->has_minimum || format->has_offset) {
        const float middle = format->format == CPUMOE_Q2_K ? 1.5F
                             : format->format == CPUMOE_Q4_1 || format->format == CPUMOE_Q4_K
                                 ? 7.5F
                                 : 15.5F;
        const uint16_t second = half_near(source, scale * (format->has_offset ? -middle : middle));
        memcpy(at + 2, &second, sizeof second);
    }
}

void tame_scales(random_source *source, const cpumoe_matrix *matrix, size_t row, float scale)
{
    const cpumoe_format_info *sizes = cpumoe_format_describe(matrix->format);
    const reference_format *format = reference_format_of(matrix->format);

    for (size_t block = 0; block < matrix->columns / sizes->block_weights; block++)
        tame_block(source, format, row_at(matrix, row) + block * sizes->block_bytes, scale);
}

static void random_row(random_source *source, const cpumoe_matrix *matrix, size_t row, float scale)
{
    const size_t length = dense_matrix(matrix->format, 1, matrix->columns).row_stride;
    uint8_t *bytes = row_at(matrix, row);

    if (!reference_format_of(matrix->format)->step) {
        for (size_t i = 0; i < matrix->columns; i++)
            reference_store(bytes, matrix->format, i, random_float(source) * scale);
        return;
    }
    for (size_t i = 0; i < length; i += 8) {
        const uint64_t bits = random_bits(source);
        memcpy(bytes + i, &bits, length - i < 8 ? length - i : 8);
    }
    tame_scales(source, matrix, row, scale);
}

/* The root mean square of a row's weights at scale 1. */
static float typical_weight(random_source *source, const cpumoe_matrix *matrix)
{
    reference_weight *weights = reference_allocate(matrix->columns, sizeof *weights);
    float squares = 0;

    random_row(source, matrix, 0, 1);
    reference_decode_row(matrix, 0, 0, weights);
    for (size_t i = 0; i < matrix->columns; i++) {
        const float value = reference_weight_value(reference_format_of(matrix->format), weights[i]);
        squares += value * value;
    }
    free(weights);
    return sqrtf(squares / (float)matrix->columns);
}

void random_weights(random_source *source, const cpumoe_matrix *matrix, size_t experts)
{
    /* Past about a megabyte the rows repeat, with a period that no matrix shares. */
    const size_t rows = experts * matrix->rows,
                 period = ((size_t)1 << 20) / matrix->row_stride | 17;
    const float typical =
        reference_format_of(matrix->format)->step ? typical_weight(source, matrix) : 1;
    const float scale = 1 / (typical * sqrtf((float)matrix->columns));
    const size_t length = dense_matrix(matrix->format, 1, matrix->columns).row_stride;

    for (size_t row = 0; row < rows; row++) {
        if (row < period)
            random_row(source, matrix, row, scale);
        else
            memcpy(row_at(matrix, row), row_at(matrix, row % period), length);
    }
}

static void *add_memory(synthetic_layer *to, size_t count, size_t each)
{
    return to->memory[to->memory_count++] = reference_allocate(count, each);
}

float *add_floats(synthetic_layer *to, random_source *source, size_t count, float deviation)
{
    float *values = add_memory(to, count, sizeof *values);

    random_floats(source, values, count, deviation);
    return values;
}

cpumoe_matrix *add_matrix(synthetic_layer *to, random_source *source, cpumoe_format format,
                          size_t rows, size_t columns, size_t experts, bool affine)
{
    cpumoe_matrix *matrix = &to->matrices[to->matrix_count++];

    /* GGUF aligns tensors to 32 bytes, so half of them begin in the middle of a cache line. */
    *matrix = dense_matrix(format, rows, columns);
    uint8_t *memory = add_memory(to, experts * matrix->expert_stride + 32, 1);
    matrix->data = memory + -(uintptr_t)memory % 32;
    random_weights(source, matrix, experts);
    if (affine) {
        matrix->bias = add_floats(to, source, experts * rows, 0.25F);
        matrix->bias_stride = rows * sizeof(float);
        matrix->scale = add_floats(to, source, experts, 1);
    }
    return matrix;
}

void free_synthetic_layer(synthetic_layer *self)
{
    while (self->memory_count)
        free(self->memory[--self->memory_count]);
}
