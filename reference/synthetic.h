/* Seeded random weights and inputs, the same on every platform: for checks and benchmarks. */
#pragma once

#include "format/planes.h"

typedef struct {
    uint64_t state;
} random_source;

uint64_t random_bits(random_source *source);
size_t random_below(random_source *source, size_t limit);

/* Fills `values` from a bell-shaped distribution with this standard deviation. */
void random_floats(random_source *source, float *values, size_t count, float deviation);

/* A descriptor for experts that follow one another, with its strides filled in and no data. */
cpumoe_matrix dense_matrix(cpumoe_format format, size_t rows, size_t columns);

/* Fills in the strides again, after a change to the layout. */
void make_dense(cpumoe_matrix *matrix);

/* Fills a dense matrix with random codes and subscales. The float scales are chosen so that a
 * product is about as large as its input. */
void random_weights(random_source *source, const cpumoe_matrix *matrix, size_t experts);

/* For a matrix of arbitrary bytes: makes its float scales finite, and near `scale`. */
void tame_scales(random_source *source, const cpumoe_matrix *matrix, float scale);

/* A random permutation of `count` columns for each expert. */
void random_orders(random_source *source, uint32_t *orders, size_t count, size_t experts);

/* A layer with room for its matrices, and the memory that they point to. Must not be moved. */
typedef struct {
    cpumoe_layer layer;
    cpumoe_matrix matrices[10];
    size_t matrix_count;
    void *memory[96];
    size_t memory_count;
} synthetic_layer;

/* Adds a random matrix, with a random bias and scale if `affine` is set. */
cpumoe_matrix *add_matrix(synthetic_layer *to, random_source *source, cpumoe_format format,
                          size_t rows, size_t columns, size_t experts, bool affine);

/* The same, but in the shape and layout of a descriptor that has no data yet. */
cpumoe_matrix *add_matrix_like(synthetic_layer *to, random_source *source, cpumoe_matrix layout,
                               size_t experts, bool affine);

/* These return memory that is freed with the layer: zeroed, or with random floats. */
void *add_memory(synthetic_layer *to, size_t count, size_t each);
float *add_floats(synthetic_layer *to, random_source *source, size_t count, float deviation);

void free_synthetic_layer(synthetic_layer *self);
