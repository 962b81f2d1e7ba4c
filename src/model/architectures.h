/* What each architecture's layer computes. A file's keys don't say all of that: llama.cpp and
 * transformers decide it by name. */
#pragma once

#include "model/store.h"

typedef struct {
    const char *name; /* GGUF's general.architecture, or config.json's model_type */
    cpumoe_scoring scoring;
    cpumoe_activation activation;
    float clamp;
    float route_scale; /* in config.json, the key counts only if there is this default */
    uint8_t groups, top_groups;
    bool renormalize;
    bool keyed; /* the file's keys give renormalisation and scale, and may change the scoring */
    bool ungated;
    bool weight_inputs;
    bool transposed, interleaved; /* how a checkpoint stacks its experts */
} architecture;

/* The error lists those that we know. */
cpumoe_status cm_find_architecture(text name, const architecture **found, cpumoe_error *error);
cpumoe_status cm_find_model_type(text name, const architecture **found, cpumoe_error *error);

void cm_apply_architecture(const architecture *kind, cpumoe_layer *layer);
