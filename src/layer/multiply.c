#include "layer/multiply.h"

#include <math.h>

/* The routes that one product takes: `count` of a bundle's, from its route `first` on. */
typedef struct {
    const route_bundle *bundle;
    size_t first, count;
} chunk;

/* Divides a bundle into chunks of about equal size. A kernel that reads packs takes more routes at
 * a time, in whole packs. If only one of gate and up reads packs, the other's lower limit holds. */
static size_t routes_in_a_chunk(const multiplication *how, size_t routes)
{
    const bool up = is_packed(how->input, routes);
    const bool gate = how->gate ? is_packed(how->gate_input, routes) : up;

    if (!up && !gate)
        return chunk_size(routes);

    const size_t chunks = divide_up(routes, up && gate ? MOST_PACKED_TOKENS : MOST_TOKENS);
    return size_min(routes, round_up(divide_up(routes, chunks), PACK_TOKENS));
}

static void select_inputs(token_chunk *selected, const input_form *form, chunk routes)
{
    const bool packed = is_packed(form, routes.bundle->count);
    const keyed_array from = packed ? form->packs : form->prepared;
    const void **next = selected->inputs;

    selected->count = routes.count;
    selected->packed = packed;
    for (size_t t = 0; t < routes.count; t += packed ? PACK_TOKENS : 1)
        *next++ = row_for(from, routes.bundle, routes.first + t);
}

static bool is_spoiled(const input_form *form, const route_bundle *bundle, size_t i)
{
    return form->spoiled && form->spoiled[row_number(bundle, form->prepared.key, i)];
}

static void fill_with_nan(float *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        values[i] = NAN;
}

/* Applies the activation to one route's results for a slab of `rows` rows. If the gate is a matrix
 * of its own, `to` holds its results on entry. */
static void activate(const multiplication *how, float *to, const float *up, size_t rows)
{
    const size_t count = rows >> how->interleaved, padded = padded_rows(count);
    const float *gate = how->gate ? to : NULL;
    float halves[2][MOST_ROWS / 2];

    if (how->interleaved) {
        for (size_t i = 0; i < padded; i++) {
            halves[0][i] = i < count ? up[2 * i] : 0;
            halves[1][i] = i < count ? up[2 * i + 1] : 0;
        }
        gate = halves[0];
        up = halves[1];
    }
    how->plan->workspace->context->kernels.rows.activate(to, gate ? gate : up, gate ? up : NULL,
                                                         padded, &how->activation);
}

/* Multiplies a slab by a chunk of routes, and puts the results where `how->use` says. The slab's
 * rows of weights become the output's columns. `next` is only prefetched. */
static void multiply_chunk(const multiplication *how, slab rows, chunk routes, slab next)
{
    const cpumoe_context *context = how->plan->workspace->context;
    const size_t stride = padded_rows(rows.count), column = rows.first >> how->interleaved;
    const size_t kept_stride = how->output.rows.stride / sizeof(float);
    float *kept = how->use == WRITE_RESULTS
                      ? NULL
                      : (float *)row_for(how->output, routes.bundle, routes.first) + column;
    _Alignas(CACHE_LINE) float results[MOST_RESULTS];
    float factors[MOST_PACKED_TOKENS];
    token_chunk tokens;

    tokens.factors = how->input_weights.data ? factors : NULL;
    for (size_t t = 0; tokens.factors && t < routes.count; t++)
        factors[t] = weight_of_route(how->input_weights, routes.bundle, routes.first + t);
    if (how->gate) {
        select_inputs(&tokens, how->gate_input, routes);
        cm_multiply(context, (slab){how->gate, rows.expert, rows.first, rows.count}, &tokens, kept,
                    kept_stride, rows);
    }
    select_inputs(&tokens, how->input, routes);
    if (how->use == KEEP_RESULTS)
        cm_multiply(context, rows, &tokens, kept, kept_stride, next);
    else
        cm_multiply(context, rows, &tokens, results, stride, next);

    for (size_t t = 0; t < routes.count; t++) {
        const size_t i = routes.first + t;
        const bool spoiled = is_spoiled(how->input, routes.bundle, i);

        if (!kept)
            cm_write_row(context, how->output.rows, row_number(routes.bundle, how->output.key, i),
                         column, spoiled ? NULL : results + t * stride, rows.count);
        else if (spoiled)
            fill_with_nan(kept + t * kept_stride, rows.count >> how->interleaved);
        else if (how->use == ACTIVATE_RESULTS)
            activate(how, kept + t * kept_stride, results + t * stride, rows.count);
    }
}

/* The weights that a task reads first. */
static slab first_slab(task work)
{
    const multiplication *how = work.job->spec.subject;
    const route_bundle *bundle = work.job->spec.part;

    return (slab){how->gate ? how->gate : how->weights, bundle->expert, work.first, work.count};
}

static void run_multiplying(task now, task next, const worker *self)
{
    const multiplication *how = now.job->spec.subject;
    const route_bundle *bundle = now.job->spec.part;
    const slab rows = {how->weights, bundle->expert, now.first, now.count};
    const slab following = next.job && next.job->spec.type->run == run_multiplying
                               ? first_slab(next)
                               : (slab){rows.of, rows.expert, rows.first, 0};
    const size_t each = routes_in_a_chunk(how, bundle->count);

    (void)self;
    for (size_t first = 0; first < bundle->count; first += each)
        multiply_chunk(how, rows, (chunk){bundle, first, size_min(each, bundle->count - first)},
                       first + each < bundle->count ? first_slab(now) : following);
}

static void finish_multiplying(const job *done, const worker *self)
{
    const multiplication *how = done->spec.subject;

    how->then(how->then_subject, done->spec.part, self);
}

static void prefetch_weights(task coming)
{
    const slab rows = first_slab(coming);
    const cpumoe_matrix *is = &rows.of->is;

    if (is->transposed)
        return;

    const uint8_t *start = row_address(plane_of(is, CODES), rows.expert, rows.first);
    for (size_t at = 0; at < size_min(rows.count * is->row_stride, PREFETCHED_BYTES);
         at += CACHE_LINE)
        __builtin_prefetch(start + at, 0, 2);
}

/* Slabs are cut at multiples of this many rows. */
static size_t unit_of_rows(const multiplication *how, size_t tokens)
{
    const matrix *weights = how->weights;
    const size_t tile = weights->kernel->tile_rows;

    /* A transposed matrix's memory runs across its rows, so a slab of few rows is read in short
     * stretches. Slabs are therefore as large as they can be with enough for all workers. */
    if (weights->is.transposed)
        return size_max(slab_unit(weights), how->plan->workers <= 4    ? 256
                                            : how->plan->workers <= 16 ? 128
                                                                       : 2 * WIDEST_TILE);
    /* Kernels for several tokens take two tiles at a time. Interleaved rows need two as well, as
     * they give half as many activations. */
    if (how->interleaved || (tokens > 1 && !is_float_format(weights->is.format)))
        return how->interleaved ? 2 * WIDEST_TILE : size_max(2 * tile, WIDEST_TILE);
    return how->use == WRITE_RESULTS ? tile : WIDEST_TILE;
}

/* The cost of one row of a matrix: its arithmetic for so many routes, and reading it from so many
 * experts. */
static size_t cost_of_a_row(const matrix *weights, size_t routes, size_t experts)
{
    /* Bringing in a byte of weights, and decoding it, takes as long as this many multiply-adds. */
    const size_t cost_of_a_byte = 8;

    return routes * weights->is.columns +
           experts * row_bytes(weights->format, weights->is.columns) * cost_of_a_byte;
}

size_t cm_cost_of_multiplying(const matrix *weights, size_t routes, size_t experts)
{
    if (!is_present(weights))
        return 0;
    return size_multiply(weights->is.rows,
                         cost_of_a_row(weights, routes, size_min(routes, experts)));
}

job_spec cm_multiplying_job(void *subject, const route_bundle *bundle)
{
    static const job_type plain = {.run = run_multiplying, .prefetch = prefetch_weights};
    static const job_type with_finish = {run_multiplying, finish_multiplying, prefetch_weights};
    const multiplication *how = subject;
    const matrix *weights = how->weights;
    const size_t tokens = routes_in_a_chunk(how, bundle->count);

    how->plan->workspace->rungs |= 1U << kernel_for(weights, tokens)->rung;
    if (how->gate)
        how->plan->workspace->rungs |= 1U << kernel_for(how->gate, tokens)->rung;
    return (job_spec){.type = how->then ? &with_finish : &plain,
                      .subject = subject,
                      .part = bundle,
                      .items = (uint32_t)weights->is.rows,
                      .unit = (uint32_t)unit_of_rows(how, tokens),
                      .most = (uint32_t)most_slab_rows(weights, tokens),
                      .item_cost = cost_of_a_row(weights, bundle->count, 1) * (how->gate ? 2 : 1)};
}

static bool awaits_packing(const input_form *form, size_t routes)
{
    return form && form->packed_later && is_packed(form, routes);
}

bool cm_awaits_packing(const multiplication *how, size_t routes)
{
    return awaits_packing(how->input, routes) || awaits_packing(how->gate_input, routes);
}

static void run_packing(task now, task next, const worker *self)
{
    const multiplication *how = now.job->spec.subject;
    const route_bundle *bundle = now.job->spec.part;

    (void)next;
    (void)self;
    if (awaits_packing(how->input, bundle->count))
        cm_pack_rows(how->input, bundle, now.first, now.count);
    if (how->gate_input != how->input && awaits_packing(how->gate_input, bundle->count))
        cm_pack_rows(how->gate_input, bundle, now.first, now.count);
}

job_spec cm_packing_job(void *subject, const route_bundle *bundle)
{
    static const job_type packing = {.run = run_packing};
    const multiplication *how = subject;
    const size_t cost_of_a_value = 8;

    return (job_spec){.type = &packing,
                      .subject = subject,
                      .part = bundle,
                      .items = bundle->count,
                      .unit = PACK_TOKENS,
                      .most = bundle->count,
                      .item_cost = how->weights->is.columns * cost_of_a_value};
}

/* A slab stays in the second-level cache while a bundle's tokens pass over it, so large bundles
 * read the matrix less often. But each worker should get a few slabs of the usual size. */
size_t cm_linear_bundle_tokens(const call_plan *plan, size_t rows, size_t tokens)
{
    const size_t wanted = tokens * divide_up(rows, USUAL_ROWS) / plan->workers;

    return size_min(round_up(size_max(wanted, 1), MOST_TOKENS), cm_wave_routes(plan, 2));
}
