/* From a GGUF file's tensors and keys to layer descriptors. */
#include "model/gguf.h"

#include "base/error.h"
#include "base/sizes.h"
#include "format/format.h"
#include "model/architectures.h"

#include <stdio.h>
#include <string.h>

typedef struct {
    cpumoe_model *model;
    gguf_keys keys;
    const architecture *kind;
    size_t index;    /* of the layer */
    char prefix[32]; /* of its tensors */
    char key_name[128];
} gguf_source;

static const tensor *find(const gguf_source *from, const char *name, const char *suffix)
{
    return cm_find_tensor(from->model, "%s%s.%s", from->prefix, name, suffix);
}

static const char *key(gguf_source *from, const char *name)
{
    snprintf(from->key_name, sizeof from->key_name, "%s.%s", from->kind->name, name);
    return from->key_name;
}

static cpumoe_status read_count(gguf_source *from, const char *name, size_t *value,
                                cpumoe_error *error)
{
    return cm_gguf_count(from->keys, key(from, name), from->index, value, error);
}

static cpumoe_status read_float(gguf_source *from, const char *name, float *value,
                                cpumoe_error *error)
{
    double number = *value;

    TRY(cm_gguf_number(from->keys, key(from, name), from->index, &number, error));
    if (!(number >= 0 && number <= 1e30))
        return FAIL(error, CPUMOE_BAD_FILE,
                    "the key %s is %g; expected a finite number, not negative", from->key_name,
                    number);
    *value = (float)number;
    return CPUMOE_OK;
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
        return FAIL(error, CPUMOE_UNSUPPORTED,
                    "%.*s: type %u is not one that cpumoe computes with%s",
                    TEXT_ARGUMENTS(weights->name), weights->type,
                    weights->type > CPUMOE_Q2_0 ? " (a fork's own?)" : "");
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
    return CPUMOE_OK;
}

typedef struct {
    size_t columns, rows, experts;
    size_t first_expert;
    size_t parts, part; /* 2, for the halves of a merged gate and up */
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

    TRY(cm_copy_floats(from->model, find(from, name, "scale"), place.experts, &matrix->scale,
                       error));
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

/* `suffix` is "exps" or "shexp". `place` has the hidden size as its columns, and no rows yet. */
static cpumoe_status load_experts(const gguf_source *from, const char *suffix, matrix_place place,
                                  const cpumoe_matrix **gate, const cpumoe_matrix **up,
                                  const cpumoe_matrix **down, cpumoe_error *error)
{
    char gate_name[32], up_name[32], down_name[32];
    const tensor *weights;

    snprintf(up_name, sizeof up_name, "ffn_gate_up_%s", suffix);
    const bool merged = find(from, up_name, "weight") != NULL;
    snprintf(gate_name, sizeof gate_name, "ffn_%s_%s", merged ? "gate_up" : "gate", suffix);
    snprintf(up_name, sizeof up_name, "ffn_%s_%s", merged ? "gate_up" : "up", suffix);
    snprintf(down_name, sizeof down_name, "ffn_down_%s", suffix);

    TRY(find_weights(from, down_name, &weights, error));
    TRY(load_matrix(
        from, down_name,
        (matrix_place){weights->shape[0], place.columns, place.experts, place.first_expert, 1, 0},
        down, error));
    place.rows = weights->shape[0];
    place.parts = merged ? 2 : 1;
    if (!from->kind->ungated)
        TRY(load_matrix(from, gate_name, place, gate, error));
    place.part = place.parts - 1;
    return load_matrix(from, up_name, place, up, error);
}

static cpumoe_status read_router_keys(gguf_source *from, cpumoe_layer *layer, cpumoe_error *error)
{
    enum { UNSET, SOFTMAX, SIGMOID, SOFTMAX_AFTER_TOP_K, SQRT_SOFTPLUS };
    size_t gating = UNSET, renormalize = 0;

    TRY(read_count(from, "expert_gating_func", &gating, error));
    TRY(read_count(from, "expert_weights_norm", &renormalize, error));
    TRY(read_float(from, "expert_weights_scale", &layer->route_scale, error));
    if (gating > SQRT_SOFTPLUS)
        return FAIL(error, CPUMOE_UNSUPPORTED, "the key %s is %zu; expected 1 to 4",
                    key(from, "expert_gating_func"), gating);

    /* Some files with sigmoid scores lack the key. Softmax never comes with a selection bias. */
    if (gating == UNSET && layer->scoring == CPUMOE_SOFTMAX && layer->selection_bias)
        gating = SIGMOID;
    if (gating != UNSET)
        layer->scoring = gating == SIGMOID         ? CPUMOE_SIGMOID
                         : gating == SQRT_SOFTPLUS ? CPUMOE_SQRT_SOFTPLUS
                                                   : CPUMOE_SOFTMAX;
    layer->renormalize = renormalize || gating == SOFTMAX_AFTER_TOP_K;
    return CPUMOE_OK;
}

static cpumoe_status load_router(gguf_source *from, size_t hidden, cpumoe_layer *layer,
                                 cpumoe_error *error)
{
    size_t experts = layer->experts;

    TRY(read_count(from, "expert_count", &experts, error));
    if (experts != layer->experts)
        return FAIL(error, CPUMOE_BAD_FILE,
                    "the key %s is %zu, but layer %zu has tensors for %zu experts", from->key_name,
                    experts, from->index, layer->experts);
    TRY(read_count(from, "expert_used_count", &layer->top_k, error));
    if (!find(from, "ffn_gate_inp", "weight") || find(from, "ffn_gate_tid2eid", "weight"))
        return CPUMOE_OK;
    if (!layer->top_k || layer->top_k > experts)
        return FAIL(error, CPUMOE_BAD_FILE, "the key %s is missing or %zu; expected 1 to %zu",
                    from->key_name, layer->top_k, experts);

    TRY(load_matrix(from, "ffn_gate_inp", (matrix_place){hidden, experts, 1, 0, 1, 0},
                    &layer->router, error));
    TRY(cm_copy_floats(from->model, find(from, "exp_probs_b", "bias"), experts,
                       &layer->selection_bias, error));
    TRY(read_count(from, "expert_group_count", &layer->groups, error));
    TRY(read_count(from, "expert_group_used_count", &layer->top_groups, error));
    return from->kind->keyed ? read_router_keys(from, layer, error) : CPUMOE_OK;
}

static bool has_any(const gguf_source *from, const char *suffix)
{
    static const char *const roles[] = {"gate", "up", "gate_up", "down"};

    for (size_t i = 0; i < COUNT_OF(roles); i++)
        if (cm_find_tensor(from->model, "%sffn_%s_%s.weight", from->prefix, roles[i], suffix))
            return true;
    return false;
}

static cpumoe_status load_layer(void *source, size_t index, cpumoe_layer *layer,
                                cpumoe_error *error)
{
    gguf_source *from = source;
    const tensor *down;

    from->index = index;
    snprintf(from->prefix, sizeof from->prefix, "blk.%zu.", index);
    if (!has_any(from, "exps"))
        return FAIL(error, CPUMOE_NOT_FOUND,
                    "layer %zu has no experts: it is dense, or not in this file", index);
    if (find(from, "ffn_latent_down", "weight"))
        return FAIL(error, CPUMOE_UNSUPPORTED,
                    "layer %zu has its experts in a latent space, which cpumoe doesn't compute",
                    index);
    TRY(find_weights(from, "ffn_down_exps", &down, error));
    cm_apply_architecture(from->kind, layer);
    layer->experts = down->shape[2];
    TRY(cm_hold_experts(from->model, layer, error));

    const size_t hidden = down->shape[1];
    const matrix_place routed = {
        .columns = hidden, .experts = layer->experts, .first_expert = layer->first_expert};
    const matrix_place single = {hidden, 1, 1, 0, 1, 0};
    TRY(load_experts(from, "exps", routed, &layer->gate, &layer->up, &layer->down, error));
    TRY(read_float(from, "swiglu_clamp_exp", &layer->clamp, error));
    if (has_any(from, "shexp")) {
        TRY(load_experts(from, "shexp", single, &layer->shared_gate, &layer->shared_up,
                         &layer->shared_down, error));
        layer->shared_clamp = layer->clamp;
        TRY(read_float(from, "swiglu_clamp_shexp", &layer->shared_clamp, error));
        if (find(from, "ffn_gate_inp_shexp", "weight"))
            TRY(load_matrix(from, "ffn_gate_inp_shexp", single, &layer->shared_router, error));
    }
    return load_router(from, hidden, layer, error);
}

static cpumoe_status load_named_matrix(void *source, const char *name, const cpumoe_matrix **loaded,
                                       cpumoe_error *error)
{
    gguf_source *from = source;

    from->prefix[0] = '\0';
    const tensor *weights = find(from, name, "weight");
    if (!weights)
        return FAIL(error, CPUMOE_NOT_FOUND, "the model has no tensor %s.weight", name);
    return load_matrix(from, name, (matrix_place){weights->shape[0], weights->shape[1], 1, 0, 1, 0},
                       loaded, error);
}

/* One more than the N of "blk.N.", or 0. */
static size_t layers_implied(text name)
{
    size_t number = 0, i = 4;

    if (name.length < 6 || memcmp(name.start, "blk.", 4) != 0)
        return 0;
    for (; i < size_min(name.length, 14) && name.start[i] >= '0' && name.start[i] <= '9'; i++)
        number = 10 * number + (size_t)(name.start[i] - '0');
    return i > 4 ? number + 1 : 0;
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
    *from = (gguf_source){.model = model, .keys = keys};
    TRY(cm_find_architecture(name, &from->kind, error));
    TRY(cm_sort_tensors(model, error));

    TRY(read_count(from, "block_count", &layers, error));
    for (size_t i = 0; i < model->tensor_count; i++)
        layers = size_max(layers, layers_implied(model->tensors[i].name));
    model->info.architecture = from->kind->name;
    return cm_load_layers(model, layers, (model_reader){from, load_layer, load_named_matrix},
                          error);
}
