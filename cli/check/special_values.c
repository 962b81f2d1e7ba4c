/* Checks what a layer makes of infinities, NaNs and the edges of its activations, which random
 * inputs never reach. */
#include "cli/check/check.h"

#include <math.h>

static cpumoe_matrix *add_constant_matrix(checker *self, synthetic_layer *made, size_t rows,
                                          size_t columns, float weight)
{
    const size_t experts = made->layer.experts;
    cpumoe_matrix *matrix =
        add_matrix(made, &self->random, CPUMOE_F32, rows, columns, experts, false);

    for (size_t i = 0; i < experts * rows * columns; i++)
        ((float *)matrix->data)[i] = weight;
    return matrix;
}

/* Token t goes to expert t, or to the only one. */
static bool tokens_are_right(checker *self, const cpumoe_layer *layer, const float *input,
                             size_t tokens)
{
    const size_t hidden = hidden_size(layer);
    synthetic_layer memory = {0};
    int32_t *ids = add_memory(&memory, tokens, sizeof *ids);
    float *weights = add_memory(&memory, tokens, sizeof *weights);
    float *output = add_memory(&memory, tokens * hidden, sizeof *output);
    const cpumoe_batch batch = {.size = sizeof batch,
                                .tokens = tokens,
                                .input = input,
                                .output = output,
                                .slots = 1,
                                .ids = ids,
                                .weights = weights};
    bool right = true;

    for (size_t t = 0; t < tokens; t++) {
        ids[t] = (int32_t)(t % layer->experts);
        weights[t] = 1;
    }
    require(cpumoe_forward(self->cpu.workspace, layer, &batch, &last_error));
    for (size_t t = 0; t < tokens; t++)
        right &= layer_output_is_right(&self->cpu, layer, input + t * hidden, 1, &ids[t],
                                       &weights[t], output + t * hidden);
    free_synthetic_layer(&memory);
    return right;
}

/* Token t has minus infinity in place t, and must become NaN. ReLU turns its product into zero, so
 * only the library's search for such inputs can bring that about. */
static void check_infinite_inputs(checker *self, size_t hidden)
{
    synthetic_layer made = {
        .layer = {.size = sizeof made.layer, .experts = 1, .activation = CPUMOE_RELU}};
    float *input = add_memory(&made, hidden * hidden, sizeof *input);

    made.layer.up = add_constant_matrix(self, &made, 1, hidden, 1);
    made.layer.down = add_constant_matrix(self, &made, hidden, 1, 1);
    for (size_t t = 0; t < hidden; t++)
        input[t * hidden + t] = -INFINITY;
    expect(self, tokens_are_right(self, &made.layer, input, hidden), "an infinity among %zu inputs",
           hidden);
    free_synthetic_layer(&made);
}

/* Each expert has one weight in each matrix. Those of gate and up are zero, so their biases are
 * what the activation gets: an edge in one of them, and 1 in the other. */
static void check_activations(checker *self)
{
    static const float edges[] = {NAN, INFINITY, -INFINITY, 3e38F,  -3e38F, 88, 89,    -87,
                                  -88, -89,      0,         1e-40F, 2,      -2, 0.75F, -0.75F};
    enum { EDGES = COUNT_OF(edges), EXPERTS = 2 * EDGES };
    static const float input[EXPERTS];
    synthetic_layer made = {
        .layer = {.size = sizeof made.layer, .experts = EXPERTS, .gate_cap = 3, .up_cap = 3}};
    cpumoe_matrix *halves[2];
    float biases[2][EXPERTS];

    for (size_t half = 0; half < 2; half++) {
        for (size_t i = 0; i < EXPERTS; i++)
            biases[half][i] = i / EDGES == half ? edges[i % EDGES] : 1;
        halves[half] = add_constant_matrix(self, &made, 1, 1, 0);
        halves[half]->bias = biases[half];
        halves[half]->bias_stride = sizeof(float);
    }
    made.layer.gate = halves[0];
    made.layer.up = halves[1];
    made.layer.down = add_constant_matrix(self, &made, 1, 1, 1);
    for (int activation = 0; activation <= CPUMOE_SITU; activation++) {
        /* None, before the activation, and after it. */
        for (int clamping = 0; clamping < 3; clamping++) {
            made.layer.activation = (cpumoe_activation)activation;
            made.layer.clamp = clamping ? 2 : 0;
            made.layer.clamp_after = clamping == 2;
            expect(self, tokens_are_right(self, &made.layer, input, EXPERTS),
                   "the edges of activation %d, with clamping %d", activation, clamping);
        }
    }
    free_synthetic_layer(&made);
}

void check_special_values(checker *self)
{
    /* Whole vectors on every rung, and then one value more, or many. */
    check_infinite_inputs(self, 17);
    check_infinite_inputs(self, 31);
    check_activations(self);
}
