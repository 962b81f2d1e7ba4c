/* A race times several ways to run a model, its runners, against each other. They take short turns,
 * round after round, so that a change in the machine's speed meets them all alike. A gain is the
 * median of the ratios within rounds. */
#pragma once

#include "cli/advise/sample.h"
#include "cli/bench/measure.h"

typedef enum { GENERATION, PROMPT, PHASES } phase;

enum { FEWEST_ROUNDS = 3, MOST_RACE_ROUNDS = 41 };

/* What all turns have in common. */
typedef struct {
    cold_memory cold;
    double turn_seconds; /* of generation. A prompt takes about twice as long */
    double prompt_operations;
    size_t threads;   /* that the samples must have work for */
    size_t context;   /* tokens before those that are timed */
    double memory;    /* bytes that the model may take */
    double disk_rate; /* bytes a second; 0 if unknown, or not needed */
} race_setup;

typedef enum { OWN_WEIGHTS, STAND_INS, STAND_INS_IN_HUGE_PAGES } weight_source;

/* A model in one set of formats and one kind of memory. */
typedef struct {
    const census *model;
    totals sum;
    sample samples[PHASES];
} variant;

variant make_variant(const race_setup *setup, const census *model, weight_source source);
void free_variant(variant *self);

/* What one runner's turn found. */
typedef struct {
    double seconds[PHASES][PARTS]; /* for one token */
    double read_limit, peak;       /* the peak is of the arithmetic that the main format uses */
    double cpu_share; /* the share of the time that the threads had a CPU. First runner only */
} turn;

double turn_seconds(const turn *of, phase which);

/* The share of the experts' bytes, or of a dense model's, that memory has no room for. */
double share_on_disk(const race_setup *setup, const totals *sum);

/* Bytes a second, from the file of a model that doesn't fit in memory. */
double measure_disk(const race_setup *setup, const census *model);

typedef struct {
    variant *what;
    const engine *cpu;
    turn turns[MOST_RACE_ROUNDS];
} runner;

/* Returns the number of rounds: as many as fit in `seconds`, within the two limits above. */
size_t race(const race_setup *setup, runner *runners, size_t count, double seconds);
