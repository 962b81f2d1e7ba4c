/* The products of the small formats, for one rung. */
#include "kernel/quantized_product.h"
#include "kernel/rungs.h"

#include "decoders.h"

SMALL_FORMATS(DEFINE_PRODUCT)

INSTALLER(small)
{
    SMALL_FORMATS(INSTALL_PRODUCT)
}
