/* A panel is 256 columns of a tile, decoded. It is written once, and stays in the first-level cache
 * while all tokens pass over it.
 *
 *                  columns 0-31    32-63      ...    224-255
 *     lane 0     +-------------+-----------+-     -+-----------+   +---------------+
 *     lane 1     |  groups[0]  | groups[1] |  ...  | groups[7] |   | a large       |
 *     ...        +-------------+-----------+-     -+-----------+   | block's scales|
 *                                                                  +---------------+ */
#pragma once

#include "kernel/steps.h"

typedef struct {
    weight_group groups[8];
    block_scales scales;
} weight_panel;

/* Whether a panel has its codes times their subscales. A token's dots over the whole block can then
 * add up in one register. That pays with VNNI, where they need no widening on the way. */
INLINE bool panel_is_folded(codec format)
{
    return FUSED_PAIR_SUMS && format.scheme.foldable;
}

/* A lane's subscale in both of its halves, for scale_bytes. */
INLINE halfwords subscale_twice(const weight_group *group, size_t part)
{
    return (halfwords)shuffle_bytes(group->subscales[part], within_lane(0x01000100));
}

/* Multiplies two codes at a time, which is right while neither product leaves its byte. */
INLINE words scale_bytes(words codes, halfwords factor)
{
    return (words)((halfwords)codes * factor);
}

/* Copies only the fields that the format uses. */
INLINE void store_group(codec format, weight_group *to, const weight_group *group)
{
    UNROLL
    for (int i = 0; i < 8; i++)
        to->codes[i] = panel_is_folded(format)
                           ? scale_bytes(group->codes[i],
                                         subscale_twice(group, i * parts_of_group(format) / 8))
                           : panel_word(group->codes, i);
    UNROLL
    for (int part = 0; part < parts_of_group(format); part++) {
        if (!is_large(format))
            to->scales[part] = group->scales[part];
        else if (format.scheme.scale_every && !panel_is_folded(format))
            to->subscales[part] = group->subscales[part];
    }
    if (!is_large(format) && format.scheme.offset)
        to->offset = group->offset;
}
