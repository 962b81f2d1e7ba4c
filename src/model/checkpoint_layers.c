/* From a checkpoint's configuration and modules to layer descriptors. */
#include "model/checkpoint.h"

#include "base/error.h"
#include "base/sizes.h"
#include "format/format.h"

#include <stdio.h>
#include <string.h>

/* Such as "model.layers.3" and "model.layers.3.mlp". */
typedef struct {
    text layer, block;
} layer_names;

typedef struct {
    checkpoint files;
    const architecture *kind;
    cpumoe_layer common; /* what the configuration says of every layer */
    layer_names names[MOST_LAYERS];
} checkpoint_source;

/* ---- The configuration ---- */

/* A multimodal model keeps these keys in its text_config. Some go by two or three names. */
static json setting(json config, const char *name, const char *second, const char *third)
{
    const char *names[] = {name, second, third};
    const json places[] = {cm_json_member(config, "text_config"), config};
    json found = {0};

    for (size_t i = 0; i < 6 && !found.start; i++)
        if (names[i % 3])
            found = cm_json_member(places[i / 3], names[i % 3]);
    return found;
}

static cpumoe_status refuse(const char *name, json value, const char *expected, cpumoe_error *error)
{
    return FAIL(error, CPUMOE_BAD_FILE, "config.json: %s is %.*s; expected %s", name,
                TEXT_ARGUMENTS(cm_json_spelling(value)), expected);
}

/* These two leave the value alone if the key is absent. */
static cpumoe_status read_count(json config, const char *name, size_t *count, cpumoe_error *error)
{
    const json value = setting(config, name, NULL, NULL);
    return !value.start || cm_json_size(value, count)
               ? CPUMOE_OK
               : refuse(name, value, "a whole number", error);
}

static cpumoe_status read_float(json config, const char *name, float *number, cpumoe_error *error)
{
    const json value = setting(config, name, NULL, NULL);
    double found = *number;

    if (value.start && !(cm_json_number(value, &found) && found > 0 && found <= 1e30))
        return refuse(name, value, "a finite, positive number", error);
    *number = (float)found;
    return CPUMOE_OK;
}

static cpumoe_status read_activation(json config, cpumoe_layer *layer, cpumoe_error *error)
{
    static const struct {
        const char *name;
        cpumoe_activation activation;
    } known[] = {{"silu", CPUMOE_SILU},
                 {"swish", CPUMOE_SILU},
                 {"gelu", CPUMOE_GELU},
                 {"gelu_new", CPUMOE_GELU_TANH},
                 {"gelu_pytorch_tanh", CPUMOE_GELU_TANH},
                 {"relu", CPUMOE_RELU},
                 {"relu2", CPUMOE_RELU_SQUARED}};
    const json name = setting(config, "mlp_hidden_act", "hidden_act", NULL);
    float alpha = 1.702F;

    if (layer->activation == CPUMOE_SWIGLU_OAI) {
        TRY(read_float(config, "swiglu_alpha", &alpha, error));
        if (alpha != 1.702F)
            return FAIL(error, CPUMOE_UNSUPPORTED,
                        "config.json: swiglu_alpha is %g; expected 1.702", alpha);
        if (!json_begins(setting(config, "swiglu_limit", NULL, NULL), 'I'))
            return read_float(config, "swiglu_limit", &layer->clamp, error);
        layer->clamp = 0;
        return CPUMOE_OK;
    }
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (cm_json_is(name, known[i].name)) {
            layer->activation = known[i].activation;
            return CPUMOE_OK;
        }
    }
    return !name.start ? CPUMOE_OK
                       : FAIL(error, CPUMOE_UNSUPPORTED,
                              "config.json: the activation %.*s is not supported",
                              TEXT_ARGUMENTS(cm_json_spelling(name)));
}

static cpumoe_status read_router_keys(json config, const architecture *kind, cpumoe_layer *layer,
                                      cpumoe_error *error)
{
    const json renormalize = setting(config, "norm_topk_prob", NULL, NULL);
    const json method = setting(config, "topk_method", NULL, NULL);

    if (renormalize.start && !json_begins(renormalize, 't') && !json_begins(renormalize, 'f'))
        return refuse("norm_topk_prob", renormalize, "true or false", error);
    if (renormalize.start)
        layer->renormalize = json_begins(renormalize, 't');
    if (cm_json_is(method, "group_limited_greedy"))
        return FAIL(error, CPUMOE_UNSUPPORTED,
                    "config.json: the topk_method group_limited_greedy is not supported");
    if (kind->route_scale != 0)
        TRY(read_float(config, "routed_scaling_factor", &layer->route_scale, error));
    if (kind->scoring != CPUMOE_SIGMOID)
        return CPUMOE_OK;
    TRY(read_count(config, "n_group", &layer->groups, error));
    return read_count(config, "topk_group", &layer->top_groups, error);
}

static cpumoe_status read_config(checkpoint_source *from, json config, cpumoe_error *error)
{
    const json type = setting(config, "model_type", NULL, NULL);
    const json experts = setting(config, "n_routed_experts", "num_local_experts", "num_experts");
    const json top_k = setting(config, "num_experts_per_tok", "experts_per_token", NULL);
    cpumoe_layer *layer = &from->common;

    if (!json_begins(type, '"'))
        return refuse("model_type", type, "a name", error);
    TRY(cm_find_model_type(cm_json_spelling(type), &from->kind, error));
    *layer = (cpumoe_layer){.size = sizeof *layer};
    cm_apply_architecture(from->kind, layer);
    if (!cm_json_size(experts, &layer->experts))
        return refuse("num_experts, num_local_experts or n_routed_experts", experts,
                      "a whole number", error);
    if (!cm_json_size(top_k, &layer->top_k) ||
        (layer->experts && (!layer->top_k || layer->top_k > layer->experts)))
        return refuse("num_experts_per_tok", top_k, "1 to the number of experts", error);
    TRY(read_activation(config, layer, error));
    return from->kind->keyed ? read_router_keys(config, from->kind, layer, error) : CPUMOE_OK;
}

/* ---- Modules ---- */

typedef char module_name[LONGEST_NAME];

/* The first of `children` that exists under `parent`, or NULL. They have a space between them. */
static const char *find_child(const checkpoint_source *from, text parent, const char *children,
                              module_name name)
{
    for (size_t length; *children; children += length + (children[length] == ' ')) {
        length = strcspn(children, " ");
        snprintf(name, sizeof(module_name), "%.*s.%.*s", (int)parent.length, parent.start,
                 (int)length, children);
        if (cm_has_module(from->files.model, name))
            return name;
    }
    return NULL;
}

static const module_place single = {.experts = 1, .held = 1, .parts = 1};

/* Leaves `loaded` NULL if there is none of the `children`. */
static cpumoe_status load_child(checkpoint_source *from, text parent, const char *children,
                                module_place place, const cpumoe_matrix **loaded,
                                cpumoe_error *error)
{
    module_name name;

    place.name = find_child(from, parent, children, name);
    return place.name ? cm_load_module(&from->files, place, loaded, error) : CPUMOE_OK;
}

static cpumoe_status load_halves(checkpoint_source *from, text parent, const char *children,
                                 module_place place, const cpumoe_matrix **gate,
                                 const cpumoe_matrix **up, cpumoe_error *error)
{
    place.parts = 2;
    TRY(load_child(from, parent, children, place, gate, error));
    place.part = 1;
    return load_child(from, parent, children, place, up, error);
}

static cpumoe_status load_routed(checkpoint_source *from, text block, cpumoe_layer *layer,
                                 cpumoe_error *error)
{
    static const char *const roles[2][3] = {{"gate_proj", "up_proj", "down_proj"},
                                            {"w1", "w3", "w2"}};
    static const char merged[] = "experts.gate_up_proj input_linear";
    const cpumoe_matrix **matrices[] = {&layer->gate, &layer->up, &layer->down};
    module_place place = {.experts = layer->experts,
                          .first = layer->first_expert,
                          .held = layer->held_experts,
                          .parts = 1,
                          .transposed = from->kind->transposed};
    module_name name;

    TRY(load_child(from, block, "experts.down_proj output_linear", place, &layer->down, error));
    if (layer->down && (from->kind->ungated || from->kind->interleaved)) {
        layer->interleaved = from->kind->interleaved;
        return load_child(from, block, layer->interleaved ? merged : "experts.up_proj", place,
                          &layer->up, error);
    }
    if (layer->down)
        return load_halves(from, block, merged, place, &layer->gate, &layer->up, error);

    const bool numbered =
        find_child(from, block, "experts.0.w1 experts.0.w2 experts.1.w2", name) != NULL;
    snprintf(name, sizeof name, "%.*s.experts", (int)block.length, block.start);
    place.name = name;
    place.transposed = false;
    for (size_t role = from->kind->ungated; role < COUNT_OF(matrices); role++) {
        place.after_number = roles[numbered][role];
        TRY(cm_load_module(&from->files, place, matrices[role], error));
    }
    return CPUMOE_OK;
}

static cpumoe_status load_shared(checkpoint_source *from, layer_names names, cpumoe_layer *layer,
                                 cpumoe_error *error)
{
    TRY(load_halves(from, names.layer, "shared_mlp.input_linear", single, &layer->shared_gate,
                    &layer->shared_up, error));
    TRY(load_child(from, names.layer, "shared_mlp.output_linear", single, &layer->shared_down,
                   error));
    TRY(load_child(from, names.block, "shared_expert.gate_proj shared_experts.gate_proj", single,
                   &layer->shared_gate, error));
    TRY(load_child(from, names.block, "shared_expert.up_proj shared_experts.up_proj", single,
                   &layer->shared_up, error));
    TRY(load_child(from, names.block, "shared_expert.down_proj shared_experts.down_proj", single,
                   &layer->shared_down, error));
    return load_child(from, names.block, "shared_expert_gate", single, &layer->shared_router,
                      error);
}

static cpumoe_status expect_matrix(text block, const char *role, const cpumoe_matrix *found,
                                   size_t rows, size_t columns, cpumoe_error *error)
{
    if (!found)
        return FAIL(error, CPUMOE_BAD_FILE, "%.*s: the weights of %s are missing",
                    TEXT_ARGUMENTS(block), role);
    if (found->rows != rows || found->columns != columns)
        return FAIL(error, CPUMOE_BAD_FILE,
                    "%.*s: %s has %zu rows of %zu; expected %zu rows of %zu", TEXT_ARGUMENTS(block),
                    role, found->rows, found->columns, rows, columns);
    return CPUMOE_OK;
}

static cpumoe_status check_shapes(const architecture *kind, text block, const cpumoe_layer *layer,
                                  cpumoe_error *error)
{
    const size_t hidden = layer->down->rows, width = layer->down->columns;
    const size_t shared = layer->shared_down ? layer->shared_down->columns : 0;

    TRY(expect_matrix(block, "the experts' up", layer->up, width << layer->interleaved, hidden,
                      error));
    if (layer->gate)
        TRY(expect_matrix(block, "the experts' gate", layer->gate, width, hidden, error));
    if (layer->shared_gate || layer->shared_up || layer->shared_down || layer->shared_router) {
        TRY(expect_matrix(block, "the shared down", layer->shared_down, hidden, shared, error));
        TRY(expect_matrix(block, "the shared up", layer->shared_up, shared, hidden, error));
        if (!kind->ungated)
            TRY(expect_matrix(block, "the shared gate", layer->shared_gate, shared, hidden, error));
    }
    if (layer->shared_router)
        TRY(expect_matrix(block, "shared_expert_gate", layer->shared_router, 1, hidden, error));
    return expect_matrix(block, "the router", layer->router, layer->experts, hidden, error);
}

static cpumoe_status load_layer(void *source, size_t index, cpumoe_layer *layer,
                                cpumoe_error *error)
{
    checkpoint_source *from = source;
    cpumoe_model *model = from->files.model;
    const text block = from->names[index].block;
    module_name name;

    if (!block.start)
        return FAIL(error, CPUMOE_NOT_FOUND,
                    "layer %zu has no experts: it is dense, or not in these files", index);
    if (find_child(from, block, "fc1_latent_proj", name))
        return FAIL(error, CPUMOE_UNSUPPORTED,
                    "layer %zu has its experts in a latent space, which cpumoe doesn't compute",
                    index);
    *layer = from->common;
    TRY(cm_hold_experts(model, layer, error));
    TRY(load_routed(from, block, layer, error));
    TRY(load_shared(from, from->names[index], layer, error));
    TRY(load_child(from, block, "gate router router.layer", single, &layer->router, error));
    TRY(check_shapes(from->kind, block, layer, error));
    return cm_copy_floats(
        model,
        cm_find_tensor(model, "%.*s.gate.e_score_correction_bias", (int)block.length, block.start),
        layer->experts, &layer->selection_bias, error);
}

/* ---- Layers ---- */

/* The offset of `part` in `name`, or the name's length. */
static size_t offset_of(text name, const char *part)
{
    for (size_t i = 0, length = strlen(part); i + length <= name.length; i++)
        if (name.start[i] == part[0] && memcmp(name.start + i, part, length) == 0)
            return i;
    return name.length;
}

/* Notes the names of the layer that has this tensor among its experts. Returns one more than its
 * number, or 0. Vision towers and multi-token heads have layers of their own. */
static size_t note_layer(checkpoint_source *from, text name)
{
    const size_t block = size_min(offset_of(name, ".experts."), offset_of(name, ".output_linear."));
    const size_t first = offset_of(name, "layers.") + strlen("layers.");
    size_t end = first, number = 0;

    if (block == name.length || name.length >= LONGEST_NAME / 2 ||
        offset_of(name, "shared_") < block || offset_of(name, "mtp") < first - strlen("layers.") ||
        offset_of(name, "vis") < first - strlen("layers."))
        return 0;
    for (; end < size_min(block, first + 9) && name.start[end] >= '0' && name.start[end] <= '9';
         end++)
        number = 10 * number + (size_t)(name.start[end] - '0');
    if (end > first && number < MOST_LAYERS)
        from->names[number] = (layer_names){{name.start, end}, {name.start, block}};
    return end > first ? number + 1 : 0;
}

static cpumoe_status load_named_matrix(void *source, const char *name, const cpumoe_matrix **loaded,
                                       cpumoe_error *error)
{
    checkpoint_source *from = source;
    module_place place = single;

    if (!cm_has_module(from->files.model, name))
        return FAIL(error, CPUMOE_NOT_FOUND, "the model has no weights for %s", name);
    place.name = name;
    return cm_load_module(&from->files, place, loaded, error);
}

cpumoe_status cm_load_checkpoint(cpumoe_model *model, json config, json other_settings,
                                 cpumoe_error *error)
{
    const json settings = setting(config, "quantization_config", "compression_config", NULL);
    checkpoint_source *from;
    size_t layers = 0;

    TRY(cm_allocate(model, 1, sizeof *from, &from, error));
    from->files.model = model;
    TRY(read_config(from, config, error));
    TRY(cm_read_quantization(settings.start ? settings : other_settings, &from->files.quantized,
                             error));
    TRY(cm_sort_tensors(model, error));
    for (size_t i = 0; i < model->tensor_count; i++)
        layers = size_max(layers, note_layer(from, model->tensors[i].name));
    TRY(read_count(config, "num_hidden_layers", &layers, error));

    model->info.architecture = from->kind->name;
    TRY(cm_load_layers(model, layers, (model_reader){from, load_layer, load_named_matrix}, error));
    if (from->files.reordered_bytes)
        cm_log(
            &model->log, CPUMOE_LOG_WARNING,
            "GPTQ with desc_act: %.1f MB of experts were reordered into memory, not read in place",
            (double)from->files.reordered_bytes / 1e6);
    return CPUMOE_OK;
}
