#include "layer/ranking.h"

#include "base/error.h"
#include "layer/matrix.h"

#include <math.h>
#include <string.h>

static cpumoe_status check_expert_groups(const cpumoe_layer *layer, cpumoe_error *error)
{
    if (layer->experts % layer->groups)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "%zu experts don't divide into %zu groups",
                    layer->experts, layer->groups);
    if (!layer->top_groups || layer->top_groups > layer->groups)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "top_groups is %zu; expected 1 to %zu",
                    layer->top_groups, layer->groups);
    if (layer->top_k > layer->experts / layer->groups * layer->top_groups)
        return FAIL(error, CPUMOE_BAD_ARGUMENT,
                    "top_k is %zu, but %zu groups hold only %zu experts", layer->top_k,
                    layer->top_groups, layer->experts / layer->groups * layer->top_groups);
    return CPUMOE_OK;
}

cpumoe_status cm_check_ranking(const cpumoe_layer *layer, cpumoe_error *error)
{
    if (!layer->top_k || layer->top_k > layer->experts)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "top_k is %zu; expected 1 to %zu", layer->top_k,
                    layer->experts);
    if ((unsigned)layer->scoring > CPUMOE_SPARSEMIXER)
        return FAIL(error, CPUMOE_UNSUPPORTED, "unknown scoring %d", (int)layer->scoring);
    if (layer->scoring == CPUMOE_SPARSEMIXER && (layer->selection_bias || layer->groups > 1))
        return FAIL(error, CPUMOE_UNSUPPORTED, "sparsemixer takes no selection bias and no groups");
    return layer->groups > 1 ? check_expert_groups(layer, error) : CPUMOE_OK;
}

typedef struct {
    float key;
    int32_t id;
} candidate;

/* The `capacity` best candidates so far, best first. */
typedef struct {
    candidate *best;
    size_t count, capacity;
} ranking;

/* Adds a candidate if it is among the best. Candidates must come in ascending id, so that a tie
 * goes to the lower one. A NaN ranks as the lowest. */
static inline void offer(ranking *top, float key, size_t id)
{
    if (top->count == top->capacity && !(key > top->best[top->count - 1].key))
        return;
    if (isnan(key))
        key = -INFINITY;
    if (top->count < top->capacity)
        top->count++;

    size_t at = top->count - 1;
    for (; at && key > top->best[at - 1].key; at--)
        top->best[at] = top->best[at - 1];
    top->best[at] = (candidate){key, (int32_t)id};
}

static bool is_ranked(const ranking *top, size_t id)
{
    for (size_t i = 0; i < top->count; i++)
        if (top->best[i].id == (int32_t)id)
            return true;
    return false;
}

/* Ranks the expert groups first, each by its best key or by the sum of its best two. Then only the
 * experts of the best groups compete. */
static void rank_by_expert_groups(const cpumoe_layer *layer, const float *keys, ranking *top)
{
    const size_t size = layer->experts / layer->groups;
    ranking groups = {top->best + top->capacity, 0, layer->top_groups};

    for (size_t group = 0; group < layer->groups; group++) {
        candidate two[2] = {{0}};
        ranking within = {two, 0, 2};

        for (size_t i = 0; i < size; i++)
            offer(&within, keys[group * size + i], i);
        offer(&groups, layer->group_by_best ? two[0].key : two[0].key + two[1].key, group);
    }
    for (size_t group = 0; group < layer->groups; group++)
        if (is_ranked(&groups, group))
            for (size_t id = group * size; id < (group + 1) * size; id++)
                offer(top, keys[id], id);
}

static void score_experts(const row_kernels *kernels, const cpumoe_layer *layer,
                          const float *logits, float *scores)
{
    const size_t experts = layer->experts;
    float largest = -INFINITY, sum = 0;

    for (size_t i = 0; i < experts; i++)
        largest = logits[i] > largest ? logits[i] : largest;
    kernels->score(scores, logits, padded_rows(experts), layer->scoring, largest);
    if (layer->scoring == CPUMOE_SOFTMAX) {
        for (size_t i = 0; i < experts; i++)
            sum += scores[i];
        kernels->scale_and_shift(scores, 1 / sum, NULL, padded_rows(experts));
    }
}

/* The weight of a chosen expert under sparsemixer: its softmax among the experts whose logits are
 * just below its own. Its logit is then erased, so that it has no part in the weights of the later
 * choices. */
static float take_sparsemixer_score(const row_kernels *kernels, const cpumoe_layer *layer,
                                    float *logits, float *exponentials, int32_t id)
{
    const float own = logits[id];
    float sum = 0;

    kernels->score(exponentials, logits, padded_rows(layer->experts), CPUMOE_SOFTMAX, own);
    for (size_t i = 0; i < layer->experts; i++) {
        const float size = fabsf(logits[i]) < own ? own : fabsf(logits[i]);

        if (!((own - logits[i]) / size > 2 * layer->sparsemixer_epsilon))
            sum += exponentials[i];
    }
    logits[id] = -INFINITY;
    return 1 / sum;
}

size_t cm_ranking_scratch_bytes(const cpumoe_layer *layer)
{
    const size_t candidates = layer->top_k + (layer->groups > 1 ? layer->top_groups : 0);
    return 2 * padded_rows(layer->experts) * sizeof(float) + candidates * sizeof(candidate);
}

void cm_choose_experts(const row_kernels *kernels, const cpumoe_layer *layer, const float *logits,
                       void *scratch_memory, int32_t *ids, float *weights)
{
    float *keys = scratch_memory, *scores = keys + padded_rows(layer->experts);
    ranking top = {(candidate *)(scores + padded_rows(layer->experts)), 0, layer->top_k};

    memcpy(keys, logits, layer->experts * sizeof *keys);
    for (size_t i = layer->experts; i < padded_rows(layer->experts); i++)
        keys[i] = 0;
    if (layer->logit_cap > 0)
        kernels->cap(keys, padded_rows(layer->experts), layer->logit_cap);
    if (layer->scoring != CPUMOE_SPARSEMIXER)
        score_experts(kernels, layer, keys, scores);

    /* Experts are ranked by logit where that means the same as by score, since different logits may
     * round to equal scores. */
    if (!layer->bias_on_logits && (layer->selection_bias || layer->groups > 1))
        memcpy(keys, scores, layer->experts * sizeof *keys);
    for (size_t i = 0; layer->selection_bias && i < layer->experts; i++)
        keys[i] += layer->selection_bias[i];
    if (layer->groups > 1)
        rank_by_expert_groups(layer, keys, &top);
    else
        for (size_t id = 0; id < layer->experts; id++)
            offer(&top, keys[id], id);

    float sum = 0;
    for (size_t i = 0; i < top.count; i++) {
        ids[i] = top.best[i].id;
        weights[i] = layer->scoring == CPUMOE_SPARSEMIXER
                         ? take_sparsemixer_score(kernels, layer, keys, scores, ids[i])
                         : scores[ids[i]];
        sum += weights[i];
    }
    for (size_t i = 0; i < top.count; i++) {
        float weight = weights[i];
        if (layer->renormalize)
            weight /= sum + 1e-20F;
        if (layer->route_scale != 0)
            weight *= layer->route_scale;
        if (layer->route_scales)
            weight *= layer->route_scales[ids[i]];
        weights[i] = isnan(weight) ? NAN : weight;
    }
}
