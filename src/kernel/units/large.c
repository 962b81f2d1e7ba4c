/* The products of the large formats, for one rung. */
#include "kernel/quantized_product.h"
#include "kernel/rungs.h"

#include "decoders.h"

LARGE_FORMATS(DEFINE_PRODUCT)

INSTALLER(large)
{
    LARGE_FORMATS(INSTALL_PRODUCT)
}
