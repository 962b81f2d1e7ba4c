/* The routed experts of a SwiGLU layer in a ggml library, as its own engine would build them.
 * The library is mainline's libggml-cpu or ik_llama.cpp's libggml, loaded by path and called
 * through functions alone, so no header of theirs is needed. */
#pragma once

#include "cli/bench/workload.h"

typedef struct ggml_library ggml_library;
typedef struct ggml_layer ggml_layer;

/* Exits if the library doesn't load, or was built without SIMD. */
ggml_library *open_ggml(const char *path, size_t threads);
const char *ggml_library_name(const ggml_library *ggml);

/* A layer that has only `up` stands for one dense matrix. */
static inline bool is_dense(const cpumoe_layer *layer)
{
    return !layer->down;
}

static inline size_t output_width(const cpumoe_layer *layer)
{
    return (is_dense(layer) ? layer->up : layer->down)->rows;
}

/* NULL if the library lacks a format, or can't repack any of them where that is asked for. */
ggml_layer *load_ggml_layer(ggml_library *ggml, const cpumoe_layer *layer, bool repacked);
void free_ggml_layer(ggml_layer *self);

/* Returns the time of the computation alone, and leaves the result in the batch's output. */
double run_ggml_layer(ggml_layer *self, const cpumoe_batch *batch);
