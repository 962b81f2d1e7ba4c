/* What a tensor's name says about it, in either kind of file. */
#pragma once

#include "model/tensors.h"

/* Whether the tensor belongs to a routed expert, in any family that we know. */
bool cm_is_expert_name(text name);

/* Fills in the model's matrix_names: its single matrices, without the routed experts. */
cpumoe_status cm_list_matrices(cpumoe_model *model, cpumoe_error *error);
