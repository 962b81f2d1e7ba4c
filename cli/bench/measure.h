/* Times layers on a noisy machine. The contenders, and the probes of the machine's limits, take
 * turns in short rounds, so that a change in the machine's speed meets them all. Each figure is the
 * median over the rounds, and where possible of a ratio taken within a round. */
#pragma once

#include "cli/bench/workload.h"
#include "cli/figure.h"

enum { MOST_ROUNDS = 1000 };

/* One of the ways to run a layer that are compared: a rung, and a number of threads. */
typedef struct {
    engine cpu;
    bool scalar_quantizers;
} contender;

/* Memory too large for any cache. The read limit is measured on it, and it stands in for the
 * weights of routers, so it is filled with small floats. */
typedef struct {
    float *values;
    size_t bytes, next;
} cold_memory;

cold_memory make_cold_memory(size_t bytes);

/* Times one of this machine's limits once, in bytes or operations a second. */
double measure_limit(const engine *cpu, cpumoe_limit which, const cold_memory *cold);

/* The limit for the kind of arithmetic that a format's products use. */
cpumoe_limit peak_for(cpumoe_format format);

/* The results for one contender, format and batch. Rates are per second, and times in seconds. */
typedef struct {
    const contender *who;
    char dtype[128];
    const char *kernel;
    size_t tokens;
    double time, router_time;
    double spread; /* the range between the quartiles of the time, over its median */
    double bytes, byte_rate, operation_rate, router_byte_rate;
    double read_limit, int8_peak, bf16_peak;
    double read_share, compute_share; /* of the read limit, and of the format's peak */
    double distinct_experts, reuse;   /* in a call, and the routes for each of them */
    double gain;                      /* over one token at a time */
    double faults_per_call;
    size_t workspace_bytes;
    double copy_rate, shared_byte_rate; /* while copying to a GPU and computing at once */
    double copied_experts, gain_from_copying;
} bench_row;

/* Fills a row for each contender. If `rounds` is zero there are nine, or as few as three if they
 * are slow. */
void measure_batch(workload *load, cold_memory *cold, const contender *contenders, size_t count,
                   size_t tokens, size_t rounds, bench_row *rows);

/* Runs the next call, and returns its time. */
double time_call(workload *load, bench_call *call, const engine *cpu);

/* Compares one token with the reference, and exits if it is wrong. */
void verify_workload(workload *load, const engine *cpu);

/* The time of a whole call of the smallest layer there is. */
double measure_fixed_cost(const engine *cpu);

/* What it costs to share a call: how much longer all the threads take to do a share each than one
 * thread takes to do one share. */
double measure_sharing_cost(const engine *cpu);

enum { QUANTIZER_ROW = 2560 };
/* The times that the rung's quantizer and the reference take for a row of QUANTIZER_ROW values. */
void measure_quantizer(const engine *cpu, double *ours, double *reference);
