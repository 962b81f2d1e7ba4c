/* The elementary functions and the norm. Each is a fixed series of rounded operations, so that the
 * kernels can give the same bits. */
#include "reference/reference.h"

#include <math.h>
#include <string.h>

/* With x = n * ln(2) + r, this is 2^n times a Taylor series in r. */
float reference_exp(float x)
{
    if (isnan(x) || x < -87 || x > 88)
        return isnan(x) ? x : x < 0 ? 0 : INFINITY;

    const float n = (x * 1.44269502F + 12582912.0F) - 12582912.0F;
    const float r = (x - n * 0.693145751953125F) - n * 1.42860677e-6F;
    float sum = 1.0F / 5040, factorial = 5040;

    for (int power = 7; power > 0; power--) {
        factorial /= (float)power;
        sum = sum * r + 1 / factorial;
    }
    return sum * ldexpf(1, (int)n);
}

/* max(x, 0) + ln(1 + e), where e = exp(-|x|). The logarithm is 2 * atanh(s), as a series. */
static float softplus(float x)
{
    const float e = reference_exp(-fabsf(x)), s = e / (2 + e);
    float sum = 2.0F / 15;

    for (int odd = 13; odd > 0; odd -= 2)
        sum = sum * (s * s) + 2 / (float)odd;
    return (x < 0 ? 0 : x) + s * sum;
}

/* Formula 7.1.26 of Abramowitz and Stegun. */
static float normal_distribution(float x)
{
    const float z = fabsf(x) * 0.70710678F, t = 1 / (1 + z * 0.3275911F);
    const float series =
        (((1.061405429F * t - 1.453152027F) * t + 1.421413741F) * t - 0.284496736F) * t +
        0.254829592F;
    const float tail = series * t * reference_exp(-(z * z)) * 0.5F;
    return x < 0 ? tail : 1 - tail;
}

float reference_cap(float x, float cap)
{
    if (!(cap > 0))
        return x;

    const float y = x / cap, s = y * y;
    if (fabsf(y) < 0.25F)
        return x * ((((62.0F / 2835 * s - 17.0F / 315) * s + 2.0F / 15) * s - 1.0F / 3) * s + 1);
    return (1 - 2 / (reference_exp(y + y) + 1)) * cap;
}

float reference_activation(const cpumoe_layer *layer, float x)
{
    const float alpha = layer->swiglu_alpha != 0 ? layer->swiglu_alpha : 1.702F;

    switch (layer->activation) {
    case CPUMOE_SILU: return x / (1 + reference_exp(-x));
    case CPUMOE_GELU: return x * normal_distribution(x);
    case CPUMOE_GELU_TANH:
        return x / (1 + reference_exp(-((x * x * 0.044715F + 1) * x * 1.5957691F)));
    case CPUMOE_RELU: return x < 0 ? 0 : x;
    case CPUMOE_RELU_SQUARED: return x < 0 ? 0 : x * x;
    case CPUMOE_SWIGLU_OAI: return x / (1 + reference_exp(-(x * alpha)));
    default: return reference_cap(x, layer->gate_cap) / (1 + reference_exp(-x));
    }
}

float reference_score(cpumoe_scoring scoring, float logit)
{
    return scoring == CPUMOE_SIGMOID ? 1 / (1 + reference_exp(-logit)) : sqrtf(softplus(logit));
}

float *reference_normalize(cpumoe_norm norm, size_t expert, const float *values, size_t count)
{
    const float *weight =
        norm.weight && norm.per_expert ? norm.weight + expert * count : norm.weight;
    float *row = reference_allocate(count, sizeof *row);
    double sums[8] = {0}, sum = 0;

    memcpy(row, values, count * sizeof *row);
    if (norm.epsilon == 0)
        return row;
    for (size_t i = 0; i < count; i++) {
        row[i] *= weight && norm.weight_first ? weight[i] : 1;
        sums[i % 8] += (double)row[i] * row[i];
    }
    for (size_t i = 0; i < 8; i++)
        sum += sums[i];

    const float factor = (float)(1 / sqrt(sum / (double)count + norm.epsilon));
    for (size_t i = 0; i < count; i++)
        row[i] = row[i] * factor * (weight && !norm.weight_first ? weight[i] : 1);
    return row;
}
