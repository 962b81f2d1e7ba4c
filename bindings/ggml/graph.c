#include "bindings/ggml/graph.h"

#include "bindings/ggml/room.h"

#include <stdlib.h>
#include <string.h>

/* The node's entry in the hash table, or the empty one where it belongs. */
static uint32_t *entry_for(const graph *self, const tensor *node)
{
    size_t at = (size_t)((uint64_t)(uintptr_t)node * 0x9e3779b97f4a7c15U >> 40);

    for (;; at++) {
        uint32_t *entry = &self->positions[at & (self->table_size - 1)];
        if (!*entry || self->nodes[*entry - 1] == node)
            return entry;
    }
}

ptrdiff_t position_of(const graph *self, const tensor *node)
{
    return (ptrdiff_t)*entry_for(self, node) - 1;
}

bool read_graph(graph *self, host_graph *source)
{
    self->count = (size_t)host.ggml_graph_n_nodes(source);
    self->matches = 0;
    for (self->table_size = 16; self->table_size < 3 * self->count;)
        self->table_size *= 2;

    /* One allocation holds the nodes, their facts and the hash table. */
    const size_t list_bytes = self->count * sizeof(tensor *),
                 other_bytes =
                     self->count * sizeof *self->facts + self->table_size * sizeof *self->positions;
    if (!make_room((void *)&self->nodes, &self->capacity, list_bytes + other_bytes, 1))
        return false;
    self->facts = (node_facts *)(self->nodes + self->count);
    self->positions = (uint32_t *)(self->facts + self->count);
    memcpy((void *)self->nodes, (void *)host.ggml_graph_nodes(source), list_bytes);
    memset(self->facts, 0, other_bytes);

    for (size_t i = 0; i < self->count; i++) {
        const tensor *node = self->nodes[i];

        for (size_t s = 0; s < COUNT_OF(node->sources); s++) {
            const ptrdiff_t at = node->sources[s] ? position_of(self, node->sources[s]) : NOWHERE;
            if (at != NOWHERE)
                self->facts[at].readers++;
        }
        *entry_for(self, node) = (uint32_t)i + 1;
    }
    return true;
}

void free_graph(graph *self)
{
    free((void *)self->nodes);
}

bool will_compute(const tensor *node)
{
    return !computes_nothing(node) && (node->flags & host.compute_flag) == host.compute_flag &&
           node->shape[0] && node->shape[1] && node->shape[2] && node->shape[3];
}

bool share_memory(const tensor *a, const tensor *b)
{
    const uintptr_t a_start = (uintptr_t)a->data, b_start = (uintptr_t)b->data;

    return a_start < b_start ? b_start - a_start < host.ggml_nbytes(a)
                             : a_start - b_start < host.ggml_nbytes(b);
}

bool is_overwritten(const graph *self, const tensor *values, size_t first, size_t end,
                    uint32_t except)
{
    for (size_t i = first; i < end; i++)
        if (self->facts[i].match != except && will_compute(self->nodes[i]) &&
            share_memory(self->nodes[i], values))
            return true;
    return false;
}
