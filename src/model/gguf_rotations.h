/* Weights that a GGUF file stores rotated. Their input needs a Hadamard transform first, which
 * cpumoe doesn't compute, so it refuses them. The file's other weights stay usable. */
#pragma once

#include "model/gguf.h"

typedef struct {
    text key;            /* the name of a key about the rotation; absent if there is none */
    const tensor *first; /* the start of the model's list of tensors */
    const bool *rotated; /* one for each tensor; NULL if the keys don't say which are rotated */
} gguf_rotations;

/* Finds out which tensors are rotated. They must be sorted already. */
cpumoe_status cm_find_rotations(cpumoe_model *model, gguf_keys keys, gguf_rotations *found,
                                cpumoe_error *error);

cpumoe_status cm_expect_unrotated(const gguf_rotations *rotations, const tensor *weights,
                                  cpumoe_error *error);
