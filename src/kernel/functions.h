/* Elementary functions from the four operations alone, so that every CPU gives the same bits.
 * NaNs pass through. docs/numerics.md states their errors. */
#pragma once

#include "simd/simd.h"

/* Adding this leaves a float's nearest integer in its low bits. */
#define ROUNDING_SHIFT 0x1.8p23F

/* Coefficients run from the highest power down. */
INLINE floats polynomial(floats x, const float *coefficients, size_t count)
{
    floats sum = splat_float(coefficients[0]);

    UNROLL
    for (size_t i = 1; i < count; i++)
        sum = sum * x + coefficients[i];
    return sum;
}

/* 2^n * exp(r), for |r| up to ln(2) / 2, by Taylor's series. Zero below -87, infinite above 88. */
INLINE floats exponential(floats x)
{
    static const float series[] = {1.0F / 5040, 1.0F / 720, 1.0F / 120, 1.0F / 24,
                                   1.0F / 6,    1.0F / 2,   1,          1};
    floats shifted = x * 0x1.715476p0F + ROUNDING_SHIFT;
    floats n = shifted - ROUNDING_SHIFT;
    floats r = (x - n * 0x1.62e4p-1F) - n * 0x1.7f7d1cp-20F; /* ln(2) in two parts */
    floats power = (floats)(((words)shifted + 127) << 23);
    floats result = polynomial(r, series, COUNT_OF(series)) * power;

    result = choose_floats(x < -87.0F, splat_float(0), result);
    return choose_floats(x > 88.0F, splat_float(__builtin_inff()), result);
}

/* numerator * sigmoid(x) */
INLINE floats times_sigmoid(floats numerator, floats x)
{
    return numerator / (1.0F + exponential(-x));
}

/* cap * tanh(x / cap), or x if the cap isn't positive. Near zero, where the quotient of
 * exponentials would cancel, it is x times the Taylor series of tanh(y) / y. */
INLINE floats capped(floats x, float cap)
{
    static const float series[] = {62.0F / 2835, -17.0F / 315, 2.0F / 15, -1.0F / 3, 1};

    if (!(cap > 0))
        return x;

    floats y = x / cap;
    return choose_floats(magnitude(y) < 0.25F, x * polynomial(y * y, series, COUNT_OF(series)),
                         (1.0F - 2.0F / (exponential(y + y) + 1.0F)) * cap);
}

/* max(x, 0) + log(1 + e) for e = exp(-|x|), the logarithm as 2 * atanh(e / (2 + e)). */
INLINE floats softplus(floats x)
{
    static const float series[] = {2.0F / 15, 2.0F / 13, 2.0F / 11, 2.0F / 9,
                                   2.0F / 7,  2.0F / 5,  2.0F / 3,  2};
    floats e = exponential(-magnitude(x));
    floats s = e / (2.0F + e);
    return larger(splat_float(0), x) + s * polynomial(s * s, series, COUNT_OF(series));
}

/* The standard normal distribution, with erfc by formula 7.1.26 of Abramowitz and Stegun. */
INLINE floats normal_distribution(floats x)
{
    static const float series[] = {1.061405429F, -1.453152027F, 1.421413741F, -0.284496736F,
                                   0.254829592F};
    floats z = magnitude(x) * 0.70710678F;
    floats t = 1.0F / (1.0F + z * 0.3275911F);
    floats tail = polynomial(t, series, COUNT_OF(series)) * t * exponential(-(z * z)) * 0.5F;
    return choose_floats(x < 0.0F, tail, 1.0F - tail);
}
