/* The numerical definition of docs/numerics.md, longhand: one weight and one operation at a time.
 *
 * It shares no code with the library, only the public structs and the grids' entries. It trusts its
 * arguments, needs its matrices' defaults filled in, and exits if memory runs out. */
#pragma once

#include <cpumoe/cpumoe.h>

/* A quantized weight is
 *   scale * subscale * value - minimum_scale * minimum    in formats with blocks of 256
 *   scale * value + offset                                in the other quantized formats
 *   scale * group_scale                                   in FP8 formats
 *   scale                                                 in the other float formats */
typedef struct {
    float scale, minimum_scale, offset, group_scale;
    int value, subscale, minimum;
} reference_weight;

typedef struct {
    cpumoe_format format;
    reference_weight (*decode)(const uint8_t *block, int index); /* NULL for a planar format */
    int step; /* weights in one float step: 16, 32 or 256; 0 for floats */
    bool has_minimum, has_offset, has_group_scale;
    int scale_at; /* in the block. A second fp16 follows for a minimum or an offset */
} reference_format;

const reference_format *reference_format_of(cpumoe_format format);

void reference_decode_row(const cpumoe_matrix *matrix, size_t expert, size_t row,
                          reference_weight *weights);
float reference_weight_value(const reference_format *format, reference_weight weight);

/* One element of an F32, F16, BF16 or E8M0 array. */
float reference_load(const void *array, cpumoe_format format, size_t index);
void reference_store(void *array, cpumoe_format format, size_t index, float value);

/* 292 bytes for each 256 values. */
void reference_quantize_q8_k(const float *values, size_t count, uint8_t *blocks);

/* output [tokens][rows] from input [tokens][columns], with the matrix's scale and bias. */
void reference_product(const cpumoe_matrix *matrix, size_t expert, const float *input,
                       size_t tokens, float factor, float *output);

float reference_exp(float x);
float reference_cap(float x, float cap);
float reference_activation(const cpumoe_layer *layer, float x);
float reference_score(cpumoe_scoring scoring, float logit); /* not for softmax */

/* One token. */
void reference_route(const cpumoe_layer *layer, const float *input, int32_t *ids, float *weights);
void reference_forward(const cpumoe_layer *layer, const float *input, size_t slots,
                       const int32_t *ids, const float *weights, float *output);

/* Compares a token's output: its bytes if all experts are quantized, else to within 2% in norm. */
bool reference_agrees(const float *found, const float *wanted, size_t count, bool quantized);

/* Zeroed, or exits. */
void *reference_allocate(size_t count, size_t each);
