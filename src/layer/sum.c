#include "layer/sum.h"

#include "layer/multiply.h"

#include <math.h>
#include <string.h>

static float weight_of(const summation *how, const route_block *block, size_t i)
{
    if (!block->shared)
        return how->weights.data ? weight_of_route(how->weights, block, i) : 1;
    if (!how->shared_logits.data)
        return 1;

    float padded[WIDEST_TILE] = {weight_of_route(how->shared_logits, block, i)};
    how->context->kernels.rows.score(padded, padded, WIDEST_TILE, CPUMOE_SIGMOID, 0);
    return padded[0];
}

typedef struct {
    size_t first, count;
} span;

static void clear_sums(const summation *how, span tokens, span columns)
{
    for (size_t token = tokens.first; token < tokens.first + tokens.count; token++) {
        float *sums = (float *)row_of(how->sums, token) + columns.first;

        memset(sums, 0, padded_rows(columns.count) * sizeof *sums);
        for (size_t i = 0; how->spoiled[token] && i < columns.count; i++)
            sums[i] = NAN;
    }
}

static void add_block(const summation *how, const route_block *block, span tokens, span columns)
{
    for (size_t i = 0; i < block->count; i++)
        if (row_number(block, BY_ROUTE, i) - tokens.first * block->slots <
            tokens.count * block->slots)
            how->context->kernels.rows.add_scaled(
                (float *)row_of(how->sums, row_number(block, BY_TOKEN, i)) + columns.first,
                (const float *)row_of(how->results, block->ring_row + i) + columns.first,
                weight_of(how, block, i), padded_rows(columns.count));
}

static void add_wave(const summation *how, const wave *finished, span tokens, span columns)
{
    if (finished->first)
        clear_sums(how, tokens, columns);
    for (const route_block *block = finished->blocks; block < finished->end; block++)
        add_block(how, block, tokens, columns);
    for (size_t token = tokens.first; finished->last && token < tokens.first + tokens.count;
         token++)
        cm_write_row(how->context, how->output, token, columns.first,
                     (const float *)row_of(how->sums, token) + columns.first, columns.count);
}

static void sum_tokens(task now, task next, const worker *self)
{
    const summation *how = now.of->is.subject;

    (void)next, (void)self;
    add_wave(how, now.of->is.part, (span){now.first, now.count}, (span){0, how->length});
}

static void sum_columns(task now, task next, const worker *self)
{
    const summation *how = now.of->is.subject;

    (void)next, (void)self;
    add_wave(how, now.of->is.part, (span){0, how->tokens}, (span){now.first, now.count});
}

job_order cm_order_summing(void *subject, const wave *finished)
{
    static const job_type by_tokens = {.run = sum_tokens}, by_columns = {.run = sum_columns};
    const size_t cost_of_a_value = 24;
    const summation *how = subject;
    job_order order = {.subject = subject, .part = finished};
    size_t rows = finished->last ? how->tokens : 0;

    for (const route_block *block = finished->blocks; block < finished->end; block++)
        rows += block->count;
    /* Whole rows are read faster, but there must be enough of them to go round. */
    if (how->tokens >= size_min(2 * how->workers, how->length / WIDEST_TILE)) {
        order.type = &by_tokens;
        order.items = (uint32_t)how->tokens;
        order.unit = 1;
        order.most = order.items;
    } else {
        order.type = &by_columns;
        order.items = (uint32_t)how->length;
        order.unit = rows < 32 ? 4 * WIDEST_TILE : WIDEST_TILE;
        order.most = MOST_ROWS;
    }
    order.item_cost = divide_up(rows * how->length * cost_of_a_value, order.items);
    return order;
}
