/* What each architecture's layer computes. A file's keys don't say all of that: llama.cpp and
 * transformers decide it by name. docs/models.md is printed from these tables. */
#pragma once

#include "model/names.h"

/* One of a layer's norms, and where a file keeps it. */
typedef struct {
    size_t field;       /* its offset in cpumoe_layer */
    const char *tensor; /* of its weights, within the layer or its block. NULL if it has none */
    bool optional;      /* a file without the tensor has no such norm */
    bool post_epsilon;  /* it takes the recipe's post_epsilon */
    bool weight_first, per_expert;
    bool plus_one;       /* the file holds the weights less 1 */
    bool over_root_size; /* the weights are to be divided by the root of their count */
} norm_place;

typedef struct {
    /* GGUF's general.architecture, or config.json's model_type, with spaces between them. */
    const char *names;

    /* Why cpumoe can't compute its layer, or NULL. */
    const char *refusal;

    /* The arithmetic before any key is read. The default is softmax scores and SwiGLU. */
    cpumoe_layer layer;

    /* The keys that its own code reads, beyond those that all read: "name" or "name=default", with
     * spaces between them. keys.c has their meanings. */
    const char *keys;

    const norm_place *norms; /* up to one whose field is 0 */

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
    bool bias_means_sigmoid;   /* where no key names the scoring */
    bool softmax_renormalizes; /* whatever the keys say */
    bool top_1_keeps_score;    /* a single choice is not renormalised */
    bool bias_is_for_choice;   /* its ".bias" is the selection bias */

    /* How a checkpoint stacks its experts, where their shapes can't tell. */
    bool transposed, interleaved;
} architecture;

/* Each ends with a row that has no names. */
extern const architecture cm_gguf_architectures[], cm_checkpoint_architectures[];

/* NULL if the table has no such name. */
const architecture *cm_find_architecture(const architecture *table, text name);

/* If the model has experts, this fails for a `kind` that is refused, and for NULL, which stands for
 * an unknown one. A dense model of any name opens, for the sake of its matrices. */
cpumoe_status cm_accept_architecture(cpumoe_model *model, const architecture *kind, text name,
                                     cpumoe_error *error);

/* The error for a layer in which a reader found no experts. */
cpumoe_status cm_report_no_experts(const cpumoe_model *model, size_t index, cpumoe_error *error);
