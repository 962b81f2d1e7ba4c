/* Reading GGUF files, of versions 2 and 3. These functions need an `error` that is not NULL. */
#pragma once

#include "format/planes.h"
#include "model/tensors.h"

typedef struct {
    text name;
    uint32_t type; /* of the elements, for an array */
    bool is_array;
    size_t count;
    const uint8_t *data;
} gguf_key;

typedef struct {
    gguf_key *keys;
    size_t count;
} gguf_keys;

/* The format of a tensor's type, or NULL if we lack it. Our planar formats' numbers mean nothing in
 * a GGUF file. */
static inline const cpumoe_format_info *gguf_format(uint32_t type)
{
    return is_planar((cpumoe_format)type) ? NULL : cpumoe_format_describe((cpumoe_format)type);
}

/* Returns the error for a tensor whose type we lack. */
cpumoe_status cm_refuse_gguf_type(const tensor *found, cpumoe_error *error);

/* Adds the tensors of one file, which must outlive the model. */
cpumoe_status cm_parse_gguf(cpumoe_model *model, mapping file, gguf_keys *keys,
                            cpumoe_error *error);

/* NULL if there is none. */
const gguf_key *cm_gguf_key(gguf_keys keys, const char *name);

/* These read a key, and leave `value` alone if it is absent. If a key has an array of numbers, with
 * one for each layer, `index` chooses among them. */
cpumoe_status cm_gguf_number(gguf_keys keys, const char *name, size_t index, double *value,
                             cpumoe_error *error);
cpumoe_status cm_gguf_count(gguf_keys keys, const char *name, size_t index, size_t *value,
                            cpumoe_error *error);
cpumoe_status cm_gguf_text(gguf_keys keys, const char *name, text *value, cpumoe_error *error);

/* Maps and parses a file, and all the other parts if it is split. The keys are the first part's. */
cpumoe_status cm_read_gguf_files(cpumoe_model *model, const char *path, gguf_keys *keys,
                                 cpumoe_error *error);

/* Makes the layers' descriptors, once all tensors are added. */
cpumoe_status cm_load_gguf_layers(cpumoe_model *model, gguf_keys keys, cpumoe_error *error);
