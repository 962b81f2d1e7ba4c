#include "layer/norm.h"

#include "base/error.h"

#include <math.h>
#include <string.h>

cpumoe_status cm_check_norm(const cpumoe_norm *norm, const char *name, cpumoe_error *error)
{
    if (!(norm->epsilon >= 0 && norm->epsilon < INFINITY) || (norm->weight && !has_norm(norm)))
        return FAIL(error, CPUMOE_BAD_ARGUMENT,
                    "%s: epsilon is %g; expected a finite, positive number", name, norm->epsilon);
    if (norm->per_expert && strcmp(name, "expert_norm") != 0)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "%s: only expert_norm can be per_expert", name);
    return cm_check_reserved(norm->reserved, sizeof norm->reserved, name, error);
}

cpumoe_status cm_check_norms(const cpumoe_layer *layer, cpumoe_error *error)
{
    if (layer->held_experts < layer->experts &&
        (has_norm(&layer->routed_output_norm) || has_norm(&layer->output_norm)))
        return FAIL(error, CPUMOE_UNSUPPORTED,
                    "a norm of the experts' sum needs all %zu experts, but %zu are held",
                    layer->experts, layer->held_experts);
    TRY(cm_check_norm(&layer->router_norm, "router_norm", error));
    TRY(cm_check_norm(&layer->routed_input_norm, "routed_input_norm", error));
    TRY(cm_check_norm(&layer->expert_norm, "expert_norm", error));
    TRY(cm_check_norm(&layer->routed_output_norm, "routed_output_norm", error));
    TRY(cm_check_norm(&layer->shared_input_norm, "shared_input_norm", error));
    TRY(cm_check_norm(&layer->shared_output_norm, "shared_output_norm", error));
    return cm_check_norm(&layer->output_norm, "output_norm", error);
}

/* In double precision, where no square of a float overflows. Chain i adds the values i, i + 8 and
 * so on, which fixes the order and still lets the compiler use vectors. */
static double sum_of_squares(const float *values, size_t count)
{
    enum { CHAINS = 8 };
    double chains[CHAINS] = {0}, sum = 0;
    size_t done = 0;

    for (; done + CHAINS <= count; done += CHAINS)
        for (size_t i = 0; i < CHAINS; i++)
            chains[i] += (double)values[done + i] * values[done + i];
    for (size_t i = 0; done + i < count; i++)
        chains[i] += (double)values[done + i] * values[done + i];
    for (size_t i = 0; i < CHAINS; i++)
        sum += chains[i];
    return sum;
}

void cm_normalize(float *to, const float *from, size_t count, const cpumoe_norm *norm,
                  size_t expert)
{
    const float *weight =
        norm->weight && norm->per_expert ? norm->weight + expert * count : norm->weight;

    if (weight && norm->weight_first) {
        for (size_t i = 0; i < count; i++)
            to[i] = from[i] * weight[i];
        from = to;
        weight = NULL;
    }

    const double mean = sum_of_squares(from, count) / (double)count;
    const float factor = (float)(1 / __builtin_sqrt(mean + norm->epsilon));
    for (size_t i = 0; i < count; i++)
        to[i] = weight ? from[i] * factor * weight[i] : from[i] * factor;
}
