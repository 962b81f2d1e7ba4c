/* The choice of a token's experts, and of their weights, from the router's logits. */
#pragma once

#include "kernel/kernel.h"

/* Checks the layer's fields that say how to choose. */
cpumoe_status cm_check_ranking(const cpumoe_layer *layer, cpumoe_error *error);

size_t cm_ranking_scratch_bytes(const cpumoe_layer *layer);

/* Reads a logit for each expert, and writes `top_k` ids and weights, best first. */
void cm_choose_experts(const row_kernels *kernels, const cpumoe_layer *layer, const float *logits,
                       void *scratch_memory, int32_t *ids, float *weights);
