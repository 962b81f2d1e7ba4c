/* A Hugging Face checkpoint: config.json, and tensors that are named after PyTorch's modules.
 * `error` must not be NULL here. */
#pragma once

#include "model/architectures.h"
#include "model/safetensors.h"

/* What the tensors alone don't tell. */
typedef struct {
    bool zeros_less_one, desc_act; /* GPTQ */
    bool has_zero_points;          /* compressed-tensors: some of its modules are asymmetric */
} quantization;

/* Refuses, by name, any that we can't read. `settings` may be absent. */
cpumoe_status cm_read_quantization(json settings, quantization *found, cpumoe_error *error);

typedef struct {
    cpumoe_model *model;
    quantization quantized;
    size_t reordered_bytes;
} checkpoint;

/* Where a matrix is: in the module NAME, or with `after_number`, each expert's in NAME.N.AFTER. */
typedef struct {
    const char *name, *after_number;
    size_t experts, first, held;
    size_t parts, part; /* 2, for the halves of a merged gate and up */
    bool transposed;    /* if it holds floats */
} module_place;

bool cm_has_module(const cpumoe_model *model, const char *name);

cpumoe_status cm_load_module(checkpoint *from, module_place place, const cpumoe_matrix **loaded,
                             cpumoe_error *error);

/* For GPTQ's desc_act. Sorts one expert's columns by `groups`, which has an int32 for each, into
 * `codes`, and writes the order. False if the groups aren't of the matrix's size. */
bool cm_sort_gptq_columns(const cpumoe_matrix *given, const uint8_t *groups, uint32_t *order,
                          uint32_t *codes);

/* Describes the layers, once all tensors are added. `other_settings` are for the quantization,
 * where the configuration has none. */
cpumoe_status cm_load_checkpoint(cpumoe_model *model, json config, json other_settings,
                                 cpumoe_error *error);
