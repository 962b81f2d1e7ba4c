/* Finds a key's value in config.json. It may stand in a nested object, in a list with a value for
 * each layer, or in per_layer_config. */
#include "model/checkpoint_config.h"

#include "base/error.h"
#include "model/names.h"

/* Copies the values of the known keys in one object. A null is copied too, as it turns some keys
 * off. */
static void collect_values(json object, json values[MOST_KNOWN_KEYS])
{
    for (json key, value; cm_json_next(&object, &key, &value);)
        for (size_t i = 0; cm_known_key(i); i++)
            if (cm_json_is(key, cm_known_key(i)))
                values[i] = value;
}

/* A multimodal model keeps the keys of its text model in an object of their own. */
static json text_model_in(json outer)
{
    static const char *const names[] = {"text_config", "language_config", "llm_config"};
    json found = {0};

    for (size_t i = 0; !found.start && i < COUNT_OF(names); i++)
        found = cm_json_member(outer, names[i]);
    return found;
}

void cm_read_config(json root, checkpoint_config *config)
{
    const json thinker = cm_json_member(root, "thinker_config"); /* Qwen3-Omni's */

    config->places[0] = root;
    config->places[1] = thinker;
    config->places[2] = text_model_in(thinker.start ? thinker : root);
    config->places[3] = cm_json_member(root, "ffn_config"); /* DBRX's */
    for (size_t i = 0; i < COUNT_OF(config->places); i++)
        collect_values(config->places[i], config->values);

    json layers = cm_config_member(config, "per_layer_config");
    for (json key, value; cm_json_next(&layers, &key, &value);) {
        size_t offset = 0, index;

        if (key.start && cm_read_number(cm_json_spelling(key), &offset, &index) &&
            index < MOST_LAYERS)
            config->by_layer[index] = value;
    }
}

json cm_config_member(const checkpoint_config *config, const char *name)
{
    json found = {0};

    for (size_t i = COUNT_OF(config->places); !found.start && i--;)
        found = cm_json_member(config->places[i], name);
    return found;
}

static cpumoe_status refuse(const char *name, json value, const char *expected, cpumoe_error *error)
{
    return FAIL(error, CPUMOE_BAD_FILE, "config.json: %s is %.*s; expected %s", name,
                TEXT_ARGUMENTS(value.start ? value : cm_json_spelling(value)), expected);
}

cpumoe_status cm_find_model_type(const checkpoint_config *config, text *name,
                                 const architecture **kind, cpumoe_error *error)
{
    json innermost = {0};

    for (size_t i = COUNT_OF(config->places); i--;) {
        const json type = cm_json_member(config->places[i], "model_type");

        *name = cm_json_spelling(type);
        *kind = cm_find_architecture(cm_checkpoint_architectures, *name);
        if (*kind)
            return CPUMOE_OK;
        if (!innermost.start && name->length)
            innermost = type;
    }
    *name = cm_json_spelling(innermost);
    return json_begins(innermost, '"') ? CPUMOE_OK
                                       : refuse("model_type", innermost, "a name", error);
}

cpumoe_status cm_config_count(const checkpoint_config *config, const char *name, size_t *count,
                              cpumoe_error *error)
{
    const json value = cm_config_member(config, name);

    return !value.start || cm_json_size(value, count)
               ? CPUMOE_OK
               : refuse(name, value, "a whole number", error);
}

typedef struct {
    json values[MOST_KNOWN_KEYS];
    size_t element; /* the one to take, where a value is a list */
} layer_values;

static cpumoe_status find_key(void *source, size_t key, key_value *value, cpumoe_error *error)
{
    const layer_values *from = source;
    json found = from->values[key];

    if (json_begins(found, '[')) {
        json list = found, none;
        size_t count = 0;

        while (count <= from->element && cm_json_next(&list, &none, &found))
            count++;
        if (!count)
            return CPUMOE_OK;
        if (count <= from->element)
            return FAIL(error, CPUMOE_BAD_FILE,
                        "config.json: %s has %zu values, and none for layer %zu", cm_known_key(key),
                        count, from->element);
    }
    /* DBRX's activation is {"name": "silu"}. */
    if (json_begins(found, '{') && cm_json_member(found, "name").start)
        found = cm_json_member(found, "name");
    if (found.start)
        *value = cm_json_key_value(found);
    return CPUMOE_OK;
}

cpumoe_status cm_config_recipe(const checkpoint_config *config, const architecture *kind,
                               size_t index, const logger *log, layer_recipe *recipe,
                               cpumoe_error *error)
{
    /* A list has a value for each layer. But in a model that also has experts for images, it has
     * one for text and then one for images. */
    layer_values from = {.element = kind->text_experts ? 0 : index};
    const cpumoe_layer *layer = &recipe->layer;

    for (size_t i = 0; i < MOST_KNOWN_KEYS; i++)
        from.values[i] = config->values[i];
    collect_values(config->by_layer[index], from.values);
    TRY(cm_read_recipe(kind, &(key_reader){"config.json: ", false, &from, find_key}, log, recipe,
                       error));
    if (!layer->experts)
        return FAIL(error, CPUMOE_BAD_FILE,
                    "config.json: num_experts, or this family's name for it, is missing or 0, but "
                    "layer %zu has experts",
                    index);
    if (!layer->top_k || layer->top_k > layer->experts + layer->identity_experts)
        return FAIL(error, CPUMOE_BAD_FILE,
                    "config.json: num_experts_per_tok is %zu (or this family's name for it, which "
                    "may be missing); expected 1 to the number of experts",
                    layer->top_k);
    return CPUMOE_OK;
}
