/* The formats whose scales lie in a plane of their own. Each has a function that gives the weight
 * in column `k` of a row, written straight from docs/formats.md, and a row in the table at the end.
 */
#include "reference/formats.h"

#include <string.h>

/* Reads the zero at `place` in a word that holds those of neighbouring rows. GPTQ's version 1
 * stores each less one, and that is undone here. */
static int zero_in_word(const cpumoe_matrix *m, const uint8_t *stored, int width, int place)
{
    uint32_t word;

    memcpy(&word, stored, sizeof word);
    for (int i = 0; m->zeros_borrow && i < 32; i += width)
        word += 1U << i;
    return (int)(((word >> place * width) + (m->zeros_less_one && !m->zeros_borrow)) %
                 (1U << width));
}

/* scale * (code - zero), as a value and an offset. 128 is moved from an 8-bit code to its offset,
 * so that the value fits in a signed byte. */
static weight less_zero(float scale, int code, int zero, int width)
{
    if (width == 8)
        return (weight){.scale = scale, .offset = scale * (float)(128 - zero), .value = code - 128};
    return (weight){.scale = scale, .offset = scale * -(float)zero, .value = code};
}

/* ---- Formats that are stored row by row ---- */

/* The code of `width` bits in column `k`. */
static int code_at(const cpumoe_matrix *m, size_t expert, size_t row, int k, int width)
{
    return bits(STORED_ROW(*m, expert, row), width * k, width);
}

/* The scale of column `k`, where each matrix chooses its scale groups and its scales' type. */
static float float_scale(const cpumoe_matrix *m, size_t expert, size_t row, int k)
{
    return reference_load(STORED_ROW(m->group_scales, expert, row), m->group_scale_format,
                          k / m->group_columns);
}

static weight with_zero(const cpumoe_matrix *m, size_t expert, size_t row, int k, int width)
{
    const int per_word = 32 / width;
    const uint8_t *zeros =
        STORED_ROW(m->group_zeros, expert, row / per_word) + 4 * (k / m->group_columns);

    return less_zero(float_scale(m, expert, row, k), code_at(m, expert, row, k, width),
                     zero_in_word(m, zeros, width, (int)row % per_word), width);
}

static weight mxfp4_planar(const cpumoe_matrix *m, size_t expert, size_t row, int k)
{
    return (weight){.scale = ldexpf(1, STORED_ROW(m->group_scales, expert, row)[k / 32] - 128),
                    .value = twice_fp4(code_at(m, expert, row, k, 4))};
}

static weight nvfp4_planar(const cpumoe_matrix *m, size_t expert, size_t row, int k)
{
    return (weight){.scale = unsigned_e4m3(STORED_ROW(m->group_scales, expert, row)[k / 16]) / 2,
                    .value = twice_fp4(code_at(m, expert, row, k, 4))};
}

static weight int4(const cpumoe_matrix *m, size_t expert, size_t row, int k)
{
    return (weight){.scale = float_scale(m, expert, row, k),
                    .value = code_at(m, expert, row, k, 4) - 8};
}

static weight uint4(const cpumoe_matrix *m, size_t expert, size_t row, int k)
{
    return with_zero(m, expert, row, k, 4);
}

static weight int8(const cpumoe_matrix *m, size_t expert, size_t row, int k)
{
    return (weight){.scale = float_scale(m, expert, row, k),
                    .value = (int8_t)code_at(m, expert, row, k, 8)};
}

static weight uint8(const cpumoe_matrix *m, size_t expert, size_t row, int k)
{
    return with_zero(m, expert, row, k, 8);
}

static weight fp8(const cpumoe_matrix *m, size_t expert, size_t row, int k)
{
    return fp8_weight(code_at(m, expert, row, k, 8),
                      float_scale(m, expert, row / m->group_rows, k));
}

static weight mxfp8(const cpumoe_matrix *m, size_t expert, size_t row, int k)
{
    return fp8_weight(
        code_at(m, expert, row, k, 8),
        reference_load(STORED_ROW(m->group_scales, expert, row), CPUMOE_E8M0, k / 32));
}

/* ---- Transposed formats ---- */

/* Gives a code its scale and zero. `place` is that of the row's zero within its word. */
static weight transposed(const cpumoe_matrix *m, size_t expert, size_t row, int k, int code,
                         int width, int place)
{
    const size_t scale_group = k / m->group_columns;
    const uint8_t *scales = STORED_ROW(m->group_scales, expert, scale_group);
    const uint8_t *zeros = STORED_ROW(m->group_zeros, expert, scale_group) + row / (32 / width) * 4;

    return less_zero(reference_load(scales, m->group_scale_format, row), code,
                     zero_in_word(m, zeros, width, place), width);
}

static weight gptq_of_width(const cpumoe_matrix *m, size_t expert, size_t row, int k, int width)
{
    const int per_word = 32 / width;
    const int code =
        bits(STORED_ROW(*m, expert, k / per_word) + 4 * row, k % per_word * width, width);

    return transposed(m, expert, row, k, code, width, (int)row % per_word);
}

static weight gptq(const cpumoe_matrix *m, size_t expert, size_t row, int k)
{
    return gptq_of_width(m, expert, row, k, 4);
}

static weight gptq8(const cpumoe_matrix *m, size_t expert, size_t row, int k)
{
    return gptq_of_width(m, expert, row, k, 8);
}

static weight awq(const cpumoe_matrix *m, size_t expert, size_t row, int k)
{
    static const int places[] = {0, 4, 1, 5, 2, 6, 3, 7};
    const int code = bits(STORED_ROW(*m, expert, k) + row / 8 * 4, 4 * places[row % 8], 4);

    return transposed(m, expert, row, k, code, 4, places[row % 8]);
}

/* ---- The table ---- */

const reference_format reference_planar_formats[] = {
    {CPUMOE_MXFP4_PLANAR, .from_planes = mxfp4_planar, .step = 32},
    {CPUMOE_NVFP4_PLANAR, .from_planes = nvfp4_planar, .step = 16},
    {CPUMOE_INT4, .from_planes = int4, .step = 32},
    {CPUMOE_GPTQ, .from_planes = gptq, .step = 32, .has_offset = true},
    {CPUMOE_UINT4, .from_planes = uint4, .step = 32, .has_offset = true},
    {CPUMOE_INT8, .from_planes = int8, .step = 32},
    {CPUMOE_UINT8, .from_planes = uint8, .step = 32, .has_offset = true},
    {CPUMOE_GPTQ8, .from_planes = gptq8, .step = 32, .has_offset = true},
    {CPUMOE_AWQ, .from_planes = awq, .step = 32, .has_offset = true},
    {CPUMOE_FP8, .from_planes = fp8, .has_group_scale = true},
    {CPUMOE_MXFP8, .from_planes = mxfp8, .has_group_scale = true},
    {0},
};
