/* Routes sorted by expert, so that each distinct expert is read once. */
#pragma once

#include "layer/batch.h"
#include "runtime/workspace.h"

typedef struct {
    uint32_t expert;       /* among those held */
    uint32_t first, count; /* in `routes` */
} expert_group;

typedef struct {
    uint32_t *routes;     /* token * slots + slot: ascending within a group */
    expert_group *groups; /* in ascending expert */
    uint32_t *places;     /* scratch */
    size_t route_count, group_count;
} grouping;

/* Larger batches are taken this many tokens at a time, which bounds the workspace. Reading the
 * weights again then costs nothing beside the arithmetic. */
static inline size_t slice_tokens(size_t tokens, size_t slots)
{
    return size_min(tokens, size_min(4096, (size_t)2 * MOST_SLOTS / size_max(slots, 1)));
}

void cm_carve_grouping(grouping *sorted, carver *from, size_t routes, size_t most_groups,
                       size_t experts);

/* Leaves out the routes to experts not held. A group is cut in even parts of at most MOST_TOKENS
 * if `in_chunks` is set. */
void cm_group_routes(grouping *sorted, array ids, size_t tokens, size_t slots, size_t first_expert,
                     size_t experts, bool in_chunks);
