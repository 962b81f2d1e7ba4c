/* Counts what a linear layer executes on AMX, for the table in docs/cpus.md.
 *
 * It runs in Bochs, whose time stamp counter counts instructions. count_amx.s replaces the AMX
 * instructions by counters, so the outputs are meaningless. */
#include "reference/synthetic.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <x86intrin.h>

enum { ROWS = 1536, COLUMNS = 2048, MOST = 128 };

size_t tile_loads, tile_stores, tile_multiplies;

/* Counts the instructions of a second call, as the first one also touches new pages. */
static double count_instructions(const cpumoe_matrix *matrix, const cpumoe_batch *batch)
{
    const cpumoe_options options = {.size = sizeof options, .threads = 1, .amx = true};
    cpumoe_context *context;
    cpumoe_workspace *workspace;
    cpumoe_error error;
    uint64_t start = 0;
    bool failed = cpumoe_context_create(&options, &context, &error) ||
                  cpumoe_workspace_create(context, &workspace, &error);

    for (int call = 0; call < 2 && !failed; call++) {
        tile_loads = tile_stores = tile_multiplies = 0;
        start = __rdtsc();
        failed = cpumoe_linear(workspace, matrix, batch, &error);
    }
    const uint64_t end = __rdtsc();

    if (failed) {
        puts(error.message);
        exit(1);
    }
    cpumoe_workspace_destroy(workspace);
    cpumoe_context_destroy(context);
    return (double)(end - start);
}

static void count(cpumoe_format format)
{
    static float input[MOST][COLUMNS], output[MOST][ROWS];
    cpumoe_matrix matrix = dense_matrix(format, ROWS, COLUMNS);
    void *weights = calloc(ROWS, matrix.row_stride);
    random_source random = {1};

    matrix.data = weights;
    random_floats(&random, input[0], COLUMNS, 1);
    for (size_t t = 1; t < MOST; t++)
        memcpy(input[t], input[0], sizeof input[0]);
    for (size_t tokens = 32; tokens <= MOST; tokens *= 4) {
        const cpumoe_batch batch = {
            .size = sizeof batch, .tokens = tokens, .input = input, .output = output};
        const double units = (double)tokens / 16 * ROWS / 16 * COLUMNS / 256;
        const double instructions = count_instructions(&matrix, &batch);

        printf("%-8s %6zu %12.0f %10.1f %6.1f %6.1f\n", cpumoe_format_describe(format)->name,
               tokens, instructions / units, (double)tile_multiplies / units,
               (double)tile_loads / units, (double)tile_stores / units);
    }
    free(weights);
}

int main(void)
{
    static const cpumoe_format formats[] = {CPUMOE_Q2_K,  CPUMOE_Q3_K, CPUMOE_Q4_K, CPUMOE_Q6_K,
                                            CPUMOE_MXFP4, CPUMOE_Q8_0, CPUMOE_BF16};

    puts("For 16 rows by 16 tokens by 256 columns:\n"
         "format   tokens instructions multiplies  loads stores");
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++)
        count(formats[i]);
    return 0;
}
