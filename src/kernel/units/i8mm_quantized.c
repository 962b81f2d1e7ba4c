/* The products of quantized formats with Arm's int8 matrix multiply. */
#include "kernel/i8mm_product.h"
#include "kernel/rungs.h"

#include "decoders.h"

/* Making couples of rows costs as much as a token or two. This is where bench/arm_model.py has the
 * two rungs cross; it is not a measurement. */
enum { TOKENS_WORTH_SQUARES = 6 };

ROW_MAJOR_FORMATS(DEFINE_PRODUCT)

#define INSTALL_SQUARE_PRODUCT(NAME, ...)                              \
    table->few_tokens[FORMAT_##NAME] = table->products[FORMAT_##NAME]; \
    INSTALL_PRODUCT(NAME, __VA_ARGS__)                                 \
    table->products[FORMAT_##NAME].fewest_tokens = TOKENS_WORTH_SQUARES;

INSTALLER(i8mm_quantized)
{
    ROW_MAJOR_FORMATS(INSTALL_SQUARE_PRODUCT)
}
