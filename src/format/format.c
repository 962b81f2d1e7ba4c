/* Looks formats up in the list, by their public numbers and by their places. */
#include "format/format.h"

static const cpumoe_format_info formats[FORMAT_COUNT] = {
#define X(NAME, name, weights, bytes, ...) {CPUMOE_##NAME, #NAME, weights, bytes},
    ALL_FORMATS(X)
#undef X
};

format_index cm_format_index(cpumoe_format format)
{
    switch (format) {
#define X(NAME, ...) \
    case CPUMOE_##NAME: return FORMAT_##NAME;
        ALL_FORMATS(X)
#undef X
    default: return FORMAT_COUNT;
    }
}

const cpumoe_format_info *cpumoe_format_at(size_t index)
{
    return index < FORMAT_COUNT ? &formats[index] : NULL;
}

const cpumoe_format_info *cpumoe_format_describe(cpumoe_format format)
{
    return cpumoe_format_at(cm_format_index(format));
}
