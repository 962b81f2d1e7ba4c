/* The product of bf16 weights and inputs rounded to bf16, for rungs with a bf16 dot. */
#include "kernel/float_product.h"
#include "kernel/rungs.h"

DEFINE_PANEL_MULTIPLIER(multiply_bfloats, dot_bfloats, PATCH_TOKENS)

static void bf16_product(const product *args)
{
    float_product(args, (float_scheme){2, 1, load_unchanged, dot_bfloats, multiply_bfloats,
                                       PATCH_TOKENS, DIRECT_TOKENS});
}

INSTALLER(bfloats)
{
    table->products[FORMAT_BF16] =
        (product_kernel){bf16_product, {.kind = INPUT_BF16}, LANES, THIS_RUNG, 0};
}
