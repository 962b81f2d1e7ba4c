/* One module of a checkpoint: the tensors of a linear layer, or of a stack of them.
 * `error` must not be NULL here. */
#pragma once

#include "format/planes.h"
#include "model/checkpoint.h"

typedef struct {
    checkpoint *from;
    char name[LONGEST_NAME];
    size_t stack, index; /* its matrices, and the one that is wanted */
    size_t parts, part;  /* 2, for the halves of a merged gate and up */
    bool transposed;     /* as in module_place */

    /* What is found. */
    char separator; /* after the name: '.', or '_' where the codes are a parameter of their own */
    cpumoe_matrix matrix; /* the part that is wanted, without bias, scale or column order */
} module;

/* NULL if the module has no such tensor. */
static inline const tensor *module_tensor(const module *in, const char *name)
{
    return cm_find_tensor(in->from->model, "%s%c%s", in->name, in->separator, name);
}

/* Sets what is found. Zeros are left out where the module is symmetric. */
cpumoe_status cm_read_module(module *in, cpumoe_error *error);

/* The place of the wanted part's value in a list that has one in all, one for each matrix, or one
 * for each part of each. */
cpumoe_status cm_find_own_value(const module *in, const tensor *list, size_t *place,
                                cpumoe_error *error);

/* The width of a module's codes, where they are packed into words. */
cpumoe_status cm_find_code_width(const module *in, const tensor *codes, const tensor *scales,
                                 size_t *bits, cpumoe_error *error);

/* ---- The few layouts that no kernel reads. Each of these puts a copy in the matrix. ---- */

/* Turns a plane that is stored as [columns][rows], in elements of `each` bytes. */
cpumoe_status cm_turn_plane(module *in, plane_kind kind, size_t each, cpumoe_error *error);

/* Repeats the matrix's only scale for each row. */
cpumoe_status cm_repeat_scale(module *in, const uint8_t *scale, cpumoe_error *error);

/* Packs zeros that are a signed byte each, `row_stride` apart. INT8 becomes UINT8. */
cpumoe_status cm_pack_zeros(module *in, const uint8_t *zeros, size_t row_stride,
                            cpumoe_error *error);

/* From GPTQ or AWQ, with too few rows or an odd number, to UINT4 or UINT8. The results stay. */
cpumoe_status cm_make_row_major(module *in, cpumoe_error *error);

/* For GPTQ's desc_act. Sorts one expert's columns by `groups`, which has an int32 for each, into
 * `codes`, and writes the order. False if the groups aren't of the matrix's size. */
bool cm_sort_gptq_columns(const cpumoe_matrix *given, const uint8_t *groups, uint32_t *order,
                          uint32_t *codes);
