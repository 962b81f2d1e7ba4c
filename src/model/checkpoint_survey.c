/* Goes over the tensors twice: to find each layer's MoE module, and then to look in those modules
 * for tensors that we don't know. */
#include "model/checkpoint_survey.h"

#include "base/error.h"
#include "base/sizes.h"

/* The start of `name` up to its layer's number, such as "model.layers.3". It is absent if there is
 * no number. It is also absent for the parts of a model that number their layers separately: a
 * tower for images or sound, or a head that predicts further tokens. */
static text layer_of(text name, size_t *number)
{
    static const char *const other_parts[] = {"mtp", "vis", "audio", "speech", "talker", "dspark"};
    const size_t word = size_min(cm_offset_of(name, "layers."), cm_offset_of(name, "blocks."));
    size_t end = word + strlen("layers.");

    if (name.length >= LONGEST_NAME / 2 || !cm_read_number(name, &end, number))
        return (text){0};
    for (size_t i = 0; i < COUNT_OF(other_parts); i++)
        if (text_has((text){name.start, word}, other_parts[i]))
            return (text){0};
    return (text){name.start, end};
}

/* If the tensor belongs to a routed expert, this is the name of its MoE module, such as
 * "model.layers.3.mlp". Otherwise it is absent. */
static text moe_module_of(const tensor *found)
{
    const text name = found->name;
    size_t end = size_min(cm_offset_of(name, ".experts."), cm_offset_of(name, ".output_linear."));

    if (end == name.length && found->shape[2] > 1)
        end = cm_offset_of(name, ".down_proj");
    end = size_min(end, cm_offset_of(name, ".text_moe."));

    const text moe = {name.start, end};
    return end == name.length || text_has(moe, "share") || text_has(moe, "attention") ||
                   text_has(moe, ".vision_moe")
               ? (text){0}
               : moe;
}

static bool begins_with(text name, text start)
{
    return name.length >= start.length && memcmp(name.start, start.start, start.length) == 0;
}

static void note_moe_module(layer_survey *survey, layer_names names)
{
    const text known = survey->names.moe;

    /* An encoder that shares its decoder's weights may have a copy of them. The decoder's win. */
    if (!known.start || (text_has(known, "encoder") && !text_has(names.moe, "encoder")))
        *survey = (layer_survey){.names = names};
    else if ((known.length != names.moe.length || !begins_with(known, names.moe)) &&
             text_has(known, "encoder") == text_has(names.moe, "encoder"))
        survey->rival = names.moe;
}

/* Whether we know a module or tensor of this name, directly within an MoE module. */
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
    const text moe = survey->names.moe;

    /* If the experts lie directly within the layer, so does attention, and strangers can't be
     * told. */
    if (moe.length == survey->names.layer.length || name.length <= moe.length ||
        !begins_with(name, moe) || name.start[moe.length] != '.')
        return;

    text child = {name.start + moe.length + 1, name.length - moe.length - 1};
    child.length = cm_offset_of(child, ".");
    if (!is_known_child(kind, child))
        survey->stranger = name;
}

size_t cm_survey_layers(const cpumoe_model *model, const architecture *kind,
                        layer_survey layers[MOST_LAYERS])
{
    size_t count = 0, number;

    for (size_t i = 0; i < model->tensor_count; i++) {
        const layer_names names = {layer_of(model->tensors[i].name, &number),
                                   moe_module_of(&model->tensors[i])};

        if (names.layer.start)
            count = size_max(count, number + 1);
        if (kind && names.layer.start && names.moe.length >= names.layer.length &&
            number < MOST_LAYERS)
            note_moe_module(&layers[number], names);
    }
    for (size_t i = 0; kind && i < model->tensor_count; i++)
        if (layer_of(model->tensors[i].name, &number).start && number < MOST_LAYERS &&
            layers[number].names.moe.start)
            note_stranger(kind, &layers[number], model->tensors[i].name);
    return count;
}
