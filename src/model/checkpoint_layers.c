/* From a checkpoint's configuration and modules to layer descriptors. */
#include "model/checkpoint.h"

#include "base/error.h"
#include "base/sizes.h"
#include "model/checkpoint_config.h"
#include "model/checkpoint_experts.h"

#include <math.h>
#include <string.h>

/* What the tensors' names tell of one layer. Without experts, its names are absent. */
typedef struct {
    layer_names names;
    text rival;    /* another block that has the layer's number */
    text stranger; /* a tensor in the block that is no part of any layer that we know */
} layer_survey;

typedef struct {
    checkpoint files;
    const architecture *kind; /* NULL for a dense model that we don't know */
    checkpoint_config config;
    layer_survey layers[MOST_LAYERS];
} checkpoint_source;

/* ---- The router ---- */

/* A router can't be transposed, and is small, so one that is stored so gets a copy. */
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

/* The last `always` experts get a bias that no score can beat. */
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
    /* A name that ends in "weight" loads that tensor without the module's bias. */
    TRY(transposed ? transpose_router(model, transposed, layer, error)
                   : cm_load_child(from, from->names.block,
                                   from->kind->bias_is_for_choice
                                       ? "gate.weight"
                                       : "gate router router.layer router.gate router.proj gate.wg "
                                         "gate.linear text_moe.gate router.classifier.weight",
                                   &layer->router, error));
    if (!layer->router)
        return FAIL(error, CPUMOE_BAD_FILE, "%.*s: the weights of the router are missing",
                    TEXT_ARGUMENTS(from->names.block));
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

/* JetMoE adds a bias to the sum. As its weights add up to 1, each expert can add it instead. */
static cpumoe_status load_block_bias(const checkpoint_layer *from, cpumoe_layer *layer,
                                     cpumoe_error *error)
{
    const text block = from->names.block;
    const tensor *found =
        cm_find_tensor(from->files->model, "%.*s.bias", (int)block.length, block.start);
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
    const text block = survey->names.block;
    layer_recipe recipe;
    cpumoe_layer *layer = &recipe.layer;

    if (!block.start)
        return cm_report_no_experts(model, index, error);
    if (survey->rival.start)
        return FAIL(error, CPUMOE_UNSUPPORTED, "both %.*s and %.*s could be layer %zu",
                    TEXT_ARGUMENTS(block), TEXT_ARGUMENTS(survey->rival), index);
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
    TRY(cm_load_child(&from, block, "fc1_latent_proj pre_expert_proj routed_expert_down_proj",
                      &layer->to_latent, error));
    TRY(cm_load_child(&from, block, "fc2_latent_proj post_expert_proj routed_expert_up_proj",
                      &layer->from_latent, error));
    TRY(load_block_bias(&from, layer, error));
    TRY(load_router(&from, &recipe, error));
    return cm_assemble_layer(model, source->kind, from.names, &recipe, loaded, error);
}

/* ---- Finding the layers ---- */

/* The start of `name` up to its layer's number, as in "model.layers.3". Absent if it has none, or
 * belongs to a part of the model that numbers its layers apart: a tower for images or sound, or a
 * head that predicts further tokens. */
static text layer_of(text name, size_t *number)
{
    static const char *const other_parts[] = {"mtp", "vis", "audio", "speech", "talker", "dspark"};
    const size_t word = size_min(cm_offset_of(name, "layers."), cm_offset_of(name, "blocks."));
    size_t end = word + strlen("layers.");

    if (name.length >= LONGEST_NAME / 2 || !cm_read_number(name, &end, number))
        return (text){0};
    for (size_t i = 0; i < COUNT_OF(other_parts); i++)
        if (name_has((text){name.start, word}, other_parts[i]))
            return (text){0};
    return (text){name.start, end};
}

/* The module that has this tensor among its routed experts, as in "model.layers.3.mlp". */
static text block_of(const tensor *found)
{
    const text name = found->name;
    size_t end = size_min(cm_offset_of(name, ".experts."), cm_offset_of(name, ".output_linear."));

    if (end == name.length && found->shape[2] > 1)
        end = cm_offset_of(name, ".down_proj");
    end = size_min(end, cm_offset_of(name, ".text_moe."));

    const text block = {name.start, end};
    return end == name.length || name_has(block, "share") || name_has(block, "attention") ||
                   name_has(block, ".vision_moe")
               ? (text){0}
               : block;
}

static bool begins_with(text name, text start)
{
    return name.length >= start.length && memcmp(name.start, start.start, start.length) == 0;
}

static void note_block(layer_survey *survey, layer_names names)
{
    const text known = survey->names.block;

    /* An encoder that shares its decoder's weights may have a copy of them. */
    if (!known.start || (name_has(known, "encoder") && !name_has(names.block, "encoder")))
        *survey = (layer_survey){.names = names};
    else if ((known.length != names.block.length || !begins_with(known, names.block)) &&
             name_has(known, "encoder") == name_has(names.block, "encoder"))
        survey->rival = names.block;
}

/* `child` is a module or tensor right within a block. */
static bool is_known_child(const architecture *kind, text child)
{
    static const char known[] =
        "experts input_linear output_linear gate_proj up_proj down_proj text_moe vision_moe bias "
        "gate router gate_kernel moe_statics e_score_correction_bias expert_bias router_bias "
        "shared_expert shared_experts shared_mlp shared_expert_gate shared_up_proj "
        "shared_down_proj "
        "fc1_latent_proj fc2_latent_proj pre_expert_proj post_expert_proj routed_expert_down_proj "
        "routed_expert_up_proj tokens_per_expert";
    text word;

    for (const norm_place *place = kind->norms; place && place->field; place++)
        for (const char *rest = place->tensor; cm_next_word(&rest, &word);)
            if (begins_with(word, child) && word.start[child.length] == '.')
                return true;
    return cm_has_word(known, child);
}

static void note_stranger(const architecture *kind, layer_survey *survey, text name)
{
    const text block = survey->names.block;

    /* Where the experts lie right within the layer, so does everything else. */
    if (block.length == survey->names.layer.length || name.length <= block.length ||
        !begins_with(name, block) || name.start[block.length] != '.')
        return;

    text child = {name.start + block.length + 1, name.length - block.length - 1};
    child.length = cm_offset_of(child, ".");
    if (!is_known_child(kind, child))
        survey->stranger = name;
}

/* Returns one more than the highest number of a layer. */
static size_t survey_layers(checkpoint_source *from)
{
    const cpumoe_model *model = from->files.model;
    size_t count = 0, number;

    for (size_t i = 0; i < model->tensor_count; i++) {
        const layer_names names = {layer_of(model->tensors[i].name, &number),
                                   block_of(&model->tensors[i])};

        if (names.layer.start)
            count = size_max(count, number + 1);
        if (from->kind && names.layer.start && names.block.length >= names.layer.length &&
            number < MOST_LAYERS)
            note_block(&from->layers[number], names);
    }
    for (size_t i = 0; from->kind && i < model->tensor_count; i++)
        if (layer_of(model->tensors[i].name, &number).start && number < MOST_LAYERS &&
            from->layers[number].names.block.start)
            note_stranger(from->kind, &from->layers[number], model->tensors[i].name);
    return count;
}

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

/* So that a fault in the configuration, or a warning about it, comes once for the whole model. */
static cpumoe_status try_first_recipe(checkpoint_source *from, size_t layers, cpumoe_error *error)
{
    layer_recipe recipe;

    for (size_t i = 0; i < size_min(layers, MOST_LAYERS); i++)
        if (from->layers[i].names.block.start)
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

    /* The count leaves out a layer at the end that predicts further tokens. */
    size_t layers = survey_layers(from);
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
