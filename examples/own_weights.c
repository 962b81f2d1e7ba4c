/* A MoE layer from weights and routes of your own.
 *
 *     cc own_weights.c $(pkg-config --cflags --libs cpumoe) */
#include <cpumoe/cpumoe.h>
#include <stdio.h>

enum { EXPERTS = 3, HIDDEN = 2, WIDTH = 1, TOKENS = 2, SLOTS = 2 };

/* With no gate, an expert computes down(relu(up(x))). */
static const float up_weights[EXPERTS][WIDTH][HIDDEN] = {{{1, 0}}, {{0, 1}}, {{1, 1}}};
static const float down_weights[EXPERTS][HIDDEN][WIDTH] = {{{1}, {2}}, {{3}, {4}}, {{5}, {6}}};

/* The routes' weights are used as they are, and an id of -1 skips its slot. */
static const float x[TOKENS][HIDDEN] = {{1, 2}, {3, 4}};
static const int32_t ids[TOKENS][SLOTS] = {{2, 0}, {1, -1}};
static const float weights[TOKENS][SLOTS] = {{0.75F, 0.25F}, {2, 0}};

int main(void)
{
    const cpumoe_matrix up = {.size = sizeof up,
                              .rows = WIDTH,
                              .columns = HIDDEN,
                              .format = CPUMOE_F32,
                              .data = up_weights};
    const cpumoe_matrix down = {.size = sizeof down,
                                .rows = HIDDEN,
                                .columns = WIDTH,
                                .format = CPUMOE_F32,
                                .data = down_weights};
    const cpumoe_layer layer = {.size = sizeof layer,
                                .experts = EXPERTS,
                                .up = &up,
                                .down = &down,
                                .activation = CPUMOE_RELU};
    float y[TOKENS][HIDDEN];
    const cpumoe_batch batch = {.size = sizeof batch,
                                .tokens = TOKENS,
                                .input = x,
                                .output = y,
                                .slots = SLOTS,
                                .ids = ids[0],
                                .weights = weights[0]};
    cpumoe_context *context;
    cpumoe_workspace *workspace;
    cpumoe_error error;

    if (cpumoe_context_create(NULL, &context, &error) ||
        cpumoe_workspace_create(context, &workspace, &error) ||
        cpumoe_forward(workspace, &layer, &batch, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    for (int token = 0; token < TOKENS; token++)
        printf("%g %g\n", y[token][0], y[token][1]);

    cpumoe_workspace_destroy(workspace);
    cpumoe_context_destroy(context);
    return 0;
}
