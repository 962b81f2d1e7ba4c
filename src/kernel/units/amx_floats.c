/* The products of bf16 and fp16 weights on AMX.
 *
 * Weights load straight from their rows as left operands, and packs of tokens are the right ones.
 * Two of each give four sums, which stay in the registers from the first column to the last:
 *
 *                      pack in 6   pack in 7
 *     16 rows in 4         0           1
 *     16 rows in 5         2           3
 *
 * AMX serves every token count, so that a token's bits don't depend on its batch. */
#include "base/sizes.h"

#include "kernel/rungs.h"
#include "simd/amx.h"
#include "simd/simd.h"

_Static_assert((int)PACK_TOKENS == TMM_ROWS && 2 * FLOAT_PADDING == TMM_BYTES,
               "a pack is as wide as a tmm, and padded to whole ones");

/* The rows, and the tokens, that the four sums cover. */
enum { SIDE = 2 * TMM_ROWS };

typedef struct {
    words rows[TMM_ROWS];
} stored_tmm;

static void transpose_tmm(stored_tmm *to, const stored_tmm *from)
{
    for (size_t i = 0; i < TMM_ROWS; i += 4)
        load_columns((row_tile){(const uint8_t *)from, TMM_BYTES}, 4 * i, &to->rows[i]);
}

/* ---- Packs: the first word of each token's row, then the second of each, and so on ---- */

INLINE size_t padded_bytes(size_t columns)
{
    return 2 * round_up(columns, FLOAT_PADDING);
}

/* Each store is a whole vector. The next one overwrites what a short pack doesn't need of it, and
 * the last ends within the spare line of a row. */
static void pack_bfloats(void *pack, const void *const *rows, size_t tokens, size_t columns)
{
    stored_tmm gathered = {0}, by_word;

    for (size_t offset = 0; offset < padded_bytes(columns); offset += TMM_BYTES) {
        for (size_t t = 0; t < tokens; t++)
            gathered.rows[t] = load_words((const uint8_t *)rows[t] + offset);
        transpose_tmm(&by_word, &gathered);
        for (size_t i = 0; i < TMM_ROWS; i++)
            store_words((uint8_t *)pack + (offset + 4 * i) * tokens, by_word.rows[i]);
    }
}

/* The word after an fp16 row is its scale. */
static void pack_halves(void *pack, const void *const *rows, size_t tokens, size_t columns)
{
    const size_t end = padded_bytes(columns);

    pack_bfloats(pack, rows, tokens, columns);
    for (size_t t = 0; t < tokens; t++)
        memcpy((uint8_t *)pack + end * tokens + 4 * t, (const uint8_t *)rows[t] + end, 4);
}

typedef struct {
    const uint8_t *start;
    size_t tokens;
} token_pack;

/* The one that starts with token `first`. It is empty if there is no such token. */
INLINE token_pack pack_at(const product *args, size_t first)
{
    if (first >= args->tokens)
        return (token_pack){0};
    return (token_pack){args->inputs[first / PACK_TOKENS],
                        size_min(PACK_TOKENS, args->tokens - first)};
}

/* ---- Products ---- */

#define LOAD_PACK(tmm, pack) TMM_LOAD(tmm, (pack).start + offset * (pack).tokens, 4 * (pack).tokens)

#define MULTIPLY(sums, left, right)        \
    if (halves)                            \
        TMM_DOT_HALVES(sums, left, right); \
    else                                   \
        TMM_DOT(tdpbf16ps, sums, left, right)

/* Adds the products of 32 columns to the sums. `weights` is at them, and `offset` is their place
 * in a row. `rows` is 16 or 32. */
INLINE void multiply_columns(row_tile weights, size_t rows, const token_pack packs[2],
                             size_t offset, bool halves)
{
    TMM_LOAD(4, weights.at, weights.stride);
    LOAD_PACK(6, packs[0]);
    MULTIPLY(0, 4, 6);
    if (packs[1].tokens) {
        LOAD_PACK(7, packs[1]);
        MULTIPLY(1, 4, 7);
    }
    if (rows == SIDE) {
        TMM_LOAD(5, weights.at + TMM_ROWS * weights.stride, weights.stride);
        MULTIPLY(2, 5, 6);
        if (packs[1].tokens) {
            MULTIPLY(3, 5, 7);
        }
    }
}

/* Where rows end within a tmm's width, they are copied and padded with zeros. */
NO_INLINE row_tile pad_rows(words padded[SIDE], row_tile weights, size_t rows, size_t length)
{
    for (size_t i = 0; i < rows; i++) {
        padded[i] = splat(0);
        memcpy(&padded[i], weights.at + i * weights.stride, length);
    }
    return (row_tile){(const uint8_t *)padded, TMM_BYTES};
}

/* `sums` has a vector of tokens for each row. */
static void write_outputs(const product *args, size_t row, size_t first, const stored_tmm *sums,
                          bool halves)
{
    const token_pack pack = pack_at(args, first);
    stored_tmm by_token;

    transpose_tmm(&by_token, sums);
    for (size_t t = 0; t < pack.tokens; t++) {
        float scale = 1;

        if (halves)
            memcpy(&scale, pack.start + padded_bytes(args->columns) * pack.tokens + 4 * t, 4);
        store_floats(args->output + (first + t) * args->output_stride + row,
                     (floats)by_token.rows[t] * scale);
    }
}

/* Rows that will be multiplied later. An integer, as they may lie outside any object. */
typedef struct {
    uintptr_t start;
    size_t count;
} later_rows;

/* Up to 32 rows by up to 32 tokens. `later` is brought into the second-level cache meanwhile. */
INLINE void multiply_square(const product *args, size_t row, size_t first, later_rows later,
                            bool halves)
{
    const size_t rows = size_min(SIDE, args->rows - row), stride = args->row_stride;
    const size_t length = 2 * args->columns, whole = length - length % TMM_BYTES;
    const uint8_t *weights = args->weights + row * stride;
    const token_pack packs[2] = {pack_at(args, first), pack_at(args, first + PACK_TOKENS)};
    words padded[SIDE];
    stored_tmm sums[2][2];

    TMM_ZERO(0);
    TMM_ZERO(1);
    TMM_ZERO(2);
    TMM_ZERO(3);
    for (size_t offset = 0; offset < whole; offset += TMM_BYTES) {
        multiply_columns((row_tile){weights + offset, stride}, rows, packs, offset, halves);
        for (size_t i = 0; i < later.count; i += 4) {
            UNROLL
            for (size_t j = i; j < i + 4; j++)
                __builtin_prefetch((const void *)(later.start + j * stride + offset), 0, 2);
        }
    }
    if (whole < length)
        multiply_columns(
            pad_rows(padded, (row_tile){weights + whole, stride}, rows, length - whole), rows,
            packs, whole, halves);
    TMM_STORE(0, &sums[0][0]);
    TMM_STORE(1, &sums[0][1]);
    TMM_STORE(2, &sums[1][0]);
    TMM_STORE(3, &sums[1][1]);
    for (size_t i = 0; i < rows / TMM_ROWS; i++)
        for (size_t j = 0; j < 2 && packs[j].tokens; j++)
            write_outputs(args, row + i * TMM_ROWS, first + j * PACK_TOKENS, &sums[i][j], halves);
}

/* Up to 32 rows from `row` on, or the next product's first. */
INLINE later_rows rows_from(const product *args, size_t row)
{
    const size_t stride = args->row_stride;

    if (row < args->rows)
        return (later_rows){(uintptr_t)(args->weights + row * stride),
                            size_min(SIDE, args->rows - row)};
    return (later_rows){(uintptr_t)args->next,
                        stride ? size_min(SIDE, args->next_bytes / stride) : 0};
}

INLINE void amx_float_product(const product *args, bool halves)
{
    /* One token's pack may be the caller's own row, so the registers are no wider than it. */
    const tmm_config config = tmms_of_shape(TMM_BYTES, size_min(args->tokens, PACK_TOKENS));
    /* The squares of the same rows share the prefetches for the next. */
    const size_t share = round_up(divide_up(SIDE, divide_up(args->tokens, SIDE)), 4);
    tmm_config hosts;

    borrow_tmms(&config, &hosts);
    for (size_t row = 0; row < args->rows; row += SIDE) {
        later_rows later = rows_from(args, row + SIDE);

        for (size_t first = 0; first < args->tokens; first += SIDE) {
            const size_t taken = size_min(share, later.count);

            multiply_square(args, row, first, (later_rows){later.start, taken}, halves);
            later = (later_rows){later.start + taken * args->row_stride, later.count - taken};
        }
    }
    return_tmms(&hosts);
}

static void bf16_product(const product *args)
{
    amx_float_product(args, false);
}

static void f16_product(const product *args)
{
    amx_float_product(args, true);
}

INSTALLER(amx_floats)
{
    table->products[FORMAT_BF16] = (product_kernel){
        bf16_product, {.kind = INPUT_BF16, .packed = true}, TMM_ROWS, THIS_RUNG, 0};
    table->products[FORMAT_F16] =
        (product_kernel){f16_product, {.kind = INPUT_F16, .packed = true}, TMM_ROWS, THIS_RUNG, 0};
    table->pack[INPUT_BF16] = pack_bfloats;
    table->pack[INPUT_F16] = pack_halves;
}
