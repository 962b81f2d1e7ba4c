/* Finds each layer's keys and matrices in a GGUF file, under llama.cpp's names. */
#include "model/gguf.h"

#include "base/error.h"
#include "base/sizes.h"
#include "format/format.h"
#include "model/assembly.h"
#include "model/gguf_rotations.h"
#include "model/names.h"

#include <stdio.h>
#include <string.h>

typedef struct {
    cpumoe_model *model;
    gguf_keys keys;
    const architecture *kind; /* NULL for a dense model that we don't know */
    gguf_rotations rotations;
    size_t index;    /* of the layer */
    char prefix[32]; /* of its tensors */
    char key_name[LONGEST_NAME + 64], spelled[32];
    bool has_warned;
} gguf_source;

/* ---- Keys ---- */

/* The full name of one of the architecture's keys. It holds until the next call. */
static const char *key(gguf_source *from, const char *name)
{
    snprintf(from->key_name, sizeof from->key_name, "%s.%s", from->model->info.architecture, name);
    return from->key_name;
}

static cpumoe_status find_key(void *source, size_t known, key_value *value, cpumoe_error *error)
{
    gguf_source *from = source;
    const char *name = key(from, cm_known_key(known));

    if (!cm_gguf_key(from->keys, name))
        return CPUMOE_OK;
    TRY(cm_gguf_number(from->keys, name, from->index, &value->number, error));
    snprintf(from->spelled, sizeof from->spelled, "%g", value->number);
    value->spelled = (text){from->spelled, strlen(from->spelled)};
    return CPUMOE_OK;
}

static cpumoe_status read_recipe(gguf_source *from, layer_recipe *recipe, cpumoe_error *error)
{
    const logger *log = from->has_warned ? NULL : &from->model->log;
    char prefix[64];

    snprintf(prefix, sizeof prefix, "the key %s.", from->model->info.architecture);
    from->has_warned = true;
    return cm_read_recipe(from->kind, &(key_reader){prefix, true, from, find_key}, log, recipe,
                          error);
}

/* ---- Matrices ---- */

static const tensor *find(const gguf_source *from, const char *name, const char *suffix)
{
    return cm_find_tensor(from->model, "%s%s.%s", from->prefix, name, suffix);
}

static cpumoe_status find_weights(const gguf_source *from, const char *name, const tensor **found,
                                  cpumoe_error *error)
{
    const tensor *weights = *found = find(from, name, "weight");

    if (!weights)
        return FAIL(error, CPUMOE_BAD_FILE, "the tensor %s%s.weight is missing", from->prefix,
                    name);

    const cpumoe_format_info *format = gguf_format(weights->type);
    if (!format)
        return cm_refuse_gguf_type(weights, error);
    for (size_t i = 0; i < COUNT_OF(weights->shape); i++)
        if (!weights->shape[i] || weights->shape[i] > LONGEST_SIDE)
            return FAIL(error, CPUMOE_BAD_FILE,
                        "%.*s has a dimension of %zu; expected 1 to %d, never zero",
                        TEXT_ARGUMENTS(weights->name), weights->shape[i], LONGEST_SIDE);
    if (weights->shape[0] % format->block_weights)
        return FAIL(error, CPUMOE_BAD_FILE,
                    "%.*s: rows of %zu are not a multiple of %zu, the block size of %s",
                    TEXT_ARGUMENTS(weights->name), weights->shape[0], format->block_weights,
                    format->name);
    return cm_expect_unrotated(&from->rotations, weights, error);
}

/* The shape that a matrix's tensor should have, and which part of it is wanted. */
typedef struct {
    size_t columns, rows, experts;
    size_t first_expert;
    size_t parts, part; /* a merged gate and up has 2 parts, and other tensors 1 */
    bool unscaled;      /* its ".scale" tensor is something else, and is not to be applied */
} matrix_place;

static cpumoe_status load_matrix(const gguf_source *from, const char *name, matrix_place place,
                                 const cpumoe_matrix **loaded, cpumoe_error *error)
{
    const tensor *weights, *bias = find(from, name, "bias");
    const size_t stored_rows = place.rows * place.parts;
    const size_t first_row = place.first_expert * stored_rows + place.part * place.rows;
    cpumoe_matrix *matrix;

    TRY(find_weights(from, name, &weights, error));
    TRY(cm_expect_shape(weights, place.columns, stored_rows, place.experts, error));
    TRY(cm_allocate(from->model, 1, sizeof *matrix, &matrix, error));

    const size_t stride = row_bytes(gguf_format(weights->type), place.columns);
    *matrix = (cpumoe_matrix){.size = sizeof *matrix,
                              .rows = place.rows,
                              .columns = place.columns,
                              .format = (cpumoe_format)weights->type,
                              .data = weights->data + first_row * stride,
                              .row_stride = stride,
                              .expert_stride = stored_rows * stride};
    *loaded = matrix;

    TRY(cm_copy_floats(from->model, place.unscaled ? NULL : find(from, name, "scale"),
                       place.experts, &matrix->scale, error));
    if (matrix->scale)
        matrix->scale += place.first_expert;
    if (!bias)
        return CPUMOE_OK;
    matrix->bias_format = (cpumoe_format)bias->type;
    if (!is_float_format(matrix->bias_format))
        return FAIL(error, CPUMOE_UNSUPPORTED, "%.*s must be F32, F16 or BF16",
                    TEXT_ARGUMENTS(bias->name));
    TRY(cm_expect_shape(bias, stored_rows, place.experts, 1, error));
    matrix->bias = bias->data + first_row * float_bytes(matrix->bias_format);
    matrix->bias_stride = stored_rows * float_bytes(matrix->bias_format);
    return CPUMOE_OK;
}

/* Loads a single matrix of any shape. Leaves `loaded` alone if there is no such tensor. */
static cpumoe_status load_single(const gguf_source *from, const char *name,
                                 const cpumoe_matrix **loaded, cpumoe_error *error)
{
    const tensor *weights = find(from, name, "weight");

    if (!weights)
        return CPUMOE_OK;

    /* In Gemma 4, the router's ".scale" holds the weights of a norm. */
    const tensor *scale = find(from, name, "scale");
    const bool scales_input = scale && from->kind && from->kind->norms &&
                              cm_ends_with(name, "ffn_gate_inp") && cm_value_count(scale) > 1;
    return load_matrix(
        from, name, (matrix_place){weights->shape[0], weights->shape[1], 1, 0, 1, 0, scales_input},
        loaded, error);
}

/* ---- Experts ---- */

typedef char tensor_name[48];

static const char *spell(tensor_name name, const char *role, const char *suffix)
{
    snprintf(name, sizeof(tensor_name), "ffn_%s%s", role, suffix);
    return name;
}

/* Whether the layer has a tensor like ffn_up + `suffix`, where the suffix is "_exps", for example.
 * Tensors with no values don't count. */
static bool has_experts(const gguf_source *from, const char *suffix)
{
    static const char *const roles[] = {"gate", "up", "gate_up", "down"};
    tensor_name name;

    for (size_t i = 0; i < COUNT_OF(roles); i++) {
        const tensor *found = find(from, spell(name, roles[i], suffix), "weight");

        if (found && cm_value_count(found))
            return true;
    }
    return false;
}

typedef struct {
    const cpumoe_matrix **gate, **up, **down;
} expert_matrices;

/* Loads a gate, an up and a down. The down's shape decides what the others' must be. */
static cpumoe_status load_experts(const gguf_source *from, const char *suffix, size_t experts,
                                  size_t first_expert, expert_matrices loaded, cpumoe_error *error)
{
    tensor_name gate_name, up_name, down_name;
    const tensor *down, *up = find(from, spell(up_name, "up", suffix), "weight");

    TRY(find_weights(from, spell(down_name, "down", suffix), &down, error));

    const size_t width = down->shape[0], hidden = down->shape[1];
    TRY(load_matrix(from, down_name, (matrix_place){width, hidden, experts, first_expert, 1, 0, 0},
                    loaded.down, error));

    /* A merged gate and up has a name of its own, but Granite's shared expert keeps it in "up". */
    bool merged = !from->kind->ungated && up && up->shape[1] == 2 * width &&
                  !find(from, spell(gate_name, "gate", suffix), "weight");
    if (find(from, spell(gate_name, "gate_up", suffix), "weight")) {
        if (find(from, up_name, "scale"))
            return FAIL(error, CPUMOE_BAD_FILE, "%s%s.scale belongs to no weights", from->prefix,
                        up_name);
        spell(up_name, "gate_up", suffix);
        merged = true;
    }

    matrix_place place = {hidden, width, experts, first_expert, merged ? 2 : 1, 0, false};
    if (!from->kind->ungated)
        TRY(load_matrix(from, merged ? up_name : spell(gate_name, "gate", suffix), place,
                        loaded.gate, error));
    place.part = place.parts - 1;
    return load_matrix(from, up_name, place, loaded.up, error);
}

/* Loads one matrix of all held experts from an early file, which has a tensor for each expert, such
 * as ffn_up.3. */
static cpumoe_status load_numbered(const gguf_source *from, const char *role,
                                   const cpumoe_layer *layer, const cpumoe_matrix **loaded,
                                   cpumoe_error *error)
{
    const tensor *first = NULL, *each;
    const void **table;
    tensor_name name;

    TRY(cm_allocate(from->model, layer->held_experts, sizeof *table, (void *)&table, error));
    for (size_t i = 0; i < layer->held_experts; i++) {
        snprintf(name, sizeof name, "ffn_%s.%zu", role, layer->first_expert + i);
        TRY(find_weights(from, name, &each, error));
        if (!first) {
            first = each;
            TRY(load_single(from, name, loaded, error));
        }
        TRY(cm_expect_shape(each, first->shape[0], first->shape[1], 1, error));
        if (each->type != first->type || find(from, name, "bias") || find(from, name, "scale"))
            return FAIL(error, CPUMOE_UNSUPPORTED,
                        "%.*s: experts with a tensor each must be of one type, and without biases "
                        "or scales",
                        TEXT_ARGUMENTS(each->name));
        table[i] = each->data;
    }

    cpumoe_matrix *joined = (cpumoe_matrix *)*loaded;
    joined->data = NULL;
    joined->expert_stride = 0;
    joined->expert_data = table;
    return CPUMOE_OK;
}

static cpumoe_status load_routed(gguf_source *from, cpumoe_layer *layer, cpumoe_error *error)
{
    const bool stacked = !has_experts(from, ".0");
    const tensor *down;
    size_t most;

    if (stacked) {
        TRY(find_weights(from, "ffn_down_exps", &down, error));
        layer->experts = down->shape[2];
    }
    while (!stacked &&
           cm_find_tensor(from->model, "%sffn_down.%zu.weight", from->prefix, layer->experts))
        layer->experts++;

    /* A pruned model's stacks may have fewer experts than the key says. */
    most = layer->experts;
    TRY(cm_gguf_count(from->keys, key(from, "expert_count"), from->index, &most, error));
    if (most < layer->experts || (most > layer->experts && !stacked))
        return FAIL(error, CPUMOE_BAD_FILE,
                    "the key %s is %zu, but layer %zu has tensors for %zu experts", from->key_name,
                    most, from->index, layer->experts);
    TRY(cm_hold_experts(from->model, layer, error));
    if (stacked)
        return load_experts(from, "_exps", layer->experts, layer->first_expert,
                            (expert_matrices){&layer->gate, &layer->up, &layer->down}, error);
    TRY(load_numbered(from, "gate", layer, &layer->gate, error));
    TRY(load_numbered(from, "up", layer, &layer->up, error));
    return load_numbered(from, "down", layer, &layer->down, error);
}

static cpumoe_status load_shared(const gguf_source *from, cpumoe_layer *layer, cpumoe_error *error)
{
    const char *suffix = from->kind->dense_is_shared ? "" : "_shexp";

    if (!has_experts(from, suffix))
        return CPUMOE_OK;
    TRY(load_experts(from, suffix, 1, 0,
                     (expert_matrices){&layer->shared_gate, &layer->shared_up, &layer->shared_down},
                     error));
    return load_single(from, "ffn_gate_inp_shexp", &layer->shared_router, error);
}

/* ---- Layers ---- */

/* A layer may be left without a router, and its caller then brings the routes. That is so if the
 * router needs more than the layer's input, such as a table from token to experts (tid2eid). */
static cpumoe_status load_router(gguf_source *from, layer_names names, cpumoe_layer *layer,
                                 cpumoe_error *error)
{
    if (from->kind->outside_router || !find(from, "ffn_gate_inp", "weight") ||
        find(from, "ffn_gate_tid2eid", "weight"))
        return CPUMOE_OK;
    if (!layer->top_k || layer->top_k > layer->experts)
        return FAIL(error, CPUMOE_BAD_FILE, "the key %s is missing or %zu; expected 1 to %zu",
                    key(from, "expert_used_count"), layer->top_k, layer->experts);
    TRY(load_single(from, "ffn_gate_inp", &layer->router, error));
    return cm_copy_floats(from->model,
                          cm_find_in_layer(from->model, names, "exp_probs_b.bias exp_probs_b"),
                          layer->experts, &layer->selection_bias, error);
}

static cpumoe_status load_layer(void *source, size_t index, cpumoe_layer *loaded,
                                cpumoe_error *error)
{
    gguf_source *from = source;
    layer_recipe recipe;
    cpumoe_layer *layer = &recipe.layer;

    from->index = index;
    snprintf(from->prefix, sizeof from->prefix, "blk.%zu.", index);

    const text name = {from->prefix, strlen(from->prefix) - 1};
    const layer_names names = {name, name};
    if (!from->kind || !(has_experts(from, "_exps") || has_experts(from, ".0") ||
                         find(from, "ffn_down_exps", "weight")))
        return cm_report_no_experts(from->model, index, error);
    TRY(read_recipe(from, &recipe, error));
    TRY(load_routed(from, layer, error));
    TRY(load_shared(from, layer, error));
    TRY(load_single(from, "ffn_latent_down", &layer->to_latent, error));
    TRY(load_single(from, "ffn_latent_up", &layer->from_latent, error));
    TRY(load_single(from, "ffn_routed_down", &layer->to_latent, error));
    TRY(load_single(from, "ffn_routed_up", &layer->from_latent, error));
    TRY(load_router(from, names, layer, error));
    return cm_assemble_layer(from->model, from->kind, names, &recipe, loaded, error);
}

static cpumoe_status load_named_matrix(void *source, const char *name, const cpumoe_matrix **loaded,
                                       cpumoe_error *error)
{
    gguf_source *from = source;

    from->prefix[0] = '\0';
    if (!find(from, name, "weight"))
        return FAIL(error, CPUMOE_NOT_FOUND, "the model has no tensor %s.weight", name);
    return load_single(from, name, loaded, error);
}

/* N + 1 for a tensor whose name begins with "blk.N", and otherwise 0. */
static size_t layers_implied(text name)
{
    size_t offset = strlen("blk."), number;

    return cm_offset_of(name, "blk.") == 0 && cm_read_number(name, &offset, &number) ? number + 1
                                                                                     : 0;
}

cpumoe_status cm_load_gguf_layers(cpumoe_model *model, gguf_keys keys, cpumoe_error *error)
{
    gguf_source *from;
    text name = {0};
    size_t layers = 0;

    TRY(cm_gguf_text(keys, "general.architecture", &name, error));
    if (!name.start)
        return FAIL(error, CPUMOE_BAD_FILE, "the key general.architecture is missing");
    TRY(cm_allocate(model, 1, sizeof *from, &from, error));
    *from = (gguf_source){
        .model = model, .keys = keys, .kind = cm_find_architecture(cm_gguf_architectures, name)};
    TRY(cm_sort_tensors(model, error));
    TRY(cm_accept_architecture(model, from->kind, name, error));
    TRY(cm_find_rotations(model, keys, &from->rotations, error));

    TRY(cm_gguf_count(keys, key(from, "block_count"), 0, &layers, error));
    for (size_t i = 0; i < model->tensor_count; i++)
        layers = size_max(layers, layers_implied(model->tensors[i].name));
    return cm_load_layers(model, layers, (model_reader){from, load_layer, load_named_matrix},
                          error);
}
