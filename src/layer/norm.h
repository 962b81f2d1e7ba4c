/* RMS norms. They are plain C, as they are a small part of the few layers that have them. */
#pragma once

#include <cpumoe/cpumoe.h>

static inline bool has_norm(const cpumoe_norm *norm)
{
    return norm->epsilon != 0;
}

cpumoe_status cm_check_norm(const cpumoe_norm *norm, const char *name, cpumoe_error *error);

/* Checks all of a layer's norms. Its held_experts must be filled in. */
cpumoe_status cm_check_norms(const cpumoe_layer *layer, cpumoe_error *error);

/* Writes exactly `count` values. `to` may be `from`, and `expert` counts the held experts. */
void cm_normalize(float *to, const float *from, size_t count, const cpumoe_norm *norm,
                  size_t expert);
