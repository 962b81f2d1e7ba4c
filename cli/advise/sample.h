/* A sample is a part of a model that can be timed in a fraction of a second, and stands for all of
 * it.
 *
 * Calls with the same shapes and formats are of one kind, and take the same time. A sample has the
 * same share of every kind: a few of its calls or, if the share is less than one call, some of a
 * call's rows or experts. Each time is then multiplied by a weight. If 48 calls are of one kind,
 * and the sample has half of the rows of one, that weight is 96. */
#pragma once

#include "cli/advise/census.h"
#include "cli/bench/workload.h"
#include "os/system.h"

/* The batch in which llama.cpp takes a prompt, unless told otherwise. */
enum { PROMPT_TOKENS = 512 };

typedef struct {
    model_call cut; /* the call, cut down to the sample's share */
    size_t tokens;
    double weight; /* how often it counts in the time of a token, or of a prompt */
    /* Some calls are made for a prompt's last token alone. This is how often a call of the
     * generation's sample counts in the time of a prompt. */
    double last_token_weight;
} sampled_call;

typedef struct {
    sampled_call *calls;
    size_t count;
    void *stand_ins; /* random weights, in place of the model's own */
    mapping huge_stand_ins;

    float *input, *output, *weights;
    int32_t *ids, *deck;
    size_t next_expert;
    random_source random;
} sample;

/* The first sample reads about `bytes` before it reads any of them again, and the second does about
 * so many `operations`. Each has enough rows for `threads`. */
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
