/* What we ask of gcc and clang beyond C11. */
#pragma once

/* Kernels are specialised by inlining functions with constant arguments, so it is not optional. */
#define INLINE static inline __attribute__((always_inline))
#define NO_INLINE static __attribute__((noinline, unused))

/* The scalar rung is built with KEEP_LOOPS. Its operations are calls, and unrolled, they only run
 * slower. */
#if defined(KEEP_LOOPS)
#define UNROLL
#define NO_UNROLL
#elif defined(__clang__)
#define UNROLL _Pragma("clang loop unroll(full)")
#define NO_UNROLL _Pragma("clang loop unroll(disable)")
#else
#define UNROLL _Pragma("GCC unroll 16")
#define NO_UNROLL _Pragma("GCC unroll 1")
#endif

#if defined(__MINGW32__) && !defined(__clang__)
#define PRINTF_LIKE(format_at) __attribute__((format(gnu_printf, format_at, (format_at) + 1)))
#else
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#endif

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

enum { CACHE_LINE = 64 };
