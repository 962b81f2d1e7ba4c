/* Each vector operation of src/simd against its definition, written for one element at a time.
 * This file is compiled once for each rung, with that rung's flags. It takes a seed, or uses 1.
 *
 * To add an operation, add a line such as
 *
 *     EXPECT(i32, smaller_ints(a.words, b.words), a.i32[i] < b.i32[i] ? a.i32[i] : b.i32[i]);
 *
 * which says that element i of the result, read as an int32, is the last argument. */
#include "simd/grid.h"

#if LANES == 16
#include "simd/amx_bytes.h"
#endif

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROUNDS = 300 };

/* ---- Inputs ---- */

typedef union {
    words words;
    floats floats;
    float f32[LANES];
    uint32_t u32[LANES];
    int32_t i32[LANES];
    uint16_t u16[2 * LANES];
    int16_t i16[2 * LANES];
    uint8_t u8[VECTOR_BYTES];
    int8_t i8[VECTOR_BYTES];
} vector;

#define PICK(list) (list)[random() % COUNT_OF(list)]

/* Random bits, or the edges of the bytes, or those of the wider integers and the floats. Now and
 * then all elements are alike, which is when sums are largest. */
static vector draw(void)
{
    static const uint8_t byte_edges[] = {0, 1, 0x0f, 0x7f, 0x80, 0x81, 0xff};
    static const uint32_t word_edges[] = {
        0,          1,          0x007fffff, 0x00800000, 0x3f800000, 0x3f800001, 0x7f7fffff,
        0x7f800000, 0x7f800001, 0x7fc00000, 0x7fffffff, 0x80000000, 0xbf800000, 0xff800000,
        0xffffffff, 0x7fff7fff, 0x80008000, 0x7fff8000, 0x7c00fc00, 0x03ff7c01};
    const long kind = random() % 4;
    const bool alike = random() % 4 == 0;
    vector drawn;

    for (size_t i = 0; i < VECTOR_BYTES; i++)
        drawn.u8[i] = kind == 0 ? PICK(byte_edges) : (uint8_t)random();
    for (size_t i = 0; kind == 1 && i < LANES; i++)
        drawn.u32[i] = PICK(word_edges);
    for (size_t i = 1; alike && i < VECTOR_BYTES; i++)
        drawn.u8[i] = drawn.u8[kind == 1 ? i % 4 : 0];
    return drawn;
}

/* These are drawn anew for each round. The rows lie in `memory`, at any alignment. */
static vector a, b, c, eight[8], memory[64];
static words eight_words[8];
static row_tile rows;

static void draw_inputs(void)
{
    a = draw(), b = draw(), c = draw();
    for (size_t i = 0; i < COUNT_OF(eight); i++) {
        eight[i] = draw();
        eight_words[i] = eight[i].words;
    }
    for (size_t i = 0; i < COUNT_OF(memory); i++)
        memory[i] = draw();
    rows.at = (const uint8_t *)memory + random() % 64;
    rows.stride = random() % 200;
}

/* Bytes from -127 to 127, as activations are. */
static vector as_inputs(vector any)
{
    for (size_t i = 0; i < VECTOR_BYTES; i++)
        any.u8[i] += any.i8[i] == -128;
    return any;
}

static vector masked(vector any, uint32_t mask)
{
    for (size_t i = 0; i < LANES; i++)
        any.u32[i] &= mask;
    return any;
}

/* The number in the `size` bytes at `offset` of a row. */
static uint32_t stored(size_t row, size_t offset, size_t size)
{
    uint32_t number = 0;

    memcpy(&number, rows.at + row * rows.stride + offset, size);
    return number;
}

/* ---- Comparing ---- */

static size_t cases, failures;

static void print_vector(const char *name, vector shown)
{
    printf("  %s", name);
    for (size_t i = 0; i < LANES; i++)
        printf(" %08x", shown.u32[i]);
    putchar('\n');
}

/* Among floats, one NaN is as good as another. Inlined, clang would compare in a mask register and
 * shift that by 15, which Bochs 3.0 gets wrong. */
NO_INLINE void compare(const char *operation, vector found, vector wanted, bool are_floats)
{
    enum { MOST_SHOWN = 10 };
    bool same = true;

    for (size_t i = 0; i < LANES; i++)
        same &= found.u32[i] == wanted.u32[i] ||
                (are_floats && isnan(found.f32[i]) && isnan(wanted.f32[i]));
    cases++;
    if (same || failures++ >= MOST_SHOWN)
        return;
    printf("FAILED: %s\n", operation);
    print_vector("found ", found);
    print_vector("wanted", wanted);
}

#define EXPECT(view, operation, definition)                                \
    do {                                                                   \
        vector wanted;                                                     \
        for (size_t i = 0; i < COUNT_OF(wanted.view); i++)                 \
            wanted.view[i] = (__typeof__(wanted.view[0]))(definition);     \
        compare(#operation, (vector){.words = (words)(operation)}, wanted, \
                _Generic(wanted.view[0], float                             \
                         : true, default                                   \
                         : false));                                        \
    } while (0)

/* For operations that write their results to an array, which `call` knows as `out`. The definition
 * is that of element i of out[j]. */
#define EXPECT_ARRAY(view, count, call, definition)          \
    do {                                                     \
        words out[count];                                    \
        call;                                                \
        for (size_t j = 0; j < (count); j++)                 \
            EXPECT(view, ((void)#call, out[j]), definition); \
    } while (0)

/* ---- vector.h ---- */

static void check_basics(void)
{
    const uint32_t pattern = a.u32[0] & 0x83838383;
    vector written[2] = {b, b};

    EXPECT(u32, splat(a.u32[1]), a.u32[1]);
    EXPECT(u8, splat_byte(a.i8[1]), a.u8[1]);
    EXPECT(u32, splat_float(a.f32[1]), a.u32[1]);
    EXPECT(u32, broadcast_word(rows.at), stored(0, 0, 4));
    EXPECT(u8, load_words(rows.at), rows.at[i]);
    EXPECT(u32, load_floats(a.f32), a.u32[i]);
    EXPECT(f32, to_floats(a.words), a.i32[i]);
    EXPECT(u32, magnitude(a.floats), a.u32[i] << 1 >> 1);
    EXPECT(u8, add_bytes(a.words, b.words), a.u8[i] + b.u8[i]);
    EXPECT(u32, choose(a.words < b.words, b.words, c.words),
           a.u32[i] < b.u32[i] ? b.u32[i] : c.u32[i]);
    EXPECT(u32, choose_floats(a.floats < b.floats, b.floats, c.floats),
           a.f32[i] < b.f32[i] ? b.u32[i] : c.u32[i]);
    EXPECT(u8, shuffle_bytes(b.words, within_lane(pattern)),
           a.i8[i % 4] < 0 ? 0 : b.u8[i / 4 * 4 + a.u8[i % 4] % 4]);
    EXPECT(u32, pin(a.words), a.u32[i]);

    store_words((uint8_t *)written + 1, a.words);
    EXPECT(u8, written[0].words, i < 1 ? b.u8[i] : a.u8[i - 1]);
    EXPECT(u8, written[1].words, i < 1 ? a.u8[VECTOR_BYTES - 1] : b.u8[i]);
    store_floats(written[0].f32, c.floats);
    EXPECT(u32, written[0].words, c.u32[i]);
}

/* ---- Moving bytes ---- */

static void check_loads(void)
{
    const size_t offset = random() % 32;

    EXPECT(u8, load_quads(rows.at, rows.stride), stored(i / 16, i % 16, 1));
    EXPECT(u8, broadcast_quad(rows.at), rows.at[i % 16]);
    EXPECT(u32, load_halfwords(rows.at), stored(0, 2 * i, 2));
    EXPECT(u32, load_byte_column(rows), stored(i, 0, 1));
    EXPECT_ARRAY(u8, 2, load_quad_pairs(rows.at, rows.stride, &out[0], &out[1]),
                 stored(i / 16, 16 * j + i % 16, 1));
    EXPECT_ARRAY(u32, 4, load_columns(rows, offset, out), stored(i, offset + 4 * j, 4));
    EXPECT_ARRAY(u32, 8, load_eight_columns(rows, offset, out), stored(i, offset + 4 * j, 4));
}

static void check_shuffles(void)
{
    vector picks = b, written = b;

    for (size_t i = 0; i < VECTOR_BYTES; i++)
        picks.u8[i] &= picks.i8[i] < 0 ? 0xff : 15;
    EXPECT(u8, shuffle_bytes(a.words, picks.words),
           picks.i8[i] < 0 ? 0 : a.u8[i / 16 * 16 + picks.u8[i]]);
    EXPECT(u8, look_up_nibbles(broadcast_quad(a.u8), b.words), a.u8[b.u8[i] % 16]);
    for (int skipped = 1; skipped < 4; skipped++)
        EXPECT(u8, straddle(a.words, b.words, skipped),
               (i % 4 + skipped < 4 ? a : b).u8[i / 4 * 4 + (i + skipped) % 4]);
    EXPECT(u8, pack_bytes(eight_words), eight[i / LANES].u32[i % LANES]);
    EXPECT_ARRAY(u8, 2, interleave_bytes(a.words, b.words, out),
                 (i % 2 ? b : a).u8[i / 16 * 16 + 8 * j + i % 16 / 2]);
    EXPECT_ARRAY(u32, 4, transpose_quads(memcpy(out, eight_words, sizeof out)),
                 eight[i % 4].u32[i / 4 * 4 + j]);
    EXPECT_ARRAY(u8, 2, weave_bytes(a.words, b.words, out),
                 (i % 2 ? b : a).u8[i / 4 * 4 + 2 * j + i % 4 / 2]);
    EXPECT_ARRAY(u8, 2, unweave_bytes(eight_words, &out[0], &out[1]),
                 eight[i % 4 / 2].u8[i / 4 * 4 + i % 2 * 2 + j]);
    for (int first = 0; first < 32; first += 4) {
        EXPECT(u8, add_where(a.words, b.words, first, c.i8[0]),
               a.u8[i] + (b.u32[i / 4] >> (first + i % 4) & 1 ? c.i8[0] : 0));
        EXPECT(u8, add_where(a.words, b.words, first, 1),
               a.u8[i] + (b.u32[i / 4] >> (first + i % 4) & 1));
    }

    store_halfwords(&written, a.words);
    EXPECT(u16, written.words, i < LANES ? a.u32[i] : b.u16[i]);
}

/* ---- Integers ---- */

/* Lane i after a dot. With `is_unsigned` the codes are read from 0 to 255. */
static uint32_t dot_of(vector sums, vector codes, vector inputs, size_t i, bool is_unsigned)
{
    int halves[2] = {0};

    for (size_t k = 4 * i; k < 4 * i + 4; k++)
        halves[k / 2 % 2] += (is_unsigned ? codes.u8[k] : codes.i8[k]) * inputs.i8[k];
    if (!PAIRED_DOT)
        return sums.u32[i] + halves[0] + halves[1];
    return (uint16_t)(sums.u16[2 * i] + halves[0]) | (uint32_t)(sums.u16[2 * i + 1] + halves[1])
                                                         << 16;
}

static int64_t pair_products(size_t i)
{
    return (int64_t)a.i16[2 * i] * b.i16[2 * i] + (int64_t)a.i16[2 * i + 1] * b.i16[2 * i + 1];
}

static int64_t whole_sum(vector sums, size_t i)
{
    return PAIRED_DOT ? sums.i16[2 * i] + sums.i16[2 * i + 1] : sums.i32[i];
}

static void check_integers(void)
{
    const vector codes = masked(b, 0x7f7f7f7f), inputs = as_inputs(c);
    const vector wide_sums = masked(a, PAIRED_DOT ? 0 : ~0U);
    const vector two_vectors[2] = {inputs, as_inputs(eight[0])};
    const int8_t *row = (const int8_t *)two_vectors;

    EXPECT(u32, dot(a.words, codes.words, inputs.words), dot_of(a, codes, inputs, i, true));
    EXPECT(u32, dot_wide(wide_sums.words, b.words, inputs.words),
           dot_of(wide_sums, b, inputs, i, WIDE_BIAS));
    for (size_t word = 0; word < 8; word++) {
        vector repeated;

        for (size_t i = 0; i < VECTOR_BYTES; i++)
            repeated.i8[i] = row[4 * word + i % 4];
        EXPECT(u32, dot_word(a.words, codes.words, hold_word(row, word), word, false),
               dot_of(a, codes, repeated, i, true));
        EXPECT(u32, dot_word(wide_sums.words, b.words, hold_word(row, word), word, true),
               dot_of(wide_sums, b, repeated, i, WIDE_BIAS));
        EXPECT(u32, dot_word_once(a.words, codes.words, row, word, false),
               dot_of(a, codes, repeated, i, true));
        EXPECT(u32, dot_word_once(wide_sums.words, b.words, row, word, true),
               dot_of(wide_sums, b, repeated, i, WIDE_BIAS));
    }
    EXPECT(u32, finish_dot(a.words), whole_sum(a, i));
    for (int index = 0; index < 4; index++) {
        EXPECT(u32, scale_dot(a.words, subscale(b.words, index)),
               whole_sum(a, i) * b.i8[4 * i + index]);
        EXPECT(u32, scale_dot(a.words, unsigned_subscale(codes.words, index)),
               whole_sum(a, i) * codes.i8[4 * i + index]);
    }
    EXPECT(u32, multiply_pairs(a.words, b.words), pair_products(i));
    EXPECT(u32, add_pair_products(c.words, a.words, b.words), c.u32[i] + pair_products(i));
    EXPECT(i32, smaller_ints(a.words, b.words), a.i32[i] < b.i32[i] ? a.i32[i] : b.i32[i]);
}

static void check_minimums(int count)
{
    enum { LARGEST_SUM = 32 * 127 };
    words minimums[4], held[8];
    int16_t sums[16];
    int32_t totals[LANES] = {0};

    for (size_t k = 0; k < (size_t)count; k++) {
        const vector four = masked(eight[k / 4], 0x7f7f7f7f);

        minimums[k / 4] = four.words;
        sums[k] = (int16_t)(memory[k / 8].i16[k % 8] * LARGEST_SUM / INT16_MAX);
        for (size_t i = 0; i < LANES; i++)
            totals[i] += four.u8[4 * i + k % 4] * sums[k];
    }
    hold_minimums(held, minimums, count);
    EXPECT(i32, dot_minimums(held, sums, count), totals[i]);
}

/* ---- Floats ---- */

static float value_of_half(uint32_t half)
{
    const int exponent = (int)(half >> 10 & 31), fraction = (int)(half & 1023);
    const float size = exponent == 31 ? (fraction ? NAN : INFINITY)
                       : exponent     ? ldexpf((float)(1024 + fraction), exponent - 25)
                                      : ldexpf((float)fraction, -24);

    return half & 0x8000 ? -size : size;
}

/* The upper halves of the lanes have random bits, which must not matter. */
static void check_every_half(void)
{
    for (size_t first = 0; first < 65536; first += LANES) {
        vector halves = memory[first / LANES % COUNT_OF(memory)];

        for (size_t i = 0; i < LANES; i++)
            halves.u16[2 * i] = (uint16_t)(first + i);
        EXPECT(f32, half_to_float(halves.words), value_of_half(first + i));
        EXPECT(f32, half_to_float_in_software(halves.words), value_of_half(first + i));
    }
}

static void check_floats(void)
{
    /* Only a fused multiply keeps the last bit of this square. */
    const floats odd = splat_float(1 + 0x1p-12F);
    const bool fused = multiply_add(odd, odd, splat_float(-1))[0] != 0x1p-11F;
    vector numbers = a;
    float largest = -INFINITY;

    EXPECT(f32, load_half_column(rows), value_of_half(stored(i, 0, 2)));
    EXPECT(f32, load_halves(&a), value_of_half(a.u16[i]));
    EXPECT_ARRAY(f32, 2, load_half_quads(rows.at, rows.stride, out),
                 value_of_half(stored(i / 4, 8 * j + i % 4 * 2, 2)));
    EXPECT_ARRAY(u32, 2, load_bfloat_quads(rows.at, rows.stride, out),
                 stored(i / 4, 8 * j + i % 4 * 2, 2) << 16);
    EXPECT(f32, multiply_add(a.floats, b.floats, c.floats),
           fused ? fmaf(a.f32[i], b.f32[i], c.f32[i]) : a.f32[i] * b.f32[i] + c.f32[i]);
    EXPECT(u32, larger(a.floats, b.floats), a.f32[i] > b.f32[i] ? a.u32[i] : b.u32[i]);
    EXPECT(u32, smaller(a.floats, b.floats), a.f32[i] < b.f32[i] ? a.u32[i] : b.u32[i]);
    EXPECT(f32, square_root(a.floats), sqrt((double)a.f32[i]));

    for (size_t i = 0; i < LANES; i++) {
        numbers.f32[i] = isnan(a.f32[i]) ? -INFINITY : a.f32[i];
        largest = numbers.f32[i] > largest ? numbers.f32[i] : largest;
    }
    /* Either zero may be the largest, and adding zero makes them alike. */
    EXPECT(f32, splat_float(largest_lane(numbers.floats) + 0), largest + 0);
}

/* ---- Grids ---- */

/* Every entry is looked up, at each of a lane's four places. */
INLINE void check_grid(const grid *from)
{
    const size_t start = random();

    for (size_t turn = 0; turn < (size_t)from->entries / LANES; turn++) {
        size_t entries[VECTOR_BYTES];
        vector low, high;
        grid_indices indices;

        for (size_t i = 0; i < VECTOR_BYTES; i++) {
            entries[i] = ((turn * LANES + i / 4) * 157 + i % 4 * start) % from->entries;
            low.u8[i] = (uint8_t)entries[i];
            high.u8[i] = (uint8_t)(entries[i] >> 8);
        }
        index_grid(from, &indices, low.words, high.words);
        if (from->width == 8)
            EXPECT_ARRAY(u16, 2, look_up_grid(from, &indices, out),
                         from->packed[entries[i / 2 * 4 + 2 * j + i % 2]]);
        else
            EXPECT_ARRAY(u8, 2, look_up_grid(from, &indices, out),
                         from->packed[entries[i]] >> 8 * j);
#if !PERMUTES_GRIDS
        for (size_t j = 0; from->width == 4 && j < 4; j++)
            EXPECT(u32, load_levels(from, &indices, j), from->levels[entries[4 * i + j]]);
#endif
    }
}

/* ---- What only some rungs have ---- */

static void check_special_operations(void)
{
#if defined(OWN_SQUARE_DOT)
    int32_t square[4] = {0};

    for (size_t k = 0; k < 32; k++)
        square[k / 8] += b.i8[k / 16 * 8 + k % 8] * c.i8[k % 16];
    EXPECT(u32, dot_square(a.words, b.words, c.words), a.u32[i] + square[i]);
    for (size_t half = 0; half < 2; half++)
        EXPECT(u32, join_halves(a.words, b.words, half), (i < 2 ? a : b).u32[2 * half + i % 2]);
    EXPECT(u32, row_square(rows.at), stored(0, i % 2 * 4, 4));
    EXPECT(u32, token_square(rows.at, rows.at + rows.stride), stored(i / 2, 0, 4));
    for (int word = 0; word < 8; word++)
        EXPECT(u32, panel_word(eight_words, word),
               eight[word - word % 2 + i % 2].u32[word % 2 * 2 + i / 2]);
#else
    for (int word = 0; word < 8; word++)
        EXPECT(u32, panel_word(eight_words, word), eight[word].u32[i]);
#endif

#if LANES == 16
    const vector codes = masked(a, 0x7f7f7f7f);

    EXPECT(i16, multiply_bytes(codes.words, b.words),
           codes.u8[2 * i] * b.i8[2 * i] + codes.u8[2 * i + 1] * b.i8[2 * i + 1]);
    EXPECT_ARRAY(u8, 2, split_halfwords(a.words, b.words, &out[1], &out[0]),
                 (i % 2 ? b : a).u16[i / 2] >> 8 * j);
#endif

#if defined(OWN_E4M3_LOAD)
    vector values;

    for (size_t i = 0; i < LANES; i++) {
        const int exponent = a.u8[i] >> 3 & 15, mantissa = a.u8[i] & 7;

        values.f32[i] =
            (a.i8[i] < 0 ? -1.0F : 1.0F) *
            (exponent ? ldexpf((float)(8 + mantissa), exponent - 10) : ldexpf((float)mantissa, -9));
    }
    EXPECT(u32, load_e4m3(&a), values.u32[i]);
#endif

#if defined(OWN_BFLOAT_DOT)
    /* Small integers, whose sums are exact in whichever order a CPU adds them. */
    vector left, right;

    for (size_t i = 0; i < COUNT_OF(left.u16); i++) {
        left.u16[i] = (vector){.f32 = {a.i8[i]}}.u16[1];
        right.u16[i] = (vector){.f32 = {b.i8[i]}}.u16[1];
    }
    EXPECT(f32, dot_bfloats(to_floats(c.words >> 12), left.words, right.words),
           (int)(c.u32[i] >> 12) + a.i8[2 * i] * b.i8[2 * i] + a.i8[2 * i + 1] * b.i8[2 * i + 1]);
    /* Subnormals, times 2^127. */
    EXPECT(f32, dot_bfloats(splat_float(1), a.words & 0x807f807f, splat(0x7f007f00)), 1);
#endif
}

int main(int count, char **arguments)
{
    srandom(count > 1 ? (unsigned)strtoul(arguments[1], NULL, 10) : 1);
    for (size_t round = 0; round < ROUNDS; round++) {
        draw_inputs();
        check_basics();
        check_loads();
        check_shuffles();
        check_integers();
        check_minimums(8);
        check_minimums(16);
        check_floats();
        check_special_operations();
    }
    check_every_half();
    check_grid(&iq1_s_grid);
    check_grid(&iq2_xxs_grid);
    check_grid(&iq2_xs_grid);
    check_grid(&iq2_s_grid);
    check_grid(&iq3_xxs_grid);
    check_grid(&iq3_s_grid);
    printf("%zu of %zu cases failed\n", failures, cases);
    return failures != 0;
}
