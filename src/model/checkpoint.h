/* A Hugging Face checkpoint: config.json, and tensors that are named after PyTorch's modules.
 * `error` must not be NULL here. */
#pragma once

#include "model/architectures.h"
#include "model/safetensors.h"

enum { WIDEST_CODE = 8, WHOLE_ROWS = 1 };

/* What the tensors alone don't tell. Where modules differ, it has what holds for any of them. */
typedef struct {
    /* For each width of integer code: its groups' sizes, which are powers of two, ORed together
     * with WHOLE_ROWS. 0 if no module is said to have that width. */
    size_t group_sizes[WIDEST_CODE + 1];
    bool symmetric, asymmetric;
    bool awq;                                    /* a `qweight` has AWQ's layout, not GPTQ's */
    bool zeros_less_one, zeros_borrow, desc_act; /* GPTQ */
} quantization;

static inline bool has_integers(const quantization *settings)
{
    return settings->group_sizes[4] || settings->group_sizes[8];
}

/* Refuses, by name, any that we can't read. `settings` may be absent. */
cpumoe_status cm_read_quantization(json settings, quantization *found, cpumoe_error *error);

typedef struct {
    cpumoe_model *model;
    quantization quantized;
    size_t reordered_bytes;
    bool warned_of_copies;
} checkpoint;

/* Where a matrix is: in the module NAME, or with `after_number`, each expert's in NAME.N.AFTER. */
typedef struct {
    const char *name, *after_number;
    size_t experts, first, held;
    size_t parts, part; /* 2, for the halves of a merged gate and up */
    bool transposed;    /* if it holds floats, or is a stack of FP8 or INT8 */
} module_place;

bool cm_has_module(const cpumoe_model *model, const char *name);

cpumoe_status cm_load_module(checkpoint *from, module_place place, const cpumoe_matrix **loaded,
                             cpumoe_error *error);

/* Describes the layers, once all tensors are added. `other_settings` are for the quantization,
 * where the configuration has none. */
cpumoe_status cm_load_checkpoint(cpumoe_model *model, json config, json other_settings,
                                 cpumoe_error *error);
