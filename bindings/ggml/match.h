/* A match is one attempt to read some nodes of a graph as a layer. fuse.c describes the pattern.
 *
 * Each match_* function is given a node, and looks back through its sources for one part of a
 * layer. It takes the nodes of that part into the match, and notes what it finds in the match's
 * `layer`. Nothing is undone on failure: the whole match is then dropped. */
#pragma once

#include "bindings/ggml/fuse.h"
#include "bindings/ggml/products.h"

typedef struct {
    graph *graph;
    fused_layer *layer;
    uint32_t number;       /* marks the nodes that it has taken, in the graph's facts */
    uint32_t members[256]; /* their positions */
    size_t count;
    bool failed;
} match;

/* Makes the node part of the match, and returns its first source. So take(self, take(self, node))
 * takes a chain of two. If the node can't be taken, this sets `failed`. */
const tensor *take(match *self, const tensor *node);

/* Whether a complete match may run as one call, at the position `end` of its last node. */
bool is_safe_to_fuse(const match *self, size_t end);

/* Matches a product with its scales and its bias, if it has any. */
bool match_projection(match *self, const tensor *node, projection *found);

/* Matches an activation, and the projections gate and up that lead to it. */
bool match_activation(match *self, const tensor *node);

/* If the node selects a scale for each route, returns the model's tensor with a scale for each
 * expert, and otherwise NULL. The host writes that as GET_ROWS of a REPEAT for each token. */
const tensor *scales_behind(const tensor *node);

static inline bool have_same_shape(const tensor *a, const tensor *b)
{
    return a->shape[0] == b->shape[0] && a->shape[1] == b->shape[1] && a->shape[2] == b->shape[2] &&
           a->shape[3] == b->shape[3];
}

/* Whether the tensor is F32 of this size, with evenly spaced rows. */
static inline bool is_floats(const tensor *values, int64_t columns, size_t rows)
{
    return values->type == TYPE_F32 && values->shape[0] == columns && rows_of(values) == rows &&
           row_stride_of(values);
}
