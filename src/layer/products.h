/* A matrix times rows of floats. */
#pragma once

#include "layer/batch.h"
#include "layer/matrix.h"
#include "runtime/workspace.h"

cpumoe_status cm_linear(cpumoe_workspace *workspace, const matrix *weights, array input,
                        array output, size_t tokens, cpumoe_error *error);
