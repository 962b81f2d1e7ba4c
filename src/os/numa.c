#include "os/numa.h"

#include "base/sizes.h"
#include "format/planes.h"
#include "os/system.h"

#include <string.h>

bool cm_spread_over_nodes(const cpumoe_matrix *weights, size_t experts, const topology *machine,
                          const logger *log)
{
    const size_t each = rows_per_node(weights->rows, machine->node_count);
    const cpumoe_plane codes = plane_of(weights, CODES);
    extent share = plane_extent(weights, CODES);
    int problem = 0;

    for (size_t expert = 0; expert < experts && !weights->transposed; expert++) {
        for (size_t node = 0; !problem && node * each < weights->rows; node++) {
            share.rows = size_min(each, weights->rows - node * each);
            problem = cm_move_to_node(row_address(codes, expert, node * each),
                                      span_of(codes, share), machine->nodes[node].id);
        }
    }
    if (problem)
        cm_log(log, CPUMOE_LOG_WARNING,
               "mbind was refused (%s), so the weights stay on the NUMA nodes where they are",
               strerror(problem));
    return !problem;
}
