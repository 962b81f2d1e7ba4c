/* Loops that find this machine's limits, for one rung. */

#include "kernel/rungs.h"
#include "simd/simd.h"

/* Enough independent chains to cover latency on every port, within 16 registers. */
enum { CHAINS = 12 };

INLINE void keep(words value)
{
    volatile words kept = value;
    (void)kept;
}

INLINE void read_streams(const uint8_t *memory, size_t length, size_t streams, size_t distance)
{
    const size_t each = length / streams;
    words seen = {0};

    for (size_t offset = 0; offset < each; offset += CACHE_LINE) {
        UNROLL
        for (size_t stream = 0; stream < streams; stream++) {
            const uint8_t *line = memory + stream * each + offset;
            if (distance)
                __builtin_prefetch((const void *)((uintptr_t)line + distance));
            UNROLL
            for (size_t i = 0; i < CACHE_LINE; i += VECTOR_BYTES)
                seen |= load_words(line + i);
        }
    }
    keep(seen);
}

static void read_memory(const uint8_t *memory, size_t length, int style)
{
    if (style == 0)
        read_streams(memory, length, 1, 2048);
    else if (style == 1)
        read_streams(memory, length, 4, 0);
    else if (style == 2)
        read_streams(memory, length, 4, 1024);
    else
        read_streams(memory, length, 8, 512);
}

/* Returns the operations done, if a lane does `products` multiply-adds in each `operation`. */
INLINE double run_chains(size_t rounds, words (*operation)(words, words, words), int products)
{
    words chains[CHAINS], a = pin(splat(0)), b = pin(splat(1));

    b = pin(b & a); /* zeros that the compiler can't know: never subnormal, never overflowing */
    UNROLL
    for (int i = 0; i < CHAINS; i++)
        chains[i] = pin(splat((127U + i) << 23));
    for (size_t round = 0; round < rounds; round++) {
        UNROLL
        for (int i = 0; i < CHAINS; i++) {
            a = pin(a); /* or the product is worked out once */
            chains[i] = operation(chains[i], a, b);
        }
    }
    UNROLL
    for (int i = 0; i < CHAINS; i++)
        keep(chains[i]);
    return 2.0 * products * LANES * CHAINS * (double)rounds;
}

INLINE words f32_operation(words sums, words a, words b)
{
    return (words)multiply_add((floats)a, (floats)b, (floats)sums);
}

static double int8_peak(size_t rounds)
{
#if defined(OWN_SQUARE_DOT)
    return run_chains(rounds, dot_square, 8);
#else
    return run_chains(rounds, dot, 4);
#endif
}

static double f32_peak(size_t rounds)
{
    return run_chains(rounds, f32_operation, 1);
}

#if defined(OWN_BFLOAT_DOT)
INLINE words bf16_operation(words sums, words a, words b)
{
    return (words)dot_bfloats((floats)sums, a, b);
}

static double bf16_peak(size_t rounds)
{
    return run_chains(rounds, bf16_operation, 2);
}
#else
#define bf16_peak f32_peak
#endif

INSTALLER(probes)
{
    table->probe = (probes){read_memory, int8_peak, f32_peak, bf16_peak};
}
