/* The Q8_K quantizer, and conversions between float formats. */
#include "cli/check/check.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { RANDOM, SCALED, SPARSE, ZERO, TIED, HUGE_VALUES, SUBNORMAL, HALFWAY, NANS, INFINITE, KINDS };

static float value_of_kind(random_source *random, int kind, size_t index)
{
    const float sign = random_below(random, 2) ? 1 : -1;
    const bool rare = random_below(random, 100) == 0;
    float value;

    random_floats(random, &value, 1, 1);
    switch (kind) {
    case SCALED: return ldexpf(value, (int)(index / 256 * 37 % 240) - 120);
    case SPARSE: return rare ? value : 0;
    case ZERO: return sign * 0;
    case TIED: return rare ? sign * 4 : value;
    case HUGE_VALUES: return rare ? sign * 3e38F : value * 1e37F;
    case SUBNORMAL: return value * 1e-40F;
    case HALFWAY: return sign * (index % 256 == 7 ? 127 : (float)random_below(random, 127) + 0.5F);
    case NANS: return rare ? NAN : value;
    case INFINITE: return rare ? sign * INFINITY : value;
    default: return value;
    }
}

void check_quantizer(checker *self)
{
    enum { LONGEST = 6144, BLOCK_BYTES = 292 };
    static const char *const names[KINDS] = {"random", "scaled",    "sparse",  "zero", "tied",
                                             "+-3e38", "subnormal", "halfway", "NaN",  "infinite"};
    static const size_t lengths[] = {256, 512, 2560, LONGEST};
    static float values[LONGEST];
    static uint8_t found[LONGEST / 256 * BLOCK_BYTES], wanted[sizeof found];

    for (int kind = 0; kind < KINDS; kind++) {
        for (size_t n = 0; n < COUNT_OF(lengths); n++) {
            for (size_t i = 0; i < lengths[n]; i++)
                values[i] = value_of_kind(&self->random, kind, i);
            memset(found, 0xee, sizeof found);
            memset(wanted, 0xee, sizeof wanted);
            reference_quantize_q8_k(values, lengths[n], wanted);
            require(
                cpumoe_quantize_q8_k(self->cpu.context, values, lengths[n], found, &last_error));
            expect(self, memcmp(found, wanted, sizeof found) == 0, "Q8_K of %zu %s values",
                   lengths[n], names[kind]);
        }
    }
}

/* The interface has no call that only converts. But the product of a matrix of zeros is its bias,
 * which is read in one format and written in another. */
static void check_conversion(checker *self, cpumoe_format from, cpumoe_format to,
                             const void *values, size_t count)
{
    const float zero = 0;
    float *zeros = reference_allocate(count, sizeof *zeros);
    uint8_t *found = reference_allocate(2 * count, sizeof(float)),
            *wanted = found + count * sizeof(float);
    const cpumoe_matrix matrix = {.size = sizeof matrix,
                                  .rows = count,
                                  .columns = 1,
                                  .data = zeros,
                                  .bias = values,
                                  .bias_format = from};
    const cpumoe_batch batch = {
        .size = sizeof batch, .tokens = 1, .input = &zero, .output = found, .output_format = to};

    require(cpumoe_linear(self->cpu.workspace, &matrix, &batch, &last_error));
    for (size_t i = 0; i < count; i++)
        reference_store(wanted, to, i, zero + reference_load(values, from, i));
    expect(self, memcmp(found, wanted, count * sizeof(float)) == 0, "converting %s to %s",
           format_name(from), format_name(to));
    free(zeros);
    free(found);
}

void check_conversions(checker *self)
{
    enum { PATTERNS = 65536 };
    static const uint32_t low_bits[] = {0,      1,      0x0fff, 0x1000, 0x1001, 0x3000,
                                        0x7fff, 0x8000, 0x8001, 0xf000, 0xffff};
    const size_t spacing = self->quick ? 7 : 1, count = PATTERNS / spacing;
    uint16_t *halves = reference_allocate(count, sizeof *halves);
    uint32_t *singles = reference_allocate(count, sizeof *singles);

    for (size_t i = 0; i < count; i++) {
        halves[i] = (uint16_t)(i * spacing);
        singles[i] =
            (uint32_t)halves[i] << 16 | low_bits[random_below(&self->random, COUNT_OF(low_bits))];
    }
    check_conversion(self, CPUMOE_F16, CPUMOE_F32, halves, count);
    check_conversion(self, CPUMOE_BF16, CPUMOE_F32, halves, count);
    check_conversion(self, CPUMOE_F32, CPUMOE_F16, singles, count);
    check_conversion(self, CPUMOE_F32, CPUMOE_BF16, singles, count);
    free(halves);
    free(singles);
}
