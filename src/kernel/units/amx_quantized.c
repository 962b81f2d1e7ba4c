/* The products of quantized formats on AMX. */
#include "kernel/amx_product.h"
#include "kernel/rungs.h"

#include "decoders.h"

/* A multiply costs the same for 1 token as for 16. That it pays from 8 on is an estimate. */
enum { TOKENS_WORTH_AMX = 8 };

INLINE folding folding_of(format_index index, codec format)
{
    if (!is_large(format) || !format.scheme.scale_every || panel_is_folded(format))
        return FOLD_NOTHING;
    switch (index) {
    case FORMAT_Q3_K: return FOLD_NEGATED; /* -4 to 3, times -32 to 31, is -124 to 128 */
    case FORMAT_Q4_K:
    case FORMAT_Q5_K: return FOLD_DIGITS;
    default: return FOLD_HALVES;
    }
}

/* Two functions, so that their stacks don't add up. */
#define DEFINE_PRODUCT(NAME, name, ...)                                                  \
    NO_INLINE void name##_on_amx(const product *args)                                    \
    {                                                                                    \
        const codec format = CODEC(NAME, name, __VA_ARGS__);                             \
        multiply_on_amx(args, format, name##_decode, folding_of(FORMAT_##NAME, format)); \
    }                                                                                    \
    static void name##_product(const product *args)                                      \
    {                                                                                    \
        name##_on_amx(args);                                                             \
        order_outputs(args);                                                             \
    }

ROW_MAJOR_FORMATS(DEFINE_PRODUCT)

#define INSTALL_AMX_PRODUCT(NAME, ...)                                 \
    table->few_tokens[FORMAT_##NAME] = table->products[FORMAT_##NAME]; \
    INSTALL_PRODUCT(NAME, __VA_ARGS__)                                 \
    table->products[FORMAT_##NAME].layout.packed = true;               \
    table->products[FORMAT_##NAME].fewest_tokens = TOKENS_WORTH_AMX;

INSTALLER(amx_quantized)
{
    ROW_MAJOR_FORMATS(INSTALL_AMX_PRODUCT)
    table->pack[INPUT_GROUPS] = table->pack[INPUT_BLOCKS] = pack_blocks;
}
