/* The product of bf16 weights and inputs rounded to bf16, for rungs with a bf16 dot. */
#include "kernel/float_along.h"
#include "kernel/rungs.h"

static void bf16_product(const product *args)
{
    product_along_rows(args, (along_scheme){load_words, (size_t)2 * LANES, 2, dot_bfloats, false});
}

INSTALLER(bfloats)
{
    table->products[FORMAT_BF16] =
        (product_kernel){bf16_product, {.kind = INPUT_BF16}, LANES, THIS_RUNG, 0};
}
