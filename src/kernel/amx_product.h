/* The product of quantized weights and int8 inputs on AMX.
 *
 * One AMX instruction multiplies a left operand, 16 tokens by 64 columns, and a right one, 64
 * columns by 16 rows. Each is in a tmm register, as are the sums. So a pack of tokens is a left
 * operand, and a quarter of a panel is a right one. The sums are exact and the steps are those of
 * every other rung, so the bytes are the same.
 *
 * The steps run on the vector units, and take as long as the multiplies or longer. So the work is
 * cut into rounds, which overlap by quarters, and neither unit waits for the other:
 *
 *     AMX        multiply round 0 | multiply round 1 | multiply round 2 |
 *     vectors                     | steps of round 0 | steps of round 1 | steps of round 2 */
#pragma once

#include "base/sizes.h"
#include "kernel/amx_panel.h"
#include "kernel/panel_pairs.h"
#include "simd/amx.h"

_Static_assert(LANES == TMM_ROWS && (int)PACK_TOKENS == TMM_ROWS && !PAIRED_DOT,
               "the AMX kernels build on AVX-512 VNNI");

/* A pack has the first input_block of each of its tokens, then the second of each, and so on. */
static void pack_blocks(void *pack, const void *const *rows, size_t tokens, size_t columns)
{
    input_block *to = pack;

    for (size_t block = 0; block * BLOCK < columns; block++)
        for (size_t t = 0; t < tokens; t++)
            *to++ = ((const input_block *)rows[t])[block];
}

/* 256 columns of a pack. */
typedef struct {
    const input_block *inputs;
    size_t count;
} pack_columns;

/* From the pack that starts with token `first`. It is empty if there is no such token. */
INLINE pack_columns pack_columns_at(const product *args, size_t first, size_t column)
{
    if (first >= args->tokens)
        return (pack_columns){0};

    const size_t count = size_min(PACK_TOKENS, args->tokens - first);
    return (pack_columns){
        (const input_block *)args->inputs[first / PACK_TOKENS] + column / BLOCK * count, count};
}

#define LOAD_TOKENS(tmm, pack, column) \
    TMM_LOAD(tmm, (pack).inputs->codes + (column), sizeof(input_block))

/* A stored register of sums: a vector of rows for each token. */
typedef struct {
    words of[PACK_TOKENS];
} stored_sums;

/* ---- Large blocks. A round is two packs by two planes, over 256 columns: ----
 *
 *                  plane in 6   plane in 7       The planes are two tiles of rows,
 *     pack in 4        0            1            or the high and low bytes of one.
 *     pack in 5        2            3
 */

/* A round whose sums are still in the registers. */
typedef struct {
    pack_columns packs[2];
    token_totals *totals;
    block_scales scales[2];
} large_round;

INLINE size_t tiles_at_once(folding fold)
{
    return takes_two_bytes(fold) ? 1 : 2;
}

INLINE void step_large_quarter(codec format, folding fold, const large_round *round,
                               stored_sums (*sums)[2], size_t quarter)
{
    const size_t pack = quarter / 2, first = quarter % 2 * (PACK_TOKENS / 2);
    const size_t end = size_min(round->packs[pack].count, first + PACK_TOKENS / 2);
    const input_block *inputs = round->packs[pack].inputs;
    token_totals *totals = round->totals + pack * PACK_TOKENS;

    NO_UNROLL
    for (size_t t = first; t < end; t++) {
        UNROLL
        for (size_t i = 0; i < tiles_at_once(fold); i++)
            totals[t][i] +=
                block_step(format, &round->scales[i],
                           unfold_sum(fold, sums[pack][i].of[t], sums[pack][1].of[t]), &inputs[t]);
    }
}

/* A register is stored and cleared just before its next multiply, so the other three are busy. */
#define MULTIPLY_PLANE(tmm, left, right, is_unsigned) \
    if (column == 0) {                                \
        TMM_STORE(tmm, &sums[(tmm) / 2][(tmm) % 2]);  \
        TMM_ZERO(tmm);                                \
    }                                                 \
    if (is_unsigned)                                  \
        TMM_DOT(tdpbsud, tmm, left, right);           \
    else                                              \
        TMM_DOT(tdpbssd, tmm, left, right)

/* Multiplies `packs`, of which the second may be empty, and finishes the round before. */
INLINE void multiply_large_round(codec format, folding fold, const pack_columns packs[2],
                                 const byte_plane planes[2], const large_round *before,
                                 stored_sums (*sums)[2])
{
    NO_UNROLL
    for (size_t column = 0; column < BLOCK; column += TMM_BYTES) {
        LOAD_TOKENS(4, packs[0], column);
        TMM_LOAD(6, &planes[0].quads[column / 4], TMM_BYTES);
        MULTIPLY_PLANE(0, 4, 6, fold == FOLD_DIGITS);
        TMM_LOAD(7, &planes[1].quads[column / 4], TMM_BYTES);
        MULTIPLY_PLANE(1, 4, 7, takes_two_bytes(fold));
        if (packs[1].count) {
            LOAD_TOKENS(5, packs[1], column);
            MULTIPLY_PLANE(2, 5, 6, fold == FOLD_DIGITS);
            MULTIPLY_PLANE(3, 5, 7, takes_two_bytes(fold));
        } else if (column == 0 && before->packs[1].count) {
            TMM_STORE(2, &sums[1][0]);
            TMM_STORE(3, &sums[1][1]);
        }
        step_large_quarter(format, fold, before, sums, column / TMM_BYTES);
    }
}

INLINE void finish_large_round(codec format, folding fold, const large_round *last,
                               stored_sums (*sums)[2])
{
    TMM_STORE(0, &sums[0][0]);
    TMM_STORE(1, &sums[0][1]);
    if (last->packs[1].count) {
        TMM_STORE(2, &sums[1][0]);
        TMM_STORE(3, &sums[1][1]);
    }
    NO_UNROLL
    for (size_t quarter = 0; quarter < 4; quarter++)
        step_large_quarter(format, fold, last, sums, quarter);
}

INLINE void multiply_large_blocks(const product *args, codec format, decoder decode, folding fold,
                                  size_t pair, prefetcher *ahead, token_totals *totals)
{
    weight_panel panels[2];
    byte_plane planes[2];
    stored_sums sums[2][2];
    large_round before;

    before.packs[0] = before.packs[1] = (pack_columns){0};
    before.totals = totals;
    for (size_t column = 0; column < args->columns; column += BLOCK) {
        for (size_t i = 0; i < tiles_at_once(fold); i = next_of_pair(i)) {
            decode_panel(decode, format, args, pair, i, column, *ahead, panel_bytes(format),
                         &panels[i]);
            fold_panel(format, fold, &panels[i], &planes[i]);
        }
        pass_columns(ahead, format, args, column);
        NO_UNROLL
        for (size_t first = 0; first < args->tokens; first += (size_t)2 * PACK_TOKENS) {
            const pack_columns packs[2] = {pack_columns_at(args, first, column),
                                           pack_columns_at(args, first + PACK_TOKENS, column)};

            multiply_large_round(format, fold, packs, planes, &before, sums);
            before.packs[0] = packs[0];
            before.packs[1] = packs[1];
            before.totals = totals + first;
            for (size_t i = 0; first == 0 && i < tiles_at_once(fold); i++)
                before.scales[i] = panels[i].scales;
        }
    }
    finish_large_round(format, fold, &before, sums);
}

/* ---- Small blocks. Each part has a float step, and so a multiply and a store of its own. ----
 *
 * A round is one pack by two tiles of rows, over four parts, so that a total is loaded and stored
 * once for four steps. Even parts take registers 0, 1 and 4, and odd ones 2, 3 and 5. */

/* A round whose sums are stored. */
typedef struct {
    pack_columns pack;
    size_t place; /* of its first group */
    token_totals *totals;
    stored_sums (*sums)[2];
    floats scales[4][2], offsets[4][2];
} small_round;

INLINE void step_small_tokens(codec format, const small_round *round, size_t first, size_t end)
{
    const size_t per_group = parts_of_group(format);
    weight_group parts[4][2]; /* their scales alone, in registers */

    UNROLL
    for (size_t n = 0; n < 8; n++) {
        parts[n / 2][n % 2].scales[0] = round->scales[n / 2][n % 2];
        if (format.scheme.offset)
            parts[n / 2][n % 2].offset = round->offsets[n / 2][n % 2];
    }
    NO_UNROLL
    for (size_t t = first; t < size_min(end, round->pack.count); t++) {
        floats totals[2] = {round->totals[t][0], round->totals[t][1]};

        UNROLL
        for (size_t n = 0; n < 8; n++)
            totals[n % 2] +=
                group_step(format, &parts[n / 2][n % 2], 0, round->sums[n / 2][n % 2].of[t],
                           &round->pack.inputs[t], round->place + n / 2 / per_group);
        round->totals[t][0] = totals[0];
        round->totals[t][1] = totals[1];
    }
}

/* The float steps stand between a multiply and its store, where they hide its latency. */
#define MULTIPLY_PART(part, first, second, left)                                               \
    LOAD_TOKENS(left, pack, place *GROUP + (part)*depth);                                      \
    TMM_LOAD(6, codes_of_part(format, &panels[0], place, part), TMM_BYTES);                    \
    TMM_ZERO(first);                                                                           \
    TMM_DOT(tdpbssd, first, left, 6);                                                          \
    TMM_LOAD(7, codes_of_part(format, &panels[1], place, part), TMM_BYTES);                    \
    TMM_ZERO(second);                                                                          \
    TMM_DOT(tdpbssd, second, left, 7);                                                         \
    step_small_tokens(format, before, (part)*PACK_TOKENS / 4, ((part) + 1) * PACK_TOKENS / 4); \
    TMM_STORE(first, &sums[part][0]);                                                          \
    TMM_STORE(second, &sums[part][1])

/* `part` counts from the group at `place`. */
INLINE const words *codes_of_part(codec format, const weight_panel *panel, size_t place,
                                  size_t part)
{
    const size_t per_group = parts_of_group(format);
    return panel->groups[place + part / per_group].codes + part % per_group * 4;
}

/* Multiplies `pack`, finishes the round before, and takes its place. */
INLINE void multiply_small_round(codec format, pack_columns pack, const weight_panel panels[2],
                                 size_t place, small_round *before, stored_sums (*sums)[2])
{
    const size_t per_group = parts_of_group(format), depth = GROUP / per_group;

    NO_UNROLL
    for (size_t part = 0; part < 4; part += 2) {
        MULTIPLY_PART(part, 0, 1, 4);
        MULTIPLY_PART(part + 1, 2, 3, 5);
    }
    before->pack = pack;
    before->place = place;
    before->sums = sums;
    UNROLL
    for (size_t n = 0; n < 8; n++) {
        const weight_group *group = &panels[n % 2].groups[place + n / 2 / per_group];

        before->scales[n / 2][n % 2] = group->scales[n / 2 % per_group];
        if (format.scheme.offset)
            before->offsets[n / 2][n % 2] = group->offset;
    }
}

INLINE void multiply_small_blocks(const product *args, codec format, decoder decode, size_t pair,
                                  prefetcher *ahead, token_totals *totals)
{
    weight_panel panels[2];
    stored_sums sums[2][4][2]; /* the rounds take turns */
    small_round before = {0};
    size_t rounds = 0;

    for (size_t column = 0; column < args->columns; column += BLOCK) {
        const size_t groups = groups_from(format, args, column);

        for (size_t i = 0; i < 2; i = next_of_pair(i)) {
            decode_panel(decode, format, args, pair, i, column, *ahead, panel_bytes(format),
                         &panels[i]);
            finish_small_panel(format, &panels[i], groups);
        }
        pass_columns(ahead, format, args, column);
        NO_UNROLL
        for (size_t first = 0; first < args->tokens; first += PACK_TOKENS) {
            NO_UNROLL
            for (size_t place = 0; place < groups; place += 4 / parts_of_group(format)) {
                multiply_small_round(format, pack_columns_at(args, first, column), panels, place,
                                     &before, sums[rounds++ % 2]);
                before.totals = totals + first;
            }
        }
    }
    step_small_tokens(format, &before, 0, PACK_TOKENS);
}

/* ---- The product ---- */

/* Leaves the outputs for order_outputs. */
INLINE void multiply_on_amx(const product *args, codec format, decoder decode, folding fold)
{
    const tmm_config config =
        tmms_of_shape(is_large(format) ? TMM_BYTES : format.scheme.scale_every, LANES);
    const size_t at_once = tiles_at_once(fold);
    prefetcher ahead = start_prefetcher(args, at_once, 0);
    token_totals totals[MOST_PACKED_TOKENS];
    tmm_config hosts;

    borrow_tmms(&config, &hosts);
    /* Where a weight takes two bytes, a "pair" is one tile. */
    for (size_t pair = 0; pair < (at_once == 2 ? pair_count(args) : tile_count(args)); pair++) {
        memset(totals, 0, args->tokens * sizeof totals[0]);
        if (is_large(format))
            multiply_large_blocks(args, format, decode, fold, pair, &ahead, totals);
        else
            multiply_small_blocks(args, format, decode, pair, &ahead, totals);
        for (size_t i = 0; i < at_once; i++) {
            const size_t tile = at_once == 2 ? tile_of_pair(args, pair, i) : pair;

            for (size_t token = 0; token < args->tokens; token++)
                store_floats(tile_output(args, token, tile), totals[token][i]);
        }
    }
    return_tmms(&hosts);
}
