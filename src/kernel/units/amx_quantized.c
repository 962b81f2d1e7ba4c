/* The products of quantized formats on AMX tiles. */
#include "kernel/amx_product.h"
#include "kernel/rungs.h"

#include "decoders.h"

/* A tile costs the same for 1 token as for 16. Half full is an estimate, not a measurement. */
enum { TOKENS_WORTH_A_TILE = 8 };

ROW_MAJOR_FORMATS(DEFINE_PRODUCT)

#define INSTALL_TILE_PRODUCT(NAME, ...)                                \
    table->few_tokens[FORMAT_##NAME] = table->products[FORMAT_##NAME]; \
    INSTALL_PRODUCT(NAME, __VA_ARGS__)                                 \
    table->products[FORMAT_##NAME].fewest_tokens = TOKENS_WORTH_A_TILE;

INSTALLER(amx_quantized)
{
    ROW_MAJOR_FORMATS(INSTALL_TILE_PRODUCT)
}
