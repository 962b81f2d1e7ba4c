/* cpumoe_quantize_q8_k: the rung's quantizer of activations, for callers that want it alone. */
#include "base/error.h"
#include "base/float_mode.h"
#include "runtime/context.h"

cpumoe_status cpumoe_quantize_q8_k(const cpumoe_context *context, const float *values, size_t count,
                                   void *blocks, cpumoe_error *error)
{
    if (!context || (count && (!values || !blocks)))
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "%s is NULL",
                    !context  ? "context"
                    : !values ? "values"
                              : "blocks");
    if (count % BLOCK)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "count is %zu; expected a multiple of %d", count,
                    BLOCK);

    const float_mode callers = enter_float_mode();
    context->kernels.quantize.quantize_q8_k(blocks, values, count);
    leave_float_mode(callers);
    return CPUMOE_OK;
}
