/* A model's list of tensors: adding to it, finding a tensor by name, and checking and reading one.
 */
#pragma once

#include "model/store.h"

/* Appends `count` blank tensors. This may move the earlier ones. */
cpumoe_status cm_add_tensors(cpumoe_model *model, size_t count, tensor **added,
                             cpumoe_error *error);

/* These sort a list, or all the model's tensors, by name. They refuse two tensors of one name. */
cpumoe_status cm_sort_list(tensor *list, size_t count, cpumoe_error *error);
cpumoe_status cm_sort_tensors(cpumoe_model *model, cpumoe_error *error);

/* Finds a tensor in a sorted list, or returns NULL. */
const tensor *cm_search_list(const tensor *list, size_t count, text name);

/* Refuses a tensor with no data, which an index promised but its file lacks. */
cpumoe_status cm_expect_present(const tensor *found, cpumoe_error *error);

/* Finds a tensor by a name that is formatted as by printf, or returns NULL. */
const tensor *cm_find_tensor(const cpumoe_model *model, const char *format, ...) PRINTF_LIKE(2);

/* Refuses a tensor unless it is `third` matrices of `second` rows of `first` values. */
cpumoe_status cm_expect_shape(const tensor *found, size_t first, size_t second, size_t third,
                              cpumoe_error *error);

size_t cm_value_count(const tensor *found);

/* Refuses a tensor unless it has exactly `count` values of F32, F16 or BF16. */
cpumoe_status cm_expect_floats(const tensor *found, size_t count, cpumoe_error *error);

/* Converts part of a tensor of floats to F32. */
void cm_read_floats(const tensor *found, size_t first, size_t count, float *values);

/* Checks that a tensor has `count` floats, and converts them to F32 in memory that the model owns.
 * For a NULL tensor, `*values` is NULL. */
cpumoe_status cm_copy_floats(cpumoe_model *model, const tensor *found, size_t count,
                             const float **values, cpumoe_error *error);
