/* The router: from one token to the ids and weights of its experts. */
#include "reference/reference.h"

#include <math.h>
#include <stdlib.h>

/* Returns the highest key that isn't taken yet, or the first of equals, and marks it as taken. */
static size_t take_best(const float *keys, bool *taken, size_t count)
{
    size_t best = count;

    for (size_t i = 0; i < count; i++)
        if (!taken[i] && (best == count || keys[i] > keys[best]))
            best = i;
    taken[best] = true;
    return best;
}

/* A NaN ranks last. */
static float rankable(float key)
{
    return isnan(key) ? -INFINITY : key;
}

/* Marks the experts outside the best expert groups as taken, so that they can't be chosen. */
static void exclude_groups(const cpumoe_layer *layer, const float *keys, bool *taken)
{
    const size_t size = layer->experts / layer->groups;
    float *sums = reference_allocate(layer->groups, sizeof *sums);
    bool *chosen = reference_allocate(layer->groups, sizeof *chosen);

    for (size_t group = 0; group < layer->groups; group++) {
        const size_t first = group * size;
        for (size_t i = 0; i < (layer->group_by_best ? 1 : 2) && i < size; i++)
            sums[group] += keys[first + take_best(keys + first, taken + first, size)];
        sums[group] = rankable(sums[group]);
    }
    for (size_t i = 0; i < layer->top_groups; i++)
        take_best(sums, chosen, layer->groups);
    for (size_t id = 0; id < layer->experts; id++)
        taken[id] = !chosen[id / size];
    free(sums);
    free(chosen);
}

static void softmax(const float *logits, size_t count, float *scores)
{
    float largest = -INFINITY, sum = 0;

    for (size_t i = 0; i < count; i++)
        if (logits[i] > largest)
            largest = logits[i];
    for (size_t i = 0; i < count; i++) {
        scores[i] = reference_exp(logits[i] - largest);
        sum += scores[i];
    }
    for (size_t i = 0; i < count; i++)
        scores[i] *= 1 / sum;
}

/* The weight of expert `id`, which was just taken: the softmax of its logit among itself and the
 * untaken logits that are close below it. */
static float sparsemixer(const cpumoe_layer *layer, const float *logits, const bool *taken,
                         size_t id)
{
    float sum = 0;

    for (size_t i = 0; i < layer->experts; i++) {
        const float size = fabsf(logits[i]) < logits[id] ? logits[id] : fabsf(logits[i]);
        if ((!taken[i] || i == id) &&
            !((logits[id] - logits[i]) / size > 2 * layer->sparsemixer_epsilon))
            sum += reference_exp(logits[i] - logits[id]);
    }
    return 1 / sum;
}

void reference_route(const cpumoe_layer *layer, const float *input, int32_t *ids, float *weights)
{
    const size_t experts = layer->experts;
    float *logits = reference_allocate(3 * experts, sizeof *logits), *keys = logits + experts,
          *scores = keys + experts, sum = 0;
    float *normed = reference_normalize(layer->router_norm, 0, input, layer->router->columns);
    bool *taken = reference_allocate(experts + 1, sizeof *taken);

    reference_product(layer->router, 0, normed, 1, 1, logits);
    for (size_t i = 0; i < experts; i++)
        logits[i] = reference_cap(logits[i], layer->logit_cap);
    if (layer->scoring == CPUMOE_SOFTMAX)
        softmax(logits, experts, scores);
    for (size_t i = 0; i < experts; i++) {
        if (layer->scoring == CPUMOE_SIGMOID || layer->scoring == CPUMOE_SQRT_SOFTPLUS)
            scores[i] = reference_score(layer->scoring, logits[i]);
        keys[i] = !layer->bias_on_logits && (layer->selection_bias || layer->groups > 1)
                      ? scores[i]
                      : logits[i];
        if (layer->selection_bias)
            keys[i] += layer->selection_bias[i];
        keys[i] = rankable(keys[i]);
    }
    if (layer->groups > 1)
        exclude_groups(layer, keys, taken);

    for (size_t i = 0; i < layer->top_k; i++) {
        ids[i] = (int32_t)take_best(keys, taken, experts);
        if (layer->scoring == CPUMOE_SPARSEMIXER)
            scores[ids[i]] = sparsemixer(layer, logits, taken, (size_t)ids[i]);
        sum += scores[ids[i]];
    }
    for (size_t i = 0; i < layer->top_k; i++) {
        float weight = layer->renormalize ? scores[ids[i]] / (sum + 1e-20F) : scores[ids[i]];

        weight *= layer->route_scale != 0 ? layer->route_scale : 1;
        weight *= layer->route_scales ? layer->route_scales[ids[i]] : 1;
        reference_store(weights, CPUMOE_F32, i, weight);
    }
    free(logits);
    free(normed);
    free(taken);
}
