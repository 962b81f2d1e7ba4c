/* A census lists all the products that a model computes for a token, as the calls of the library
 * that a host would make. */
#pragma once

#include "cli/bench/mixes.h"
#include "cli/bench/presets.h"

#include <cpumoe/model.h>

enum { MOST_CALL_MATRICES = 4 };

/* The parts of a token's time. The first three are measured, and the others estimated. */
typedef enum {
    PART_EXPERTS,
    PART_DENSE,
    PART_OUTPUT,
    PART_ATTENTION,
    PART_HOST, /* norms, rotations, copies, and the choice of experts */
    PART_DISK,
    PARTS
} part;

/* Which input a matrix reads. The dense matrices of a layer that read the same one make one
 * call. */
typedef enum { OWN_INPUT, ATTENTION_INPUT, FEED_FORWARD_INPUT, ROUTED_INPUT } call_input;

/* One call: a layer's routed experts, or some dense matrices. */
typedef struct {
    part part;
    size_t layer;
    call_input input;
    bool after_attention;
    size_t count;
    cpumoe_matrix matrices[MOST_CALL_MATRICES]; /* of experts: down, up, and any gate */
    matrix_role roles[MOST_CALL_MATRICES];
    cpumoe_layer experts; /* with no matrices. A dense call has one expert */
} model_call;

typedef struct {
    model_call *calls; /* in the order of their layers */
    size_t count;
    size_t layers;
    double other_bytes;      /* of the file, beyond the calls' matrices and the embedding */
    cpumoe_matrix embedding; /* no rows if it is the output matrix too */

    /* Sums over the layers that attend, for one position of the context. */
    double attention_products; /* multiply-adds */
    double cached_values;      /* keys and values */
    bool has_other_mixing;     /* layers whose attention or recurrence is of an unknown cost */
} census;

census count_model(cpumoe_model *model);
census count_preset(const preset *shape, const mix *formats);

/* The same model in other formats. Its matrices have no data. */
census convert_census(const census *given, const mix *formats);

void free_census(census *self);

/* The bytes and the weights of a dense call's matrices, or of one expert's. */
double call_bytes(const model_call *self);
double call_weights(const model_call *self);

/* Whether a prompt makes this call for its last token alone. Only that token needs logits, so the
 * others skip the output matrix, and what follows attention in the last layer. */
bool is_for_last_token(const census *model, const model_call *self);

typedef struct {
    double bytes;                        /* of the whole model */
    double expert_bytes;                 /* of all its routed experts */
    double token_bytes[PART_OUTPUT + 1]; /* that one token reads */
    double token_operations;             /* for a token within a prompt; a multiply-add is two */
    double token_values;                 /* that the layers' dense matrices give, for one token */
    cpumoe_format main_format;           /* the one with the most weights */
} totals;

totals total_of(const census *self);

/* What one token reads in all. */
double token_bytes(const totals *of);
