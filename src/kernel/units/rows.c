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

INLINE floats activation_of(floats x, activation_rule rule)
{
    floats positive = larger(splat_float(0), x);

    switch (rule.function) {
    case CPUMOE_SILU: return times_sigmoid(x, x);
    case CPUMOE_GELU: return x * normal_distribution(x);
    case CPUMOE_GELU_TANH: return times_sigmoid(x, (x * x * 0.044715F + 1.0F) * x * 1.5957691F);
    case CPUMOE_RELU: return positive;
    case CPUMOE_RELU_SQUARED: return positive * positive;
    case CPUMOE_SWIGLU_OAI: return times_sigmoid(x, x * rule.alpha);
    default: return times_sigmoid(capped(x, rule.gate_cap), x);
    }
}

static void activate(float *to, const float *argument, const float *factor, size_t count,
                     const activation_rule *given)
{
    const activation_rule rule = *given;
    const floats none = splat_float(__builtin_inff());
    const floats limit = rule.clamp > 0 ? splat_float(rule.clamp) : none;
    const floats before = rule.clamp_after ? none : limit, after = rule.clamp_after ? limit : none;

    for (size_t i = 0; i < count; i += LANES) {
        floats result =
            smaller(after, activation_of(smaller(before, load_floats(argument + i)), rule));
        if (factor) {
            floats up = larger(-limit, smaller(limit, load_floats(factor + i)));
            result *= rule.function == CPUMOE_SWIGLU_OAI ? up + 1.0F : capped(up, rule.up_cap);
        }
        store_floats(to + i, result);
    }
}

static void cap_row(float *values, size_t count, float cap)
{
    for (size_t i = 0; i < count; i += LANES)
        store_floats(values + i, capped(load_floats(values + i), cap));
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
    table->rows = (row_kernels){widen,      narrow,   all_finite, scale_and_shift,
                                add_scaled, activate, cap_row,    score};
}
