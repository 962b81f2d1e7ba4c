/* A checkpoint's config.json, as far as its MoE layers depend on it. */
#pragma once

#include "model/json.h"
#include "model/keys.h"

typedef struct {
    /* The objects that may hold keys, from the outermost to the innermost. */
    json places[4];
    json values[MOST_KNOWN_KEYS]; /* in the order of cm_known_key */
    json by_layer[MOST_LAYERS];   /* the entries of per_layer_config */
} checkpoint_config;

void cm_read_config(json root, checkpoint_config *config);

/* A key's value, from the innermost place that has it. */
json cm_config_member(const checkpoint_config *config, const char *name);

/* Finds the innermost model_type that we know. If we know none, `name` is the innermost of all, and
 * `kind` is NULL. */
cpumoe_status cm_find_model_type(const checkpoint_config *config, text *name,
                                 const architecture **kind, cpumoe_error *error);

/* Reads a whole number. Leaves `count` alone if the key is absent. */
cpumoe_status cm_config_count(const checkpoint_config *config, const char *name, size_t *count,
                              cpumoe_error *error);

/* Calls cm_read_recipe with the keys of one layer, and checks its counts of experts. */
cpumoe_status cm_config_recipe(const checkpoint_config *config, const architecture *kind,
                               size_t index, const logger *log, layer_recipe *recipe,
                               cpumoe_error *error);
