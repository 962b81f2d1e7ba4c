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

/* Copies only the fields that the format uses. */
INLINE void store_group(codec format, weight_group *to, const weight_group *group)
{
    UNROLL
    for (int i = 0; i < 8; i++)
        to->codes[i] = panel_word(group->codes, i);
    UNROLL
    for (int part = 0; part < parts_of_group(format); part++) {
        if (!is_large(format))
            to->scales[part] = group->scales[part];
        else if (format.scheme.scale_every)
            to->subscales[part] = group->subscales[part];
    }
    if (!is_large(format) && format.scheme.offset)
        to->offset = group->offset;
}
