/* The keys of a GGUF file or of config.json that change a layer's arithmetic. */
#pragma once

#include "model/architectures.h"

/* What the architecture and the keys say of one layer, before any tensor is read. */
typedef struct {
    cpumoe_layer layer;
    float mix;                   /* as in `architecture` */
    float logit_scale;           /* multiplies the router's logits, unless it is 0 */
    float epsilon, post_epsilon; /* of its norms */
    size_t shared_experts;       /* only where the router weighs them */
    bool has_selection_bias;     /* if false, a tensor for it doesn't count */
    bool names_scoring;          /* a key gave the scoring */
    bool ungrouped;              /* the keys about groups don't count */
} layer_recipe;

typedef struct {
    text spelled;  /* as in JSON: with its quotes, or "true". Absent without a `start` */
    double number; /* NaN if it is none. true is 1, and false and null are 0 */
} key_value;

key_value cm_json_key_value(text json_value);

enum { MOST_KNOWN_KEYS = 80 };

/* Lists the keys whose meanings we know. NULL past the last. */
const char *cm_known_key(size_t index);

typedef struct {
    const char *prefix; /* what a message puts before a key's name */
    bool is_gguf;
    void *source;
    /* Gives the layer's value of a known key. It leaves `value` alone if there is none. */
    cpumoe_status (*find)(void *source, size_t key, key_value *value, cpumoe_error *error);
} key_reader;

/* A key counts if the architecture's own code reads it. Where one that doesn't count would change
 * the layer, `log` gets a warning, unless it is NULL. */
cpumoe_status cm_read_recipe(const architecture *kind, const key_reader *keys, const logger *log,
                             layer_recipe *recipe, cpumoe_error *error);
