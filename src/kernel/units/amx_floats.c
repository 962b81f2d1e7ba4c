/* The products of bf16 and fp16 weights on AMX tiles.
 *
 * Weights load straight from their rows as the left operand; it is the few tokens that are
 * transposed. Tiles serve every token count, so that a token's bits don't depend on its batch. */
#include "base/sizes.h"

#include "kernel/rungs.h"
#include "simd/amx.h"
#include "simd/simd.h"

/* A band of rows takes one slice of columns at a time, so that a slice of the tokens is transposed
 * once for many rows. Slices are in bytes, and a step is one tile deep. */
enum {
    BAND_TILES = 8,
    SLICE_STEPS = 8,
    SLICE = SLICE_STEPS * TILE_BYTES,
    TOKEN_TILES = MOST_TOKENS / TILE_ROWS
};
_Static_assert(TOKEN_TILES == 3 && 2 * FLOAT_PADDING == TILE_BYTES, "the code below counts on it");

typedef struct {
    words rows[TILE_ROWS];
} tile;

static void transpose_tile(tile *to, const tile *from)
{
    for (size_t i = 0; i < TILE_ROWS; i += 4)
        load_columns((row_tile){(const uint8_t *)from, TILE_BYTES}, 4 * i, &to->rows[i]);
}

static void pack_tokens(tile (*packed)[TOKEN_TILES], const product *job, size_t offset,
                        size_t steps)
{
    for (size_t first = 0; first < job->tokens; first += TILE_ROWS) {
        tile gathered = {0};
        for (size_t step = 0; step < steps; step++) {
            for (size_t t = 0; t < size_min(TILE_ROWS, job->tokens - first); t++)
                gathered.rows[t] = load_words((const uint8_t *)job->inputs[first + t] + offset +
                                              step * TILE_BYTES);
            transpose_tile(&packed[step][first / TILE_ROWS], &gathered);
        }
    }
}

/* Into tile 4. Rows shorter than a tile's are padded with zeros. */
INLINE void load_weight_tile(row_tile rows, size_t length)
{
    if (length >= TILE_BYTES) {
        TILE_LOAD(4, rows.at, rows.stride);
    } else {
        tile padded = {0};
        for (size_t i = 0; i < TILE_ROWS; i++)
            memcpy(&padded.rows[i], rows.at + i * rows.stride, length);
        TILE_LOAD(4, &padded, TILE_BYTES);
    }
}

#define MULTIPLY_TOKENS(sums, right)                       \
    if (tokens > (size_t)(sums)*TILE_ROWS) {               \
        TILE_LOAD(right, &packed[step][sums], TILE_BYTES); \
        if (halves)                                        \
            TILE_DOT_HALVES(sums, 4, right);               \
        else                                               \
            TILE_DOT(tdpbf16ps, sums, 4, right);           \
    }

/* `later` is where these rows' next slice begins. */
INLINE void multiply_slice(row_tile rows, size_t length, uintptr_t later,
                           tile (*packed)[TOKEN_TILES], size_t tokens, tile *sums, bool halves)
{
    TILE_LOAD(0, &sums[0], TILE_BYTES);
    if (tokens > TILE_ROWS) {
        TILE_LOAD(1, &sums[1], TILE_BYTES);
        TILE_LOAD(2, &sums[2], TILE_BYTES);
    }
    for (size_t step = 0; step * TILE_BYTES < length; step++) {
        for (size_t i = 0; i < TILE_ROWS; i++)
            __builtin_prefetch((const void *)(later + i * rows.stride + step * TILE_BYTES), 0, 2);
        load_weight_tile((row_tile){rows.at + step * TILE_BYTES, rows.stride},
                         length - step * TILE_BYTES);
        MULTIPLY_TOKENS(0, 6)
        MULTIPLY_TOKENS(1, 7)
        MULTIPLY_TOKENS(2, 6)
    }
    TILE_STORE(0, &sums[0]);
    if (tokens > TILE_ROWS) {
        TILE_STORE(1, &sums[1]);
        TILE_STORE(2, &sums[2]);
    }
}

static void store_sums(const product *job, size_t row, const tile *sums, bool halves)
{
    tile by_token;

    for (size_t token = 0; token < job->tokens; token++) {
        float scale = 1;

        if (token % TILE_ROWS == 0)
            transpose_tile(&by_token, &sums[token / TILE_ROWS]);
        if (halves)
            memcpy(&scale,
                   (const uint8_t *)job->inputs[token] + 2 * round_up(job->columns, FLOAT_PADDING),
                   sizeof scale);
        store_floats(job->output + token * job->output_stride + row,
                     (floats)by_token.rows[token % TILE_ROWS] * scale);
    }
}

INLINE void tile_product(const product *job, bool halves)
{
    const tile_config config = tiles_of_depth(TILE_BYTES);
    const size_t length = 2 * job->columns, stride = job->row_stride;
    tile packed[SLICE_STEPS][TOKEN_TILES], sums[BAND_TILES][TOKEN_TILES];
    tile_config hosts;

    borrow_tiles(&config, &hosts);
    for (size_t row = 0, tiles; row < job->rows; row += tiles * TILE_ROWS) {
        const uint8_t *band = job->weights + row * stride;

        tiles = size_min(BAND_TILES, (job->rows - row) / TILE_ROWS);
        const uint8_t *next_band =
            row + tiles * TILE_ROWS < job->rows ? band + tiles * TILE_ROWS * stride : job->next;
        memset(sums, 0, tiles * sizeof sums[0]);
        for (size_t offset = 0; offset < length; offset += SLICE) {
            size_t taken = size_min(SLICE, length - offset);
            uintptr_t later =
                (uintptr_t)(offset + SLICE < length ? band + offset + SLICE : next_band);

            pack_tokens(packed, job, offset, divide_up(taken, TILE_BYTES));
            for (size_t i = 0; i < tiles; i++)
                multiply_slice((row_tile){band + i * TILE_ROWS * stride + offset, stride}, taken,
                               later + i * TILE_ROWS * stride, packed, job->tokens, sums[i],
                               halves);
        }
        for (size_t i = 0; i < tiles; i++)
            store_sums(job, row + i * TILE_ROWS, sums[i], halves);
    }
    return_tiles(&hosts);
}

static void bf16_product(const product *job)
{
    tile_product(job, false);
}

static void f16_product(const product *job)
{
    tile_product(job, true);
}

INSTALLER(amx_floats)
{
    table->products[FORMAT_BF16] =
        (product_kernel){bf16_product, {.kind = INPUT_BF16}, TILE_ROWS, THIS_RUNG, 0};
    table->products[FORMAT_F16] =
        (product_kernel){f16_product, {.kind = INPUT_F16}, TILE_ROWS, THIS_RUNG, 0};
}
