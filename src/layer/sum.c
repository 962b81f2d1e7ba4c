#include "layer/sum.h"

#include "layer/multiply.h"

#include <math.h>
#include <string.h>

static float weight_of(const summation *how, const route_bundle *bundle, size_t i)
{
    if (!bundle->shared)
        return how->weights.data ? weight_of_route(how->weights, bundle, i) : 1;
    if (!how->shared_logits.data)
        return 1;

    float padded[WIDEST_TILE] = {weight_of_route(how->shared_logits, bundle, i)};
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

/* Adds these columns of those of a bundle's results that belong to these tokens. For an earlier
 * token, the subtraction wraps around to a huge number. */
static void add_bundle(const summation *how, const route_bundle *bundle, span tokens, span columns)
{
    for (size_t i = 0; i < bundle->count; i++)
        if (row_number(bundle, BY_ROUTE, i) - tokens.first * bundle->slots <
            tokens.count * bundle->slots)
            how->context->kernels.rows.add_scaled(
                (float *)row_of(how->sums, row_number(bundle, BY_TOKEN, i)) + columns.first,
                (const float *)row_of(how->results, bundle->ring_row + i) + columns.first,
                weight_of(how, bundle, i), padded_rows(columns.count));
}

static void add_wave(const summation *how, const wave *finished, span tokens, span columns)
{
    if (finished->first)
        clear_sums(how, tokens, columns);
    for (const route_bundle *bundle = finished->bundles; bundle < finished->end; bundle++)
        add_bundle(how, bundle, tokens, columns);
    for (size_t token = tokens.first; finished->last && token < tokens.first + tokens.count;
         token++)
        cm_write_row(how->context, how->output, token, columns.first,
                     (const float *)row_of(how->sums, token) + columns.first, columns.count);
}

static void sum_tokens(task now, task next, const worker *self)
{
    const summation *how = now.job->spec.subject;

    (void)next, (void)self;
    add_wave(how, now.job->spec.part, (span){now.first, now.count}, (span){0, how->length});
}

static void sum_columns(task now, task next, const worker *self)
{
    const summation *how = now.job->spec.subject;

    (void)next, (void)self;
    add_wave(how, now.job->spec.part, (span){0, how->tokens}, (span){now.first, now.count});
}

job_spec cm_summing_job(void *subject, const wave *finished)
{
    static const job_type by_tokens = {.run = sum_tokens}, by_columns = {.run = sum_columns};
    const size_t cost_of_a_value = 24;
    const summation *how = subject;
    job_spec spec = {.subject = subject, .part = finished};
    size_t rows = finished->last ? how->tokens : 0;

    for (const route_bundle *bundle = finished->bundles; bundle < finished->end; bundle++)
        rows += bundle->count;
    /* Whole rows are read faster, so split by token if there are enough tokens for the workers. */
    if (how->tokens >= size_min(2 * how->workers, how->length / WIDEST_TILE)) {
        spec.type = &by_tokens;
        spec.items = (uint32_t)how->tokens;
        spec.unit = 1;
        spec.most = spec.items;
    } else {
        spec.type = &by_columns;
        spec.items = (uint32_t)how->length;
        spec.unit = rows < 32 ? 4 * WIDEST_TILE : WIDEST_TILE;
        spec.most = MOST_ROWS;
    }
    spec.item_cost = divide_up(rows * how->length * cost_of_a_value, spec.items);
    return spec;
}
