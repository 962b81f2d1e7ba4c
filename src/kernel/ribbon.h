/* Transposing the small blocks of 256 columns as one ribbon of bytes.
 *
 * Taken block by block, a scale costs a load for every row, as many as its 16 bytes of codes do. So
 * we transpose the bytes as they lie, with the widest loads and no regard for the blocks. A field
 * is then shifted out of the two words that it straddles. In Q4_0, with d for the scale:
 *
 *     bytes     d d q q q q q q q q q q q q q q q q d d q q q q q q ...
 *     words    |   0   |   1   |   2   |   3   |   4   |   5   |   6
 *     fields   | d | codes | codes | codes | codes | d | codes | codes
 *
 * The loop over the blocks is unrolled. So every offset is a constant, and the few words that are
 * alive at once stay in registers. */
#pragma once

#include "base/sizes.h"
#include "kernel/scheme.h"

enum { LONGEST_RIBBON_BLOCK = 32, RIBBON_WORDS = 8 * LONGEST_RIBBON_BLOCK / 4 };

/* Ribbons were timed with 512-bit VNNI, where they save up to a sixth. They save nothing on the way
 * to a panel, which `tokens` of 0 stands for. */
INLINE bool takes_ribbons(codec format, size_t tokens)
{
    return format.scheme.ribbons && format.block_bytes <= LONGEST_RIBBON_BLOCK && LANES == 16 &&
           !PAIRED_DOT && tokens;
}

/* Transposes as much more of the ribbon as a block needs. It is `start` bytes into the ribbon, and
 * `rows` is at it. The last load ends with the ribbon, so that nothing past it is read. */
INLINE void extend_ribbon(codec format, row_tile rows, size_t start, words ribbon[RIBBON_WORDS])
{
    const size_t loaded = round_up(start, 32), length = panel_bytes(format);

    rows.at -= start;
    if (loaded >= start + format.block_bytes)
        return;
    if (length - loaded > 16) {
        const size_t from = size_min(loaded, length - 32);
        load_eight_columns(rows, from, ribbon + from / 4);
    } else {
        load_columns(rows, length - 16, ribbon + length / 4 - 4);
    }
}

/* A field of up to four bytes, in the low bytes of each lane. The others may hold anything. */
INLINE words field_of_ribbon(const words ribbon[RIBBON_WORDS], size_t offset, size_t length)
{
    const words *at = ribbon + offset / 4;
    const int skipped = (int)(offset % 4);

    return skipped + length > 4 ? straddle(at[0], at[1], skipped) : at[0] >> 8 * skipped;
}
