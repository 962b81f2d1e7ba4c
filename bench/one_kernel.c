/* The product of one row-major format, for `cpumoe-kernels --try`. It builds in seconds, so several
 * versions of a kernel can be timed in turn. CONTRIBUTING.md has the command. */
#if !defined(SKELETON)
#define SKELETON "kernel/quantized_product.h"
#endif

#include "kernel/rungs.h"
#include SKELETON

#include "decoders.h"

/* The compiler drops the products that aren't installed. */
#pragma GCC diagnostic ignored "-Wunused-function"
ROW_MAJOR_FORMATS(DEFINE_PRODUCT)

#define INSTALL_IF_CHOSEN(NAME, ...)           \
    if (FORMAT_##NAME == PASTE(FORMAT_, ONLY)) \
    INSTALL_PRODUCT(NAME, __VA_ARGS__)

void install_one_kernel(kernel_table *table);

void install_one_kernel(kernel_table *table)
{
    ROW_MAJOR_FORMATS(INSTALL_IF_CHOSEN)
}
