/* What `cpumoe advise` found, and the ways to show it. */
#pragma once

#include "cli/advise/race.h"

#include <stdio.h>

enum { MOST_TRIALS = 24, MOST_CAUSES = 8, MOST_NOTES = 8, MOST_TURNS = 4 * MOST_RACE_ROUNDS };

typedef enum { CHANGE_THREADS, CHANGE_QUANTIZATION, CHANGE_HUGE_PAGES, CHANGE_NUMA } change;

/* One change, timed against the model as it is. */
typedef struct {
    change what;
    char name[64];
    size_t threads;
    const char *dtype;
    double bytes;         /* of the model in that dtype */
    figure gains[PHASES]; /* its speed over that of the model as it is */
    bool advised;
} trial;

typedef struct {
    const char *key;
    char text[400];
} cause;

typedef struct {
    const char *model, *path, *preset; /* the model as it was given and found, or else a preset */
    const char *architecture, *dtype;
    bool is_checkpoint;
    bool places_already; /* on NUMA nodes, as $CPUMOE_NUMA asks */
    const cpumoe_context_info *machine;
    size_t cores, cpus;
    double memory;
    race_setup setup;
    census matrices;
    totals sum;

    /* The turns of the model as it is, in all races, and their medians. */
    turn turns[MOST_TURNS];
    size_t turn_count;
    figure speed[PHASES], speed_beside_gpu[PHASES]; /* tokens a second */
    double time_shares[PHASES][PARTS];
    figure read_limit, read_share, peak_share, cpu_share;
    double half_read_limit_share; /* of the read limit, with half the threads; 0 if not tried */

    char model_line[256], machine_line[256];
    char caveat[512]; /* what the speeds include */
    cause causes[MOST_CAUSES];
    size_t cause_count;
    trial trials[MOST_TRIALS];
    size_t trial_count;
    char notes[MOST_NOTES][256];
    size_t note_count;
    char command[5 * 4096];
} advice;

extern const char *const phase_names[PHASES], *const part_names[PARTS];

void add_note(advice *self, const char *format, ...) PRINTF_LIKE(2);

/* Fills in all that follows from the turns and the trials' gains. */
void draw_conclusions(advice *self);

/* These format a short phrase. They use eight buffers in turn, so the result soon gets
 * overwritten. */
const char *size_text(double bytes);
const char *speed_text(figure speed);
const char *gain_text(figure gain);

void print_advice(const advice *self);
void print_advice_as_json(const advice *self);
void write_advice_as_html(const advice *self, FILE *to);
