#include "cli/advise/sample.h"

#include "reference/reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* ---- Choosing the calls ---- */

typedef struct {
    const census *model;
    bool prompt;
    double share;     /* of each kind */
    size_t rotations; /* tokens that generation takes to come back to the same experts */
    size_t threads;
} sampling;

static bool same_kind(const model_call *a, const model_call *b)
{
    bool same = a->part == b->part && a->count == b->count &&
                a->experts.experts == b->experts.experts && a->experts.top_k == b->experts.top_k;

    for (size_t i = 0; same && i < a->count; i++)
        same = a->matrices[i].format == b->matrices[i].format &&
               a->matrices[i].rows == b->matrices[i].rows &&
               a->matrices[i].columns == b->matrices[i].columns;
    return same;
}

/* Cuts a dense call down to about `share` of its work, by dropping rows. With too few rows,
 * preparing the input would count for too much. So below a least number of rows, a prompt drops
 * tokens instead, down to a least number of those. */
static void cut_dense(sampled_call *call, double share, size_t threads)
{
    enum { WHOLE_TILES = 128, FEWEST_ROWS = 1024, FEWEST_TOKENS = 128 };
    const double whole = call_weights(&call->cut), tokens = (double)call->tokens;
    const double rows = whole / (double)call->cut.matrices[0].columns;
    const double kept = fmax(share, (double)size_max(FEWEST_ROWS, WHOLE_TILES * threads) / rows);

    for (cpumoe_matrix *each = call->cut.matrices; each < call->cut.matrices + call->cut.count;
         each++) {
        const bool one_scale_group = each->group_rows == each->rows;

        each->rows =
            size_min(each->rows, round_up((size_t)ceil((double)each->rows * kept), WHOLE_TILES));
        each->group_rows = one_scale_group ? each->rows : each->group_rows;
    }

    const double smaller = whole / call_weights(&call->cut);
    call->tokens = size_min(
        call->tokens, size_max(FEWEST_TOKENS, round_up((size_t)(tokens * share * smaller), 32)));
    call->weight *= smaller * tokens / (double)call->tokens;
}

/* Keeps about `share` of the experts, and gives each as many tokens as in a whole prompt. */
static void cut_prompts_experts(sampled_call *call, double share)
{
    cpumoe_layer *layer = &call->cut.experts;
    const size_t routes = call->tokens * layer->top_k, all = layer->experts;

    layer->experts = (size_t)ceil((double)all * share);
    layer->top_k =
        size_min(layer->top_k, layer->experts == all ? all : divide_up(layer->experts, 2));
    call->tokens = divide_up(routes * layer->experts, all * layer->top_k);
    call->weight *= (double)routes / (double)(call->tokens * layer->top_k);
}

/* Samples the kind of call whose first member is the census's call `first`. `calls` and `seen` have
 * an entry for each call of the census. */
static void sample_kind(const sampling *how, size_t first, sampled_call *calls, bool *seen)
{
    const census *model = how->model;
    size_t *members = reference_allocate(model->count, sizeof *members), count = 0, last = 0;

    for (size_t i = first; i < model->count; i++) {
        if (!same_kind(&model->calls[first], &model->calls[i]))
            continue;
        seen[i] = true;
        last += is_for_last_token(model, &model->calls[i]);
        if (!how->prompt || !is_for_last_token(model, &model->calls[i]))
            members[count++] = i;
    }

    const double amount = (double)count * how->share;
    const size_t taken = (size_t)ceil(amount);
    for (size_t i = 0; i < taken; i++) {
        const size_t index = members[i * count / taken];
        sampled_call *call = &calls[index];
        cpumoe_layer *layer = &call->cut.experts;

        *call = (sampled_call){model->calls[index], how->prompt ? PROMPT_TOKENS : 1,
                               (double)count / (double)taken, 0};
        if (call->cut.part != PART_EXPERTS)
            cut_dense(call, amount / (double)taken, how->threads);
        else if (how->prompt)
            cut_prompts_experts(call, amount / (double)taken);
        else
            layer->experts = size_min(layer->experts, how->rotations * layer->top_k);
        call->last_token_weight = how->prompt ? 0 : call->weight * (double)last / (double)count;
    }
    free(members);
}

static void make_arrays(sample *self)
{
    size_t inputs = 0, outputs = 0, routes = 0, experts = 0;

    for (const sampled_call *call = self->calls; call < self->calls + self->count; call++) {
        size_t rows = 0;

        for (const cpumoe_matrix *of = call->cut.matrices;
             of < call->cut.matrices + call->cut.count; of++) {
            inputs = size_max(inputs, call->tokens * of->columns);
            rows += of->rows;
        }
        outputs = size_max(outputs, call->tokens * rows);
        routes = size_max(routes, call->tokens * call->cut.experts.top_k);
        experts = size_max(experts, call->cut.experts.experts);
    }
    self->input = reference_allocate(inputs, sizeof(float));
    self->output = reference_allocate(outputs, sizeof(float));
    self->weights = reference_allocate(routes, sizeof(float));
    self->ids = reference_allocate(routes, sizeof(int32_t));
    self->deck = reference_allocate(experts, sizeof(int32_t));
    random_floats(&self->random, self->input, inputs, 1);
    random_floats(&self->random, self->weights, routes, 1);
}

static sample make_sample(sampling how)
{
    const size_t calls = how.model->count;
    sample self = {.calls = reference_allocate(calls, sizeof *self.calls)};
    bool *seen = reference_allocate(calls, sizeof *seen);

    for (size_t i = 0; i < calls; i++)
        if (!seen[i])
            sample_kind(&how, i, self.calls, seen);
    for (size_t i = 0; i < calls; i++)
        if (self.calls[i].tokens)
            self.calls[self.count++] = self.calls[i];
    free(seen);
    make_arrays(&self);
    return self;
}

sample sample_for_generation(const census *model, double bytes, size_t threads)
{
    const totals sum = total_of(model);
    const double tokens = bytes / token_bytes(&sum);

    return make_sample((sampling){model, false, fmin(tokens, 1), (size_t)ceil(tokens), threads});
}

sample sample_for_prompt(const census *model, double operations, size_t threads)
{
    const double whole = PROMPT_TOKENS * total_of(model).token_operations;
    return make_sample((sampling){model, true, fmin(operations / whole, 1), 1, threads});
}

void free_sample(sample *self)
{
    cm_unmap(&self->huge_stand_ins);
    free(self->stand_ins);
    free(self->calls);
    free(self->input);
    free(self->output);
    free(self->weights);
    free(self->ids);
    free(self->deck);
}

/* ---- Weights ---- */

void page_in_sample(const sample *self)
{
    for (const sampled_call *call = self->calls; call < self->calls + self->count; call++)
        for (size_t i = 0; i < call->cut.count; i++)
            page_in(&call->cut.matrices[i], call->cut.experts.experts);
}

/* Returns the end of the memory that it took. */
static uint8_t *make_stand_in(random_source *random, cpumoe_matrix *matrix, size_t experts,
                              uint8_t *memory)
{
    make_dense(matrix);
    for (plane_kind kind = CODES; kind < PLANE_KINDS && plane_of(matrix, kind).row_stride; kind++) {
        cpumoe_plane plane = plane_of(matrix, kind);

        plane.data = memory = align_to_line(memory);
        set_plane(matrix, kind, plane);
        memory += experts * plane.expert_stride;
    }
    random_weights(random, matrix, experts);
    return memory;
}

void fill_with_stand_ins(sample *self, bool huge_pages)
{
    size_t bytes = 0;

    for (const sampled_call *call = self->calls; call < self->calls + self->count; call++)
        bytes += call->cut.experts.experts * (size_t)call_bytes(&call->cut) +
                 call->cut.count * PLANE_KINDS * CACHE_LINE;

    uint8_t *memory = huge_pages ? cm_map_huge_pages(bytes, &self->huge_stand_ins) : NULL;
    if (!memory)
        memory = self->stand_ins = reference_allocate(bytes, 1);
    for (sampled_call *call = self->calls; call < self->calls + self->count; call++)
        for (size_t i = 0; i < call->cut.count; i++)
            memory = make_stand_in(&self->random, &call->cut.matrices[i], call->cut.experts.experts,
                                   memory);
}

/* ---- Timing ---- */

/* A single token takes the experts that have gone unused for longest. Each token of a prompt draws
 * its own at random, by shuffling the top of `deck`. */
static void draw_routes(sample *self, const sampled_call *call)
{
    const size_t experts = call->cut.experts.experts, top_k = call->cut.experts.top_k;

    for (size_t i = 0; i < experts; i++)
        self->deck[i] = (int32_t)((self->next_expert * top_k + i) % experts);
    for (size_t route = 0; route < call->tokens * top_k; route++) {
        const size_t slot = route % top_k;
        const size_t drawn =
            call->tokens > 1 ? slot + random_below(&self->random, experts - slot) : slot;

        self->ids[route] = self->deck[drawn];
        self->deck[drawn] = self->deck[slot];
        self->deck[slot] = self->ids[route];
    }
}

static cpumoe_status run_experts(const sample *self, const sampled_call *call, const engine *cpu,
                                 cpumoe_batch batch)
{
    cpumoe_layer layer = call->cut.experts;

    layer.down = &call->cut.matrices[0];
    layer.up = &call->cut.matrices[1];
    layer.gate = call->cut.count > 2 ? &call->cut.matrices[2] : NULL;
    batch.ids = self->ids;
    batch.weights = self->weights;
    return cpumoe_forward(cpu->workspace, &layer, &batch, &last_error);
}

static cpumoe_status run_dense(const model_call *dense, const engine *cpu, cpumoe_batch batch)
{
    cpumoe_batch batches[MOST_CALL_MATRICES];
    const cpumoe_batch *batch_list[MOST_CALL_MATRICES];
    const cpumoe_matrix *matrix_list[MOST_CALL_MATRICES];

    for (size_t i = 0; i < dense->count; i++) {
        batches[i] = batch;
        batch_list[i] = &batches[i];
        matrix_list[i] = &dense->matrices[i];
        batch.output = (float *)batch.output + batch.tokens * dense->matrices[i].rows;
    }
    return cpumoe_linears(cpu->workspace, dense->count, matrix_list, batch_list, &last_error);
}

void time_sample(sample *self, const engine *cpu, double seconds[PARTS],
                 double last_token_seconds[PARTS])
{
    for (const sampled_call *call = self->calls; call < self->calls + self->count; call++) {
        const cpumoe_batch batch = {.size = sizeof batch,
                                    .tokens = call->tokens,
                                    .input = self->input,
                                    .output = self->output};
        const bool routed = call->cut.part == PART_EXPERTS;

        if (routed)
            draw_routes(self, call);

        const double start = monotonic_seconds();
        require(routed ? run_experts(self, call, cpu, batch) : run_dense(&call->cut, cpu, batch));

        const double time = monotonic_seconds() - start;
        seconds[call->cut.part] += call->weight * time;
        last_token_seconds[call->cut.part] += call->last_token_weight * time;
    }
    self->next_expert++;
}
