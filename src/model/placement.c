/* Copies the routed experts to huge pages, or spreads them over NUMA nodes, if the options ask. */
#include "model/placement.h"

#include "base/error.h"
#include "base/held.h"
#include "base/sizes.h"
#include "format/planes.h"
#include "os/numa.h"

#include <string.h>

/* Only the codes are copied, as a planar format's scales are small beside them. */
static cpumoe_status copy_to_huge_pages(cpumoe_model *model, cpumoe_matrix *weights, size_t experts,
                                        cpumoe_error *error)
{
    const extent held = plane_extent(weights, CODES);
    uint8_t *copy;

    TRY(cm_allocate_weights(model, experts * held.rows * held.row_bytes, &copy, error));
    for (size_t expert = 0; expert < experts; expert++)
        for (size_t row = 0; row < held.rows; row++)
            memcpy(copy + (expert * held.rows + row) * held.row_bytes,
                   row_address(plane_of(weights, CODES), expert, row), held.row_bytes);
    set_plane(weights, CODES,
              (cpumoe_plane){copy, held.row_bytes, held.rows * held.row_bytes, NULL});
    return CPUMOE_OK;
}

cpumoe_status cm_place_experts(cpumoe_model *model, const topology *machine, cpumoe_error *error)
{
    const bool larger_than_memory = model->info.file_bytes > cm_memory_limit();
    const bool spread = model->options.numa && machine->node_count > 1;
    bool refused = false;

    if (larger_than_memory)
        cm_log(&model->log, CPUMOE_LOG_INFO,
               "the model is larger than memory, so routed experts are read ahead");
    for (size_t i = 0; i < model->info.layers; i++) {
        cpumoe_layer *layer = &model->layers[i].layer;
        const cpumoe_matrix *matrices[] = {layer->gate, layer->up, layer->down};

        layer->read_ahead = model->options.read_ahead || larger_than_memory;
        for (size_t m = 0; m < COUNT_OF(matrices) && model->layers[i].status == CPUMOE_OK; m++) {
            if (matrices[m] && model->options.huge_pages)
                TRY(copy_to_huge_pages(model, (cpumoe_matrix *)matrices[m],
                                       experts_with_matrices(layer), error));
            if (matrices[m] && spread && !refused)
                refused = !cm_spread_over_nodes(matrices[m], experts_with_matrices(layer), machine,
                                                &model->log);
        }
    }
    if (model->options.numa && !refused)
        cm_log(&model->log, CPUMOE_LOG_INFO, "the experts' rows lie on %zu NUMA node%s",
               size_max(machine->node_count, 1), spread ? "s" : "");
    return CPUMOE_OK;
}
