/* Conversions, activations and router scores, for one rung. */
#include "kernel/convert.h"
#include "kernel/functions.h"
#include "kernel/rungs.h"

static void widen(float *to, const void *from, cpumoe_format format, size_t count)
{
    if (format == CPUMOE_F32)
        memcpy(to, from, count * sizeof *to);
    else if (format == CPUMOE_BF16)
        convert_row(to, CPUMOE_F32, from, CPUMOE_BF16, count, 1);
    else
        convert_row(to, CPUMOE_F32, from, CPUMOE_F16, count, 1);
}

static void narrow(void *to, cpumoe_format format, const float *from, size_t count)
{
    if (format == CPUMOE_F32)
        convert_row(to, CPUMOE_F32, from, CPUMOE_F32, count, 1);
    else if (format == CPUMOE_BF16)
        convert_row(to, CPUMOE_BF16, from, CPUMOE_F32, count, 1);
    else
        convert_row(to, CPUMOE_F16, from, CPUMOE_F32, count, 1);
}

static bool all_finite(const float *values, size_t count)
{
    /* Only an exponent of all ones carries into the top bit. */
    words carries = {0};
    size_t i = 0;

    for (; i + LANES <= count; i += LANES)
        carries |= (words)magnitude(load_floats(values + i)) + (1 << 23);
    if (i < count)
        carries |= (words)magnitude(load_rest(values + i, CPUMOE_F32, count - i)) + (1 << 23);
    return largest_lane(to_floats(carries >> 31)) == 0;
}

static void scale_and_shift(float *values, float scale, const float *shift, size_t count)
{
    for (size_t i = 0; i < count; i += LANES) {
        floats scaled = load_floats(values + i) * scale;
        store_floats(values + i, shift ? scaled + load_floats(shift + i) : scaled);
    }
}

static void add_scaled(float *sums, const float *values, float scale, size_t count)
{
    for (size_t i = 0; i < count; i += LANES)
        store_floats(sums + i, load_floats(sums + i) + load_floats(values + i) * scale);
}

INLINE floats activation_of(floats x, cpumoe_activation activation)
{
    floats positive = larger(splat_float(0), x);

    switch (activation) {
    case CPUMOE_SILU: return times_sigmoid(x, x);
    case CPUMOE_GELU: return x * normal_distribution(x);
    case CPUMOE_GELU_TANH: return times_sigmoid(x, (x * x * 0.044715F + 1.0F) * x * 1.5957691F);
    case CPUMOE_RELU: return positive;
    case CPUMOE_RELU_SQUARED: return positive * positive;
    default: return times_sigmoid(x, x * 1.702F);
    }
}

static void activate(float *to, const float *argument, const float *factor, size_t count,
                     cpumoe_activation activation, float clamp)
{
    const floats limit = splat_float(clamp > 0 ? clamp : __builtin_inff());

    for (size_t i = 0; i < count; i += LANES) {
        floats result = activation_of(smaller(limit, load_floats(argument + i)), activation);
        if (factor) {
            floats up = larger(-limit, smaller(limit, load_floats(factor + i)));
            result *= activation == CPUMOE_SWIGLU_OAI ? up + 1.0F : up;
        }
        store_floats(to + i, result);
    }
}

static void score(float *to, const float *logits, size_t count, cpumoe_scoring scoring,
                  float largest)
{
    for (size_t i = 0; i < count; i += LANES) {
        floats x = load_floats(logits + i);
        if (scoring == CPUMOE_SOFTMAX)
            store_floats(to + i, exponential(x - largest));
        else if (scoring == CPUMOE_SIGMOID)
            store_floats(to + i, times_sigmoid(splat_float(1), x));
        else
            store_floats(to + i, square_root(softplus(x)));
    }
}

INSTALLER(rows)
{
    table->rows =
        (row_kernels){widen, narrow, all_finite, scale_and_shift, add_scaled, activate, score};
}
