/* What a format's decoder is written against. Each file of decode/ defines two things:
 *
 *     static const scheme NAME_scheme;                  its arithmetic: see scheme.h
 *     INLINE void NAME_decode(row_tile rows, sink *out);
 *
 * The function reads one block from each row of a tile, with the tools of unpack.h, and must read
 * nothing outside that block. It hands over each group with emit_group, and ends a large block with
 * emit_scale or emit_scale_and_minimums: see sink.h. decode/q4_0.h is the shortest example.
 *
 * A transposed format's decoder is different, and transposed_product.h describes it. */
#pragma once

#include "kernel/ribbon.h"
#include "kernel/sink.h"
#include "kernel/unpack.h"

/* A decoder whose scheme has `ribbons` reads its block through these three alone. Each is a load of
 * unpack.h or simd.h, unless the block is in a ribbon. */
INLINE floats block_half(row_tile rows, const sink *out)
{
    return out->ribbon ? half_to_float(field_of_ribbon(out->ribbon, out->ribbon_offset, 2))
                       : load_half_column(rows);
}

INLINE words block_byte(row_tile rows, const sink *out)
{
    return out->ribbon ? field_of_ribbon(out->ribbon, out->ribbon_offset, 1) & 0xff
                       : load_byte_column(rows);
}

INLINE void block_columns(row_tile rows, const sink *out, size_t offset, words columns[4])
{
    if (out->ribbon) {
        UNROLL
        for (size_t i = 0; i < 4; i++)
            columns[i] = field_of_ribbon(out->ribbon, out->ribbon_offset + offset + 4 * i, 4);
    } else {
        load_columns(rows, offset, columns);
    }
}

/* A planar format's decoder calls one of these two for each block. This one gives the block's
 * scales, a byte each, in the low bytes of each lane. */
INLINE words next_scale_bytes(sink *out)
{
    return take_scale_bytes(out->format, out->scales, out->first_place);
}

/* This one sets the group's scale and offset. */
INLINE void next_float_scale(sink *out, weight_group *group)
{
    take_float_scale(out->format, out->scales, out->first_place, group);
}
