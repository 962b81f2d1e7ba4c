/* Putting weights on the NUMA nodes whose workers will read them. */
#pragma once

#include "base/log.h"
#include "os/topology.h"

/* Moves each node's rows of each expert to that node, with no copy. The matrix has its strides
 * filled in. A transposed one stays, as each of its pages has every node's rows. Returns false,
 * after a warning, if the system refuses. */
bool cm_spread_over_nodes(const cpumoe_matrix *weights, size_t experts, const topology *machine,
                          const logger *log);
