/* An open model, and the memory and files that it owns.
 *
 * A model is read in three stages. The first and second are written once for each kind of file:
 *
 *                           GGUF            Hugging Face folder
 *     1. list the tensors   gguf_files.c    safetensors_files.c
 *     2. find each layer's  gguf_layers.c   checkpoint_layers.c
 *        keys and matrices
 *     3. make the layer               assembly.c
 *
 * Nothing is freed before the model is closed, so a reader can return at any error. */
#pragma once

#include "base/log.h"
#include "model/text.h"
#include "os/system.h"

#include <cpumoe/model.h>

/* Limits on what is read. Each is well above any real model's. docs/models.md lists them. */
enum {
    MOST_FILES = 4096,
    MOST_TENSORS = 1 << 21,
    MOST_LAYERS = 1024,
    MOST_DIMENSIONS = 8,
    LONGEST_NAME = 1024,
    LONGEST_PATH = 4096
};

/* Returns `status`. If that is a failure, it puts the path before the message. */
cpumoe_status cm_blame(const char *path, cpumoe_status status, cpumoe_error *error);

typedef struct {
    text name;
    uint32_t type;       /* a cpumoe_format, or any other number for a type that isn't one */
    uint32_t dimensions; /* how many it has; only set for safetensors */
    size_t shape[4];     /* a row's length first, and padded with ones */
    const uint8_t *data;
} tensor;

/* One layer: its descriptor, or the reason why it has none. */
typedef struct {
    cpumoe_layer layer;
    cpumoe_layer short_layer; /* a copy for old programs: see short_layer_size in model.c */
    cpumoe_status status;
    const char *message; /* if it failed */
} layer_entry;

/* The functions that read a layer or a named matrix from one kind of file. `source` is their state,
 * and the model owns it. */
typedef struct {
    void *source;
    cpumoe_status (*layer)(void *source, size_t index, cpumoe_layer *layer, cpumoe_error *error);
    cpumoe_status (*matrix)(void *source, const char *name, const cpumoe_matrix **matrix,
                            cpumoe_error *error);
} model_reader;

struct cpumoe_model {
    cpumoe_model_info info;
    cpumoe_model_options options;
    logger log;
    model_reader reader;
    layer_entry *layers;
    tensor *tensors; /* sorted by name, once all are added */
    size_t tensor_count;
    const char **matrix_names;
    size_t matrix_count;
    bool is_dense; /* no tensor looks like a part of a mixture of experts */
    struct allocation *allocations;
};

/* Allocates zeroed memory that is freed with the model. `pointer_out` is the address of a pointer
 * of any type. */
cpumoe_status cm_allocate(cpumoe_model *model, size_t count, size_t each, void *pointer_out,
                          cpumoe_error *error);

/* Makes a string of `piece`, with control codes and bad UTF-8 replaced. */
cpumoe_status cm_copy_text(cpumoe_model *model, text piece, const char **copy, cpumoe_error *error);

/* For a copy of weights: like cm_allocate, but in huge pages where the system has them. */
cpumoe_status cm_allocate_weights(cpumoe_model *model, size_t bytes, uint8_t **memory,
                                  cpumoe_error *error);

/* Maps a file until the model is closed. It refuses an empty file, and a Git LFS pointer that
 * stands in for the real one. */
cpumoe_status cm_add_file(cpumoe_model *model, const char *path, mapping *file,
                          cpumoe_error *error);

/* Frees all that the model owns, but not the struct itself. */
void cm_empty_store(cpumoe_model *model);
