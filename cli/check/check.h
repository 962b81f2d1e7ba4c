/* The checks of one rung against the reference. They go through the public interface. */
#pragma once

#include "cli/check/bound.h"
#include "cli/tool.h"
#include "reference/reference.h"
#include "reference/synthetic.h"

#include <string.h>

typedef struct {
    engine cpu, one_thread; /* the same rung, with the threads asked for and with one */
    random_source random;
    bool quick;
    size_t cases, failures;
    size_t amx_products; /* cases in which the AMX kernels ran */
    uint64_t layer_hash; /* of every output that must be the same on all CPUs */
} checker;

/* Counts a case, and prints what it was if it failed. */
void expect(checker *self, bool passed, const char *format, ...) PRINTF_LIKE(3);

/* Of `count` floats. */
static inline bool same_bytes(const void *a, const void *b, size_t count)
{
    return memcmp(a, b, count * sizeof(float)) == 0;
}

void add_to_hash(checker *self, const float *values, size_t count);

/* The token counts that checks go through: 1 to 9, 11, 13, 19 and 35.
 *
 * A kernel has code for each count up to 4 or 5. Beyond that it takes 2, 4 or 6 tokens at a time,
 * and the counts up to 13 leave every remainder. AMX takes two packs of 16 at a time: 19 tokens end
 * in a short second pack, and 35 in a short first one. */
enum { MANY_TOKENS = 35 };

static inline size_t next_count(size_t count)
{
    return count < 9 ? count + 1 : count < 13 ? count + 2 : count == 13 ? 19 : count + 16;
}

static inline bool coin(checker *self)
{
    return random_below(&self->random, 2);
}

/* The fewest rows that the format can take, from `rows` on. */
size_t rows_for(cpumoe_format format, size_t rows);

/* A descriptor with no data, and such a count of rows. A planar format gets random scale groups. */
cpumoe_matrix random_layout(checker *self, cpumoe_format format, size_t rows, size_t columns);

void check_products(checker *self, const cpumoe_format_info *format);
void check_quantizer(checker *self);
void check_conversions(checker *self);
void check_special_values(checker *self);
void check_layers(checker *self);
