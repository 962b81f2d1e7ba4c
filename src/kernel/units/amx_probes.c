/* Loops that find the tiles' peaks. */
#include "kernel/rungs.h"
#include "simd/amx.h"

#define FOUR_DOTS(instruction)      \
    TILE_DOT(instruction, 0, 4, 6); \
    TILE_DOT(instruction, 1, 4, 7); \
    TILE_DOT(instruction, 2, 5, 6); \
    TILE_DOT(instruction, 3, 5, 7)

INLINE double tile_peak(size_t rounds, size_t element_bytes)
{
    const size_t turns = rounds / 8, depth = TILE_BYTES / element_bytes;
    const tile_config config = tiles_of_shape(TILE_BYTES, TILE_BYTES / 4);
    tile_config hosts;

    borrow_tiles(&config, &hosts);
    for (size_t turn = 0; turn < turns; turn++) {
        if (element_bytes == 1) {
            FOUR_DOTS(tdpbuud);
        } else {
            FOUR_DOTS(tdpbf16ps);
        }
    }
    return_tiles(&hosts);
    return 2.0 * 4 * (double)(turns * TILE_ROWS * TILE_ROWS * depth);
}

static double int8_peak(size_t rounds)
{
    return tile_peak(rounds, 1);
}

static double bf16_peak(size_t rounds)
{
    return tile_peak(rounds, 2);
}

INSTALLER(amx_probes)
{
    table->probe.int8_peak = int8_peak;
    table->probe.bf16_peak = bf16_peak;
}
