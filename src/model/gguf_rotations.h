/* Weights that a GGUF file stores rotated. Their input needs a Hadamard transform first, which
 * cpumoe doesn't compute, so it refuses them. The file's other weights stay usable. */
#pragma once

#include "model/gguf.h"

typedef struct {
    text key;            /* one that speaks of the rotation. Absent if the file has none */
    const tensor *first; /* the model's */
    const bool *rotated; /* for each tensor; NULL if the keys don't tell which are */
} gguf_rotations;

/* The tensors must be sorted. */
cpumoe_status cm_find_rotations(cpumoe_model *model, gguf_keys keys, gguf_rotations *found,
                                cpumoe_error *error);

cpumoe_status cm_expect_unrotated(const gguf_rotations *rotations, const tensor *weights,
                                  cpumoe_error *error);
