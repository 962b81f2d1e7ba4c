/* The job that adds a wave's results to their tokens' sums, each times its route's weight. Its
 * items are tokens or columns, and it goes through the experts in ascending order, which fixes the
 * bits. */
#pragma once

#include "layer/plan.h"

typedef struct {
    const cpumoe_context *context;
    size_t workers, tokens, length;
    array results;       /* in the ring */
    array weights;       /* [tokens][slots] */
    array shared_logits; /* [tokens][1], whose sigmoid weights the shared expert */
    const bool *spoiled; /* by token */
    array sums, output;
} summation;

/* `subject` is a summation. Where it has no `weights` or `shared_logits`, the weight is 1. */
job_spec cm_summing_job(void *subject, const wave *finished);
