/* Routes, sorted by expert and cut into bundles.
 *
 * A route is one slot of one token, and has the number token * slots + slot. A bundle is some
 * routes of one expert, whose weights are read once for all of them. A plain linear layer has one
 * expert and one slot, so its bundles are ranges of tokens. */
#pragma once

#include "layer/batch.h"
#include "runtime/region.h"

typedef struct {
    const uint32_t *routes; /* ascending; or NULL for those from `first` on */
    uint32_t first, count;
    uint32_t slots;
    uint32_t expert;   /* among those held */
    uint32_t ring_row; /* of its first route: see plan.h */
    bool shared;       /* it is the shared expert's */
    job_range latest;  /* while planning: the jobs that its next one needs */
} route_bundle;

static inline route_bundle bundle_of_tokens(size_t first, size_t count)
{
    return (route_bundle){.first = (uint32_t)first, .count = (uint32_t)count, .slots = 1};
}

/* How the rows of an array are numbered. */
typedef enum { BY_TOKEN, BY_ROUTE, BY_RING } row_key;

typedef struct {
    array rows;
    row_key key;
} keyed_array;

/* The row of a bundle's route number `i`. */
static inline size_t row_number(const route_bundle *bundle, row_key key, size_t i)
{
    if (key == BY_RING)
        return bundle->ring_row + i;

    const uint32_t route = bundle->routes ? bundle->routes[i] : bundle->first + (uint32_t)i;
    return key == BY_TOKEN ? route / bundle->slots : route;
}

static inline void *row_for(keyed_array from, const route_bundle *bundle, size_t i)
{
    return row_of(from.rows, row_number(bundle, from.key, i));
}

/* Larger batches are taken this many tokens at a time, which bounds the workspace. Reading the
 * weights again then costs nothing beside the arithmetic. */
static inline size_t slice_tokens(size_t tokens, size_t slots)
{
    return size_min(tokens, size_min(4096, (size_t)2 * MOST_SLOTS / size_max(slots, 1)));
}

typedef struct {
    uint32_t *routes; /* by expert */
    uint32_t *ends;   /* [experts]: where each one's routes end */
    size_t experts, slots;
    size_t count, most_for_an_expert;
} sorted_routes;

sorted_routes cm_carve_sorted_routes(carver *from, size_t tokens, size_t slots, size_t experts);

/* Leaves out the skipped routes, and those to experts that aren't held. */
void cm_sort_routes(sorted_routes *sorted, array ids, size_t tokens, size_t first_expert);

/* Each writes bundles of at most `most` routes, a multiple of MOST_TOKENS, and returns the place
 * after them. */
route_bundle *cm_cut_bundle(route_bundle *to, route_bundle whole, size_t most);
route_bundle *cm_cut_sorted_routes(route_bundle *to, const sorted_routes *sorted, size_t most);

/* In an output that has a row of `length` values for each route. */
void cm_zero_skipped_routes(array output, size_t length, array ids, size_t tokens, size_t slots,
                            size_t first_expert, size_t experts);
