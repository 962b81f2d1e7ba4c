/* MXFP4's product once more, for VBMI. That has quicker look_up_nibbles and straddle, which are
 * much of this format's work for a few tokens. */
#include "kernel/decode/mxfp4.h"
#include "kernel/quantized_product.h"
#include "kernel/rungs.h"

DEFINE_PRODUCT(MXFP4, mxfp4, 32, 17)

INSTALLER(mxfp4)
{
    INSTALL_PRODUCT(MXFP4, mxfp4, 32, 17)
}
