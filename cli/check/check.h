/* The checks of one rung against the reference. They go through the public interface. */
#pragma once

#include "cli/tool.h"
#include "reference/reference.h"
#include "reference/synthetic.h"

typedef struct {
    engine cpu;
    random_source random;
    bool quick;
    size_t cases, failures;
    size_t tile_products; /* cases in which the AMX kernels ran */
    uint64_t layer_hash;  /* of the quantized layers' outputs */
} checker;

/* Counts a case, and prints what it was if it failed. */
void expect(checker *self, bool passed, const char *format, ...) PRINTF_LIKE(3);

static inline bool coin(checker *self)
{
    return random_below(&self->random, 2);
}

/* At least `rows`, and a count that the format can take. */
size_t rows_for(cpumoe_format format, size_t rows);

/* A descriptor with no data, and such a count of rows. A planar format gets random groups. */
cpumoe_matrix random_layout(checker *self, cpumoe_format format, size_t rows, size_t columns);

void check_products(checker *self, const cpumoe_format_info *format);
void check_quantizer(checker *self);
void check_conversions(checker *self);
void check_layers(checker *self);
