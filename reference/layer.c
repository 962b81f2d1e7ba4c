/* Elementary functions, the router and the layer, for one token. */
#include "reference/reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

float reference_exp(float x)
{
    if (isnan(x) || x < -87 || x > 88)
        return isnan(x) ? x : x < 0 ? 0 : INFINITY;

    const float n = (x * 1.44269502F + 12582912.0F) - 12582912.0F;
    const float r = (x - n * 0.693145751953125F) - n * 1.42860677e-6F;
    float sum = 1.0F / 5040, factorial = 5040;

    for (int power = 7; power > 0; power--) {
        factorial /= (float)power;
        sum = sum * r + 1 / factorial;
    }
    return sum * ldexpf(1, (int)n);
}

static float softplus(float x)
{
    const float e = reference_exp(-fabsf(x)), s = e / (2 + e);
    float sum = 2.0F / 15;

    for (int odd = 13; odd > 0; odd -= 2)
        sum = sum * (s * s) + 2 / (float)odd;
    return (x < 0 ? 0 : x) + s * sum;
}

static float normal_distribution(float x)
{
    const float z = fabsf(x) * 0.70710678F, t = 1 / (1 + z * 0.3275911F);
    const float series =
        (((1.061405429F * t - 1.453152027F) * t + 1.421413741F) * t - 0.284496736F) * t +
        0.254829592F;
    const float tail = series * t * reference_exp(-(z * z)) * 0.5F;
    return x < 0 ? tail : 1 - tail;
}

float reference_activation(cpumoe_activation activation, float x)
{
    switch (activation) {
    case CPUMOE_SILU: return x / (1 + reference_exp(-x));
    case CPUMOE_GELU: return x * normal_distribution(x);
    case CPUMOE_GELU_TANH:
        return x / (1 + reference_exp(-((x * x * 0.044715F + 1) * x * 1.5957691F)));
    case CPUMOE_RELU: return x < 0 ? 0 : x;
    case CPUMOE_RELU_SQUARED: return x < 0 ? 0 : x * x;
    default: return x / (1 + reference_exp(-(x * 1.702F)));
    }
}

float reference_score(cpumoe_scoring scoring, float logit)
{
    return scoring == CPUMOE_SIGMOID ? 1 / (1 + reference_exp(-logit)) : sqrtf(softplus(logit));
}

/* The highest key not yet taken, and among equals the first. It is then taken. */
static size_t take_best(const float *keys, bool *taken, size_t count)
{
    size_t best = count;

    for (size_t i = 0; i < count; i++)
        if (!taken[i] && (best == count || keys[i] > keys[best]))
            best = i;
    taken[best] = true;
    return best;
}

static float rankable(float key)
{
    return isnan(key) ? -INFINITY : key;
}

/* Marks the experts outside the best groups as taken. */
static void exclude_groups(const cpumoe_layer *layer, const float *keys, bool *taken)
{
    const size_t size = layer->experts / layer->groups;
    float *sums = reference_allocate(layer->groups, sizeof *sums);
    bool *chosen = reference_allocate(layer->groups, sizeof *chosen);

    for (size_t group = 0; group < layer->groups; group++) {
        const size_t first = group * size;
        for (size_t i = 0; i < 2 && i < size; i++)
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

void reference_route(const cpumoe_layer *layer, const float *input, int32_t *ids, float *weights)
{
    const size_t experts = layer->experts;
    float *keys = reference_allocate(2 * experts, sizeof *keys), *scores = keys + experts, sum = 0;
    bool *taken = reference_allocate(experts + 1, sizeof *taken);

    reference_product(layer->router, 0, input, 1, 1, keys);
    if (layer->scoring == CPUMOE_SOFTMAX)
        softmax(keys, experts, scores);
    for (size_t i = 0; i < experts; i++) {
        if (layer->scoring != CPUMOE_SOFTMAX)
            scores[i] = reference_score(layer->scoring, keys[i]);
        if (layer->selection_bias)
            keys[i] = scores[i] + layer->selection_bias[i];
        else if (layer->groups > 1)
            keys[i] = scores[i];
        keys[i] = rankable(keys[i]);
    }
    if (layer->groups > 1)
        exclude_groups(layer, keys, taken);

    for (size_t i = 0; i < layer->top_k; i++) {
        ids[i] = (int32_t)take_best(keys, taken, experts);
        sum += scores[ids[i]];
    }
    for (size_t i = 0; i < layer->top_k; i++) {
        float weight = layer->renormalize ? scores[ids[i]] / (sum + 1e-20F) : scores[ids[i]];
        reference_store(weights, CPUMOE_F32, i,
                        layer->route_scale != 0 ? weight * layer->route_scale : weight);
    }
    free(keys);
    free(taken);
}

typedef struct {
    const cpumoe_matrix *gate, *up, *down;
    size_t index;
    float clamp, input_weight, output_weight;
} weighted_expert;

static float at_most(float value, float clamp)
{
    return clamp > 0 && value > clamp ? clamp : value;
}

/* Returns whether all its activations were finite. */
static bool add_expert(weighted_expert expert, cpumoe_activation activation, const float *input,
                       float *output)
{
    const size_t width = expert.down->columns, rows = expert.up->rows, hidden = expert.down->rows;
    const bool interleaved = rows == 2 * width;
    float *gate = reference_allocate(2 * rows + hidden, sizeof *gate), *up = gate + rows,
          *down = up + rows;
    bool finite = true;

    reference_product(expert.up, expert.index, input, 1, expert.input_weight, up);
    reference_product(expert.gate ? expert.gate : expert.up, expert.index, input, 1,
                      expert.input_weight, gate);
    for (size_t i = 0; i < width; i++) {
        const float factor =
            -at_most(-at_most(up[interleaved ? 2 * i + 1 : i], expert.clamp), expert.clamp);

        gate[i] =
            reference_activation(activation, at_most(gate[interleaved ? 2 * i : i], expert.clamp));
        if (expert.gate || interleaved)
            gate[i] *= activation == CPUMOE_SWIGLU_OAI ? factor + 1 : factor;
        finite &= isfinite(gate[i]) != 0;
    }
    reference_product(expert.down, expert.index, gate, 1, 1, down);
    for (size_t i = 0; i < hidden; i++)
        output[i] += down[i] * expert.output_weight;
    free(gate);
    return finite;
}

void reference_forward(const cpumoe_layer *layer, const float *input, size_t slots,
                       const int32_t *ids, const float *weights, float *output)
{
    const size_t hidden = layer->down->rows;
    const size_t held =
        layer->held_experts ? layer->held_experts : layer->experts - layer->first_expert;
    bool finite = true;

    for (size_t i = 0; i < hidden; i++) {
        finite &= isfinite(input[i]) != 0;
        output[i] = 0;
    }
    for (size_t index = 0; index < held; index++) {
        for (size_t slot = 0; slot < slots; slot++) {
            const weighted_expert expert = {layer->gate,
                                            layer->up,
                                            layer->down,
                                            index,
                                            layer->clamp,
                                            layer->weight_inputs ? weights[slot] : 1,
                                            layer->weight_inputs ? 1 : weights[slot]};
            if (ids[slot] == (int32_t)(layer->first_expert + index))
                finite &= add_expert(expert, layer->activation, input, output);
        }
    }
    if (layer->shared_up) {
        weighted_expert shared = {
            layer->shared_gate, layer->shared_up, layer->shared_down, 0, layer->shared_clamp, 1, 1};
        if (layer->shared_router) {
            reference_product(layer->shared_router, 0, input, 1, 1, &shared.output_weight);
            shared.output_weight = reference_score(CPUMOE_SIGMOID, shared.output_weight);
        }
        finite &= add_expert(shared, layer->activation, input, output);
    }
    for (size_t i = 0; i < hidden; i++)
        reference_store(output, CPUMOE_F32, i, finite ? output[i] : NAN);
}

bool reference_agrees(const float *found, const float *wanted, size_t count, bool quantized)
{
    double error = 0, size = 0;

    if (quantized || isnan(wanted[0]))
        return memcmp((const void *)found, (const void *)wanted, count * sizeof *found) == 0;
    for (size_t i = 0; i < count; i++) {
        error += ((double)found[i] - wanted[i]) * ((double)found[i] - wanted[i]);
        size += (double)wanted[i] * wanted[i];
    }
    return error <= 0.02 * 0.02 * size;
}
