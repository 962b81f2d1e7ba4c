/* The table of the keys that we know, and the making of a recipe from their values. */
#include "model/keys.h"

#include "base/error.h"
#include "model/json.h"
#include "model/names.h"

#include <math.h>
#include <string.h>

typedef enum {
    COUNT,
    FLAG,
    NUMBER,  /* finite, and not negative */
    FACTOR,  /* a NUMBER, but not 0, which cpumoe_layer would take to mean 1 */
    LIMIT,   /* a NUMBER, or infinity for no limit */
    FIXED,   /* only its default is supported */
    GATING,  /* GGUF's number for the scoring */
    SCORING, /* this type and the following have a name as their value: see `choices` */
    ACTIVATION,
    METHOD,
    COMBINATION
} key_type;

/* Which architectures read a key. */
typedef enum {
    OWN,        /* those that list it. In others it may mean something else */
    COMMON,     /* those that list it. In others it would mean the same, so they warn of it */
    EVERYWHERE, /* all of them */
} key_reach;

typedef struct {
    const char *name;
    key_type type;
    size_t field; /* its offset in layer_recipe */
    key_reach reach;
} known_key;

#define FIELD(name) offsetof(layer_recipe, name)

/* GGUF's keys come first, then those of config.json. If two set one field, the later row wins. */
enum { GGUF_KEYS = 12 };
static const known_key known_keys[] = {
    {"expert_used_count", COUNT, FIELD(layer.top_k), EVERYWHERE},
    {"expert_group_count", COUNT, FIELD(layer.groups), EVERYWHERE},
    {"expert_group_used_count", COUNT, FIELD(layer.top_groups), EVERYWHERE},
    {"expert_weights_norm", FLAG, FIELD(layer.renormalize), COMMON},
    {"expert_weights_scale", NUMBER, FIELD(layer.route_scale), COMMON},
    {"expert_gating_func", GATING, 0, COMMON},
    {"swiglu_clamp_exp", NUMBER, FIELD(layer.clamp), EVERYWHERE},
    {"swiglu_clamp_shexp", NUMBER, FIELD(layer.shared_clamp), EVERYWHERE},
    {"activation.situ_beta", NUMBER, FIELD(layer.gate_cap), OWN},
    {"activation.situ_linear_beta", LIMIT, FIELD(layer.up_cap), OWN},
    {"attention.layer_norm_rms_epsilon", NUMBER, FIELD(epsilon), OWN},
    {"post_norm_epsilon", NUMBER, FIELD(post_epsilon), OWN},

    {"num_experts", COUNT, FIELD(layer.experts), EVERYWHERE},
    {"num_local_experts", COUNT, FIELD(layer.experts), EVERYWHERE},
    {"n_routed_experts", COUNT, FIELD(layer.experts), EVERYWHERE},
    {"moe_num_experts", COUNT, FIELD(layer.experts), OWN},
    {"zero_expert_num", COUNT, FIELD(layer.identity_experts), OWN},
    {"n_shared_experts", COUNT, FIELD(shared_experts), OWN},
    {"experts_per_token", COUNT, FIELD(layer.top_k), EVERYWHERE},
    {"num_experts_per_tok", COUNT, FIELD(layer.top_k), EVERYWHERE},
    {"num_experts_per_token", COUNT, FIELD(layer.top_k), OWN},
    {"moe_k", COUNT, FIELD(layer.top_k), OWN},
    {"moe_topk", COUNT, FIELD(layer.top_k), OWN},
    {"moe_top_k", COUNT, FIELD(layer.top_k), OWN},
    {"top_k_experts", COUNT, FIELD(layer.top_k), OWN},

    {"scoring_func", SCORING, 0, COMMON},
    {"score_func", SCORING, 0, COMMON},
    {"score_function", SCORING, 0, COMMON},
    {"expert_selection_fn", SCORING, 0, COMMON},
    {"moe_router_activation", SCORING, 0, COMMON},
    {"moe_router_activation_func", SCORING, 0, COMMON},
    {"norm_topk_prob", FLAG, FIELD(layer.renormalize), COMMON},
    {"moe_renormalize", FLAG, FIELD(layer.renormalize), COMMON},
    {"route_norm", FLAG, FIELD(layer.renormalize), COMMON},
    {"norm_expert_weight", FLAG, FIELD(layer.renormalize), COMMON},
    {"moe_normalize_expert_weights", FLAG, FIELD(layer.renormalize), COMMON},
    {"routed_scaling_factor", FACTOR, FIELD(layer.route_scale), COMMON},
    {"route_scale", FACTOR, FIELD(layer.route_scale), COMMON},
    {"router_scaling_factor", FACTOR, FIELD(layer.route_scale), COMMON},
    {"moe_routed_scaling_factor", FACTOR, FIELD(layer.route_scale), COMMON},
    {"moe_router_scaling_factor", FACTOR, FIELD(layer.route_scale), COMMON},
    {"n_group", COUNT, FIELD(layer.groups), COMMON},
    {"num_expert_group", COUNT, FIELD(layer.groups), COMMON},
    {"topk_group", COUNT, FIELD(layer.top_groups), OWN},
    {"topk_method", METHOD, 0, OWN},
    {"use_expert_bias", FLAG, FIELD(has_selection_bias), OWN},
    {"moe_router_logit_softcapping", LIMIT, FIELD(layer.logit_cap), COMMON},
    {"output_multiplier", FACTOR, FIELD(logit_scale), OWN},
    {"router_jitter_noise", NUMBER, FIELD(layer.sparsemixer_epsilon), OWN},
    {"gate_temp", FIXED, 0, OWN},
    {"moe_norm_min", FIXED, 0, OWN},
    {"moe_router_use_sigmoid", FIXED, 0, OWN},
    {"moe_apply_router_weight_on_input", FIXED, 0, OWN},
    {"shared_expert_sink", FIXED, 0, OWN},

    {"hidden_act", ACTIVATION, 0, EVERYWHERE},
    {"hidden_activation", ACTIVATION, 0, OWN},
    {"mlp_hidden_act", ACTIVATION, 0, OWN},
    {"activation_function", ACTIVATION, 0, OWN},
    {"ffn_act_fn", ACTIVATION, 0, OWN},
    {"swiglu_alpha", FACTOR, FIELD(layer.swiglu_alpha), OWN},
    {"swiglu_limit", LIMIT, FIELD(layer.clamp), COMMON},
    {"swiglu_limits", LIMIT, FIELD(layer.clamp), COMMON},
    {"expert_swiglu_limit_list", LIMIT, FIELD(layer.clamp), COMMON},
    {"swiglu_limits_shared", LIMIT, FIELD(layer.shared_clamp), OWN},
    {"share_expert_swiglu_limit_list", LIMIT, FIELD(layer.shared_clamp), OWN},
    {"mlp_gate_softcap", LIMIT, FIELD(layer.gate_cap), OWN},
    {"mlp_up_softcap", LIMIT, FIELD(layer.up_cap), OWN},
    {"activation_situ_beta", LIMIT, FIELD(layer.gate_cap), OWN},
    {"activation_situ_linear_beta", LIMIT, FIELD(layer.up_cap), OWN},
    {"shared_expert_combination_strategy", COMBINATION, 0, OWN},
    {"rms_norm_eps", FACTOR, FIELD(epsilon), OWN},
    {"post_norm_eps", FACTOR, FIELD(post_epsilon), OWN},
};

_Static_assert(COUNT_OF(known_keys) <= MOST_KNOWN_KEYS, "readers have room for each key");

const char *cm_known_key(size_t index)
{
    return index < COUNT_OF(known_keys) ? known_keys[index].name : NULL;
}

key_value cm_json_key_value(text json_value)
{
    key_value value = {json_value, NAN};

    if (cm_text_is(json_value, "true"))
        value.number = 1;
    else if (cm_text_is(json_value, "false") || cm_text_is(json_value, "null"))
        value.number = 0;
    else if (cm_text_is(json_value, "Infinity"))
        value.number = INFINITY;
    else
        cm_json_number(json_value, &value.number);
    return value;
}

/* ---- One key ---- */

static bool is_null(key_value value)
{
    return cm_text_is(value.spelled, "null");
}

/* This and set_gating return NULL if the value is good, and otherwise what was expected. */
static const char *set_number(const known_key *key, key_value value, layer_recipe *recipe)
{
    const bool is_flag = cm_text_is(value.spelled, "true") || cm_text_is(value.spelled, "false");
    const double number = is_flag && key->type != FLAG ? NAN : value.number;
    void *field = (char *)recipe + key->field;

    if (key->type == FLAG) {
        *(bool *)field = number == 1;
        return number == 0 || number == 1 ? NULL : "true or false";
    }
    if (key->type == COUNT) {
        if (!(number >= 0 && number <= UINT32_MAX) || number != (uint32_t)number)
            return "a whole number";
        *(size_t *)field = (size_t)number;
        return NULL;
    }
    if (key->type == LIMIT && number == INFINITY) {
        *(float *)field = 0;
        return NULL;
    }
    if (!(number >= 0 && number <= 1e30))
        return "a finite number, not negative";
    *(float *)field = (float)number;
    return key->type == FACTOR && (float)number == 0 && !is_null(value) ? "a positive number"
                                                                        : NULL;
}

static const char *set_gating(double number, layer_recipe *recipe)
{
    enum { UNSET, SOFTMAX, SIGMOID, SOFTMAX_AFTER_TOP_K, SQRT_SOFTPLUS };
    cpumoe_layer *layer = &recipe->layer;

    if (number == UNSET)
        return NULL;
    recipe->names_scoring = true;
    layer->scoring = number == SIGMOID         ? CPUMOE_SIGMOID
                     : number == SQRT_SOFTPLUS ? CPUMOE_SQRT_SOFTPLUS
                                               : CPUMOE_SOFTMAX;
    if (number == SOFTMAX_AFTER_TOP_K)
        layer->renormalize = layer->bias_on_logits = true;
    else if (layer->scoring == CPUMOE_SOFTMAX && number != SOFTMAX)
        return "1 to 4";
    return NULL;
}

enum { GREEDY, BY_BEST, BY_BEST_TWO };

/* The values that a key of each type may have, as word lists, and what they mean. */
static const struct {
    key_type type;
    int meaning;
    const char *names;
} choices[] = {
    {SCORING, CPUMOE_SOFTMAX, "softmax"},
    {SCORING, CPUMOE_SIGMOID, "sigmoid"},
    {SCORING, CPUMOE_SQRT_SOFTPLUS, "sqrtsoftplus"},
    {ACTIVATION, CPUMOE_SILU, "silu swish"},
    {ACTIVATION, CPUMOE_GELU, "gelu gelu_python"},
    {ACTIVATION, CPUMOE_GELU_TANH,
     "gelu_accurate gelu_fast gelu_new gelu_python_tanh gelu_pytorch_tanh"},
    {ACTIVATION, CPUMOE_RELU, "relu"},
    {ACTIVATION, CPUMOE_RELU_SQUARED, "relu2"},
    {ACTIVATION, CPUMOE_SITU, "situ"},
    {METHOD, GREEDY, "greedy"},
    {METHOD, BY_BEST, "group_limited_greedy"},
    {METHOD, BY_BEST_TWO, "noaux_tc"},
    {COMBINATION, false, "sum"},
    {COMBINATION, true, "average"},
};

/* False if the name isn't one that we know. */
static bool set_choice(key_type type, text name, layer_recipe *recipe)
{
    size_t i = 0;

    while (i < COUNT_OF(choices) &&
           !(choices[i].type == type && cm_has_word(choices[i].names, name)))
        i++;
    if (i == COUNT_OF(choices))
        return false;

    const int meaning = choices[i].meaning;
    if (type == SCORING) {
        recipe->layer.scoring = (cpumoe_scoring)meaning;
        recipe->names_scoring = true;
    } else if (type == ACTIVATION) {
        recipe->layer.activation = (cpumoe_activation)meaning;
    } else if (type == METHOD) {
        recipe->ungrouped = meaning == GREEDY;
        recipe->layer.group_by_best = meaning == BY_BEST;
    } else {
        recipe->mix = meaning ? 0.5F : 0;
    }
    return true;
}

static cpumoe_status set_key(const key_reader *keys, const known_key *key, key_value value,
                             layer_recipe *recipe, cpumoe_error *error)
{
    if (key->type >= SCORING)
        return is_null(value) || set_choice(key->type, cm_json_spelling(value.spelled), recipe)
                   ? CPUMOE_OK
                   : FAIL(error, CPUMOE_UNSUPPORTED, "%s%s is %.*s, which is not supported",
                          keys->prefix, key->name, TEXT_ARGUMENTS(value.spelled));
    /* A count such as the number of experts has several names. A null under one of them must not
     * undo another. */
    if (key->type == FIXED || (key->reach == EVERYWHERE && is_null(value)))
        return CPUMOE_OK;

    const char *expected =
        key->type == GATING ? set_gating(value.number, recipe) : set_number(key, value, recipe);
    if (expected)
        return FAIL(error, key->type == GATING ? CPUMOE_UNSUPPORTED : CPUMOE_BAD_FILE,
                    "%s%s is %.*s; expected %s", keys->prefix, key->name,
                    TEXT_ARGUMENTS(value.spelled), expected);
    return CPUMOE_OK;
}

/* ---- All keys ---- */

/* Whether the architecture reads the key. If it gives a default, that goes to `usual`. */
static bool is_read(const architecture *kind, const known_key *key, key_value *usual)
{
    text word;

    *usual = (key_value){0};
    for (const char *words = kind->keys; cm_next_word(&words, &word);) {
        const size_t end = cm_offset_of(word, "=");

        if (!cm_text_is((text){word.start, end}, key->name))
            continue;
        if (end < word.length)
            *usual = cm_json_key_value((text){word.start + end + 1, word.length - end - 1});
        return true;
    }

    /* An architecture whose activation isn't SiLU may still have these keys, but its code ignores
     * them. */
    const bool is_about_silu = key->type == ACTIVATION || key->field == FIELD(layer.clamp) ||
                               key->field == FIELD(layer.shared_clamp);
    return key->reach == EVERYWHERE && (!is_about_silu || kind->layer.activation == CPUMOE_SILU);
}

static float scale_of(const cpumoe_layer *layer)
{
    return layer->route_scale != 0 ? layer->route_scale : 1;
}

static bool differ(const cpumoe_layer *a, const cpumoe_layer *b)
{
    return a->scoring != b->scoring || a->renormalize != b->renormalize ||
           scale_of(a) != scale_of(b) || (a->groups > 1) != (b->groups > 1) ||
           a->clamp != b->clamp || a->logit_cap != b->logit_cap;
}

/* Looks at a key that the architecture doesn't read. llama.cpp and transformers ignore it, and so
 * do we. But whoever wrote it may have expected an effect, so there is a warning if it would have
 * had one. A config.json that names another scoring is refused: that is a different router. */
static cpumoe_status check_ignored_key(const key_reader *keys, const known_key *key,
                                       key_value value, const layer_recipe *recipe,
                                       const logger *log, cpumoe_error *error)
{
    layer_recipe changed = *recipe;

    /* llama.cpp's own writer gives a zero for each key that it never set. */
    if (is_null(value) || (keys->is_gguf && value.number == 0))
        return CPUMOE_OK;
    if (set_key(keys, key, value, &changed, NULL) == CPUMOE_OK &&
        !differ(&changed.layer, &recipe->layer))
        return CPUMOE_OK;
    if (key->type == SCORING)
        return FAIL(error, CPUMOE_UNSUPPORTED,
                    "%s%s is %.*s, but this architecture has another scoring, and no such key",
                    keys->prefix, key->name, TEXT_ARGUMENTS(value.spelled));
    if (log)
        cm_log(log, CPUMOE_LOG_WARNING,
               "%s%s is %.*s, but it has no effect in this architecture, here or in %s",
               keys->prefix, key->name, TEXT_ARGUMENTS(value.spelled),
               keys->is_gguf ? "llama.cpp" : "transformers");
    return CPUMOE_OK;
}

/* Applies the architecture's rules that depend on the keys' values. */
static cpumoe_status apply_rules(const architecture *kind, const key_reader *keys,
                                 layer_recipe *recipe, cpumoe_error *error)
{
    cpumoe_layer *layer = &recipe->layer;

    if (kind->silu_only && layer->activation != CPUMOE_SILU)
        return FAIL(error, CPUMOE_UNSUPPORTED,
                    "%shidden_act must be silu, which this architecture's routed experts use",
                    keys->prefix);
    if (layer->shared_clamp < 0)
        layer->shared_clamp = kind->unclamped_shared ? 0 : layer->clamp;
    if (recipe->ungrouped)
        layer->groups = layer->top_groups = 0;
    if (kind->softmax_renormalizes && layer->scoring == CPUMOE_SOFTMAX)
        layer->renormalize = true;
    if (kind->top_1_keeps_score && layer->top_k == 1)
        layer->renormalize = false;
    return CPUMOE_OK;
}

cpumoe_status cm_read_recipe(const architecture *kind, const key_reader *keys, const logger *log,
                             layer_recipe *recipe, cpumoe_error *error)
{
    const size_t first = keys->is_gguf ? 0 : GGUF_KEYS;
    const size_t end = keys->is_gguf ? GGUF_KEYS : COUNT_OF(known_keys);
    key_value usual;

    *recipe = (layer_recipe){.layer = kind->layer, .mix = kind->mix, .has_selection_bias = true};
    recipe->layer.size = sizeof recipe->layer;
    recipe->layer.shared_clamp = -1; /* until a key gives one */
    /* First the architecture's defaults, then the file's values, and last the keys that it
     * ignores. */
    for (size_t i = first; i < end; i++)
        if (is_read(kind, &known_keys[i], &usual) && usual.spelled.start)
            TRY(set_key(keys, &known_keys[i], usual, recipe, error));

    for (size_t i = first; i < end; i++) {
        key_value value = {0};

        if (is_read(kind, &known_keys[i], &usual))
            TRY(keys->find(keys->source, i, &value, error));
        if (!value.spelled.start)
            continue;
        if (known_keys[i].type == FIXED && (float)value.number != (float)usual.number)
            return FAIL(error, CPUMOE_UNSUPPORTED, "%s%s is %.*s; only %.*s is supported",
                        keys->prefix, known_keys[i].name, TEXT_ARGUMENTS(value.spelled),
                        TEXT_ARGUMENTS(usual.spelled));
        TRY(set_key(keys, &known_keys[i], value, recipe, error));
    }
    TRY(apply_rules(kind, keys, recipe, error));

    for (size_t i = first; i < end; i++) {
        key_value value = {0};

        if (known_keys[i].reach == COMMON && !is_read(kind, &known_keys[i], &usual) &&
            keys->find(keys->source, i, &value, NULL) == CPUMOE_OK && value.spelled.start)
            TRY(check_ignored_key(keys, &known_keys[i], value, recipe, log, error));
    }
    return CPUMOE_OK;
}
