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

static void run_summing(task now, task next, const worker *self)
{
    const summation *how = now.of->is.subject;
    const wave *finished = now.of->is.part;
    const size_t count = padded_rows(now.count);

    (void)next, (void)self;
    for (size_t token = 0; finished->first && token < how->tokens; token++) {
        float *sums = (float *)row_of(how->sums, token) + now.first;

        memset(sums, 0, count * sizeof *sums);
        for (size_t i = 0; how->spoiled[token] && i < count; i++)
            sums[i] = NAN;
    }
    for (const route_block *block = finished->blocks; block < finished->end; block++)
        for (size_t i = 0; i < block->count; i++)
            how->context->kernels.rows.add_scaled(
                (float *)row_of(how->sums, row_number(block, BY_TOKEN, i)) + now.first,
                (const float *)row_of(how->results, block->ring_row + i) + now.first,
                weight_of(how, block, i), count);
    for (size_t token = 0; finished->last && token < how->tokens; token++)
        cm_write_row(how->context, how->output, token, now.first,
                     (const float *)row_of(how->sums, token) + now.first, now.count);
}

job_order cm_order_summing(void *subject, const wave *finished)
{
    static const job_type summing = {.run = run_summing};
    const size_t cost_of_a_value = 24;
    const summation *how = subject;
    size_t rows = finished->last ? how->tokens : 0;

    for (const route_block *block = finished->blocks; block < finished->end; block++)
        rows += block->count;
    return (job_order){.type = &summing,
                       .subject = subject,
                       .part = finished,
                       .items = (uint32_t)how->length,
                       .unit = 4 * WIDEST_TILE,
                       .most = MOST_ROWS,
                       .item_cost = rows * cost_of_a_value};
}
