/* Times cpumoe_linear against oneDNN 3 on routers' shapes, in alternating rounds. oneDNN's
 * primitive and packed weights are made once, outside the timing. */
#include "cli/bench/measure.h"
#include "cli/platform.h"
#include "reference/reference.h"

#include <math.h>
#include <oneapi/dnnl/dnnl.h>
#include <stdlib.h>
#include <unistd.h>

enum { ROUNDS = 15 };

#define DNNL(call)                    \
    do {                              \
        if ((call) != dnnl_success)   \
            fail("%s failed", #call); \
    } while (0)

/* To within 2% in norm, which shows that both sides do the same work. */
static bool roughly_equal(const float *ours, const float *others, size_t count)
{
    double error = 0, size = 0;

    for (size_t i = 0; i < count; i++) {
        error += ((double)ours[i] - others[i]) * ((double)ours[i] - others[i]);
        size += (double)others[i] * others[i];
    }
    return error <= 0.02 * 0.02 * size;
}

static dnnl_engine_t device;
static dnnl_stream_t stream;

typedef struct {
    dnnl_primitive_t primitive;
    dnnl_exec_arg_t arguments[3];
} onednn_linear;

static dnnl_memory_desc_t describe(size_t rows, size_t columns, dnnl_data_type_t type,
                                   dnnl_format_tag_t tag)
{
    const dnnl_dims_t sizes = {(dnnl_dim_t)rows, (dnnl_dim_t)columns};
    dnnl_memory_desc_t description;

    DNNL(dnnl_memory_desc_create_with_tag(&description, 2, sizes, type, tag));
    return description;
}

static dnnl_memory_t wrap(const_dnnl_memory_desc_t description, const void *data)
{
    dnnl_memory_t memory;

    DNNL(dnnl_memory_create(&memory, description, device, (void *)data));
    return memory;
}

static void execute(const onednn_linear *linear, int argument_count)
{
    DNNL(dnnl_primitive_execute(linear->primitive, stream, argument_count, linear->arguments));
    DNNL(dnnl_stream_wait(stream));
}

/* The shapes are few, so oneDNN's objects are left to the end of the process. */
static onednn_linear make_linear(const cpumoe_matrix *matrix, const cpumoe_batch *batch,
                                 dnnl_data_type_t type)
{
    dnnl_memory_desc_t input = describe(batch->tokens, matrix->columns, type, dnnl_ab);
    dnnl_memory_desc_t output = describe(batch->tokens, matrix->rows, dnnl_f32, dnnl_ab);
    dnnl_memory_desc_t stored = describe(matrix->columns, matrix->rows, type, dnnl_ba);
    dnnl_primitive_desc_t product, packing;
    onednn_linear linear, pack;

    DNNL(dnnl_matmul_primitive_desc_create(
        &product, device, input, describe(matrix->columns, matrix->rows, type, dnnl_format_tag_any),
        NULL, output, NULL));
    DNNL(dnnl_primitive_create(&linear.primitive, product));

    const_dnnl_memory_desc_t packed =
        dnnl_primitive_desc_query_md(product, dnnl_query_weights_md, 0);
    DNNL(dnnl_reorder_primitive_desc_create(&packing, stored, device, packed, device, NULL));
    DNNL(dnnl_primitive_create(&pack.primitive, packing));
    pack.arguments[0] = (dnnl_exec_arg_t){DNNL_ARG_FROM, wrap(stored, matrix->data)};
    pack.arguments[1] = (dnnl_exec_arg_t){DNNL_ARG_TO, wrap(packed, DNNL_MEMORY_ALLOCATE)};
    execute(&pack, 2);

    linear.arguments[0] = (dnnl_exec_arg_t){DNNL_ARG_SRC, wrap(input, batch->input)};
    linear.arguments[1] = (dnnl_exec_arg_t){DNNL_ARG_WEIGHTS, pack.arguments[1].memory};
    linear.arguments[2] = (dnnl_exec_arg_t){DNNL_ARG_DST, wrap(output, batch->output)};
    return linear;
}

/* oneDNN's time for a call, or ours if `theirs` is NULL. The first pass wakes the threads. */
static double time_round(const engine *cpu, const cpumoe_matrix *matrix, const cpumoe_batch *batch,
                         const onednn_linear *theirs)
{
    double time = 0, calls = 0;

    usleep(theirs ? 500 : 15000); /* until the other side's threads stop spinning */
    for (int pass = 0; pass < 2; pass++) {
        const double start = monotonic_seconds();
        for (calls = 0; (time = monotonic_seconds() - start) < 0.004; calls++) {
            if (theirs)
                execute(theirs, 3);
            else
                require(cpumoe_linear(cpu->workspace, matrix, batch, &last_error));
        }
    }
    return time / calls;
}

static void compare(const engine *cpu, cpumoe_format format, size_t columns, size_t rows,
                    size_t tokens)
{
    random_source random = {1};
    synthetic_layer made = {0};
    const cpumoe_matrix *matrix = add_matrix(&made, &random, format, rows, columns, 1, false);
    float *ours = add_floats(&made, &random, tokens * rows, 1),
          *others = add_floats(&made, &random, tokens * rows, 1);
    cpumoe_batch batch = {.size = sizeof batch,
                          .tokens = tokens,
                          .input_format = format,
                          .output = others,
                          .input =
                              add_matrix(&made, &random, format, tokens, columns, 1, false)->data};
    const onednn_linear theirs =
        make_linear(matrix, &batch, format == CPUMOE_F32 ? dnnl_f32 : dnnl_bf16);
    double times[2][ROUNDS], ratios[ROUNDS];

    batch.output = ours;
    for (size_t round = 0; round < ROUNDS; round++) {
        times[0][round] = time_round(cpu, matrix, &batch, NULL);
        times[1][round] = time_round(cpu, matrix, &batch, &theirs);
        ratios[round] = times[0][round] / times[1][round];
    }
    if (!roughly_equal(ours, others, tokens * rows))
        fail("the outputs differ for K %zu, N %zu, M %zu", columns, rows, tokens);
    printf("%5zu %4zu %5zu %11.1f %11.1f %6.2f\n", columns, rows, tokens,
           1e6 * median(times[0], ROUNDS), 1e6 * median(times[1], ROUNDS), median(ratios, ROUNDS));
    free_synthetic_layer(&made);
}

int main(void)
{
    static const size_t shapes[][2] = {{1536, 64}, {2048, 128}, {2880, 32}},
                        batches[] = {1, 8, 32, 128, 512, 2048, 4096};
    engine cpu = start_engine((cpumoe_options){0});
    const bool native_bf16 = (dnnl_get_effective_cpu_isa() & dnnl_cpu_isa_avx512_core_bf16) ==
                             dnnl_cpu_isa_avx512_core_bf16;

    /* LLVM's OpenMP would spin through our whole round. This still covers the gaps between calls.
     */
    setenv("KMP_BLOCKTIME", "5", 1);
    DNNL(dnnl_engine_create(&device, dnnl_cpu, 0));
    DNNL(dnnl_stream_create(&stream, device, dnnl_stream_default_flags));
    printf("oneDNN %d.%d.%d; cpumoe %s on %zu threads; %s\n    K    N     M   cpumoe us   oneDNN "
           "us  ratio\n",
           dnnl_version()->major, dnnl_version()->minor, dnnl_version()->patch, cpu.info->isa,
           cpu.info->threads,
           native_bf16 ? "bf16" : "f32, as oneDNN has no native bf16 on this CPU");
    for (size_t s = 0; s < COUNT_OF(shapes); s++)
        for (size_t b = 0; b < COUNT_OF(batches); b++)
            compare(&cpu, native_bf16 ? CPUMOE_BF16 : CPUMOE_F32, shapes[s][0], shapes[s][1],
                    batches[b]);
    stop_engine(&cpu);
    return 0;
}
