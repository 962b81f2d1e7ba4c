/* Makes matrices of any format from random bytes, by replacing their scales with sensible ones. */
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

/* The sum of four uniform numbers, with a mean of 0 and a standard deviation of 1. */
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

void make_dense(cpumoe_matrix *matrix)
{
    for (plane_kind kind = CODES; kind < PLANE_KINDS; kind++) {
        const extent held = plane_extent(matrix, kind);
        set_plane(matrix, kind,
                  (cpumoe_plane){NULL, held.row_bytes, held.rows * held.row_bytes, NULL});
    }
}

/* A planar format gets the scale groups and the type of scale that most of its checkpoints have. */
cpumoe_matrix dense_matrix(cpumoe_format format, size_t rows, size_t columns)
{
    const plane_layout layout = plane_layout_of(format);
    cpumoe_matrix matrix = {.size = sizeof matrix,
                            .rows = rows,
                            .columns = columns,
                            .format = format,
                            .group_columns = 128,
                            .group_rows = layout.spans_rows ? 128 : 1,
                            .group_scale_format = layout.spans_rows              ? CPUMOE_F32
                                                  : layout.scales == SCALES_E8M0 ? CPUMOE_E8M0
                                                  : is_always_transposed(format) ? CPUMOE_F16
                                                                                 : CPUMOE_BF16,
                            .transposed = is_always_transposed(format)};

    make_dense(&matrix);
    return matrix;
}

static uint8_t *stored_row(const cpumoe_matrix *matrix, plane_kind kind, size_t row)
{
    return (uint8_t *)row_address(plane_of(matrix, kind), 0, row);
}

/* A random number from 0.75 to 1.25 times `scale`. */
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

/* These two make the scale bytes of the FP4 formats. They encode about twice `scale`, because the
 * decoders double those formats' values and halve their scales. */
static uint8_t exponent_near(random_source *source, float scale)
{
    return (uint8_t)(128 + ilogbf(near(source, scale)));
}

static uint8_t e4m3_near(random_source *source, float scale)
{
    return (uint8_t)(half_near(source, scale / 128) >> 7 | 1);
}

static void tame_block(random_source *source, const reference_format *format, uint8_t *block,
                       float scale)
{
    uint8_t *at = block + format->scale_at;
    const uint16_t half = half_near(source, scale);

    switch (format->scale_is) {
    case ONE_FP16: memcpy(at, &half, sizeof half); break;
    case ONE_E8M0: at[0] = exponent_near(source, scale); break;
    case FOUR_E4M3:
        for (int i = 0; i < 4; i++)
            at[i] = e4m3_near(source, scale);
        break;
    case FP16_IN_NIBBLES:
        for (int i = 0; i < 4; i++)
            at[2 * i + 1] = (uint8_t)((at[2 * i + 1] & 15) | half >> 4 * i << 4);
    }

    /* The minimum or offset centres the weights on zero, as in a real model. */
    if (format->has_minimum || format->has_offset) {
        const uint16_t second =
            half_near(source, scale * (format->has_offset ? -format->middle : format->middle));
        memcpy(at + 2, &second, sizeof second);
    }
}

/* Replaces whatever scales a stored row of this plane holds with ones near `scale`. */
static void tame_row(random_source *source, const cpumoe_matrix *matrix, plane_kind kind,
                     size_t row, float scale)
{
    const reference_format *format = reference_format_of(matrix->format);
    const size_t length = plane_extent(matrix, kind).row_bytes;
    uint8_t *bytes = stored_row(matrix, kind, row);

    if (kind == SCALES && (has_float_scales(matrix->format) || !format->step)) {
        for (size_t i = 0; i < length / scale_bytes(matrix->group_scale_format); i++)
            reference_store(bytes, matrix->group_scale_format, i, near(source, scale));
    } else if (kind == SCALES) {
        const bool exponents = plane_layout_of(matrix->format).scales == SCALES_E8M0;

        for (size_t i = 0; i < length; i++)
            bytes[i] = (exponents ? exponent_near : e4m3_near)(source, scale);
    } else if (is_fp8_format(matrix->format) && !is_planar(matrix->format)) {
        /* F8_E4M3 has no scale to keep its weights small, so they all get a low exponent. */
        for (size_t i = 0; i < length; i++)
            bytes[i] &= 0x97;
    } else if (!is_planar(matrix->format)) {
        for (size_t i = 0; i < length; i += cpumoe_format_describe(matrix->format)->block_bytes)
            tame_block(source, format, bytes + i, scale);
    }
}

void tame_scales(random_source *source, const cpumoe_matrix *matrix, float scale)
{
    for (plane_kind kind = CODES; kind < PLANE_KINDS; kind++)
        for (size_t row = 0; row < plane_extent(matrix, kind).rows; row++)
            tame_row(source, matrix, kind, row, scale);
}

static void random_row(random_source *source, const cpumoe_matrix *matrix, plane_kind kind,
                       size_t row, float scale)
{
    const size_t length = plane_extent(matrix, kind).row_bytes;
    uint8_t *bytes = stored_row(matrix, kind, row);

    if (is_float_format(matrix->format)) {
        for (size_t i = 0; i < length / float_bytes(matrix->format); i++)
            reference_store(bytes, matrix->format, i, random_float(source) * scale);
        return;
    }
    for (size_t i = 0; i < length; i += 8) {
        const uint64_t bits = random_bits(source);
        memcpy(bytes + i, &bits, length - i < 8 ? length - i : 8);
    }
    tame_row(source, matrix, kind, row, scale);
}

/* The root mean square of the first row's weights at scale 1; or 1, if they are all zero. */
static float typical_weight(random_source *source, const cpumoe_matrix *matrix)
{
    reference_weight *weights = reference_allocate(matrix->columns, sizeof *weights);
    float squares = 0;

    for (plane_kind kind = CODES; kind < PLANE_KINDS; kind++)
        for (size_t row = 0; row < plane_extent(matrix, kind).rows && (matrix->transposed || !row);
             row++)
            random_row(source, matrix, kind, row, 1);
    reference_decode_row(matrix, 0, 0, weights);
    for (size_t i = 0; i < matrix->columns; i++) {
        const float value = reference_weight_value(reference_format_of(matrix->format), weights[i]);
        squares += value * value;
    }
    free(weights);
    return squares > 0 ? sqrtf(squares / (float)matrix->columns) : 1;
}

void random_weights(random_source *source, const cpumoe_matrix *matrix, size_t experts)
{
    const float typical = is_float_format(matrix->format) ? 1 : typical_weight(source, matrix);
    const float scale = 1 / (typical * sqrtf((float)matrix->columns));

    for (plane_kind kind = CODES; kind < PLANE_KINDS; kind++) {
        const extent held = plane_extent(matrix, kind);
        /* To save time, the rows repeat after about a megabyte. The period is odd, so that it
         * doesn't line up with a matrix's rows. */
        const size_t period = ((size_t)1 << 20) / size_max(held.row_bytes, 1) | 17;

        for (size_t row = 0; row < experts * held.rows; row++) {
            if (row < period)
                random_row(source, matrix, kind, row, scale);
            else
                memcpy(stored_row(matrix, kind, row), stored_row(matrix, kind, row % period),
                       held.row_bytes);
        }
    }
}

void random_orders(random_source *source, uint32_t *orders, size_t count, size_t experts)
{
    for (; experts--; orders += count) {
        for (size_t i = 0; i < count; i++) {
            const size_t other = random_below(source, i + 1);

            orders[i] = orders[other];
            orders[other] = (uint32_t)i;
        }
    }
}

void *add_memory(synthetic_layer *to, size_t count, size_t each)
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
    return add_matrix_like(to, source, dense_matrix(format, rows, columns), experts, affine);
}

cpumoe_matrix *add_matrix_like(synthetic_layer *to, random_source *source, cpumoe_matrix layout,
                               size_t experts, bool affine)
{
    cpumoe_matrix *matrix = &to->matrices[to->matrix_count++];
    const size_t rows = layout.rows;

    *matrix = layout;
    for (plane_kind kind = CODES; kind < PLANE_KINDS && plane_of(matrix, kind).row_stride; kind++) {
        cpumoe_plane plane = plane_of(matrix, kind);
        uint8_t *memory = add_memory(to, experts * plane.expert_stride + 32, 1);

        /* GGUF aligns tensors to 32 bytes, so half of them begin in the middle of a cache line. */
        plane.data = memory + -(uintptr_t)memory % 32;
        set_plane(matrix, kind, plane);
    }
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
