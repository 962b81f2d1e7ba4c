/* Products with no layer around them: linear layers, and the product with selected experts. */
#pragma once

#include "layer/batch.h"
#include "layer/matrix.h"
#include "runtime/workspace.h"

/* cpumoe_linear, for arguments that are already bound. */
cpumoe_status cm_linear(cpumoe_workspace *workspace, const matrix *weights, array input,
                        array output, size_t tokens, cpumoe_error *error);
