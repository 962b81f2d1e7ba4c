/* Our copy of a host's graph, with the facts that we need to tell whether some nodes can be
 * replaced. A node's position is its index in the order in which they run. */
#pragma once

#include "bindings/ggml/host.h"

typedef enum { LEFT_TO_HOST, IN_FUSED_LAYER, TAKEN_AS_PRODUCT } node_fate;

typedef struct {
    uint32_t readers; /* how often later nodes have it as a source */
    uint32_t match;   /* the number of the last match that took it: see match.h */
    node_fate fate;
} node_facts;

typedef struct {
    tensor **nodes; /* in the order in which they run */
    node_facts *facts;
    size_t count;
    uint32_t matches; /* tried so far */

    uint32_t *positions; /* a hash table from a node's address to its position plus one */
    size_t table_size;   /* a power of two */
    size_t capacity;
} graph;

enum { NOWHERE = -1 };

/* Copies the list of nodes. `self` starts out zeroed, and keeps its memory for the next graph. */
bool read_graph(graph *self, host_graph *source);
void free_graph(graph *self);

/* The node's position. That is NOWHERE for a weight, an input, or a node that another backend or an
 * earlier graph computed. */
ptrdiff_t position_of(const graph *self, const tensor *node);

/* Whether the host would do any work for this node. */
bool will_compute(const tensor *node);

/* Whether two tensors overlap. Unrelated ones often do, as the host hands a tensor's memory to
 * another as soon as its last reader has run. So whatever we read late or write early must be
 * checked. */
bool share_memory(const tensor *a, const tensor *b);

/* Whether a node from position `first` to just before `end` writes over the tensor. The nodes of
 * the match numbered `except` don't count. */
bool is_overwritten(const graph *self, const tensor *values, size_t first, size_t end,
                    uint32_t except);
