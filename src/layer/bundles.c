#include "layer/bundles.h"

#include "layer/matrix.h"

#include <string.h>

sorted_routes cm_carve_sorted_routes(carver *from, size_t tokens, size_t slots, size_t experts)
{
    sorted_routes sorted = {.experts = experts, .slots = slots};

    sorted.routes = carve(from, tokens * slots, sizeof *sorted.routes);
    sorted.ends = carve(from, experts, sizeof *sorted.ends);
    return sorted;
}

/* A route's expert, counted from the first that is held. An id below that, such as -1, wraps around
 * to a huge number, so one comparison finds all the routes to leave out. */
static size_t held_index(array ids, size_t token, size_t slot, size_t first_expert)
{
    return ((const int32_t *)row_of(ids, token))[slot] - first_expert;
}

/* A counting sort. `places` first counts each expert's routes, then says where its next one goes,
 * and so is left holding their ends. */
void cm_sort_routes(sorted_routes *sorted, array ids, size_t tokens, size_t first_expert)
{
    const size_t experts = sorted->experts, slots = sorted->slots;
    uint32_t *places = sorted->ends, count = 0, most = 0;

    memset(places, 0, experts * sizeof *places);
    for (size_t token = 0; token < tokens; token++) {
        for (size_t slot = 0; slot < slots; slot++) {
            const size_t expert = held_index(ids, token, slot, first_expert);
            if (expert < experts)
                places[expert]++;
        }
    }
    for (size_t expert = 0; expert < experts; expert++) {
        const uint32_t its_routes = places[expert];

        places[expert] = count;
        count += its_routes;
        most = its_routes > most ? its_routes : most;
    }
    for (size_t token = 0; token < tokens; token++) {
        for (size_t slot = 0; slot < slots; slot++) {
            const size_t expert = held_index(ids, token, slot, first_expert);
            if (expert < experts)
                sorted->routes[places[expert]++] = (uint32_t)(token * slots + slot);
        }
    }
    sorted->count = count;
    sorted->most_for_an_expert = most;
}

/* Kernels take a bundle's routes in chunks of even size. A bundle gets a whole number of those, so
 * that cutting it makes no short chunk. */
route_bundle *cm_cut_bundle(route_bundle *to, route_bundle whole, size_t most)
{
    const size_t each = whole.count <= most ? most : most / MOST_TOKENS * chunk_size(whole.count);

    for (size_t done = 0; done < whole.count; done += each, to++) {
        *to = whole;
        to->routes = whole.routes ? whole.routes + done : NULL;
        to->first = whole.first + (uint32_t)done;
        to->count = (uint32_t)size_min(each, whole.count - done);
    }
    return to;
}

route_bundle *cm_cut_sorted_routes(route_bundle *to, const sorted_routes *sorted, size_t most)
{
    for (uint32_t expert = 0, start = 0; start < sorted->count; start = sorted->ends[expert++])
        if (sorted->ends[expert] > start)
            to = cm_cut_bundle(to,
                               (route_bundle){.routes = sorted->routes + start,
                                              .count = sorted->ends[expert] - start,
                                              .slots = (uint32_t)sorted->slots,
                                              .expert = expert},
                               most);
    return to;
}

void cm_zero_skipped_routes(array output, size_t length, array ids, size_t tokens, size_t slots,
                            size_t first_expert, size_t experts)
{
    for (size_t token = 0; token < tokens; token++)
        for (size_t slot = 0; slot < slots; slot++)
            if (held_index(ids, token, slot, first_expert) >= experts)
                memset(row_of(output, token * slots + slot), 0,
                       length * float_bytes(output.format));
}
