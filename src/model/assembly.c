/* Checks that a layer's matrices fit together, adds its norms and scales, and loops over layers. */
#include "model/assembly.h"

#include "base/error.h"
#include "base/float_mode.h"
#include "format/format.h"

const tensor *cm_find_in_layer(const cpumoe_model *model, layer_names names, const char *children)
{
    const text parents[] = {names.moe, names.layer};
    const tensor *found = NULL;
    text child;

    for (size_t i = 0; i < COUNT_OF(parents); i++)
        for (const char *rest = children; !found && cm_next_word(&rest, &child);)
            found = cm_find_tensor(model, "%.*s.%.*s", (int)parents[i].length, parents[i].start,
                                   (int)child.length, child.start);
    return found;
}

cpumoe_status cm_hold_experts(const cpumoe_model *model, cpumoe_layer *layer, cpumoe_error *error)
{
    const size_t first = model->options.first_expert, held = model->options.held_experts;

    if (!layer->experts || layer->experts > MOST_EXPERTS)
        return FAIL(error, CPUMOE_UNSUPPORTED, "%zu experts; expected 1 to %d", layer->experts,
                    MOST_EXPERTS);
    if (first >= layer->experts || held > layer->experts - first)
        return FAIL(error, CPUMOE_BAD_ARGUMENT,
                    "%zu held experts from number %zu don't lie within the layer's %zu", held,
                    first, layer->experts);
    layer->first_expert = first;
    layer->held_experts = held ? held : layer->experts - first;
    return CPUMOE_OK;
}

/* ---- Shapes ---- */

static size_t hidden_size(const cpumoe_layer *layer)
{
    return (layer->from_latent ? layer->from_latent : layer->down)->rows;
}

static cpumoe_status expect_matrix(text moe, const char *role, const cpumoe_matrix *found,
                                   size_t rows, size_t columns, cpumoe_error *error)
{
    if (!found)
        return FAIL(error, CPUMOE_BAD_FILE, "%.*s: the weights of %s are missing",
                    TEXT_ARGUMENTS(moe), role);
    if (found->rows != rows || found->columns != columns)
        return FAIL(error, CPUMOE_BAD_FILE,
                    "%.*s: %s has %zu rows of %zu; expected %zu rows of %zu", TEXT_ARGUMENTS(moe),
                    role, found->rows, found->columns, rows, columns);
    return CPUMOE_OK;
}

static cpumoe_status check_shapes(const architecture *kind, text moe, const cpumoe_layer *layer,
                                  cpumoe_error *error)
{
    const size_t hidden = hidden_size(layer), latent = layer->down->rows;
    const size_t width = layer->down->columns;
    const size_t shared = layer->shared_down ? layer->shared_down->columns : 0;

    TRY(expect_matrix(moe, "the experts' up", layer->up, width << layer->interleaved, latent,
                      error));
    if (!kind->ungated && !layer->interleaved)
        TRY(expect_matrix(moe, "the experts' gate", layer->gate, width, latent, error));
    if (layer->to_latent || layer->from_latent) {
        TRY(expect_matrix(moe, "the projection from the latent space", layer->from_latent, hidden,
                          latent, error));
        TRY(expect_matrix(moe, "the projection to the latent space", layer->to_latent, latent,
                          hidden, error));
    }
    if (layer->shared_gate || layer->shared_up || layer->shared_down || layer->shared_router) {
        TRY(expect_matrix(moe, "the shared down", layer->shared_down, hidden, shared, error));
        TRY(expect_matrix(moe, "the shared up", layer->shared_up, shared, hidden, error));
        if (!kind->ungated)
            TRY(expect_matrix(moe, "the shared gate", layer->shared_gate, shared, hidden, error));
    }
    if (layer->shared_router)
        TRY(expect_matrix(moe, "the shared expert's router", layer->shared_router, 1, hidden,
                          error));
    if (layer->router)
        TRY(expect_matrix(moe, "the router", layer->router, layer->experts, hidden, error));
    return CPUMOE_OK;
}

/* ---- Norms and scales ---- */

/* Computes in the library's floating-point mode, so that the caller's mode can't change the result.
 * `volatile` keeps the compiler from moving the arithmetic outside that mode. */
static void shift_and_scale(volatile float *values, size_t count, float shift, float scale)
{
    const float_mode callers = enter_float_mode();

    for (size_t i = 0; i < count; i++)
        values[i] = (values[i] + shift) * scale;
    leave_float_mode(callers);
}

static float inverse_root(size_t count)
{
    const float_mode callers = enter_float_mode();
    volatile float value = (float)count;

    value = 1 / __builtin_sqrtf(value);
    leave_float_mode(callers);
    return value;
}

static cpumoe_status add_norm(cpumoe_model *model, layer_names names, const layer_recipe *recipe,
                              const norm_place *place, cpumoe_layer *layer, cpumoe_error *error)
{
    cpumoe_norm *norm = (cpumoe_norm *)((char *)layer + place->field);
    const bool is_latent = norm == &layer->routed_input_norm || norm == &layer->expert_norm ||
                           norm == &layer->routed_output_norm;
    const size_t size = is_latent ? layer->down->rows : hidden_size(layer);
    const size_t count = size * (place->per_expert ? layer->experts : 1);
    const tensor *weights = cm_find_in_layer(model, names, place->tensor);

    if (!weights && place->optional)
        return CPUMOE_OK;
    if (!weights && place->tensor)
        return FAIL(error, CPUMOE_BAD_FILE, "%.*s: the weights of a norm, %s, are missing",
                    TEXT_ARGUMENTS(names.moe), place->tensor);
    *norm = (cpumoe_norm){.epsilon = place->post_epsilon ? recipe->post_epsilon : recipe->epsilon,
                          .weight_first = place->weight_first,
                          .per_expert = place->per_expert};
    if (norm->epsilon == 0)
        return FAIL(error, CPUMOE_BAD_FILE, "%.*s has a norm, but no key gives its epsilon",
                    TEXT_ARGUMENTS(names.moe));
    TRY(cm_copy_floats(model, weights, count, &norm->weight, error));
    if (place->plus_one || place->over_root_size)
        shift_and_scale((float *)norm->weight, count, place->plus_one,
                        place->over_root_size ? inverse_root(size) : 1);
    if (place->per_expert)
        norm->weight += layer->first_expert * size;
    return CPUMOE_OK;
}

/* Multiplies a single matrix's results by `factor`, through its `scale`. The descriptor may be
 * changed, because no other layer uses it. */
static cpumoe_status scale_matrix(cpumoe_model *model, text moe, const cpumoe_matrix *given,
                                  float factor, cpumoe_error *error)
{
    float *scale;

    if (given->bias)
        return FAIL(error, CPUMOE_UNSUPPORTED,
                    "%.*s: a bias on a matrix whose result is scaled is not supported",
                    TEXT_ARGUMENTS(moe));
    TRY(cm_allocate(model, 1, sizeof *scale, &scale, error));
    *scale = given->scale ? *given->scale : 1;
    shift_and_scale(scale, 1, 0, factor);
    ((cpumoe_matrix *)given)->scale = scale;
    return CPUMOE_OK;
}

/* Zeroes the fields that have no effect in this layer. A program that was built with the shorter
 * cpumoe_layer is then refused only the layers that really need the newer fields. */
static void clear_idle_fields(cpumoe_layer *layer)
{
    if (!layer->shared_up)
        layer->shared_clamp = 0;
    if (layer->swiglu_alpha == 1.702F)
        layer->swiglu_alpha = 0;
    layer->clamp_after &= layer->clamp > 0 || layer->shared_clamp > 0;
    layer->group_by_best &= layer->groups > 1;
    layer->bias_on_logits &= layer->selection_bias || layer->groups > 1;
}

cpumoe_status cm_assemble_layer(cpumoe_model *model, const architecture *kind, layer_names names,
                                const layer_recipe *recipe, cpumoe_layer *layer,
                                cpumoe_error *error)
{
    *layer = recipe->layer;
    if (layer->activation == CPUMOE_SITU && layer->gate_cap == 0)
        return FAIL(error, CPUMOE_BAD_FILE,
                    "%.*s has the activation SITU, but no key gives its beta",
                    TEXT_ARGUMENTS(names.moe));
    TRY(check_shapes(kind, names.moe, layer, error));
    for (const norm_place *place = kind->norms; place && place->field; place++)
        TRY(add_norm(model, names, recipe, place, layer, error));
    if (layer->router && recipe->logit_scale != 0)
        TRY(scale_matrix(model, names.moe, layer->router, recipe->logit_scale, error));
    if (layer->shared_down && recipe->mix != 0) {
        TRY(scale_matrix(model, names.moe, layer->shared_down, recipe->mix, error));
        layer->route_scale = layer->route_scale != 0 ? layer->route_scale : 1;
        shift_and_scale(&layer->route_scale, 1, 0, recipe->mix);
    }
    if (kind->bias_means_sigmoid && layer->selection_bias && !recipe->names_scoring)
        layer->scoring = CPUMOE_SIGMOID;
    clear_idle_fields(layer);
    return CPUMOE_OK;
}

/* ---- All layers ---- */

cpumoe_status cm_load_layers(cpumoe_model *model, size_t count, model_reader reader,
                             cpumoe_error *error)
{
    if (count > MOST_LAYERS)
        return FAIL(error, CPUMOE_UNSUPPORTED, "%zu layers are past the limit of %d", count,
                    MOST_LAYERS);
    model->info.layers = count;
    model->reader = reader;
    TRY(cm_allocate(model, model->info.layers, sizeof *model->layers, &model->layers, error));
    for (size_t i = 0; i < model->info.layers; i++) {
        layer_entry *entry = &model->layers[i];
        cpumoe_error problem;

        entry->layer.size = sizeof entry->layer;
        entry->status = reader.layer(reader.source, i, &entry->layer, &problem);
        if (entry->status == CPUMOE_OUT_OF_MEMORY)
            return FAIL(error, CPUMOE_OUT_OF_MEMORY, "%s", problem.message);
        if (entry->status != CPUMOE_OK)
            TRY(cm_copy_text(model, (text){problem.message, strlen(problem.message)},
                             &entry->message, error));
    }
    return CPUMOE_OK;
}
