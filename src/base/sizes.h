/* Arithmetic on sizes. Sums and products saturate, so one check of the result covers a formula. */
#pragma once

#include <stddef.h>
#include <stdint.h>

static inline size_t size_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t size_max(size_t a, size_t b)
{
    return a > b ? a : b;
}

static inline size_t size_add(size_t a, size_t b)
{
    size_t sum;
    return __builtin_add_overflow(a, b, &sum) ? SIZE_MAX : sum;
}

static inline size_t size_multiply(size_t a, size_t b)
{
    size_t result;
    return __builtin_mul_overflow(a, b, &result) ? SIZE_MAX : result;
}

static inline size_t divide_up(size_t value, size_t unit)
{
    return value / unit + (value % unit != 0);
}

static inline size_t round_up(size_t value, size_t unit)
{
    return size_multiply(divide_up(value, unit), unit);
}
