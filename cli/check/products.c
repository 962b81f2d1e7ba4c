/* Each format's product: edges, guard pages, batches and extreme codes. */
#include "cli/check/check.h"

#include "cli/platform.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MARGIN = 3, UNTOUCHED = 0xee };

static bool is_float(cpumoe_format format)
{
    return !reference_format_of(format)->step;
}

static void multiply(checker *self, const cpumoe_matrix *matrix, const float *input, size_t tokens,
                     float *output)
{
    const cpumoe_batch batch = {.size = sizeof batch,
                                .tokens = tokens,
                                .input = input,
                                .output = output,
                                .output_stride = (matrix->rows + MARGIN) * sizeof *output};
    require(cpumoe_linear(self->cpu.workspace, matrix, &batch, &last_error));
}

/* The bound of docs/numerics.md, as a share of the sum of the products' magnitudes. */
static bool within_bound(const checker *self, const cpumoe_matrix *matrix, const float *input,
                         const float *found, const float *wanted)
{
    const bool on_tiles = strcmp(self->cpu.info->isa, "amx") == 0;
    const bool rounds_inputs = cpumoe_format_describe(matrix->format)->block_bytes == 2 &&
                               (on_tiles || strcmp(self->cpu.info->isa, "avx512bf16") == 0);
    const float share = (float)(matrix->columns + 1) * 0x1p-23F + (rounds_inputs ? 0x1p-8F : 0);
    reference_weight *weights = reference_allocate(matrix->columns, sizeof *weights);
    bool within = true;

    for (size_t row = 0; row < matrix->rows; row++) {
        float magnitudes = 0;

        reference_decode_row(matrix, 0, row, weights);
        for (size_t k = 0; k < matrix->columns; k++)
            magnitudes += fabsf(
                reference_weight_value(reference_format_of(matrix->format), weights[k]) * input[k]);
        within &= fabsf(found[row] - wanted[row]) <= share * magnitudes;
    }
    free(weights);
    return within;
}

static bool same_bytes(const void *a, const void *b, size_t count)
{
    return memcmp(a, b, count * sizeof(float)) == 0;
}

static void expect_tiles(checker *self, const cpumoe_matrix *matrix, size_t tokens)
{
    const bool ran = strcmp(cpumoe_workspace_describe(self->cpu.workspace)->kernel, "amx") == 0;
    const bool due = matrix->transposed ? false
                     : matrix->format == CPUMOE_F16
                         ? strstr(self->cpu.info->features, "amx-fp16") != NULL
                     : is_float(matrix->format) ? matrix->format == CPUMOE_BF16
                                                : tokens >= 8;

    self->tile_products += ran;
    if (strcmp(self->cpu.info->isa, "amx") == 0)
        expect(self, ran == due, "%s with %zu tokens %s on tiles", format_name(matrix->format),
               tokens, ran ? "ran" : "didn't run");
}

static void compare(checker *self, const char *what, const cpumoe_matrix *matrix,
                    const float *input, size_t tokens)
{
    const size_t rows = matrix->rows, stride = rows + MARGIN;
    float *wanted = reference_allocate(tokens * rows, sizeof *wanted);
    float *found = reference_allocate((tokens + 1) * stride, sizeof *found),
          *alone = found + tokens * stride;
    bool matches = true, in_bounds = true, same_alone = true;

    reference_product(matrix, 0, input, tokens, 1, wanted);
    memset(found, UNTOUCHED, (tokens + 1) * stride * sizeof *found);
    multiply(self, matrix, input, tokens, found);
    expect_tiles(self, matrix, tokens);

    for (size_t t = 0; t < tokens; t++) {
        const float *x = input + t * matrix->columns, *y = found + t * stride;

        matches &= is_float(matrix->format) ? within_bound(self, matrix, x, y, wanted + t * rows)
                                            : same_bytes(y, wanted + t * rows, rows);
        for (size_t i = 0; i < MARGIN * sizeof *y; i++)
            in_bounds &= ((const uint8_t *)(y + rows))[i] == UNTOUCHED;
        if (!self->quick || t < 2 || t + 1 == tokens) {
            multiply(self, matrix, x, 1, alone);
            same_alone &= same_bytes(y, alone, rows);
        }
    }
    expect(self, matches && in_bounds && same_alone, "%s, %s, %zu rows of %zu, %zu tokens: %s",
           format_name(matrix->format), what, rows, matrix->columns, tokens,
           !matches     ? "differs from the reference"
           : !in_bounds ? "wrote outside its rows"
                        : "a token differs when it runs alone");
    free(wanted);
    free(found);
}

size_t rows_for(cpumoe_format format, size_t rows)
{
    return is_always_transposed(format)
               ? round_up(size_max(rows, fewest_transposed_rows(format)), 8)
               : rows;
}

cpumoe_matrix random_layout(checker *self, cpumoe_format format, size_t rows, size_t columns)
{
    static const cpumoe_format floats[] = {CPUMOE_F32, CPUMOE_F16, CPUMOE_BF16, CPUMOE_E8M0};
    static const size_t heights[] = {1, 4, 128, LONGEST_SIDE};
    cpumoe_matrix matrix = dense_matrix(format, rows_for(format, rows), columns);

    if (has_float_scales(format)) {
        const size_t width = random_below(&self->random, 6);

        matrix.group_columns = width == 5 ? columns : (size_t)32 << width;
        matrix.group_rows = format == CPUMOE_FP8 ? heights[random_below(&self->random, 4)] : 1;
        matrix.group_scale_format =
            floats[random_below(&self->random, format == CPUMOE_FP8 ? 4 : 3)];
        matrix.zeros_less_one = is_gptq(format) && coin(self);
        matrix.zeros_borrow = matrix.zeros_less_one && coin(self);
    }
    make_dense(&matrix);
    return matrix;
}

/* Puts each plane against a guard page. */
static void allocate_planes(cpumoe_matrix *matrix, guarded_memory memory[PLANE_KINDS], bool at_end)
{
    for (plane_kind kind = CODES; kind < PLANE_KINDS; kind++) {
        cpumoe_plane plane = plane_of(matrix, kind);

        memory[kind] = allocate_guarded(plane.expert_stride, at_end);
        plane.data = memory[kind].data;
        set_plane(matrix, kind, plane);
    }
}

static void free_planes(guarded_memory memory[PLANE_KINDS])
{
    for (plane_kind kind = CODES; kind < PLANE_KINDS; kind++)
        free_guarded(&memory[kind]);
}

static void check_matrix(checker *self, cpumoe_matrix matrix, size_t tokens, bool at_end)
{
    guarded_memory planes[PLANE_KINDS];
    guarded_memory input = allocate_guarded(tokens * matrix.columns * sizeof(float), at_end);

    allocate_planes(&matrix, planes, at_end);
    random_weights(&self->random, &matrix, 1);
    random_floats(&self->random, (float *)input.data, tokens * matrix.columns, 1);
    compare(self, matrix.transposed ? "transposed" : "random", &matrix, (const float *)input.data,
            tokens);
    free_planes(planes);
    free_guarded(&input);
}

static void check_shape(checker *self, cpumoe_format format, size_t rows, size_t columns,
                        size_t tokens, bool at_end)
{
    cpumoe_matrix matrix = random_layout(self, format, rows, columns);

    check_matrix(self, matrix, tokens, at_end);
    if (is_float_format(format) && rows >= 16) {
        matrix.transposed = true;
        make_dense(&matrix);
        check_matrix(self, matrix, tokens, at_end);
    }
}

/* Each row is one byte throughout, which reaches the largest codes and subscales of either sign.
 * Every input is +-127: all alike, alternating, or with the signs of one row's weights. */
static void check_extremes(checker *self, cpumoe_format format)
{
    enum { COLUMNS = 256, TOKENS = 8 };
    static const uint8_t telling_bytes[] = {0x00, 0x77, 0x80, 0xaa, 0xff, 0x7f, 0x81, 0x88,
                                            0x0f, 0xf0, 0x55, 0x01, 0xfe, 0x3f, 0xc0, 0xf7};
    cpumoe_matrix matrix = dense_matrix(
        format, rows_for(format, COUNT_OF(telling_bytes) + (self->quick ? 0 : 256)), COLUMNS);
    guarded_memory planes[PLANE_KINDS];
    float input[TOKENS][COLUMNS];
    reference_weight decoded[COLUMNS];

    allocate_planes(&matrix, planes, true);
    for (size_t i = 0; i < matrix.expert_stride; i++) {
        const size_t row = matrix.transposed
                               ? i % matrix.row_stride * matrix.rows / matrix.row_stride
                               : i / matrix.row_stride;
        planes[CODES].data[i] = row < COUNT_OF(telling_bytes) ? telling_bytes[row] : (uint8_t)row;
    }
    tame_scales(&self->random, &matrix, 1);
    for (size_t t = 0; t < TOKENS; t++) {
        reference_decode_row(&matrix, 0, t, decoded);
        for (size_t k = 0; k < COLUMNS; k++) {
            const bool negative = t < 5 ? decoded[k].value < 0 : t == 5 ? k % 2 : t == 6 && k > 0;
            input[t][k] = negative ? -1 : 1;
        }
    }
    compare(self, "extreme codes", &matrix, (const float *)input, TOKENS);
    free_planes(planes);
}

/* Every bit is random, so scales may be subnormal, huge, infinite or NaN. */
static void check_arbitrary_bytes(checker *self, const cpumoe_format_info *format)
{
    enum { TOKENS = 8 };
    cpumoe_matrix matrix =
        random_layout(self, format->format, self->quick ? 16 : 256, format->block_weights);
    guarded_memory planes[PLANE_KINDS];
    float input[TOKENS * 256];

    allocate_planes(&matrix, planes, true);
    for (plane_kind kind = CODES; kind < PLANE_KINDS; kind++)
        for (size_t i = 0; i < plane_of(&matrix, kind).expert_stride; i++)
            planes[kind].data[i] = (uint8_t)random_bits(&self->random);
    for (size_t t = 0; t < TOKENS; t++)
        random_floats(&self->random, input + t * matrix.columns, matrix.columns,
                      ldexpf(1, 36 * (int)t - 140));
    compare(self, "arbitrary bytes", &matrix, input, TOKENS);
    free_planes(planes);
}

void check_products(checker *self, const cpumoe_format_info *format)
{
    const size_t block = format->block_weights, odd_blocks = block == 1     ? 1091
                                                             : block == 256 ? 3
                                                                            : 256 / block + 3;

    check_shape(self, format->format, 21, odd_blocks * block, 3, true);
    check_shape(self, format->format, 3, block, 1, true);
    check_shape(self, format->format, 17,
                block == 1     ? 69
                : block == 256 ? block
                               : 3 * block,
                19, false);
    if (block == 1 || format->format == CPUMOE_AWQ)
        check_shape(self, format->format, 150, self->quick ? 32 : 288, 40, true);
    for (size_t round = 0; !self->quick && round < 24; round++) {
        const size_t rows = 1 + random_below(&self->random, round % 4 ? 70 : 600);
        const size_t blocks = 1 + random_below(&self->random, 2304 / block);
        check_shape(self, format->format, rows, blocks * block,
                    1 + random_below(&self->random, round % 3 ? 12 : 110), round % 2);
    }
    if (!is_float(format->format)) {
        check_extremes(self, format->format);
        check_arbitrary_bytes(self, format);
    }
}
