/* What a model owns, whatever its files are: mappings, a list of tensors, and small allocations. */
#pragma once

#include "base/log.h"
#include "os/system.h"

#include <cpumoe/model.h>

/* Each is well above any real model's. docs/models.md lists them. */
enum {
    MOST_FILES = 4096,
    MOST_TENSORS = 1 << 21,
    MOST_LAYERS = 1024,
    MOST_DIMENSIONS = 8,
    LONGEST_NAME = 1024,
    LONGEST_PATH = 4096
};

/* Bytes in a file: not terminated. */
typedef struct {
    const char *start;
    size_t length;
} text;

/* For "%.*s". */
#define TEXT_ARGUMENTS(piece) (int)((piece).length < 200 ? (piece).length : 200), (piece).start

bool cm_text_is(text piece, const char *string);
bool cm_ends_with(const char *string, const char *ending);

/* Returns `status`. If that is a failure, it puts the path before the message. */
cpumoe_status cm_blame(const char *path, cpumoe_status status, cpumoe_error *error);

typedef struct {
    text name;
    uint32_t type;       /* a cpumoe_format, or any other number for a type that isn't one */
    uint32_t dimensions; /* in a safetensors file */
    size_t shape[4];     /* fastest first, and padded with ones */
    const uint8_t *data;
} tensor;

typedef struct {
    cpumoe_layer layer;
    cpumoe_layer short_layer; /* the same, with the size of the first cpumoe_layer */
    cpumoe_status status;
    const char *message; /* if it failed */
} layer_slot;

/* How one kind of file describes its layers and matrices. `source` belongs to the model. */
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
    layer_slot *layers;
    tensor *tensors; /* sorted by name, once all are added */
    size_t tensor_count;
    const char **matrix_names;
    size_t matrix_count;
    bool is_dense; /* no tensor looks like a part of a mixture of experts */
    struct allocation *allocations;
};

/* Zeroed, and freed with the model. */
cpumoe_status cm_allocate(cpumoe_model *model, size_t count, size_t each, void *pointer_out,
                          cpumoe_error *error);

/* A terminated and printable copy. */
cpumoe_status cm_copy_text(cpumoe_model *model, text piece, const char **copy, cpumoe_error *error);

/* For a copy of weights: like cm_allocate, but in huge pages where the system has them. */
cpumoe_status cm_allocate_weights(cpumoe_model *model, size_t bytes, uint8_t **memory,
                                  cpumoe_error *error);

/* Also refuses an empty file, and a Git LFS pointer that stands in for the real one. */
cpumoe_status cm_add_file(cpumoe_model *model, const char *path, mapping *file,
                          cpumoe_error *error);

/* Appends `count` blank tensors. Pointers to earlier ones don't survive it. */
cpumoe_status cm_add_tensors(cpumoe_model *model, size_t count, tensor **added,
                             cpumoe_error *error);

/* Both refuse two tensors of one name. */
cpumoe_status cm_sort_list(tensor *list, size_t count, cpumoe_error *error);
cpumoe_status cm_sort_tensors(cpumoe_model *model, cpumoe_error *error);

/* In a sorted list. NULL if there is none. */
const tensor *cm_search_list(const tensor *list, size_t count, text name);

/* Refuses a tensor with no data, which an index promised but its file lacks. */
cpumoe_status cm_expect_present(const tensor *found, cpumoe_error *error);

/* By its formatted name. NULL if there is none. */
const tensor *cm_find_tensor(const cpumoe_model *model, const char *format, ...) PRINTF_LIKE(2);

/* `shape` is fastest first. */
cpumoe_status cm_expect_shape(const tensor *found, size_t first, size_t second, size_t third,
                              cpumoe_error *error);

size_t cm_value_count(const tensor *found);

cpumoe_status cm_expect_floats(const tensor *found, size_t count, cpumoe_error *error);

/* Converts part of a tensor of floats. */
void cm_read_floats(const tensor *found, size_t first, size_t count, float *values);

/* Converts all of a tensor that must have `count` floats. A NULL tensor gives NULL. */
cpumoe_status cm_copy_floats(cpumoe_model *model, const tensor *found, size_t count,
                             const float **values, cpumoe_error *error);

/* Reads each layer. A layer's failure stays with that layer, unless it is for lack of memory. */
cpumoe_status cm_load_layers(cpumoe_model *model, size_t count, model_reader reader,
                             cpumoe_error *error);

/* Sets the layer's first and held experts from the model's options, once `experts` is known. */
cpumoe_status cm_hold_experts(const cpumoe_model *model, cpumoe_layer *layer, cpumoe_error *error);

/* Frees all but the struct itself. */
void cm_empty_store(cpumoe_model *model);
