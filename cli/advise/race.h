/* Timing ways to run a model against each other. They take short turns, round after round, so that
 * a machine's changing speed meets them all alike, and a gain is the median of the rounds' ratios.
 */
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
} track;

typedef enum { OWN_WEIGHTS, STAND_INS, STAND_INS_IN_HUGE_PAGES } weight_source;

/* A model in one set of formats and one kind of memory. */
typedef struct {
    const census *model;
    totals sum;
    sample samples[PHASES];
} subject;

subject make_subject(const track *on, const census *model, weight_source source);
void free_subject(subject *self);

typedef struct {
    double seconds[PHASES][PARTS]; /* for one token */
    double read_limit, peak;       /* the peak is of the arithmetic that the main format uses */
    double cpu_share; /* of the time that the threads had a CPU. For the first runner alone */
} turn;

double turn_seconds(const turn *of, phase which);

/* The share of the experts' bytes, or of a dense model's, that memory has no room for. */
double share_on_disk(const track *on, const totals *sum);

/* Bytes a second, from the file of a model that doesn't fit in memory. */
double measure_disk(const track *on, const census *model);

typedef struct {
    subject *what;
    const engine *cpu;
    turn turns[MOST_RACE_ROUNDS];
} runner;

/* Returns the number of rounds: as many as fit in `seconds`, within the two limits above. */
size_t race(const track *on, runner *runners, size_t count, double seconds);
