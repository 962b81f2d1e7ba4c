/* Finds a module's tensors, and tells its format from their names and types. A checkpoint's
 * settings can't tell it, as they may give each module a format of its own. */
#pragma once

#include "model/module.h"

/* A module as it is stored: its tensors, and the shape of one of its matrices with all parts. */
typedef struct {
    const tensor *codes, *scales, *zeros;
    const char *ending; /* of the codes' name */
    cpumoe_matrix whole;
    bool one_scale; /* a single scale covers the whole of the wanted part */
    bool turned;    /* its format is read row by row, but it is stored as [columns][rows] */
} stored_matrix;

static inline bool holds_floats(const tensor *found)
{
    return is_float_format((cpumoe_format)found->type);
}

/* Sets the tensors and the ending in `stored`, and the module's separator and format. MXFP8 is
 * given as FP8. */
cpumoe_status cm_find_module_format(module *in, stored_matrix *stored, cpumoe_error *error);

/* Finds how many bits a module's codes have, where they are packed into words. */
cpumoe_status cm_find_code_width(const module *in, const tensor *codes, const tensor *scales,
                                 size_t *bits, cpumoe_error *error);
