/* The keys of a GGUF file or of config.json that change a layer's arithmetic. */
#pragma once

#include "model/architectures.h"

/* A layer's recipe is its arithmetic without its weights: what the architecture and the keys say,
 * before any tensor is read. */
typedef struct {
    cpumoe_layer layer;
    float mix;                   /* as in `architecture` */
    float logit_scale;           /* multiplies the router's logits, unless it is 0 */
    float epsilon, post_epsilon; /* of its norms */
    size_t shared_experts;       /* only where the router weighs them */
    bool has_selection_bias;     /* if false, a tensor with such a bias is ignored */
    bool names_scoring;          /* a key gave the scoring */
    bool ungrouped;              /* the keys about expert groups are ignored */
} layer_recipe;

typedef struct {
    text spelled;  /* as JSON would spell it, with any quotes; absent if there is no such key */
    double number; /* NaN if it isn't a number. true is 1; false and null are 0 */
} key_value;

key_value cm_json_key_value(text json_value);

enum { MOST_KNOWN_KEYS = 80 };

/* Lists the names of the keys whose meanings we know. Returns NULL past the last. */
const char *cm_known_key(size_t index);

/* Where the keys of one layer come from. */
typedef struct {
    const char *prefix; /* what a message puts before a key's name */
    bool is_gguf;
    void *source;
    /* Gives the layer's value of a known key. It leaves `value` alone if there is none. */
    cpumoe_status (*find)(void *source, size_t key, key_value *value, cpumoe_error *error);
} key_reader;

/* Starts from the architecture's arithmetic, and applies the keys that its own code reads. Other
 * keys are ignored, as that code ignores them. If one of those would have changed the layer, `log`
 * gets a warning, unless it is NULL. */
cpumoe_status cm_read_recipe(const architecture *kind, const key_reader *keys, const logger *log,
                             layer_recipe *recipe, cpumoe_error *error);
