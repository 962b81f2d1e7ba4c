/* All the products that a model computes for a token, as the calls that a host would make. */
#pragma once

#include "cli/bench/mixes.h"
#include "cli/bench/presets.h"

#include <cpumoe/model.h>

enum { MOST_STEP_MATRICES = 4 };

/* Where a token's time goes. The first three are timed, and the others worked out. */
typedef enum {
    PART_EXPERTS,
    PART_DENSE,
    PART_OUTPUT,
    PART_ATTENTION,
    PART_HOST, /* norms, rotations, copies, and the choice of experts */
    PART_DISK,
    PARTS
} part;

/* Dense matrices of one layer that have the same input are one call. */
typedef enum { OWN_INPUT, ATTENTION_INPUT, FEED_FORWARD_INPUT, ROUTED_INPUT } step_input;

/* One call: a layer's routed experts, or some dense matrices. */
typedef struct {
    part part;
    size_t layer;
    step_input input;
    bool after_attention;
    size_t count;
    cpumoe_matrix matrices[MOST_STEP_MATRICES]; /* of experts: down, up, and any gate */
    matrix_role roles[MOST_STEP_MATRICES];
    cpumoe_layer experts; /* without matrices. For dense ones, 1 of 1 */
} step;

typedef struct {
    step *steps; /* in the order of their layers */
    size_t count;
    size_t layers;
    double other_bytes;      /* of the file, beyond the steps' matrices and the embedding */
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

/* Of a dense step, or of one of its experts. */
double step_bytes(const step *self);
double step_weights(const step *self);

/* Of a prompt, only the last token needs its logits, and so only it needs the last layer's second
 * half. */
bool is_for_last_token(const census *model, const step *self);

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
