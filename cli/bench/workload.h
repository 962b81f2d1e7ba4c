/* Layers to time, and calls that stream their experts from memory rather than from a cache. */
#pragma once

#include "cli/bench/mixes.h"
#include "cli/bench/presets.h"
#include "cli/tool.h"
#include "reference/synthetic.h"

enum { MOST_LAYERS = 64 };

typedef struct {
    const cpumoe_layer *layers[MOST_LAYERS];
    size_t layer_count;
    size_t bytes;    /* of all their experts */
    char dtype[128]; /* the formats of the routed experts */
    char note[192];  /* how the layers differ from what was asked for, or "" */
    bool skewed;
    synthetic_layer *made; /* for a preset */

    random_source random;
    size_t next_layer, next_expert;
} workload;

/* How many other bytes must be read before a weight is read again, for it to have left the
 * caches. */
size_t streaming_bytes(const cpumoe_context_info *machine);

/* These make random layers of a preset's shape, in a mix or in one format, until there are
 * `least_bytes` of them. If `experts` is zero, each has as many as the preset does, or as fit in 6
 * GiB and in half of the memory. */
void make_mixed_workload(workload *self, const preset *shape, const mix *formats, size_t experts,
                         size_t least_bytes);
void make_preset_workload(workload *self, const preset *shape, cpumoe_format format, size_t experts,
                          size_t least_bytes);

/* Reads a byte of each page of the first so many experts. NULL does nothing. */
void page_in(const cpumoe_matrix *matrix, size_t experts);

/* Takes evenly spaced layers of a real model, and pages them in. */
void make_model_workload(workload *self, const cpumoe_model *model, size_t least_bytes);

void free_workload(workload *self);

/* The bytes of one routed expert. */
size_t expert_bytes(const cpumoe_layer *layer);

/* The weights that one token reads: its experts, the shared one and the routers. */
size_t bytes_per_token(const cpumoe_layer *layer);

typedef struct {
    const cpumoe_layer *layer;
    cpumoe_batch batch;
    size_t distinct_experts;
    double bytes, operations; /* each distinct expert counts once, and a multiply-add as two */
    int32_t *labels;          /* scratch, with an entry for each expert */
} bench_call;

bench_call make_call(workload *self, size_t tokens);

/* Moves the call on to the next layer, and draws new routes. They lead to the experts that have
 * gone unused for longest, which are no longer cached. */
void next_routes(workload *self, bench_call *call);

void free_call(bench_call *call);
