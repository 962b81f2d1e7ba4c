/* One token's way through a layer, given its routes: the experts, projections and norms. */
#include "reference/reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const cpumoe_matrix *gate, *up, *down;
    size_t index;
    cpumoe_norm norm; /* of its output */
    float clamp, input_weight, output_weight;
} weighted_expert;

/* A `clamp` of 0 stands for none. */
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

/* Adds one expert's weighted result to `output`. Returns whether all its activations were
 * finite. */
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
    float *normed = reference_normalize(expert.norm, expert.index, down, hidden);
    for (size_t i = 0; i < hidden; i++)
        output[i] += normed[i] * expert.output_weight;
    free(gate);
    free(normed);
    return finite;
}

/* Adds the held experts' results to `sum`, in ascending id. Returns whether their inputs and
 * activations were all finite. */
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

    float *normed =
        reference_normalize(layer->shared_input_norm, 0, input, layer->shared_up->columns);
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

    float *routed_input = reference_normalize(layer->routed_input_norm, 0, projected, latent);
    finite &= add_routed(by, layer, routed_input, slots, ids, weights, sum);

    float *routed = reference_normalize(layer->routed_output_norm, 0, sum, latent);
    finite &= !layer->from_latent || all_finite(routed, latent);
    project(by, layer->from_latent, routed, latent, output);
    if (layer->shared_up)
        finite &= add_shared(by, layer, input, output);

    float *result = reference_normalize(layer->output_norm, 0, output, hidden);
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
