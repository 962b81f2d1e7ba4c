/* Reads one matrix from one module of a checkpoint. A module is the tensors of a linear layer, or
 * of a stack of them with one for each expert. These functions need an `error` that is not NULL. */
#pragma once

#include "format/planes.h"
#include "model/checkpoint.h"

typedef struct {
    checkpoint *from;
    char name[LONGEST_NAME];
    size_t stack, index; /* how many matrices it stacks, and which is wanted */
    size_t parts, part;  /* a merged gate and up has 2 parts, and others 1 */
    bool transposed;     /* as in module_place */

    /* cm_read_module sets these two. */
    char separator;       /* between the module's name and a tensor's: '.' or '_' */
    cpumoe_matrix matrix; /* the part that is wanted, without bias, scale or column order */
} module;

/* NULL if the module has no such tensor. */
static inline const tensor *module_tensor(const module *in, const char *name)
{
    return cm_find_tensor(in->from->model, "%s%c%s", in->name, in->separator, name);
}

/* Finds the format, shape and planes of the wanted matrix. The plane of zeros is left out if the
 * module is symmetric. */
cpumoe_status cm_read_module(module *in, cpumoe_error *error);

/* Finds the wanted part's place in a tensor that has a single value, or one for each matrix of the
 * stack, or one for each part of each matrix. */
cpumoe_status cm_find_own_value(const module *in, const tensor *list, size_t *place,
                                cpumoe_error *error);

/* ---- Layouts that no kernel reads. These functions put a rearranged copy in the matrix. ---- */

/* Transposes a plane that is stored as [columns][rows], in elements of `each` bytes. */
cpumoe_status cm_turn_plane(module *in, plane_kind kind, size_t each, cpumoe_error *error);

/* Repeats the matrix's only scale for each row. */
cpumoe_status cm_repeat_scale(module *in, const uint8_t *scale, cpumoe_error *error);

/* Packs zeros that are stored as a signed byte each, in rows `row_stride` apart. INT8 has no zeros,
 * so it becomes UINT8. */
cpumoe_status cm_pack_zeros(module *in, const uint8_t *zeros, size_t row_stride,
                            cpumoe_error *error);

/* Converts GPTQ or AWQ to UINT4 or UINT8, which can have any number of rows and give the same
 * results. */
cpumoe_status cm_make_row_major(module *in, cpumoe_error *error);

/* Sorts one expert's columns by `g_idx`, which has the number of each column's scale group as an
 * int32. It writes the sorted `codes`, and their `order`. Returns false if a scale group has the
 * wrong number of columns. */
bool cm_sort_gptq_columns(const cpumoe_matrix *given, const uint8_t *g_idx, uint32_t *order,
                          uint32_t *codes);
