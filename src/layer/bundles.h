/* Sorts a batch's routes by expert, and cuts them into bundles.
 *
 * Each token has a few slots, and each slot names an expert. A route is one slot of one token, and
 * has the number token * slots + slot. A bundle is some routes of one expert, whose weights are
 * read once for all of them. With three tokens of two slots:
 *
 *     token           0         1         2
 *     route         0   1     2   3     4   5
 *     its expert    7   2     2   5     7   2
 *
 *     bundles       expert 2: routes 1, 2, 5    expert 5: route 3    expert 7: routes 0, 4
 *
 * An expert with very many routes gets several bundles. A plain linear layer counts as one expert
 * and one slot, so its bundles are ranges of tokens. */
#pragma once

#include "layer/batch.h"
#include "runtime/region.h"

typedef struct {
    /* Their numbers, ascending. If this is NULL, they are the `count` numbers from `first` on. */
    const uint32_t *routes;
    uint32_t first, count;
    uint32_t slots;    /* of each token */
    uint32_t expert;   /* counted from the first that the matrices hold */
    uint32_t ring_row; /* the row of the ring that its first route has: see plan.h */
    bool shared;       /* it is the shared expert's */
    job_range latest;  /* while planning: its latest jobs, which the next ones need */
} route_bundle;

static inline route_bundle bundle_of_tokens(size_t first, size_t count)
{
    return (route_bundle){.first = (uint32_t)first, .count = (uint32_t)count, .slots = 1};
}

/* What an array has a row for: each token, each route, or each row of the ring in plan.h. Only in
 * the ring are a bundle's rows sure to be neighbours. */
typedef enum { BY_TOKEN, BY_ROUTE, BY_RING } row_key;

typedef struct {
    array rows;
    row_key key;
} keyed_array;

/* The row that belongs to route `i` of a bundle, where `i` counts from 0 to the bundle's
 * `count`. */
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

/* How many tokens of a batch to take at a time. Cutting a batch into such slices bounds the
 * workspace. Each slice reads the weights again, but at this size that costs nothing beside the
 * arithmetic. */
static inline size_t slice_tokens(size_t tokens, size_t slots)
{
    return size_min(tokens, size_min(4096, (size_t)2 * MOST_SLOTS / size_max(slots, 1)));
}

typedef struct {
    uint32_t *routes; /* the numbers of the routes, by expert and then ascending */
    uint32_t *ends;   /* [experts]: where each one's routes end */
    size_t experts, slots;
    size_t count, most_for_an_expert;
} sorted_routes;

sorted_routes cm_carve_sorted_routes(carver *from, size_t tokens, size_t slots, size_t experts);

/* Leaves out the routes whose id is -1, and those to experts that the matrices don't hold. */
void cm_sort_routes(sorted_routes *sorted, array ids, size_t tokens, size_t first_expert);

/* Each of these writes bundles of at most `most` routes from `to` on, and returns their end. `most`
 * is a multiple of MOST_TOKENS. The first cuts up one bundle, and the second the routes of every
 * expert. */
route_bundle *cm_cut_bundle(route_bundle *to, route_bundle whole, size_t most);
route_bundle *cm_cut_sorted_routes(route_bundle *to, const sorted_routes *sorted, size_t most);

/* For an output with a row of `length` values for each route: zeroes the rows of the routes that
 * cm_sort_routes leaves out, since no job writes them. */
void cm_zero_skipped_routes(array output, size_t length, array ids, size_t tokens, size_t slots,
                            size_t first_expert, size_t experts);
