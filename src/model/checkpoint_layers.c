/* Makes each layer of a checkpoint from its configuration, its experts and its router. */
#include "model/checkpoint.h"

#include "base/error.h"
#include "base/sizes.h"
#include "model/checkpoint_config.h"
#include "model/checkpoint_experts.h"
#include "model/checkpoint_survey.h"

#include <math.h>

typedef struct {
    checkpoint files;
    const architecture *kind; /* NULL for a dense model that we don't know */
    checkpoint_config config;
    layer_survey layers[MOST_LAYERS];
} checkpoint_source;

/* ---- The router ---- */

/* Copies a router that is stored as [columns][rows] into rows. The routers' kernels can't read
 * transposed floats, and a router is small. */
static cpumoe_status transpose_router(cpumoe_model *model, const tensor *stored,
                                      cpumoe_layer *layer, cpumoe_error *error)
{
    const size_t rows = stored->shape[0], columns = stored->shape[1];
    cpumoe_matrix *router;
    const float *values;
    float *copy;

    TRY(cm_expect_shape(stored, layer->experts, size_max(columns, 1), 1, error));
    TRY(cm_copy_floats(model, stored, rows * columns, &values, error));
    TRY(cm_allocate(model, rows * columns, sizeof *copy, &copy, error));
    TRY(cm_allocate(model, 1, sizeof *router, &router, error));
    for (size_t i = 0; i < rows * columns; i++)
        copy[i % rows * columns + i / rows] = values[i];
    *router = (cpumoe_matrix){.size = sizeof *router,
                              .rows = rows,
                              .columns = columns,
                              .format = CPUMOE_F32,
                              .data = copy,
                              .row_stride = columns * sizeof *copy};
    layer->router = router;
    return CPUMOE_OK;
}

/* Loads the bias that is added to scores when experts are chosen. The last `always` experts get an
 * infinite one, so that every token chooses them. */
static cpumoe_status load_selection_bias(const checkpoint_layer *from, size_t always,
                                         cpumoe_layer *layer, cpumoe_error *error)
{
    cpumoe_model *model = from->files->model;
    const size_t count = layer->experts - always;
    const tensor *found = cm_find_in_layer(
        model, from->names,
        "gate.e_score_correction_bias router.e_score_correction_bias e_score_correction_bias "
        "experts.e_score_correction_bias moe_statics.e_score_correction_bias "
        "gate.moe_statics.e_score_correction_bias "
        "text_moe.gate.moe_statics.e_score_correction_bias "
        "gate.expert_bias router.expert_bias moe.router.expert_bias expert_bias router_bias");
    float *bias;

    if (!found && from->kind->bias_is_for_choice)
        found = cm_find_in_layer(model, from->names, "gate.bias");
    if (!found && !always)
        return CPUMOE_OK;
    TRY(cm_allocate(model, layer->experts, sizeof *bias, &bias, error));
    layer->selection_bias = bias;
    for (size_t i = count; i < layer->experts; i++)
        bias[i] = INFINITY;
    if (!found)
        return CPUMOE_OK;

    /* The row for text comes before that for images. */
    const bool has_two_rows = from->kind->text_experts && found->shape[1] == 2;
    TRY(cm_expect_floats(found, has_two_rows ? 2 * count : count, error));
    cm_read_floats(found, 0, count, bias);
    return CPUMOE_OK;
}

static cpumoe_status load_router(const checkpoint_layer *from, layer_recipe *recipe,
                                 cpumoe_error *error)
{
    cpumoe_model *model = from->files->model;
    cpumoe_layer *layer = &recipe->layer;
    const tensor *transposed = cm_find_in_layer(
        model, from->names, from->kind->text_experts ? "gate.weight" : "gate_kernel");

    if (from->kind->outside_router || cm_find_in_layer(model, from->names, "gate.tid2eid"))
        return CPUMOE_OK;
    /* A name here that ends in "weight" loads that tensor alone, without its module's bias. */
    TRY(transposed ? transpose_router(model, transposed, layer, error)
                   : cm_load_child(from, from->names.moe,
                                   from->kind->bias_is_for_choice
                                       ? "gate.weight"
                                       : "gate router router.layer router.gate router.proj gate.wg "
                                         "gate.linear text_moe.gate router.classifier.weight",
                                   &layer->router, error));
    if (!layer->router)
        return FAIL(error, CPUMOE_BAD_FILE, "%.*s: the weights of the router are missing",
                    TEXT_ARGUMENTS(from->names.moe));
    if (recipe->has_selection_bias)
        TRY(load_selection_bias(from, recipe->shared_experts, layer, error));

    const tensor *each = cm_find_in_layer(model, from->names, "router.per_expert_scale");
    const tensor *all = cm_find_in_layer(model, from->names, "gate.global_scale");
    if (each || !all)
        return cm_copy_floats(model, each, layer->experts, &layer->route_scales, error);

    float *scales;
    TRY(cm_expect_floats(all, 1, error));
    TRY(cm_allocate(model, layer->experts, sizeof *scales, &scales, error));
    cm_read_floats(all, 0, 1, scales);
    for (size_t i = 1; i < layer->experts; i++)
        scales[i] = scales[0];
    layer->route_scales = scales;
    return CPUMOE_OK;
}

/* ---- One layer ---- */

/* JetMoE adds a bias to the layer's output. Its routes' weights add up to 1, so giving that bias to
 * every expert's down has the same effect. */
static cpumoe_status load_output_bias(const checkpoint_layer *from, cpumoe_layer *layer,
                                      cpumoe_error *error)
{
    const text moe = from->names.moe;
    const tensor *found =
        cm_find_tensor(from->files->model, "%.*s.bias", (int)moe.length, moe.start);
    cpumoe_matrix *down = (cpumoe_matrix *)layer->down;
    float *bias;

    if (!found)
        return CPUMOE_OK;
    if (down->bias || !layer->renormalize || layer->route_scale != 0 || layer->from_latent)
        return FAIL(error, CPUMOE_UNSUPPORTED, "%.*s is not supported in this architecture",
                    TEXT_ARGUMENTS(found->name));
    TRY(cm_expect_floats(found, down->rows, error));
    TRY(cm_allocate(from->files->model, layer->held_experts, down->rows * sizeof *bias, &bias,
                    error));
    for (size_t i = 0; i < layer->held_experts; i++)
        cm_read_floats(found, 0, down->rows, bias + i * down->rows);
    down->bias = bias;
    down->bias_format = CPUMOE_F32;
    down->bias_stride = down->rows * sizeof *bias;
    return CPUMOE_OK;
}

static cpumoe_status load_layer(void *argument, size_t index, cpumoe_layer *loaded,
                                cpumoe_error *error)
{
    checkpoint_source *source = argument;
    cpumoe_model *model = source->files.model;
    const layer_survey *survey = &source->layers[index];
    const checkpoint_layer from = {&source->files, source->kind, survey->names};
    const text moe = survey->names.moe;
    layer_recipe recipe;
    cpumoe_layer *layer = &recipe.layer;

    if (!moe.start)
        return cm_report_no_experts(model, index, error);
    if (survey->rival.start)
        return FAIL(error, CPUMOE_UNSUPPORTED, "both %.*s and %.*s could be layer %zu",
                    TEXT_ARGUMENTS(moe), TEXT_ARGUMENTS(survey->rival), index);
    if (survey->stranger.start)
        return FAIL(error, CPUMOE_UNSUPPORTED,
                    "%.*s may change what its layer computes, and cpumoe doesn't know it",
                    TEXT_ARGUMENTS(survey->stranger));
    TRY(cm_config_recipe(&source->config, source->kind, index, NULL, &recipe, error));
    layer->experts += layer->identity_experts;
    TRY(cm_hold_experts(model, layer, error));
    TRY(cm_load_routed(&from, layer, error));
    TRY(source->kind->shared_is_routed
            ? cm_append_shared(&from, recipe.shared_experts, layer, error)
            : cm_load_shared(&from, layer, error));
    TRY(cm_load_child(&from, moe, "fc1_latent_proj pre_expert_proj routed_expert_down_proj",
                      &layer->to_latent, error));
    TRY(cm_load_child(&from, moe, "fc2_latent_proj post_expert_proj routed_expert_up_proj",
                      &layer->from_latent, error));
    TRY(load_output_bias(&from, layer, error));
    TRY(load_router(&from, &recipe, error));
    return cm_assemble_layer(model, source->kind, from.names, &recipe, loaded, error);
}

/* ---- The model ---- */

static cpumoe_status load_named_matrix(void *source, const char *name, const cpumoe_matrix **loaded,
                                       cpumoe_error *error)
{
    checkpoint_source *from = source;

    if (!cm_has_module(from->files.model, name))
        return FAIL(error, CPUMOE_NOT_FOUND, "the model has no weights for %s", name);
    return cm_load_module(&from->files,
                          (module_place){.name = name, .experts = 1, .held = 1, .parts = 1}, loaded,
                          error);
}

/* Reads the first MoE layer's recipe ahead of the others. A fault in the configuration then fails
 * the whole model, and a warning is logged once, not for each layer. */
static cpumoe_status try_first_recipe(checkpoint_source *from, size_t layers, cpumoe_error *error)
{
    layer_recipe recipe;

    for (size_t i = 0; i < size_min(layers, MOST_LAYERS); i++)
        if (from->layers[i].names.moe.start)
            return cm_config_recipe(&from->config, from->kind, i, &from->files.model->log, &recipe,
                                    error);
    return CPUMOE_OK;
}

cpumoe_status cm_load_checkpoint(cpumoe_model *model, json config, json other_settings,
                                 cpumoe_error *error)
{
    checkpoint_source *from;
    text name;

    TRY(cm_allocate(model, 1, sizeof *from, &from, error));
    from->files.model = model;
    cm_read_config(config, &from->config);
    TRY(cm_find_model_type(&from->config, &name, &from->kind, error));
    TRY(cm_sort_tensors(model, error));
    TRY(cm_accept_architecture(model, from->kind, name, error));

    /* The key wins over the tensors, which may have one more layer, to predict further tokens. */
    size_t layers = cm_survey_layers(model, from->kind, from->layers);
    TRY(cm_config_count(&from->config, "num_hidden_layers", &layers, error));
    TRY(try_first_recipe(from, layers, error));

    json settings = cm_config_member(&from->config, "quantization_config");
    if (!settings.start)
        settings = cm_config_member(&from->config, "compression_config");
    TRY(cm_read_quantization(settings.start ? settings : other_settings, &from->files.quantized,
                             error));
    TRY(cm_load_layers(model, layers, (model_reader){from, load_layer, load_named_matrix}, error));
    if (from->files.reordered_bytes)
        cm_log(
            &model->log, CPUMOE_LOG_WARNING,
            "GPTQ with desc_act: %.1f MB of experts were reordered into memory, not read in place",
            (double)from->files.reordered_bytes / 1e6);
    return CPUMOE_OK;
}
