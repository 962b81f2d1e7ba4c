/* Checks each format's product: every path of its kernel, extreme codes, and arbitrary bytes. The
 * weights lie against pages that can't be read, so a kernel that reads too far crashes. */
#include "cli/check/check.h"

#include "cli/platform.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MARGIN = 3 /* floats after each row of outputs */, UNTOUCHED = 0xee /* their bytes */ };

/* With this many tokens, every rung decodes quantized weights into panels. */
enum { PANEL_TOKENS = 9 };

static bool is_float(cpumoe_format format)
{
    return !reference_format_of(format)->step;
}

/* A check of AMX would prove nothing if the kernels below it had run instead. */
static void expect_amx_kernel(checker *self, const cpumoe_matrix *matrix, size_t tokens)
{
    const bool ran = strcmp(cpumoe_workspace_describe(self->cpu.workspace)->kernel, "amx") == 0;
    const bool due = matrix->transposed ? false
                     : matrix->format == CPUMOE_F16
                         ? strstr(self->cpu.info->features, "amx-fp16") != NULL
                     : is_float(matrix->format) ? matrix->format == CPUMOE_BF16
                                                : tokens >= 8;

    self->amx_products += ran;
    if (strcmp(self->cpu.info->isa, "amx") == 0)
        expect(self, ran == due, "%s with %zu tokens %s on AMX", format_name(matrix->format),
               tokens, ran ? "ran" : "didn't run");
}

/* Writes `tokens` dense rows to `output`. The library is given rows with a margin between them,
 * which it must leave alone. */
static void multiply(checker *self, const cpumoe_matrix *matrix, const float *input, size_t tokens,
                     float *output)
{
    const size_t rows = matrix->rows, stride = rows + MARGIN;
    float *spaced = reference_allocate(tokens * stride, sizeof *spaced);
    const cpumoe_batch batch = {.size = sizeof batch,
                                .tokens = tokens,
                                .input = input,
                                .output = spaced,
                                .output_stride = stride * sizeof *spaced};
    float margin[MARGIN];
    bool in_bounds = true;

    memset(margin, UNTOUCHED, sizeof margin);
    memset(spaced, UNTOUCHED, tokens * stride * sizeof *spaced);
    require(cpumoe_linear(self->cpu.workspace, matrix, &batch, &last_error));
    for (size_t t = 0; t < tokens; t++) {
        memcpy(output + t * rows, spaced + t * stride, rows * sizeof *output);
        in_bounds &= same_bytes(spaced + t * stride + rows, margin, MARGIN);
    }
    expect(self, in_bounds, "%s, %zu rows, %zu tokens: wrote outside its rows",
           format_name(matrix->format), rows, tokens);
    expect_amx_kernel(self, matrix, tokens);
    if (!is_float(matrix->format))
        add_to_hash(self, output, tokens * rows);
    free(spaced);
}

/* A product of many tokens, whose outputs smaller batches of the same tokens must repeat. */
typedef struct {
    const char *what;
    const cpumoe_matrix *matrix;
    const float *input;
    size_t tokens;
    float *output;
} whole_batch;

static void expect_of_batch(checker *self, const whole_batch *batch, bool passed, const char *fault,
                            size_t count)
{
    const cpumoe_matrix *matrix = batch->matrix;

    expect(self, passed, "%s%s, %s, %zu rows of %zu, %zu tokens: a part of %zu differs %s",
           format_name(matrix->format), matrix->transposed ? " transposed" : "", batch->what,
           matrix->rows, matrix->columns, batch->tokens, count, fault);
}

/* Compares the first `count` tokens of the batch that has just run. */
static void compare_with_reference(checker *self, const whole_batch *batch, size_t count)
{
    const cpumoe_matrix *matrix = batch->matrix;
    bool matches;

    if (is_float(matrix->format)) {
        matches =
            product_is_within_bound(&self->cpu, matrix, 0, batch->input, count, batch->output);
    } else {
        float *wanted = reference_allocate(count * matrix->rows, sizeof *wanted);

        reference_product(matrix, 0, batch->input, count, 1, wanted);
        matches = same_bytes(batch->output, wanted, count * matrix->rows);
        free(wanted);
    }
    expect_of_batch(self, batch, matches, "from the reference", count);
}

/* Runs `count` tokens from number `first` on as a batch of their own. */
static void compare_with_part(checker *self, const whole_batch *batch, size_t first, size_t count)
{
    const size_t rows = batch->matrix->rows;
    float *part = reference_allocate(count * rows, sizeof *part);

    multiply(self, batch->matrix, batch->input + first * batch->matrix->columns, count, part);
    expect_of_batch(self, batch, same_bytes(part, batch->output + first * rows, count * rows),
                    "from the same tokens run alone", count);
    free(part);
}

/* The caller frees the output. */
static whole_batch run_batch(checker *self, const char *what, const cpumoe_matrix *matrix,
                             const float *input, size_t tokens)
{
    float *output = reference_allocate(tokens * matrix->rows, sizeof *output);

    multiply(self, matrix, input, tokens, output);
    return (whole_batch){what, matrix, input, tokens, output};
}

typedef void comparison(checker *self, const char *what, const cpumoe_matrix *matrix,
                        const float *input, size_t tokens);

/* Each token against the reference, and against itself alone. */
static void compare_each_token(checker *self, const char *what, const cpumoe_matrix *matrix,
                               const float *input, size_t tokens)
{
    const whole_batch batch = run_batch(self, what, matrix, input, tokens);

    compare_with_reference(self, &batch, tokens);
    for (size_t t = 0; t < tokens; t++)
        if (!self->quick || t < 2 || t + 1 == tokens)
            compare_with_part(self, &batch, t, 1);
    free(batch.output);
}

/* Batches of every count that has code of its own, against the batch of all. That spares the
 * reference, which is slow on an emulator, for all but two tokens. One thread does the work, as
 * several would cut the rows in ways that depend on their timing. */
static void compare_each_count(checker *self, const char *what, const cpumoe_matrix *matrix,
                               const float *input, size_t tokens)
{
    const engine several_threads = self->cpu;

    self->cpu = self->one_thread;

    const whole_batch batch = run_batch(self, what, matrix, input, tokens);
    compare_with_reference(self, &batch, 2);
    for (size_t count = 1, first = 0; count < tokens; first += count, count = next_count(count))
        compare_with_part(self, &batch, first % (tokens - count + 1), count);
    free(batch.output);
    self->cpu = several_threads;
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
        matrix.group_rows =
            plane_layout_of(format).spans_rows ? heights[random_below(&self->random, 4)] : 1;
        matrix.group_scale_format =
            floats[random_below(&self->random, plane_layout_of(format).may_be_e8m0 ? 4 : 3)];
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

typedef struct {
    size_t rows, columns, tokens;
    bool at_end; /* of their pages, where the matrix and the input lie; else at the start */
} shape;

static void check_matrix(checker *self, cpumoe_matrix matrix, shape size, comparison *compare)
{
    const size_t count = size.tokens * matrix.columns;
    guarded_memory planes[PLANE_KINDS];
    guarded_memory input = allocate_guarded(count * sizeof(float), size.at_end);

    allocate_planes(&matrix, planes, size.at_end);
    random_weights(&self->random, &matrix, 1);
    random_floats(&self->random, (float *)input.data, count, 1);
    compare(self, "random", &matrix, (const float *)input.data, size.tokens);
    free_planes(planes);
    free_guarded(&input);
}

static void check_shape(checker *self, cpumoe_format format, shape size, comparison *compare)
{
    cpumoe_matrix matrix = random_layout(self, format, size.rows, size.columns);

    check_matrix(self, matrix, size, compare);
    if (is_float_format(format) && size.rows >= 16) {
        matrix.transposed = true;
        make_dense(&matrix);
        check_matrix(self, matrix, size, compare);
    }
}

/* Each row is one byte throughout, which reaches the largest codes and subscales of either sign.
 * Every input is +-127: all alike, alternating, or with the signs of one row's weights. */
static void check_extremes(checker *self, cpumoe_format format)
{
    enum { COLUMNS = 256, TOKENS = PANEL_TOKENS };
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
    compare_each_token(self, "extreme codes", &matrix, (const float *)input, TOKENS);
    free_planes(planes);
}

/* Every bit is random, so scales may be subnormal, huge, infinite or NaN. */
static void check_arbitrary_bytes(checker *self, const cpumoe_format_info *format)
{
    enum { TOKENS = PANEL_TOKENS };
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
                      ldexpf(1, 32 * (int)t - 140));
    compare_each_token(self, "arbitrary bytes", &matrix, input, TOKENS);
    free_planes(planes);
}

/* Small shapes that reach every path of a kernel, whether its tiles have 4, 8 or 16 rows.
 *
 *     61 rows   15, 7 or 3 tiles, so the last has no partner; then some rows that fill no tile
 *     96 rows   24, 12 or 6 tiles, which are put in order four at a time and then one by one
 *
 * The first shape has two input blocks and, where the format's blocks allow it, a short third. */
static void check_paths(checker *self, const cpumoe_format_info *format)
{
    const size_t block = format->block_weights;
    const size_t wide =
        !is_float(format->format) ? 512 + round_up(96, block) % 256 : round_up(293, block);
    /* Transposed rows come in eights. AWQ takes 128 at a time, and gets two such strips. */
    const size_t odd = is_always_transposed(format->format) ? 56 : 61;
    const size_t even = is_awq(format->format) ? 264 : 96;

    check_shape(self, format->format, (shape){odd, wide, MANY_TOKENS, true}, compare_each_count);
    check_shape(self, format->format, (shape){even, round_up(45, block), 9, false},
                compare_each_count);
    check_shape(self, format->format, (shape){3, block, 1, true}, compare_each_token);
    /* More columns than a panel of floats holds on any rung. */
    if (is_float(format->format))
        check_shape(self, format->format, (shape){17, round_up(1091, block), 11, true},
                    compare_each_count);
}

/* Each type of scale, and each way of storing GPTQ's zeros, which random layouts may miss. The
 * first has the most bytes of scales, and so the most to read near the end of their plane. */
static void check_scale_layouts(checker *self, cpumoe_format format)
{
    static const cpumoe_format types[] = {CPUMOE_F32, CPUMOE_F16, CPUMOE_BF16};
    const shape size = {rows_for(format, 16), 256, 5, true};

    for (size_t i = 0; i < COUNT_OF(types); i++) {
        cpumoe_matrix matrix = dense_matrix(format, size.rows, size.columns);

        matrix.group_scale_format = types[i];
        matrix.group_columns = (size_t)32 << i;
        matrix.zeros_less_one = is_gptq(format) && i >= 1;
        matrix.zeros_borrow = is_gptq(format) && i == 2;
        make_dense(&matrix);
        check_matrix(self, matrix, size, compare_each_count);
    }
}

/* One scale for a row that is shorter than a vector. Only FP8's rows can be. */
static void check_short_scale_group(checker *self, cpumoe_format format)
{
    const shape size = {17, 3, 2, true};
    cpumoe_matrix matrix = dense_matrix(format, size.rows, size.columns);

    matrix.group_columns = size.columns;
    make_dense(&matrix);
    check_matrix(self, matrix, size, compare_each_count);
}

void check_products(checker *self, const cpumoe_format_info *format)
{
    const size_t block = format->block_weights;

    check_paths(self, format);
    if (has_float_scales(format->format))
        check_scale_layouts(self, format->format);
    if (has_float_scales(format->format) && block == 1)
        check_short_scale_group(self, format->format);
    for (size_t round = 0; !self->quick && round < 24; round++) {
        shape size = {.at_end = round % 2};

        size.rows = 1 + random_below(&self->random, round % 4 ? 70 : 600);
        size.columns = block * (1 + random_below(&self->random, 2304 / block));
        size.tokens = 1 + random_below(&self->random, round % 3 ? 12 : 110);
        check_shape(self, format->format, size, compare_each_token);
    }
    if (!is_float(format->format)) {
        check_extremes(self, format->format);
        check_arbitrary_bytes(self, format);
    }
}
