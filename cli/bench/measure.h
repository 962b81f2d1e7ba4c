/* Timing on a noisy machine: contenders and limits take turns in short rounds, and each figure is
 * the median over the rounds, of a ratio where it can be. */
#pragma once

#include "cli/bench/workload.h"
#include "cli/figure.h"

enum { MOST_ROUNDS = 1000 };

typedef struct {
    engine cpu;
    bool scalar_quantizers;
} contender;

/* Memory that no cache holds, for the read limit and for routers. It holds small floats. */
typedef struct {
    float *values;
    size_t bytes, next;
} cold_memory;

cold_memory make_cold_memory(size_t bytes);

/* Times one of this machine's limits once, in bytes or operations a second. */
double measure_limit(const engine *cpu, cpumoe_limit which, const cold_memory *cold);

/* The arithmetic that a format's products use. */
cpumoe_limit peak_for(cpumoe_format format);

/* Rates are per second, and times in seconds. */
typedef struct {
    const contender *who;
    char dtype[128];
    const char *kernel;
    size_t tokens;
    double time, router_time;
    double spread; /* the range between the quartiles of the time, over its median */
    double bytes, byte_rate, operation_rate, router_byte_rate;
    double read_limit, int8_peak, bf16_peak;
    double read_share, compute_share;
    double distinct_experts, reuse;
    double gain; /* over one token at a time */
    double faults_per_call;
    size_t workspace_bytes;
    double copy_rate, shared_byte_rate; /* while copying to a GPU and computing at once */
    double copied_experts, gain_from_copying;
} bench_row;

/* Fills a row for each contender. `rounds` may be zero: nine, or fewer if they are slow. */
void measure_batch(workload *load, cold_memory *cold, const contender *contenders, size_t count,
                   size_t tokens, size_t rounds, bench_row *rows);

/* Runs the next call, and returns its time. */
double time_call(workload *load, bench_call *call, const engine *cpu);

/* Compares one token with the reference, and exits if it is wrong. */
void verify_workload(workload *load, const engine *cpu);

/* A whole call of the smallest layer there is. */
double measure_fixed_cost(const engine *cpu);

/* How much longer all threads take over a share each than one thread does over its share alone. */
double measure_sharing_cost(const engine *cpu);

enum { QUANTIZER_ROW = 2560 };
void measure_quantizer(const engine *cpu, double *ours, double *reference);
