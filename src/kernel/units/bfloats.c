/* The product of bf16 weights and inputs rounded to bf16, for rungs with a bf16 dot. */
#include "kernel/float_along.h"
#include "kernel/rungs.h"

static void bf16_product(const product *args)
{
    product_along_rows(args, (along_scheme){CPUMOE_F32, 2, VECTOR_BYTES, dot_bfloats});
}

INSTALLER(bfloats)
{
    table->products[FORMAT_BF16] =
        (product_kernel){bf16_product, {.kind = INPUT_BF16}, LANES, THIS_RUNG, 0};
}
