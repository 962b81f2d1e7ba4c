/* Putting weights on the NUMA nodes whose workers will read them. */
#pragma once

#include "base/log.h"
#include "os/topology.h"

/* Moves each node's share of the rows of each expert to that node, with no copy. The matrix must
 * have its strides filled in. A transposed matrix stays where it is, as each of its pages holds
 * rows of every node. If the system refuses, this logs a warning and returns false. */
bool cm_spread_over_nodes(const cpumoe_matrix *weights, size_t experts, const topology *machine,
                          const logger *log);
