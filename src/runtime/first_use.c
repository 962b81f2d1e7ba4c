/* A host owns its weights, and tells us of them only by using them. So under $CPUMOE_NUMA=1, each
 * matrix is moved to the nodes when a call first names it. */
#include "runtime/context.h"

#include "base/error.h"
#include "format/planes.h"
#include "os/numa.h"

#include <stdlib.h>

enum { TABLE_BITS = 14, TABLE_SIZE = 1 << TABLE_BITS, LONGEST_SEARCH = 64 };

/* A hash set of the matrices' addresses, which any thread may add to. */
struct placed_matrices {
    atomic_bool refused;
    atomic_uintptr_t addresses[TABLE_SIZE];
};

cpumoe_status cm_start_placing(cpumoe_context *context, cpumoe_error *error)
{
    context->placed = calloc(1, sizeof *context->placed);
    return context->placed ? CPUMOE_OK
                           : FAIL(error, CPUMOE_OUT_OF_MEMORY, "no memory for a table of matrices");
}

/* Returns false if the address was there already, or if the table is too full. The table has room
 * for many times the matrices of any model. */
static bool add_address(placed_matrices *placed, uintptr_t address)
{
    const size_t home = address * UINT64_C(0x9e3779b97f4a7c15) >> (64 - TABLE_BITS);

    for (size_t i = 0; i < LONGEST_SEARCH; i++) {
        atomic_uintptr_t *entry = &placed->addresses[(home + i) % TABLE_SIZE];
        uintptr_t found = *entry;

        if (!found && atomic_compare_exchange_strong(entry, &found, address))
            return true;
        if (found == address)
            break;
    }
    return false;
}

void cm_place_once(const cpumoe_context *context, const cpumoe_matrix *weights, size_t experts)
{
    placed_matrices *placed = context->placed;

    if (placed && weights->rows && !placed->refused &&
        add_address(placed, (uintptr_t)row_address(plane_of(weights, CODES), 0, 0)) &&
        !cm_spread_over_nodes(weights, experts, &context->machine, &context->log))
        placed->refused = true;
}
