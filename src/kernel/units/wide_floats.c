/* The fused products of float weights and binary32 inputs, for a rung of 16 lanes. */
#include "kernel/float_along.h"
#include "kernel/rungs.h"

#define DEFINE_PRODUCT(NAME, name, block_weights, bytes)                                        \
    INLINE words name##_load(const void *at)                                                    \
    {                                                                                           \
        return (words)load_as(at, CPUMOE_##NAME);                                               \
    }                                                                                           \
    static void name##_product(const product *args)                                             \
    {                                                                                           \
        product_along_rows(args,                                                                \
                           (along_scheme){name##_load, LANES, bytes, accumulate_fused, false}); \
    }

FLOAT_FORMATS(DEFINE_PRODUCT)

static void fp8_product(const product *args)
{
    product_along_rows(args, (along_scheme){load_e4m3, LANES, 1, accumulate_fused, true});
}

#define INSTALL_PRODUCT(NAME, name, ...) \
    table->products[FORMAT_##NAME] =     \
        (product_kernel){name##_product, {.kind = INPUT_F32}, LANES, THIS_RUNG, 0};

INSTALLER(wide_floats)
{
    FLOAT_FORMATS(INSTALL_PRODUCT)
    INSTALL_PRODUCT(FP8, fp8, )
    INSTALL_PRODUCT(F8_E4M3, fp8, )
}
