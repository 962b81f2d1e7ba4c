#include "layer/read_ahead.h"

#include "os/system.h"

void cm_read_experts_ahead(const expert_weights *routed, const sorted_routes *sorted)
{
    const matrix *matrices[] = {&routed->gate, &routed->up, &routed->down};
    page_probe probe = cm_open_page_probe();

    for (size_t n = 0; n < PLANE_KINDS * COUNT_OF(matrices); n++) {
        const matrix *weights = matrices[n / PLANE_KINDS];
        const cpumoe_plane plane = plane_of(&weights->is, n % PLANE_KINDS);
        const size_t bytes = span_of(plane, weights->extents[n % PLANE_KINDS]);

        for (size_t expert = 0; bytes && expert < sorted->experts; expert++) {
            const bool is_routed = sorted->ends[expert] > (expert ? sorted->ends[expert - 1] : 0);

            if (is_routed && !cm_is_mapped(probe, row_address(plane, expert, 0) + bytes / 2))
                cm_read_ahead(row_address(plane, expert, 0), bytes);
        }
    }
    cm_close_page_probe(probe);
}
