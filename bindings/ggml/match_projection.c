/* Matches a projection: a product, then perhaps MUL by a scale for each expert, then perhaps ADD_ID
 * of a bias. Where gate and up are one matrix, a VIEW then selects half of the result. */
#include "bindings/ggml/match.h"

/* ---- Ids ---- */

/* Ids that name no expert. */
enum { SKIPPED_ID = -1, UNKNOWN_ID = -2 };

/* One element of a tensor of ids, if it can be known before the graph runs: it is in memory
 * already, or will be looked up in a table that is. Otherwise this returns UNKNOWN_ID. */
static int32_t id_at(const graph *nodes, const tensor *ids, size_t index)
{
    const size_t columns = (size_t)ids->shape[0];

    if (ids->type != TYPE_I32 || !row_stride_of(ids) || index >= columns * rows_of(ids))
        return UNKNOWN_ID;
    if (position_of(nodes, ids) == NOWHERE && !ids->view_of) {
        const uint8_t *row = (const uint8_t *)ids->data + index / columns * row_stride_of(ids);
        return ((const int32_t *)row)[index % columns];
    }
    if (is(ids, OP_RESHAPE))
        return id_at(nodes, ids->sources[0], index);
    if (!is(ids, OP_GET_ROWS) || columns != 1 || ids->sources[0]->shape[2] != 1)
        return UNKNOWN_ID;

    const int32_t row = id_at(nodes, ids->sources[1], index);
    return row < 0 ? UNKNOWN_ID : id_at(nodes, ids->sources[0], (size_t)row);
}

/* Whether the `ids` of a scale or a bias select the same experts as the product's own.
 *
 * They are usually one tensor. But when a GPU keeps a cache of experts, the product's ids skip the
 * slots that the GPU computes, while scales and biases still use the router's. It is enough that
 * they agree in the slots that aren't skipped. */
static bool selects_same_experts(const match *self, const tensor *product, const tensor *ids)
{
    const tensor *own = product->sources[2];

    if (own == ids)
        return true;
    if (!own || !have_same_shape(own, ids))
        return false;
    for (size_t i = 0; i < (size_t)own->shape[0] * rows_of(own); i++) {
        const int32_t id = id_at(self->graph, own, i);
        if (id == UNKNOWN_ID || (id != SKIPPED_ID && id != id_at(self->graph, ids, i)))
            return false;
    }
    return true;
}

/* ---- Projections ---- */

const tensor *scales_behind(const tensor *node)
{
    if (!is(node, OP_GET_ROWS) || !is(node->sources[0], OP_REPEAT))
        return NULL;

    const tensor *scales = node->sources[0]->sources[0];
    return is_weight(scales) && is_floats(scales, 1, (size_t)node->sources[0]->shape[1]) &&
                   scales->shape[2] == 1 && row_stride_of(scales) == sizeof(float)
               ? scales
               : NULL;
}

/* Whether `view` is the same range of values from each row of `whole`. */
static bool is_half(const tensor *view, const tensor *whole)
{
    return view->shape[1] == whole->shape[1] && view->shape[2] == whole->shape[2] &&
           view->strides[1] == whole->strides[1] && view->strides[2] == whole->strides[2] &&
           view->view_of == whole && view->view_offset % sizeof(float) == 0 &&
           view->view_offset / sizeof(float) + (size_t)view->shape[0] <= (size_t)whole->shape[0];
}

bool match_projection(match *self, const tensor *node, projection *found)
{
    const tensor *scale_ids = NULL;

    if (is(node, OP_VIEW) && is_half(node, node->sources[0])) {
        found->half = node;
        node = take(self, node);
    }
    if (is(node, OP_ADD_ID)) {
        found->bias = node->sources[1];
        found->bias_ids = node->sources[2];
        node = take(self, node);
    }
    if (is(node, OP_MUL) && scales_behind(node->sources[1])) {
        found->scales = scales_behind(node->sources[1]);
        scale_ids = node->sources[1]->sources[1];
        take(self, take(self, node->sources[1]));
        node = take(self, node);
    }
    if (!is_our_product(node))
        return false;
    found->product = node;

    const tensor *weights = take(self, node);
    const size_t experts = (size_t)weights->shape[2];
    return (!found->bias ||
            (is_weight(found->bias) && is_floats(found->bias, weights->shape[1], experts) &&
             selects_same_experts(self, node, found->bias_ids))) &&
           (!scale_ids ||
            (rows_of(found->scales) == experts && selects_same_experts(self, node, scale_ids)));
}
