/* The GGUF container, versions 2 and 3: keys and tensors, without their meaning.
 * `error` must not be NULL here. */
#pragma once

#include "model/store.h"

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

/* NULL for a type that we lack. Above F8_E4M3, forks' numbers and ours have other meanings. */
static inline const cpumoe_format_info *gguf_format(uint32_t type)
{
    return type <= CPUMOE_F8_E4M3 ? cpumoe_format_describe((cpumoe_format)type) : NULL;
}

/* The error for a tensor of such a type. */
cpumoe_status cm_refuse_gguf_type(const tensor *found, cpumoe_error *error);

/* Adds the tensors of one file, which must outlive the model. */
cpumoe_status cm_parse_gguf(cpumoe_model *model, mapping file, gguf_keys *keys,
                            cpumoe_error *error);

/* NULL if there is none. */
const gguf_key *cm_gguf_key(gguf_keys keys, const char *name);

/* These leave the value alone if the key is absent. Of an array, a number is element `index`. */
cpumoe_status cm_gguf_number(gguf_keys keys, const char *name, size_t index, double *value,
                             cpumoe_error *error);
cpumoe_status cm_gguf_count(gguf_keys keys, const char *name, size_t index, size_t *value,
                            cpumoe_error *error);
cpumoe_status cm_gguf_text(gguf_keys keys, const char *name, text *value, cpumoe_error *error);

/* Maps and parses a file, and all the other parts if it is split. The keys are the first part's. */
cpumoe_status cm_read_gguf_files(cpumoe_model *model, const char *path, gguf_keys *keys,
                                 cpumoe_error *error);

/* Describes the layers, once all tensors are added. */
cpumoe_status cm_load_gguf_layers(cpumoe_model *model, gguf_keys keys, cpumoe_error *error);
