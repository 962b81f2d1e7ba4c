/* A part of a model that can be timed in a fraction of a second, and stands for all of it.
 *
 * Steps with the same shapes and formats are of one kind, and take the same time. A sample has the
 * same share of every kind: some of its steps, or where that is less than one, some of a step's
 * rows or experts. Each call's time then counts as many times as that call is smaller than its
 * kind. */
#pragma once

#include "cli/advise/census.h"
#include "cli/bench/workload.h"
#include "os/system.h"

/* The batch in which llama.cpp takes a prompt, unless told otherwise. */
enum { PROMPT_TOKENS = 512 };

typedef struct {
    step cut;
    size_t tokens;
    double weight;            /* in the time of one token, or of one whole prompt */
    double last_token_weight; /* of a call for one token: its weight in a prompt's time */
} sampled_call;

typedef struct {
    sampled_call *calls;
    size_t count;
    void *stand_ins;
    mapping huge_stand_ins;

    float *input, *output, *weights;
    int32_t *ids, *deck;
    size_t next_expert;
    random_source random;
} sample;

/* Generation reads about `bytes` before it reads any of them again. */
sample sample_for_generation(const census *model, double bytes, size_t threads);
sample sample_for_prompt(const census *model, double operations, size_t threads);

/* Either of these must come before any timing. The first reads the model's own weights from its
 * files. The second puts random ones in their place. */
void page_in_sample(const sample *self);
void fill_with_stand_ins(sample *self, bool huge_pages);

/* Runs every call once, and adds the weighted times to each part's seconds. */
void time_sample(sample *self, const engine *cpu, double seconds[PARTS],
                 double last_token_seconds[PARTS]);

void free_sample(sample *self);
