/* The products of the grid formats, for one rung. */
#include "kernel/quantized_product.h"
#include "kernel/rungs.h"

#include "decoders.h"

GRID_FORMATS(DEFINE_PRODUCT)

INSTALLER(grid)
{
    GRID_FORMATS(INSTALL_PRODUCT)
}
