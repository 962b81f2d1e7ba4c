/* Reporting a failure to the caller. */
#pragma once

#include "base/compiler.h"

#include <cpumoe/cpumoe.h>

/* Writes the message, if the caller gave a place for it, and evaluates to `status`. */
#define FAIL(error, status, ...) (cm_describe_error(error, __VA_ARGS__), (status))

/* Returns from the enclosing function if the call fails. */
#define TRY(call)                       \
    do {                                \
        cpumoe_status status_ = (call); \
        if (status_ != CPUMOE_OK)       \
            return status_;             \
    } while (0)

/* The arguments may include `error->message` itself, to put a prefix before it. */
void cm_describe_error(cpumoe_error *error, const char *format, ...) PRINTF_LIKE(2);

/* A descriptor is a public struct that begins with its own size. This copies a caller's, which may
 * come from an older or a newer header. Fields that it lacks become zero, and fields that we lack
 * must be zero. */
cpumoe_status cm_read_descriptor(void *ours, size_t our_size, const void *theirs, const char *name,
                                 cpumoe_error *error);

/* A descriptor's reserved bytes may get a meaning later, so they must be zero now. */
cpumoe_status cm_check_reserved(const void *bytes, size_t count, const char *name,
                                cpumoe_error *error);
