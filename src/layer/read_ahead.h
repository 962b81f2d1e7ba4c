/* For a model that is larger than RAM: reading experts from disk before their jobs begin. */
#pragma once

#include "layer/bundles.h"
#include "layer/call.h"

/* Asks the system for the weights of each expert that has a route and doesn't seem to be in memory.
 * The disk then serves them all at once, rather than one page fault at a time. */
void cm_read_experts_ahead(const expert_weights *routed, const sorted_routes *sorted);
