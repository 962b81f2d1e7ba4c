/* The shapes of real models, for timing without their files. */
#pragma once

#include <cpumoe/cpumoe.h>

/* A dense matrix that so many `layers` have, by its name in GGUF. */
typedef struct {
    size_t layers;
    const char *name;
    size_t rows, columns;
} preset_matrix;

typedef struct {
    const char *name;
    size_t hidden, width, shared_width;
    cpumoe_layer layer; /* all but its matrices */
    bool ungated, biases, selection_bias, shared_router;

    const char *ships_in; /* a dtype; NULL if its weights are published as plain floats */

    /* The rest of the model. */
    size_t layers, moe_layers, vocabulary;
    bool tied; /* the embedding is the output matrix too */
    preset_matrix dense[12];
} preset;

#define DEFAULT_PRESET "qwen3-30b-a3b"

/* NULL past the last. */
const preset *preset_at(size_t index);

/* In any letter case. Exits if there is none. */
const preset *find_preset(const char *name);
