/* The products of all quantized formats on AMX tiles. */
#include "kernel/amx_product.h"
#include "kernel/rungs.h"

#include "decoders.h"

/* A tile costs the same for 1 token as for 16. Half full is an estimate, not a measurement. */
enum { TOKENS_WORTH_A_TILE = 8 };

QUANTIZED_FORMATS(DEFINE_PRODUCT)

static double tile_peak(size_t rounds)
{
    const size_t turns = rounds / 8;
    const tile_config config = tiles_of_depth(TILE_BYTES);
    tile_config hosts;

    borrow_tiles(&config, &hosts);
    for (size_t round = 0; round < turns; round++) {
        TILE_DOT(tdpbuud, 0, 4, 6);
        TILE_DOT(tdpbuud, 1, 4, 7);
        TILE_DOT(tdpbuud, 2, 5, 6);
        TILE_DOT(tdpbuud, 3, 5, 7);
    }
    return_tiles(&hosts);
    return 8.0 * (double)(turns * TILE_ROWS * TILE_ROWS * TILE_BYTES);
}

#define INSTALL_TILE_PRODUCT(NAME, ...)                                \
    table->few_tokens[FORMAT_##NAME] = table->products[FORMAT_##NAME]; \
    INSTALL_PRODUCT(NAME, __VA_ARGS__)                                 \
    table->products[FORMAT_##NAME].fewest_tokens = TOKENS_WORTH_A_TILE;

INSTALLER(amx_quantized)
{
    QUANTIZED_FORMATS(INSTALL_TILE_PRODUCT)
    table->probe.int8_peak = tile_peak;
}
