/* Holds results from float weights to the bound of docs/numerics.md. Their bytes differ from rung
 * to rung, so they can't just be compared with the reference's. */
#pragma once

#include "cli/tool.h"

/* Whether `found`, [tokens][rows], is within the bound of a product without scale or bias. It must
 * come from the engine's latest call, whose kernel decides the bound. */
bool product_is_within_bound(const engine *cpu, const cpumoe_matrix *matrix, size_t expert,
                             const float *input, size_t tokens, const float *found);

/* Whether `found` is this rung's right output for one token, with weights in any formats. */
bool layer_output_is_right(const engine *cpu, const cpumoe_layer *layer, const float *input,
                           size_t slots, const int32_t *ids, const float *weights,
                           const float *found);
