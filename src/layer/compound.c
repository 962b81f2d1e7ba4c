#include "layer/compound.h"

#include "base/error.h"
#include "base/held.h"
#include "layer/each_token.h"
#include "layer/inputs.h"
#include "layer/norm.h"
#include "layer/products.h"
#include "layer/route_call.h"

#include <math.h>
#include <string.h>

bool cm_is_compound(const cpumoe_layer *layer)
{
    return layer->identity_experts || layer->to_latent || layer->from_latent ||
           has_norm(&layer->router_norm) || has_norm(&layer->routed_input_norm) ||
           has_norm(&layer->routed_output_norm) || has_norm(&layer->shared_input_norm) ||
           has_norm(&layer->shared_output_norm) || has_norm(&layer->output_norm);
}

cpumoe_status cm_bind_compound(layer_call *call, const cpumoe_context *context, cpumoe_error *error)
{
    const cpumoe_layer *layer = &call->layer;
    const cpumoe_matrix *to = &call->to_latent.is, *from = &call->from_latent.is;
    const size_t latent = call->hidden;

    if (call->output_per_slot)
        return FAIL(error, CPUMOE_UNSUPPORTED,
                    "output_per_slot takes no projections, identity experts or norms but "
                    "expert_norm");
    if (!layer->to_latent && !layer->from_latent)
        return CPUMOE_OK;
    TRY(cm_bind_matrix(&call->to_latent, context, layer->to_latent, "to_latent", 1, false, error));
    TRY(cm_bind_matrix(&call->from_latent, context, layer->from_latent, "from_latent", 1, false,
                       error));
    if (to->rows != latent || from->columns != latent || from->rows != to->columns)
        return FAIL(error, CPUMOE_BAD_ARGUMENT,
                    "to_latent has %zu rows of %zu, and from_latent %zu rows of %zu; expected them "
                    "to lead to the experts' %zu inputs and back",
                    to->rows, to->columns, from->rows, from->columns, latent);
    if (from->bias && layer->held_experts < layer->experts)
        return FAIL(error, CPUMOE_UNSUPPORTED,
                    "from_latent's bias is added once to the whole sum, so all %zu experts must be "
                    "held",
                    layer->experts);
    call->hidden = from->rows;
    return CPUMOE_OK;
}

/* ---- Running the layer ---- */

typedef struct {
    cpumoe_workspace *workspace;
    const layer_call *call;
    size_t latent; /* the size of the routed experts' input */

    /* The caller's arrays, from the slice's first token on. With a router, the routes are our
     * own. */
    size_t tokens;
    array input, output, ids, weights;
    array routed_input; /* `input` or `projected` */

    /* Rows in the workspace, one for each token. */
    array own_ids, own_weights; /* the router's choice */
    array zeros;                /* the ids that select the shared expert */
    array normed;               /* the input after a norm */
    array projected;            /* the routed experts' input */
    array sums;                 /* their output */
    array routed;               /* that, after from_latent */
    array shared, shared_logits;
} layer_sequence;

static void lay_out(void *argument, carver *from)
{
    layer_sequence *self = argument;
    const layer_call *call = self->call;
    const size_t tokens = self->tokens, route_bytes = call->slots * sizeof(float);

    self->own_ids = (array){carve(from, tokens, route_bytes), route_bytes, CPUMOE_F32};
    self->own_weights = (array){carve(from, tokens, route_bytes), route_bytes, CPUMOE_F32};
    self->zeros = (array){carve(from, tokens, sizeof(int32_t)), sizeof(int32_t), CPUMOE_F32};
    self->normed = carve_float_rows(from, tokens, call->hidden);
    self->projected = carve_float_rows(from, tokens, self->latent);
    self->sums = carve_float_rows(from, tokens, self->latent);
    self->routed =
        is_present(&call->from_latent) ? carve_float_rows(from, tokens, call->hidden) : self->sums;
    self->shared = carve_float_rows(from, tokens, call->hidden);
    self->shared_logits = carve_float_rows(from, tokens, 1);
}

static cpumoe_status choose_routes(layer_sequence *self, cpumoe_error *error)
{
    const layer_call *call = self->call;
    array input = self->input;

    self->ids = self->own_ids;
    self->weights = self->own_weights;
    TRY(cm_normalize_rows(self->workspace, &call->layer.router_norm, &input, self->normed,
                          self->tokens, call->hidden, error));
    return cm_route(self->workspace, &call->layer, &call->router, input, self->tokens,
                    row_of(self->ids, 0), row_of(self->weights, 0), error);
}

/* Begins a plain call that has only the routed experts, or only the shared one. The caller adds the
 * routes. */
static void make_plain_call(layer_call *plain, const layer_sequence *self, int kind, array input,
                            array output)
{
    *plain = (layer_call){.layer = self->call->layer,
                          .experts = {self->call->experts[kind]},
                          .hidden = self->call->experts[kind].down.is.rows,
                          .tokens = self->tokens,
                          .input = input,
                          .output = output};
}

/* Adds the token's input for each of its routes to an identity expert. Those experts have the
 * highest ids, so adding them last keeps the order of the sum. */
static void add_identities(const layer_sequence *self, size_t token, float *sum)
{
    const cpumoe_layer *layer = &self->call->layer;
    const int32_t *ids = row_of(self->ids, token);
    const float *weights = row_of(self->weights, token);
    const float *input = cm_read_row(self->workspace->context, self->routed_input, token,
                                     self->latent, row_of(self->projected, token));
    const size_t end = layer->first_expert + layer->held_experts;

    for (size_t id = layer->experts - layer->identity_experts; id < end; id++)
        for (size_t slot = 0; slot < self->call->slots; slot++)
            for (size_t i = 0; ids[slot] == (int32_t)id && i < self->latent; i++)
                sum[i] += input[i] * weights[slot];
}

static void finish_sum(const void *subject, size_t token, const worker *unused)
{
    const layer_sequence *self = subject;
    const cpumoe_layer *layer = &self->call->layer;
    float *sum = row_of(self->sums, token);

    (void)unused;
    if (layer->identity_experts)
        add_identities(self, token, sum);
    if (has_norm(&layer->routed_output_norm))
        cm_normalize(sum, sum, self->latent, &layer->routed_output_norm, 0);
    /* A float from_latent doesn't look for spoiled rows, so make sure that all its outputs are
     * NaN. */
    if (is_present(&self->call->from_latent) &&
        !self->workspace->context->kernels.rows.all_finite(sum, self->latent))
        for (size_t i = 0; i < self->latent; i++)
            sum[i] = NAN;
}

static cpumoe_status run_routed(layer_sequence *self, cpumoe_error *error)
{
    const layer_call *call = self->call;
    layer_call plain;

    self->routed_input = self->input;
    if (is_present(&call->to_latent)) {
        self->routed_input = self->projected;
        TRY(cm_linear(self->workspace, &call->to_latent, self->input, self->projected, self->tokens,
                      error));
    }
    TRY(cm_normalize_rows(self->workspace, &call->layer.routed_input_norm, &self->routed_input,
                          self->projected, self->tokens, self->latent, error));

    /* The plain call doesn't hold the identity experts, so it skips their routes. */
    make_plain_call(&plain, self, ROUTED, self->routed_input, self->sums);
    plain.layer.held_experts = experts_with_matrices(&call->layer);
    plain.slots = call->slots;
    plain.ids = self->ids;
    plain.weights = self->weights;
    TRY(cm_forward(self->workspace, &plain, error));

    TRY(cm_for_each_token(self->workspace, self->tokens, self->latent, finish_sum, self, error));
    if (!is_present(&call->from_latent))
        return CPUMOE_OK;
    return cm_linear(self->workspace, &call->from_latent, self->sums, self->routed, self->tokens,
                     error);
}

/* Runs the shared expert as a plain layer of one expert, which every token chooses. */
static cpumoe_status run_shared(layer_sequence *self, cpumoe_error *error)
{
    const layer_call *call = self->call;
    array input = self->input;
    layer_call plain;

    if (is_present(&call->shared_router))
        TRY(cm_linear(self->workspace, &call->shared_router, input, self->shared_logits,
                      self->tokens, error));
    TRY(cm_normalize_rows(self->workspace, &call->layer.shared_input_norm, &input, self->normed,
                          self->tokens, call->hidden, error));
    memset(self->zeros.data, 0, self->tokens * sizeof(int32_t));

    make_plain_call(&plain, self, SHARED, input, self->shared);
    plain.layer.experts = plain.layer.held_experts = plain.slots = 1;
    plain.layer.first_expert = 0;
    plain.layer.weight_inputs = plain.layer.read_ahead = false;
    plain.layer.expert_norm = call->layer.shared_output_norm;
    plain.ids = self->zeros;
    plain.output_per_slot = true;
    return cm_forward(self->workspace, &plain, error);
}

static void write_output(const void *subject, size_t token, const worker *unused)
{
    const layer_sequence *self = subject;
    const layer_call *call = self->call;
    const cpumoe_context *context = self->workspace->context;
    const size_t hidden = call->hidden;
    float *sum = row_of(self->routed, token), weight[WIDEST_TILE] = {1};

    (void)unused;
    if (is_present(&call->shared_router)) {
        weight[0] = *(const float *)row_of(self->shared_logits, token);
        context->kernels.rows.score(weight, weight, WIDEST_TILE, CPUMOE_SIGMOID, 0);
    }
    if (is_present(&call->experts[SHARED].up)) {
        const float *shared = row_of(self->shared, token);

        for (size_t i = 0; i < hidden; i++)
            sum[i] += shared[i] * weight[0];
    }
    if (has_norm(&call->layer.output_norm))
        cm_normalize(sum, sum, hidden, &call->layer.output_norm, 0);

    const float *input =
        cm_read_row(context, self->input, token, hidden, row_of(self->normed, token));
    cm_write_row(context, self->output, token, 0,
                 context->kernels.rows.all_finite(input, hidden) ? sum : NULL, hidden);
}

static cpumoe_status run_slice(void *argument, size_t first_token, size_t tokens,
                               cpumoe_error *error)
{
    layer_sequence *self = argument;
    const layer_call *call = self->call;

    self->tokens = tokens;
    self->input = rows_from(call->input, first_token);
    self->output = rows_from(call->output, first_token);
    self->ids = rows_from(call->ids, first_token);
    self->weights = rows_from(call->weights, first_token);
    TRY(cm_reserve(self->workspace, COMPOUND_BUFFER, lay_out, self, error));
    if (is_present(&call->router))
        TRY(choose_routes(self, error));
    TRY(run_routed(self, error));
    if (is_present(&call->experts[SHARED].up))
        TRY(run_shared(self, error));
    return cm_for_each_token(self->workspace, tokens, call->hidden, write_output, self, error);
}

static cpumoe_status run_slices(void *argument, cpumoe_error *error)
{
    layer_sequence *self = argument;
    const size_t tokens = self->call->tokens;

    return cm_run_slices(self->workspace, tokens, slice_tokens(tokens, self->call->slots),
                         run_slice, self, error);
}

cpumoe_status cm_forward_compound(cpumoe_workspace *workspace, const layer_call *call,
                                  cpumoe_error *error)
{
    layer_sequence self = {
        .workspace = workspace, .call = call, .latent = call->experts[ROUTED].down.is.rows};

    return cm_in_one_region(workspace, run_slices, &self, error);
}
