/* The job that multiplies each result of a wave by its route's weight, and adds it to its token's
 * sum. The first wave's job clears the sums, and the last one's writes them to the output.
 *
 * Its items are tokens or columns, never experts. So each sum gets its terms from one thread at a
 * time, in ascending order of expert, and its bits don't depend on the threads. */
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
