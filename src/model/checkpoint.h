/* Reading a Hugging Face checkpoint: config.json, and tensors that are named after PyTorch's
 * modules. These functions need an `error` that is not NULL. */
#pragma once

#include "model/architectures.h"
#include "model/safetensors.h"

enum { WIDEST_CODE = 8, WHOLE_ROWS = 1 };

/* What a quantization's settings say that the tensors don't. Modules may differ, so this is the
 * union over all of them: `symmetric` and `asymmetric` can both be true. */
typedef struct {
    /* For each width of integer code, the sizes of scale group that occur with it. They are powers
     * of two, so they are ORed together, with WHOLE_ROWS for one scale in a row. 0 if no module is
     * said to have that width. */
    size_t group_sizes[WIDEST_CODE + 1];
    bool symmetric, asymmetric;
    bool awq;                                    /* a `qweight` has AWQ's layout, not GPTQ's */
    bool zeros_less_one, zeros_borrow, desc_act; /* GPTQ */
} quantization;

static inline bool has_integers(const quantization *settings)
{
    return settings->group_sizes[4] || settings->group_sizes[8];
}

/* Reads a quantization's settings, which may be absent. One that we can't compute is refused by
 * name. */
cpumoe_status cm_read_quantization(json settings, quantization *found, cpumoe_error *error);

/* What the readers of a checkpoint's modules share. */
typedef struct {
    cpumoe_model *model;
    quantization quantized;
    size_t reordered_bytes;
    bool warned_of_copies;
} checkpoint;

/* Where to find one matrix of some experts. They are stacked in the module `name`; or, with
 * `after_number`, expert N has the module NAME.N.AFTER_NUMBER. Of all `experts`, `held` are wanted,
 * from number `first` on. */
typedef struct {
    const char *name, *after_number;
    size_t experts, first, held;
    size_t parts, part; /* a merged gate and up has 2 parts, and other modules 1 */
    bool transposed;    /* it is [columns][rows]; this counts for floats, FP8 and INT8 */
} module_place;

bool cm_has_module(const cpumoe_model *model, const char *name);

cpumoe_status cm_load_module(checkpoint *from, module_place place, const cpumoe_matrix **loaded,
                             cpumoe_error *error);

/* Makes the layers' descriptors, once all tensors are added. `other_settings` are the
 * quantization's, from a file of their own. They are used if config.json has none. */
cpumoe_status cm_load_checkpoint(cpumoe_model *model, json config, json other_settings,
                                 cpumoe_error *error);
