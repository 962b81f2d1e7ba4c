/* The products of float weights and binary32 inputs, for one rung: fused for experts and linear
 * layers, and unfused for routers, whose bits must not depend on the rung. */
#include "kernel/float_transposed.h"
#include "kernel/mxfp8_product.h"
#include "kernel/rungs.h"

/* An unfused product needs a register of its own. */
enum { EXACT_PATCH_TOKENS = PATCH_TOKENS - 1 };

INLINE floats accumulate_exact(floats sums, words weights, words inputs)
{
    return sums + (floats)weights * (floats)inputs;
}

DEFINE_PANEL_MULTIPLIER(multiply_fused, accumulate_fused, PATCH_TOKENS)
DEFINE_PANEL_MULTIPLIER(multiply_exact, accumulate_exact, EXACT_PATCH_TOKENS)

#define f32_load load_unchanged
#define f16_load load_half_quads
#define bf16_load load_bfloat_quads

#define DEFINE_PRODUCTS(NAME, name, block_weights, bytes)                                     \
    static void name##_fused(const product *args)                                             \
    {                                                                                         \
        float_product(args, (float_scheme){bytes, 4 / (bytes), name##_load, accumulate_fused, \
                                           multiply_fused, PATCH_TOKENS, DIRECT_TOKENS});     \
    }                                                                                         \
    static void name##_exact(const product *args)                                             \
    {                                                                                         \
        float_product(args, (float_scheme){bytes, 4 / (bytes), name##_load, accumulate_exact, \
                                           multiply_exact, EXACT_PATCH_TOKENS, 1});           \
    }                                                                                         \
    static void name##_transposed(const product *args)                                        \
    {                                                                                         \
        transposed_float_product(args, CPUMOE_##NAME);                                        \
    }

#define INSTALL_PRODUCTS(NAME, name, ...)                                                      \
    if (fuses)                                                                                 \
        table->products[FORMAT_##NAME] =                                                       \
            (product_kernel){name##_fused, layout, LANES, THIS_RUNG, 0};                       \
    table->exact[FORMAT_##NAME] = (product_kernel){name##_exact, layout, LANES, THIS_RUNG, 0}; \
    table->transposed[FORMAT_##NAME] =                                                         \
        (product_kernel){name##_transposed, layout, LANES, THIS_RUNG, 0};

FLOAT_FORMATS(DEFINE_PRODUCTS)

static void fp8_fused(const product *args)
{
    fp8_product(args, (float_scheme){1, 4, load_fp8_quads, accumulate_fused, multiply_fused,
                                     PATCH_TOKENS, FP8_DIRECT_TOKENS});
}

static void fp8_exact(const product *args)
{
    fp8_product(args, (float_scheme){1, 4, load_fp8_quads, accumulate_exact, multiply_exact,
                                     EXACT_PATCH_TOKENS, 1});
}

INSTALLER(floats)
{
    const input_layout layout = {.kind = INPUT_F32};
    const bool fuses = LANES < 16; /* or else wide_floats.c does */

    FLOAT_FORMATS(INSTALL_PRODUCTS)
    if (fuses)
        table->products[FORMAT_FP8] = table->products[FORMAT_F8_E4M3] =
            (product_kernel){fp8_fused, layout, LANES, THIS_RUNG, 0};
    table->products[FORMAT_MXFP8] = (product_kernel){mxfp8_product, layout, LANES, THIS_RUNG, 0};
    table->exact_fp8 = (product_kernel){fp8_exact, layout, LANES, THIS_RUNG, 0};
}
