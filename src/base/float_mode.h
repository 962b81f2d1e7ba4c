/* A host may run with flush-to-zero or another rounding mode, and our bits must not depend on it.
 * Code between these two calls rounds to nearest, keeps subnormals and traps on nothing. */
#pragma once

#include <stdint.h>

#if defined(__x86_64__)

typedef uint32_t float_mode;

static inline float_mode enter_float_mode(void)
{
    const float_mode standard = 0x1f80;
    float_mode callers;
    __asm__ volatile("stmxcsr %0; ldmxcsr %1" : "=m"(callers) : "m"(standard) : "memory");
    return callers;
}

static inline void leave_float_mode(float_mode callers)
{
    __asm__ volatile("ldmxcsr %0" : : "m"(callers) : "memory");
}

#elif defined(__aarch64__)

typedef uint64_t float_mode;

static inline float_mode enter_float_mode(void)
{
    float_mode callers;
    __asm__ volatile("mrs %0, fpcr; msr fpcr, xzr" : "=r"(callers) : : "memory");
    return callers;
}

static inline void leave_float_mode(float_mode callers)
{
    __asm__ volatile("msr fpcr, %0" : : "r"(callers) : "memory");
}

#else
#error "cpumoe builds for x86-64 and aarch64"
#endif
