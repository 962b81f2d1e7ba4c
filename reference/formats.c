/* Reads and writes single floats, and decodes a row of a matrix in any format. */
#include "reference/formats.h"

#include <string.h>

float reference_load(const void *array, cpumoe_format format, size_t index)
{
    if (format == CPUMOE_E8M0)
        return ldexpf(1, ((const uint8_t *)array)[index] - 127);

    const uint8_t *at = (const uint8_t *)array + index * (format == CPUMOE_F32 ? 4 : 2);
    uint8_t bytes[4] = {0};
    float value;

    if (format == CPUMOE_F16)
        return half(at);
    if (format == CPUMOE_BF16)
        memcpy(bytes + 2, at, 2);
    else
        memcpy(bytes, at, 4);
    memcpy(&value, bytes, 4);
    return value;
}

/* Encodes the 16-bit float that is nearest to `value`. Its format has `fraction_bits` bits of
 * fraction, and its smallest normal number is 2^least_exponent. */
static int encode_small_float(float value, int fraction_bits, int least_exponent)
{
    const int infinity = 0x7fff >> fraction_bits << fraction_bits,
              sign = signbit(value) ? 0x8000 : 0;

    if (isnan(value))
        return infinity | 1 << (fraction_bits - 1);
    if (isinf(value) || value == 0)
        return sign | (value == 0 ? 0 : infinity);

    const int exponent = ilogbf(value) < least_exponent ? least_exponent : ilogbf(value);
    const int units = (int)nearbyint(ldexp(fabs((double)value), fraction_bits - exponent));
    const int stored = ((exponent - least_exponent) << fraction_bits) + units;
    return sign | (stored < infinity ? stored : infinity);
}

void reference_store(void *array, cpumoe_format format, size_t index, float value)
{
    if (format == CPUMOE_F32) {
        value = isnan(value) ? NAN : value;
        memcpy((uint8_t *)array + 4 * index, &value, 4);
    } else if (format == CPUMOE_E8M0) {
        ((uint8_t *)array)[index] = (uint8_t)(127 + ilogbf(value));
    } else {
        const uint16_t stored =
            (uint16_t)(format == CPUMOE_F16 ? encode_small_float(value, 10, -14)
                                            : encode_small_float(value, 7, -126));
        memcpy((uint8_t *)array + 2 * index, &stored, 2);
    }
}

const reference_format *reference_format_of(cpumoe_format format)
{
    const reference_format *const tables[] = {reference_block_formats, reference_planar_formats};

    for (size_t i = 0; i < 2; i++)
        for (const reference_format *row = tables[i]; row->from_block || row->from_planes; row++)
            if (row->format == format)
                return row;
    return NULL;
}

void reference_decode_row(const cpumoe_matrix *matrix, size_t expert, size_t row,
                          reference_weight *weights)
{
    const cpumoe_format_info *sizes = cpumoe_format_describe(matrix->format);
    const reference_format *format = reference_format_of(matrix->format);

    if (format->from_planes) {
        for (size_t k = 0; k < matrix->columns; k++)
            weights[k] = format->from_planes(matrix, expert, row, (int)k);
    } else if (matrix->transposed) {
        for (size_t k = 0; k < matrix->columns; k++)
            weights[k] = format->from_block(STORED_ROW(*matrix, expert, k), (int)row);
    } else {
        const uint8_t *block = STORED_ROW(*matrix, expert, row);

        for (size_t first = 0; first < matrix->columns;
             first += sizes->block_weights, block += sizes->block_bytes)
            for (size_t i = 0; i < sizes->block_weights; i++)
                weights[first + i] = format->from_block(block, (int)i);
    }
}

float reference_weight_value(const reference_format *format, reference_weight w)
{
    if (!format->step)
        return format->has_group_scale ? w.scale * w.group_scale : w.scale;
    if (format->step < 256)
        return format->has_offset ? w.scale * (float)w.value + w.offset : w.scale * (float)w.value;

    const float product = w.scale * (float)w.subscale * (float)w.value;
    return format->has_minimum ? product - w.minimum_scale * (float)w.minimum : product;
}
