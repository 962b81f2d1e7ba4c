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

/* How a block stores its float scale. */
typedef enum {
    ONE_FP16,
    ONE_E8M0,
    FOUR_E4M3,
    FP16_IN_NIBBLES /* the high nibbles of four 16-bit words */
} block_scale;

typedef struct {
    cpumoe_format format;

    /* A format has one of these two. They give one weight. */
    reference_weight (*from_block)(const uint8_t *block, int index);
    reference_weight (*from_planes)(const cpumoe_matrix *matrix, size_t expert, size_t row,
                                    int column);

    int step; /* the weights in one step of the float sum: 16, 32 or 256. 0 for floats */
    bool has_minimum, has_offset, has_group_scale; /* which terms its weights have */

    /* For synthetic.c, which makes a block from random bytes and then gives it sensible scales. */
    int scale_at; /* the scale's first byte. A minimum's scale or an offset is the next fp16 */
    block_scale scale_is;
    float middle; /* with a minimum or an offset: halfway between the lowest and highest value */
} reference_format;

const reference_format *reference_format_of(cpumoe_format format);

void reference_decode_row(const cpumoe_matrix *matrix, size_t expert, size_t row,
                          reference_weight *weights);
float reference_weight_value(const reference_format *format, reference_weight weight);

/* Read and write one element of an F32, F16, BF16 or E8M0 array. */
float reference_load(const void *array, cpumoe_format format, size_t index);
void reference_store(void *array, cpumoe_format format, size_t index, float value);

/* Writes ggml's Q8_K blocks: 292 bytes for each 256 values. */
void reference_quantize_q8_k(const float *values, size_t count, uint8_t *blocks);

/* Multiplies `input` [tokens][columns] by one expert's matrix, into `output` [tokens][rows]. The
 * results are multiplied by the expert's scale and by `factor`, and then get the bias. */
void reference_product(const cpumoe_matrix *matrix, size_t expert, const float *input,
                       size_t tokens, float factor, float *output);

/* Applies only the scale, the factor and the bias, to one token's sums. */
void reference_scale_and_bias(const cpumoe_matrix *matrix, size_t expert, float factor,
                              float *sums);

float reference_exp(float x);
float reference_cap(float x, float cap);
float reference_activation(const cpumoe_layer *layer, float x);
float reference_score(cpumoe_scoring scoring, float logit); /* not for softmax */

/* Returns a new row with the norm applied to `values`, or with a copy of them if `norm` is off. */
float *reference_normalize(cpumoe_norm norm, size_t expert, const float *values, size_t count);

/* These route one token, and compute the layer for it. */
void reference_route(const cpumoe_layer *layer, const float *input, int32_t *ids, float *weights);
void reference_forward(const cpumoe_layer *layer, const float *input, size_t slots,
                       const int32_t *ids, const float *weights, float *output);

/* Lets reference_forward_with take the products of the experts and projections from elsewhere, such
 * as a kernel. `multiply` does what reference_product does, for one token. */
typedef struct {
    void (*multiply)(void *user, const cpumoe_matrix *matrix, size_t expert, const float *input,
                     float factor, float *output);
    void *user;
} reference_multiplier;

void reference_forward_with(reference_multiplier by, const cpumoe_layer *layer, const float *input,
                            size_t slots, const int32_t *ids, const float *weights, float *output);

/* Returns zeroed memory, or exits with a message. */
void *reference_allocate(size_t count, size_t each);
