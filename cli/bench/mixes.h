/* The names on GGUF files, such as Q4_K_M. Each is a mix of formats, in which the matrices that
 * matter most to accuracy get more bits. */
#pragma once

#include <cpumoe/cpumoe.h>

typedef enum {
    ROLE_OTHER,
    ROLE_DOWN,             /* of an expert or a dense feed-forward layer */
    ROLE_VALUE,            /* attention's value projection */
    ROLE_ATTENTION_OUTPUT, /* the projection after attention */
    ROLE_OUTPUT,           /* the matrix that gives the logits */
    ROLE_ROUTER            /* never quantized */
} matrix_role;

typedef enum { ALL_LAYERS, HALF_OF_LAYERS, EIGHTH_OF_LAYERS } layer_share;

typedef struct {
    const char *name;
    cpumoe_format experts, dense;
    cpumoe_format down, value; /* in `favoured` layers */
    layer_share favoured;
    cpumoe_format attention_output, output;
} mix;

/* The same format for all but the output matrix. */
mix plain_mix(cpumoe_format format);

/* These find a name in any letter case, and exit if there is no such name. Some names, such as
 * Q2_K, are both a format and the mix that a file of that name has. For those, find_mix gives the
 * mix, and find_dtype the format alone. */
cpumoe_format find_format(const char *name);
mix find_mix(const char *name);
mix find_dtype(const char *name);

/* The format of a matrix in layer `index` of `layers`. */
cpumoe_format format_in_mix(const mix *of, matrix_role role, bool routed, size_t index,
                            size_t layers);

/* What llama.cpp's quantizer stores in place of `wanted` if rows aren't whole blocks of it. */
cpumoe_format format_for_rows(cpumoe_format wanted, size_t columns);
