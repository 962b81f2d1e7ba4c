#include "cli/bench/measure.h"

#include "base/sizes.h"
#include "cli/check/bound.h"
#include "cli/platform.h"
#include "reference/reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double round_seconds = 0.03, patience_seconds = 8;

cold_memory make_cold_memory(size_t bytes)
{
    const size_t pattern = 100003, count = bytes / sizeof(float);
    float *values = reference_allocate(count, sizeof *values);

    random_floats(&(random_source){1}, values, pattern, 0.02F);
    for (size_t done = pattern; done < count; done += pattern)
        memcpy(values + done, values, size_min(pattern, count - done) * sizeof *values);
    return (cold_memory){values, bytes, 0};
}

double time_call(workload *load, bench_call *call, const engine *cpu)
{
    next_routes(load, call);

    const double start = monotonic_seconds();
    require(cpumoe_forward(cpu->workspace, call->layer, &call->batch, &last_error));
    return monotonic_seconds() - start;
}

/* In a real model, a router's weights leave the cache between one token and the next. So an f32
 * router is pointed at a new part of the cold memory for each call. */
static double time_router(cold_memory *cold, bench_call *call, const engine *cpu)
{
    cpumoe_layer layer = *call->layer;

    if (!layer.router)
        return NAN;

    cpumoe_matrix router = *layer.router;
    const size_t bytes = round_up(matrix_bytes(&router), 4096);
    if (router.format == CPUMOE_F32 && bytes <= cold->bytes) {
        cold->next = cold->next + bytes <= cold->bytes ? cold->next : 0;
        router.data = (const uint8_t *)cold->values + cold->next;
        cold->next += bytes;
        layer.router = &router;
    }

    const double start = monotonic_seconds();
    require(cpumoe_route(cpu->workspace, &layer, &call->batch, (int32_t *)call->batch.ids,
                         (float *)call->batch.weights, &last_error));
    return monotonic_seconds() - start;
}

double measure_limit(const engine *cpu, cpumoe_limit which, const cold_memory *cold)
{
    double rate;

    require(cpumoe_measure(cpu->workspace, which, cold->values, cold->bytes, &rate, &last_error));
    return rate;
}

cpumoe_limit peak_for(cpumoe_format format)
{
    return format == CPUMOE_BF16               ? CPUMOE_LIMIT_BF16
           : reference_format_of(format)->step ? CPUMOE_LIMIT_INT8
                                               : CPUMOE_LIMIT_F32;
}

enum {
    TIME,
    ROUTER_TIME,
    BYTES,
    BYTE_RATE,
    OPERATION_RATE,
    READ_LIMIT,
    INT8_PEAK,
    BF16_PEAK,
    READ_SHARE,
    COMPUTE_SHARE,
    DISTINCT,
    FAULTS,
    FIGURES
};
typedef double round_figures[FIGURES][MOST_ROUNDS];

static void measure_round(workload *load, cold_memory *cold, bench_call *call, bench_row *row,
                          round_figures figures, size_t round)
{
    const engine *cpu = &row->who->cpu;
    const cpumoe_limit arithmetic = peak_for(load->layers[0]->up->format);
    const double int8_peak = measure_limit(cpu, CPUMOE_LIMIT_INT8, cold),
                 bf16_peak = measure_limit(cpu, CPUMOE_LIMIT_BF16, cold);
    const double peak = arithmetic == CPUMOE_LIMIT_BF16   ? bf16_peak
                        : arithmetic == CPUMOE_LIMIT_INT8 ? int8_peak
                                                          : measure_limit(cpu, arithmetic, cold);
    const double read_limit = measure_limit(cpu, CPUMOE_LIMIT_READ, cold);
    const long faults = page_faults();
    double time = 0, router_time = 0, bytes = 0, operations = 0, distinct = 0, calls = 0;

    cold->next = 0;
    while (time < round_seconds) {
        time += time_call(load, call, cpu);
        bytes += call->bytes;
        operations += call->operations;
        distinct += (double)call->distinct_experts;
        calls++;
        row->kernel = cpumoe_workspace_describe(cpu->workspace)->kernel;
        router_time += time_router(cold, call, cpu);
    }

    const double found[FIGURES] = {[TIME] = time / calls,
                                   [ROUTER_TIME] = router_time / calls,
                                   [BYTES] = bytes / calls,
                                   [BYTE_RATE] = bytes / time,
                                   [OPERATION_RATE] = operations / time,
                                   [READ_LIMIT] = read_limit,
                                   [INT8_PEAK] = int8_peak,
                                   [BF16_PEAK] = bf16_peak,
                                   [READ_SHARE] = bytes / time / read_limit,
                                   [COMPUTE_SHARE] = operations / time / peak,
                                   [DISTINCT] = distinct / calls,
                                   [FAULTS] = (double)(page_faults() - faults) / calls};
    for (size_t i = 0; i < FIGURES; i++)
        figures[i][round] = found[i];
}

static void summarise(const workload *load, round_figures figures, size_t rounds, bench_row *row)
{
    const figure time = figure_of(figures[TIME], rounds);

    row->time = time.median;
    row->spread = time.spread;
    row->router_time = median(figures[ROUTER_TIME], rounds);
    row->router_byte_rate = (double)matrix_bytes(load->layers[0]->router) / row->router_time;
    row->bytes = median(figures[BYTES], rounds);
    row->byte_rate = median(figures[BYTE_RATE], rounds);
    row->operation_rate = median(figures[OPERATION_RATE], rounds);
    row->read_limit = median(figures[READ_LIMIT], rounds);
    row->int8_peak = median(figures[INT8_PEAK], rounds);
    row->bf16_peak = median(figures[BF16_PEAK], rounds);
    row->read_share = median(figures[READ_SHARE], rounds);
    row->compute_share = median(figures[COMPUTE_SHARE], rounds);
    row->distinct_experts = median(figures[DISTINCT], rounds);
    row->reuse = (double)(row->tokens * load->layers[0]->top_k) / row->distinct_experts;
    row->faults_per_call = median(figures[FAULTS], rounds);
    row->workspace_bytes = cpumoe_workspace_describe(row->who->cpu.workspace)->bytes;
    memcpy(row->dtype, load->dtype, sizeof row->dtype);
}

void measure_batch(workload *load, cold_memory *cold, const contender *contenders, size_t count,
                   size_t tokens, size_t rounds, bench_row *rows)
{
    round_figures *figures = reference_allocate(count, sizeof *figures);
    bench_call call = make_call(load, tokens);
    size_t done = 0;

    for (size_t i = 0; i < count; i++) {
        rows[i] = (bench_row){.who = &contenders[i], .tokens = tokens};
        time_call(load, &call, &contenders[i].cpu);
        time_router(cold, &call, &contenders[i].cpu);
    }

    const double start = monotonic_seconds();
    for (; rounds ? done < rounds
                  : done < 3 || (done < 9 && monotonic_seconds() - start < patience_seconds);
         done++)
        for (size_t i = 0; i < count; i++)
            measure_round(load, cold, &call, &rows[i], figures[i], done);
    for (size_t i = 0; i < count; i++)
        summarise(load, figures[i], done, &rows[i]);
    free_call(&call);
    free(figures);
}

void verify_workload(workload *load, const engine *cpu)
{
    bench_call call = make_call(load, 1);

    time_call(load, &call, cpu);
    if (!layer_output_is_right(cpu, call.layer, call.batch.input, call.layer->top_k, call.batch.ids,
                               call.batch.weights, call.batch.output))
        fail("%s on %s differs from the reference; please report this with the output of `cpumoe "
             "check`",
             load->dtype, cpu->info->isa);
    free_call(&call);
}

/* One token through all experts of a square layer that stays in the cache. */
static double time_small_layer(const engine *cpu, size_t side, size_t experts, cpumoe_format format)
{
    enum { CALLS = 2001 };
    const preset small = {
        "", side, side, 0, {.experts = experts, .top_k = experts}, .ungated = true};
    static double times[CALLS];
    workload load;

    make_preset_workload(&load, &small, format, experts, 1);
    bench_call call = make_call(&load, 1);
    for (size_t i = 0; i < CALLS; i++)
        times[i] = time_call(&load, &call, cpu);
    free_call(&call);
    free_workload(&load);
    return median(times, CALLS);
}

double measure_fixed_cost(const engine *cpu)
{
    return time_small_layer(cpu, 32, 1, CPUMOE_Q4_0);
}

double measure_sharing_cost(const engine *cpu)
{
    enum { SIDE = 256, EXPERTS_EACH = 2 }; /* about the least work that the library shares out */
    const size_t threads = cpu->info->threads;

    if (threads == 1)
        return 0;

    engine alone = start_engine((cpumoe_options){.isa = cpu->info->isa, .threads = 1});
    const double one_share = time_small_layer(&alone, SIDE, EXPERTS_EACH, CPUMOE_TQ2_0);
    stop_engine(&alone);
    return fmax(0, time_small_layer(cpu, SIDE, EXPERTS_EACH * threads, CPUMOE_TQ2_0) - one_share);
}

void measure_quantizer(const engine *cpu, double *ours, double *reference)
{
    enum { ROUNDS = 31, CALLS = 32, ROWS = 2 };
    static float values[ROWS][QUANTIZER_ROW];
    static uint8_t blocks[QUANTIZER_ROW / 256 * 292];
    double times[2][ROUNDS];

    random_floats(&(random_source){1}, (float *)values, (size_t)ROWS * QUANTIZER_ROW, 1);
    for (size_t round = 0; round < ROUNDS; round++) {
        const double start = monotonic_seconds();
        for (size_t i = 0; i < CALLS; i++)
            require(cpumoe_quantize_q8_k(cpu->context, values[i % ROWS], QUANTIZER_ROW, blocks,
                                         &last_error));

        const double middle = monotonic_seconds();
        for (size_t i = 0; i < CALLS; i++)
            reference_quantize_q8_k(values[i % ROWS], QUANTIZER_ROW, blocks);
        times[0][round] = (middle - start) / CALLS;
        times[1][round] = (monotonic_seconds() - middle) / CALLS;
    }
    *ours = median(times[0], ROUNDS);
    *reference = median(times[1], ROUNDS);
}
