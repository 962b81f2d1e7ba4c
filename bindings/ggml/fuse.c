/* The match runs backwards from the layer's output:
 *
 *   sum         ADD of a VIEW of each slot, or CONT of the only one
 *   weighting   MUL by the routes' weights, unless those were applied to the input
 *   projection  down
 *   activation  GLU of two projections, or a unary function of one
 *   projection  gate and up, or a VIEW of each half of one
 *
 * A projection is MUL_MAT_ID, then perhaps MUL by per-expert scales, then perhaps ADD_ID. */
#include "bindings/ggml/fuse.h"

#include "base/compiler.h"

typedef struct {
    const tensor *nodes[32]; /* all but views and the sum */
    size_t count;
    const tensor *ids;
} match;

static bool has_taken(const match *found, const tensor *node)
{
    for (size_t i = 0; i < found->count; i++)
        if (found->nodes[i] == node)
            return true;
    return false;
}

/* Returns the node's first source. */
static const tensor *take(match *found, const tensor *node)
{
    if (!has_taken(found, node))
        found->nodes[found->count++] = node;
    return node->sources[0];
}

static bool has_same_ids(match *found, const tensor *ids)
{
    if (!found->ids)
        found->ids = ids;
    return found->ids == ids;
}

/* Returns the product, or NULL. */
static const tensor *match_projection(match *found, const tensor *node, cpumoe_matrix *matrix)
{
    const tensor *half = is(node, "VIEW") ? node : NULL, *bias = NULL, *scales = NULL;

    if (half)
        node = half->sources[0];
    if (is(node, "ADD_ID") && has_same_ids(found, node->sources[2])) {
        bias = node->sources[1];
        node = take(found, node);
    }
    if (is(node, "MUL") && expert_scales_of(node->sources[1]) &&
        has_same_ids(found, node->sources[1]->sources[1])) {
        scales = expert_scales_of(node->sources[1]);
        take(found, take(found, node->sources[1]));
        node = take(found, node);
    }
    if (!is_our_product(node) || !has_same_ids(found, node->sources[2]) ||
        (bias && bias->type != CPUMOE_F32) ||
        (scales && scales->shape[0] != node->sources[0]->shape[2]) ||
        (half && (half->strides[1] != node->strides[1] || half->strides[2] != node->strides[2] ||
                  half->view_offset / sizeof(float) + half->shape[0] > (size_t)node->shape[0])))
        return NULL;
    take(found, node);

    const size_t first_row = half ? half->view_offset / sizeof(float) : 0;
    *matrix = matrix_of(node);
    matrix->rows = half ? (size_t)half->shape[0] : matrix->rows;
    matrix->data = (const uint8_t *)matrix->data + first_row * matrix->row_stride;
    matrix->scale = scales ? scales->data : NULL;
    matrix->bias = bias ? (const float *)bias->data + first_row : NULL;
    matrix->bias_stride = bias ? bias->strides[1] : 0;
    return node;
}

static bool match_function(const tensor *node, cpumoe_layer *layer)
{
    enum { SWAPPED = 1, ALPHA = 2, LIMIT = 3 };
    static const struct {
        const char *name;
        cpumoe_activation activation;
        bool clamps;
    } functions[] = {{"SWIGLU", CPUMOE_SILU, false},      {"SILU", CPUMOE_SILU, false},
                     {"SWIGLU_CLAMP", CPUMOE_SILU, true}, {"SWIGLU_OAI", CPUMOE_SWIGLU_OAI, true},
                     {"GEGLU", CPUMOE_GELU_TANH, false},  {"GELU", CPUMOE_GELU_TANH, false},
                     {"GEGLU_ERF", CPUMOE_GELU, false},   {"GELU_ERF", CPUMOE_GELU, false},
                     {"REGLU", CPUMOE_RELU, false},       {"RELU", CPUMOE_RELU, false}};

    if (is(node, "GLU") && (!node->sources[1] || node->parameters[SWAPPED].integer))
        return false;
    if (is(node, "SWIGLU_OAI") && node->parameters[ALPHA].real != 1.702F)
        return false;
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        if (is(node, functions[i].name)) {
            layer->activation = functions[i].activation;
            layer->clamp = functions[i].clamps ? node->parameters[LIMIT].real : 0;
            return !functions[i].clamps || layer->clamp > 0;
        }
    }
    return false;
}

/* Returns the product with `up`, or NULL. */
static const tensor *match_activation(match *found, const tensor *node, fused_layer *fused)
{
    const bool squared = is(node, "SQR") && is(node->sources[0], "RELU");

    if (squared)
        node = take(found, node);
    if (!match_function(node, &fused->layer))
        return NULL;
    if (squared)
        fused->layer.activation = CPUMOE_RELU_SQUARED;
    if (!is(node, "GLU"))
        return match_projection(found, take(found, node), &fused->up);

    const tensor *gate = match_projection(found, take(found, node), &fused->gate);
    const tensor *up = match_projection(found, node->sources[1], &fused->up);
    fused->layer.gate = &fused->gate;
    return gate && up && gate->sources[1] == up->sources[1] ? up : NULL;
}

static bool is_slot(const tensor *view, const tensor *slots, int64_t slot)
{
    return is(view, "VIEW") && view->sources[0] == slots &&
           view->view_offset == slot * slots->strides[1] && view->strides[1] == slots->strides[2] &&
           view->shape[0] == slots->shape[0] && view->shape[1] == slots->shape[2];
}

/* Returns the tensor whose slots `output` adds up, or NULL. */
static const tensor *match_sum(const tensor *output)
{
    const bool single = is(output, "CONT");

    if (!single && !is(output, "ADD"))
        return NULL;

    const tensor *slots = output->sources[single ? 0 : 1]->sources[0],
                 *rest = single ? output->sources[0] : output;
    if (!slots || single != (slots->shape[1] == 1))
        return NULL;
    for (int64_t slot = slots->shape[1] - 1; slot > 0; slot--, rest = rest->sources[0])
        if (!is(rest, "ADD") || !is_slot(rest->sources[1], slots, slot))
            return NULL;
    return is_slot(rest, slots, 0) ? slots : NULL;
}

static bool are_route_weights(const tensor *weights, const tensor *slots)
{
    return !expert_scales_of(weights) && weights->type == CPUMOE_F32 && weights->shape[0] == 1 &&
           weights->shape[1] == slots->shape[1] && weights->shape[2] == slots->shape[2] &&
           weights->strides[1] == sizeof(float);
}

/* The graph must hold the matched nodes and the sum, and nothing that the host wants to read. */
static bool is_whole_graph(host_graph *graph, const match *found, const tensor *output,
                           size_t slots)
{
    size_t matched = 0, summing = 0;

    for (int i = 0; i < host.ggml_graph_n_nodes(graph); i++) {
        const tensor *node = host.ggml_graph_node(graph, i);

        if (node != output && node->flags & FLAG_OUTPUT)
            return false;
        if (has_taken(found, node))
            matched++;
        else if (is(node, "ADD") || is(node, "CONT"))
            summing++;
        else if (!is_view(node))
            return false;
    }
    return matched == found->count && summing == (slots > 1 ? slots - 1 : 1);
}

bool fuse_layer(host_graph *graph, fused_layer *fused)
{
    int last = host.ggml_graph_n_nodes(graph) - 1;
    match found = {0};

    while (last >= 0 && is_view(host.ggml_graph_node(graph, last)))
        last--;
    if (last < 0)
        return false;

    const tensor *output = host.ggml_graph_node(graph, last);
    const tensor *slots = match_sum(output), *weights = NULL;
    if (!slots || !(output->flags & FLAG_COMPUTE) || output->type != CPUMOE_F32)
        return false;
    if (is(slots, "MUL") && are_route_weights(slots->sources[1], slots)) {
        weights = slots->sources[1];
        slots = take(&found, slots);
    }

    fused->layer =
        (cpumoe_layer){.size = sizeof fused->layer, .up = &fused->up, .down = &fused->down};
    const tensor *down = match_projection(&found, slots, &fused->down);
    const tensor *up = down ? match_activation(&found, down->sources[1], fused) : NULL;
    if (!up || up->sources[1]->shape[1] != 1 || fused->up.columns != fused->down.rows ||
        !is_whole_graph(graph, &found, output, slots->shape[1]))
        return false;

    fused->layer.experts = up->sources[0]->shape[2];
    fused->batch = batch_of(up, output);
    fused->batch.weights = weights ? weights->data : NULL;
    fused->batch.weights_stride = weights ? weights->strides[2] : 0;
    return true;
}
