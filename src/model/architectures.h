/* What each architecture's layer computes. A file's keys say only part of that: llama.cpp and
 * transformers decide the rest by the architecture's name, and so do these tables. The tables in
 * docs/models.md are printed from them. */
#pragma once

#include "model/names.h"

/* One of a layer's norms, and where a file keeps it. */
typedef struct {
    size_t field;       /* its offset in cpumoe_layer */
    const char *tensor; /* its weights, as a word list of possible names; NULL for none */
    bool optional;      /* a file without the tensor has no such norm */
    bool post_epsilon;  /* its epsilon is the recipe's post_epsilon */
    bool weight_first, per_expert;
    bool plus_one;       /* the file holds the weights less 1 */
    bool over_root_size; /* the weights are divided by the square root of their count */
} norm_place;

typedef struct {
    /* A word list of names: GGUF's general.architecture, or config.json's model_type. */
    const char *names;

    /* Why cpumoe can't compute its layer, or NULL. */
    const char *refusal;

    /* The arithmetic before any key is read. The default is softmax scores and SwiGLU. */
    cpumoe_layer layer;

    /* A word list of the keys that its own code reads, besides those that every architecture reads.
     * Each is "name" or "name=default". keys.c has their meanings. */
    const char *keys;

    const norm_place *norms; /* NULL, or a list that ends with a `field` of 0 */

    /* If it isn't 0, it multiplies the output of a layer that has a shared expert. */
    float mix;

    /* The experts */
    bool ungated;
    bool silu_only;        /* its code has SiLU in some experts, whatever hidden_act says */
    bool unclamped_shared; /* the shared expert doesn't inherit the routed experts' clamp */
    bool dense_is_shared;  /* the layer's dense MLP serves as its shared expert */
    bool shared_is_routed; /* the router's last rows weigh the shared experts */
    bool text_experts;     /* the file has experts for text, and after them others for images */

    /* The router */
    bool outside_router;       /* it needs more than the layer's input: the caller brings routes */
    bool bias_means_sigmoid;   /* a selection bias implies sigmoid, if no key says otherwise */
    bool softmax_renormalizes; /* softmax scores are renormalised, whatever the keys say */
    bool top_1_keeps_score;    /* a single choice is not renormalised */
    bool bias_is_for_choice;   /* the router's ".bias" is the selection bias */

    /* How a checkpoint stores stacked experts, for when their shapes don't show it: as
     * [columns][rows], and with the rows of gate and up taking turns. */
    bool transposed, interleaved;
} architecture;

/* Each table ends with a row that has no names. */
extern const architecture cm_gguf_architectures[], cm_checkpoint_architectures[];

/* NULL if the table has no such name. */
const architecture *cm_find_architecture(const architecture *table, text name);

/* Sets the model's architecture. If the model has experts, it fails for an architecture that is
 * refused or unknown (`kind` is NULL). A dense model of any name is accepted, so that its matrices
 * can be used. */
cpumoe_status cm_accept_architecture(cpumoe_model *model, const architecture *kind, text name,
                                     cpumoe_error *error);

/* Returns the error for a layer in which no experts were found. */
cpumoe_status cm_report_no_experts(const cpumoe_model *model, size_t index, cpumoe_error *error);
