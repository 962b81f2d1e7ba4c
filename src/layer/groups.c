#include "layer/groups.h"

#include "layer/matrix.h"

#include <string.h>

void cm_carve_grouping(grouping *sorted, carver *from, size_t routes, size_t most_groups,
                       size_t experts)
{
    sorted->routes = carve(from, routes, sizeof *sorted->routes);
    sorted->groups = carve(from, most_groups, sizeof *sorted->groups);
    sorted->places = carve(from, experts, sizeof *sorted->places);
}

/* A counting sort. An id below `first_expert`, -1 included, wraps around to beyond `experts`. */
void cm_group_routes(grouping *sorted, array ids, size_t tokens, size_t slots, size_t first_expert,
                     size_t experts, bool in_chunks)
{
    uint32_t *places = sorted->places;

    memset(places, 0, experts * sizeof *places);
    for (size_t token = 0; token < tokens; token++) {
        const int32_t *row = row_of(ids, token);
        for (size_t slot = 0; slot < slots; slot++)
            if (row[slot] - first_expert < experts)
                places[row[slot] - first_expert]++;
    }

    sorted->route_count = sorted->group_count = 0;
    for (uint32_t expert = 0; expert < experts; expert++) {
        const size_t count = places[expert], each = in_chunks ? chunk_size(count) : count;

        places[expert] = (uint32_t)sorted->route_count;
        for (size_t done = 0; done < count; done += each)
            sorted->groups[sorted->group_count++] =
                (expert_group){expert, (uint32_t)(sorted->route_count + done),
                               (uint32_t)size_min(each, count - done)};
        sorted->route_count += count;
    }

    for (size_t token = 0; token < tokens; token++) {
        const int32_t *row = row_of(ids, token);
        for (size_t slot = 0; slot < slots; slot++)
            if (row[slot] - first_expert < experts)
                sorted->routes[places[row[slot] - first_expert]++] =
                    (uint32_t)(token * slots + slot);
    }
}
