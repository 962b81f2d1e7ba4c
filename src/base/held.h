/* Which of a layer's experts its matrices hold. */
#pragma once

#include "base/sizes.h"

#include <cpumoe/cpumoe.h>

/* How many experts the matrices hold: the held ones, less any identity experts among them, which
 * have no weights. `held_experts` must be filled in. */
static inline size_t experts_with_matrices(const cpumoe_layer *layer)
{
    const size_t end = size_min(layer->first_expert + layer->held_experts,
                                layer->experts - size_min(layer->identity_experts, layer->experts));

    return end - size_min(layer->first_expert, end);
}
