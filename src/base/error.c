#include "base/error.h"

#include "base/sizes.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void cm_describe_error(cpumoe_error *error, const char *format, ...)
{
    if (!error)
        return;

    cpumoe_error fresh = {{0}};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fresh.message, sizeof fresh.message, format, arguments);
    va_end(arguments);
    make_printable(fresh.message);
    *error = fresh;
}

cpumoe_status cm_check_reserved(const void *bytes, size_t count, const char *name,
                                cpumoe_error *error)
{
    for (size_t i = 0; i < count; i++)
        if (((const uint8_t *)bytes)[i])
            return FAIL(error, CPUMOE_UNSUPPORTED, "%s sets a field that cpumoe %s doesn't have",
                        name, CPUMOE_VERSION);
    return CPUMOE_OK;
}

cpumoe_status cm_read_descriptor(void *ours, size_t our_size, const void *theirs, const char *name,
                                 cpumoe_error *error)
{
    enum { LARGEST_DESCRIPTOR = 4096 };

    if (!theirs)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "%s is NULL", name);

    size_t size = *(const size_t *)theirs;
    if (size <= sizeof size || size > LARGEST_DESCRIPTOR || size % sizeof size)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "%s: size is %zu; set it to sizeof the struct",
                    name, size);
    if (size > our_size)
        TRY(cm_check_reserved((const uint8_t *)theirs + our_size, size - our_size, name, error));

    memset(ours, 0, our_size);
    memcpy(ours, theirs, size_min(size, our_size));
    return CPUMOE_OK;
}
