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

float reference_cap(float x, float cap)
{
    if (!(cap > 0))
        return x;

    const float y = x / cap, s = y * y;
    if (fabsf(y) < 0.25F)
        return x * ((((62.0F / 2835 * s - 17.0F / 315) * s + 2.0F / 15) * s - 1.0F / 3) * s + 1);
    return (1 - 2 / (reference_exp(y + y) + 1)) * cap;
}

float reference_activation(const cpumoe_layer *layer, float x)
{
    const float alpha = layer->swiglu_alpha != 0 ? layer->swiglu_alpha : 1.702F;

    switch (layer->activation) {
    case CPUMOE_SILU: return x / (1 + reference_exp(-x));
    case CPUMOE_GELU: return x * normal_distribution(x);
    case CPUMOE_GELU_TANH:
        return x / (1 + reference_exp(-((x * x * 0.044715F + 1) * x * 1.5957691F)));
    case CPUMOE_RELU: return x < 0 ? 0 : x;
    case CPUMOE_RELU_SQUARED: return x < 0 ? 0 : x * x;
    case CPUMOE_SWIGLU_OAI: return x / (1 + reference_exp(-(x * alpha)));
    default: return reference_cap(x, layer->gate_cap) / (1 + reference_exp(-x));
    }
}

float reference_score(cpumoe_scoring scoring, float logit)
{
    return scoring == CPUMOE_SIGMOID ? 1 / (1 + reference_exp(-logit)) : sqrtf(softplus(logit));
}

/* A new row with the norm of `values`, or with a copy where there is no norm. */
static float *normalized(cpumoe_norm norm, size_t expert, const float *values, size_t count)
{
    const float *weight =
        norm.weight && norm.per_expert ? norm.weight + expert * count : norm.weight;
    float *row = reference_allocate(count, sizeof *row);
    double sums[8] = {0}, sum = 0;

    memcpy(row, values, count * sizeof *row);
    if (norm.epsilon == 0)
        return row;
    for (size_t i = 0; i < count; i++) {
        row[i] *= weight && norm.weight_first ? weight[i] : 1;
        sums[i % 8] += (double)row[i] * row[i];
    }
    for (size_t i = 0; i < 8; i++)
        sum += sums[i];

    const float factor = (float)(1 / sqrt(sum / (double)count + norm.epsilon));
    for (size_t i = 0; i < count; i++)
        row[i] = row[i] * factor * (weight && !norm.weight_first ? weight[i] : 1);
    return row;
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

/* The softmax of logit `id`, which was just taken, among itself and those that are close below. */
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
    float *normed = normalized(layer->router_norm, 0, input, layer->router->columns);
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

typedef struct {
    const cpumoe_matrix *gate, *up, *down;
    size_t index;
    cpumoe_norm norm; /* of its output */
    float clamp, input_weight, output_weight;
} weighted_expert;

static float at_most(float value, float clamp)
{
    return clamp > 0 && value > clamp ? clamp : value;
}

static bool all_finite(const float *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!isfinite(values[i]))
            return false;
    return true;
}

/* Returns whether all its activations were finite. */
static bool add_expert(reference_multiplier by, const cpumoe_layer *layer, weighted_expert expert,
                       const float *input, float *output)
{
    const size_t width = expert.down->columns, rows = expert.up->rows, hidden = expert.down->rows;
    const bool interleaved = rows == 2 * width;
    const float before = layer->clamp_after ? 0 : expert.clamp;
    const float after = layer->clamp_after ? expert.clamp : 0;
    float *gate = reference_allocate(2 * rows + hidden, sizeof *gate), *up = gate + rows,
          *down = up + rows;

    by.multiply(by.user, expert.up, expert.index, input, expert.input_weight, up);
    by.multiply(by.user, expert.gate ? expert.gate : expert.up, expert.index, input,
                expert.input_weight, gate);
    for (size_t i = 0; i < width; i++) {
        float factor =
            -at_most(-at_most(up[interleaved ? 2 * i + 1 : i], expert.clamp), expert.clamp);

        if (layer->activation == CPUMOE_SWIGLU_OAI)
            factor += 1;
        if (layer->activation == CPUMOE_SITU)
            factor = reference_cap(factor, layer->up_cap);
        gate[i] = at_most(
            reference_activation(layer, at_most(gate[interleaved ? 2 * i : i], before)), after);
        if (expert.gate || interleaved)
            gate[i] *= factor;
    }
    by.multiply(by.user, expert.down, expert.index, gate, 1, down);

    const bool finite = all_finite(gate, width);
    float *normed = normalized(expert.norm, expert.index, down, hidden);
    for (size_t i = 0; i < hidden; i++)
        output[i] += normed[i] * expert.output_weight;
    free(gate);
    free(normed);
    return finite;
}

/* Adds the held experts to `sum`, in ascending id. Returns whether all was finite. */
static bool add_routed(reference_multiplier by, const cpumoe_layer *layer, const float *input,
                       size_t slots, const int32_t *ids, const float *weights, float *sum)
{
    const size_t first = layer->first_expert, count = layer->down->rows;
    const size_t end = layer->held_experts ? first + layer->held_experts : layer->experts;
    bool finite = all_finite(input, count);

    for (size_t id = first; id < end; id++) {
        for (size_t slot = 0; slot < slots; slot++) {
            const weighted_expert expert = {layer->gate,
                                            layer->up,
                                            layer->down,
                                            id - first,
                                            layer->expert_norm,
                                            layer->clamp,
                                            layer->weight_inputs ? weights[slot] : 1,
                                            layer->weight_inputs ? 1 : weights[slot]};
            if (ids[slot] != (int32_t)id)
                continue;
            if (id < layer->experts - layer->identity_experts)
                finite &= add_expert(by, layer, expert, input, sum);
            else
                for (size_t i = 0; i < count; i++)
                    sum[i] += input[i] * weights[slot];
        }
    }
    return finite;
}

static bool add_shared(reference_multiplier by, const cpumoe_layer *layer, const float *input,
                       float *sum)
{
    weighted_expert shared = {layer->shared_gate,
                              layer->shared_up,
                              layer->shared_down,
                              0,
                              layer->shared_output_norm,
                              layer->shared_clamp,
                              1,
                              1};

    if (layer->shared_router) {
        reference_product(layer->shared_router, 0, input, 1, 1, &shared.output_weight);
        shared.output_weight = reference_score(CPUMOE_SIGMOID, shared.output_weight);
    }

    float *normed = normalized(layer->shared_input_norm, 0, input, layer->shared_up->columns);
    const bool finite =
        all_finite(normed, layer->shared_up->columns) && add_expert(by, layer, shared, normed, sum);
    free(normed);
    return finite;
}

/* Writes `matrix` times `input`, or copies `count` values where there is no matrix. */
static void project(reference_multiplier by, const cpumoe_matrix *matrix, const float *input,
                    size_t count, float *output)
{
    if (matrix)
        by.multiply(by.user, matrix, 0, input, 1, output);
    else
        memcpy(output, input, count * sizeof *output);
}

void reference_forward_with(reference_multiplier by, const cpumoe_layer *layer, const float *input,
                            size_t slots, const int32_t *ids, const float *weights, float *output)
{
    const size_t latent = layer->down->rows;
    const size_t hidden = layer->from_latent ? layer->from_latent->rows : latent;
    float *projected = reference_allocate(2 * latent, sizeof *projected), *sum = projected + latent;
    bool finite = all_finite(input, hidden);

    project(by, layer->to_latent, input, latent, projected);

    float *routed_input = normalized(layer->routed_input_norm, 0, projected, latent);
    finite &= add_routed(by, layer, routed_input, slots, ids, weights, sum);

    float *routed = normalized(layer->routed_output_norm, 0, sum, latent);
    finite &= !layer->from_latent || all_finite(routed, latent);
    project(by, layer->from_latent, routed, latent, output);
    if (layer->shared_up)
        finite &= add_shared(by, layer, input, output);

    float *result = normalized(layer->output_norm, 0, output, hidden);
    for (size_t i = 0; i < hidden; i++)
        reference_store(output, CPUMOE_F32, i, finite ? result[i] : NAN);
    free(projected);
    free(routed_input);
    free(routed);
    free(result);
}

static void multiply_longhand(void *user, const cpumoe_matrix *matrix, size_t expert,
                              const float *input, float factor, float *output)
{
    (void)user;
    reference_product(matrix, expert, input, 1, factor, output);
}

void reference_forward(const cpumoe_layer *layer, const float *input, size_t slots,
                       const int32_t *ids, const float *weights, float *output)
{
    reference_forward_with((reference_multiplier){multiply_longhand, NULL}, layer, input, slots,
                           ids, weights, output);
}
