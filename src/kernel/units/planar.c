/* The products of the quantized planar formats, for one rung. */
#include "kernel/quantized_product.h"
#include "kernel/rungs.h"
#include "kernel/transposed_product.h"

#include "decoders.h"

PLANAR_FORMATS(DEFINE_PRODUCT)
TRANSPOSED_FORMATS(DEFINE_TRANSPOSED_PRODUCT)

INSTALLER(planar)
{
    PLANAR_FORMATS(INSTALL_PRODUCT)
    TRANSPOSED_FORMATS(INSTALL_PRODUCT)
}
