#include "cli/advise/census.h"

#include "cli/tool.h"
#include "reference/reference.h"
#include "reference/synthetic.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* ---- What a matrix is, by its name in a GGUF file or a checkpoint ---- */

/* In these two, `words` is a list with a space after each. ends_in tests the name's last part,
 * after its last dot, and contains tests all of the name. */
static bool ends_in(const char *name, const char *words)
{
    const char *last = strrchr(name, '.') ? strrchr(name, '.') + 1 : name;

    for (; *words; words += strcspn(words, " ") + 1)
        if (strlen(last) == strcspn(words, " ") && strncmp(last, words, strlen(last)) == 0)
            return true;
    return false;
}

static bool contains(const char *name, const char *words)
{
    for (; *words; words += strcspn(words, " ") + 1)
        for (const char *at = name; *at; at++)
            if (strncmp(at, words, strcspn(words, " ")) == 0)
                return true;
    return false;
}

#define KEYS "attn_k k_proj "
#define VALUES "attn_v v_proj "
#define FUSED "attn_qkv qkv_proj query_key_value "
#define LATENT "attn_kv_a_mqa kv_a_proj_with_mqa "
#define EMBEDDING "token_embd embed_tokens embeddings word_embeddings wte "

static matrix_role role_of(const char *name)
{
    return ends_in(name, VALUES)                                  ? ROLE_VALUE
           : ends_in(name, "attn_output o_proj ")                 ? ROLE_ATTENTION_OUTPUT
           : ends_in(name, "ffn_down ffn_down_shexp down_proj ")  ? ROLE_DOWN
           : ends_in(name, "ffn_gate_inp gate router ")           ? ROLE_ROUTER
           : !strcmp(name, "output") || ends_in(name, "lm_head ") ? ROLE_OUTPUT
                                                                  : ROLE_OTHER;
}

static call_input input_of(const char *name)
{
    if (ends_in(name,
                KEYS VALUES FUSED LATENT "attn_q attn_gate attn_q_a attn_kv q_proj q_a_proj "))
        return ATTENTION_INPUT;
    return ends_in(name, "ffn_gate ffn_up ffn_gate_shexp ffn_up_shexp gate_proj up_proj ")
               ? FEED_FORWARD_INPUT
               : OWN_INPUT;
}

/* Tables that are looked up, filters, and the parts for images, sound or drafting. */
static bool is_no_product(const char *name)
{
    return contains(name, "embd embed wpe conv norm tid2eid _ape visual vision audio mtp ");
}

/* The layer's number in the name, or SIZE_MAX if it has none. */
static size_t layer_of(const char *name)
{
    for (const char *dot = name; (dot = strchr(dot, '.')); dot++)
        if (dot[1] >= '0' && dot[1] <= '9')
            return strtoul(dot + 1, NULL, 10);
    return SIZE_MAX;
}

/* ---- Counting ---- */

/* What a layer's matrices tell of its attention: the widths of its projections. */
typedef struct {
    size_t queries, keys_and_values, fused, latent;
    bool drafts; /* it predicts further tokens, and isn't run for the next one */
} layer_facts;

typedef struct {
    census made;
    layer_facts *layers;
} counter;

/* `room` is the most calls that will be added. */
static counter begin_count(size_t layers, size_t room)
{
    return (counter){{.calls = reference_allocate(room + 1, sizeof(model_call)), .layers = layers},
                     reference_allocate(layers, sizeof(layer_facts))};
}

static void add_to_call(model_call *to, const cpumoe_matrix *matrix, matrix_role role)
{
    to->matrices[to->count] = *matrix;
    to->roles[to->count++] = role;
}

static model_call *find_call(census *self, model_call like, size_t columns)
{
    for (model_call *each = self->calls;
         like.input != OWN_INPUT && each < self->calls + self->count; each++)
        if (each->layer == like.layer && each->input == like.input &&
            each->matrices[0].columns == columns && each->count < MOST_CALL_MATRICES)
            return each;
    like.experts.experts = like.experts.top_k = 1;
    self->calls[self->count] = like;
    return &self->calls[self->count++];
}

static void add_dense(counter *self, const char *name, size_t layer, const cpumoe_matrix *matrix)
{
    const matrix_role role = role_of(name);
    const model_call like = {.part = role == ROLE_OUTPUT ? PART_OUTPUT : PART_DENSE,
                             .layer = layer,
                             .input = input_of(name),
                             .after_attention = contains(name, "ffn mlp moe feed_forward ")};

    add_to_call(find_call(&self->made, like, matrix->columns), matrix, role);
    if (layer >= self->made.layers)
        return;

    layer_facts *facts = &self->layers[layer];
    facts->queries += role == ROLE_ATTENTION_OUTPUT ? matrix->columns : 0;
    facts->keys_and_values += ends_in(name, KEYS VALUES) ? matrix->rows : 0;
    facts->fused += ends_in(name, FUSED) ? matrix->rows : 0;
    facts->latent += ends_in(name, LATENT) ? matrix->rows : 0;
    facts->drafts |= contains(name, "nextn eh_proj ");
    self->made.has_other_mixing |= contains(name, "ssm_ mamba linear_attn in_proj attn_output_ ");
}

static void add_experts(counter *self, size_t index, const cpumoe_layer *layer)
{
    const size_t stored = stored_experts(layer);
    /* Routes to identity experts cost nothing. */
    const size_t top_k = size_min(divide_up(layer->top_k * stored, layer->experts), stored);
    model_call *added = &self->made.calls[self->made.count++];

    if (!top_k)
        fail("layer %zu doesn't say how many experts a token uses", index);
    *added = (model_call){PART_EXPERTS, index, ROUTED_INPUT, true,
                          .experts = {.size = sizeof *layer,
                                      .experts = stored,
                                      .top_k = top_k,
                                      .activation = layer->activation,
                                      .clamp = layer->clamp,
                                      .interleaved = layer->interleaved,
                                      .weight_inputs = layer->weight_inputs}};
    add_to_call(added, layer->down, ROLE_DOWN);
    add_to_call(added, layer->up, ROLE_OTHER);
    if (layer->gate)
        add_to_call(added, layer->gate, ROLE_OTHER);
}

static void count_attention(census *self, const layer_facts *layer)
{
    /* The width of a head's output, in DeepSeek's models and their kin. */
    enum { LATENT_HEAD = 128 };

    if (layer->latent) {
        self->attention_products += 2.0 * (double)(layer->queries * layer->latent) / LATENT_HEAD;
        self->cached_values += (double)layer->latent;
    } else if (layer->queries) {
        self->attention_products += 2.0 * (double)layer->queries;
        self->cached_values += (double)(layer->keys_and_values +
                                        size_max(layer->fused, layer->queries) - layer->queries);
    }
}

static int compare_calls(const void *first, const void *second)
{
    const model_call *a = first, *b = second;

    return a->layer != b->layer ? (a->layer > b->layer) - (a->layer < b->layer)
           : a->after_attention != b->after_attention ? a->after_attention - b->after_attention
                                                      : (int)a->input - (int)b->input;
}

static census end_count(counter *self)
{
    census *made = &self->made;
    size_t kept = 0;
    bool has_output = false;

    for (const model_call *each = made->calls; each < made->calls + made->count; each++) {
        has_output |= each->part == PART_OUTPUT;
        if (each->layer >= made->layers || !self->layers[each->layer].drafts)
            made->calls[kept++] = *each;
    }
    made->count = kept;
    if (!has_output && made->embedding.rows) {
        add_dense(self, "output", SIZE_MAX, &made->embedding);
        made->embedding.rows = 0;
    }
    while (made->layers && self->layers[made->layers - 1].drafts)
        made->layers--;
    for (size_t i = 0; i < made->layers; i++)
        count_attention(made, &self->layers[i]);
    if (!made->count)
        fail("the model has no matrices to time");
    qsort(made->calls, made->count, sizeof(model_call), compare_calls);
    free(self->layers);
    return *made;
}

census count_model(cpumoe_model *model)
{
    const cpumoe_model_info *info = cpumoe_model_describe(model);
    size_t names = 0;

    while (cpumoe_model_matrix_name(model, names))
        names++;

    counter self = begin_count(info->layers, names + info->layers);
    for (size_t i = 0; i < names; i++) {
        const char *name = cpumoe_model_matrix_name(model, i);
        const cpumoe_matrix *matrix;

        if (is_no_product(name) && !(ends_in(name, EMBEDDING) && layer_of(name) == SIZE_MAX))
            continue;
        if (cpumoe_model_matrix(model, name, &matrix, &last_error) != CPUMOE_OK)
            warn("%s is left out of the timing: %s", name, last_error.message);
        else if (ends_in(name, EMBEDDING))
            self.made.embedding = *matrix;
        else
            add_dense(&self, name, layer_of(name), matrix);
    }
    for (size_t i = 0; i < info->layers; i++) {
        const cpumoe_layer *layer;
        const cpumoe_status status = cpumoe_model_layer(model, i, &layer, &last_error);

        if (status == CPUMOE_OK)
            add_experts(&self, i, layer);
        else if (status != CPUMOE_NOT_FOUND && !self.layers[i].drafts)
            require(status);
    }

    census made = end_count(&self);
    made.other_bytes = fmax(0, (double)info->file_bytes - total_of(&made).bytes);
    return made;
}

static void add_shape(counter *self, const char *name, size_t layer, size_t rows, size_t columns)
{
    const cpumoe_matrix matrix = dense_matrix(CPUMOE_F32, rows, columns);
    add_dense(self, name, layer, &matrix);
}

census count_preset(const preset *shape, const mix *formats)
{
    const cpumoe_matrix up = dense_matrix(CPUMOE_F32, shape->width, shape->hidden),
                        down = dense_matrix(CPUMOE_F32, shape->hidden, shape->width);
    counter self = begin_count(shape->layers, shape->layers * (COUNT_OF(shape->dense) + 4) + 1);
    cpumoe_layer layer = shape->layer;

    layer.gate = shape->ungated ? NULL : &up;
    layer.up = &up;
    layer.down = &down;
    for (size_t i = shape->layers - shape->moe_layers; i < shape->layers; i++) {
        add_experts(&self, i, &layer);
        add_shape(&self, "ffn_gate_inp", i, layer.experts, shape->hidden);
        if (shape->shared_width && layer.gate)
            add_shape(&self, "ffn_gate_shexp", i, shape->shared_width, shape->hidden);
        if (shape->shared_width) {
            add_shape(&self, "ffn_up_shexp", i, shape->shared_width, shape->hidden);
            add_shape(&self, "ffn_down_shexp", i, shape->hidden, shape->shared_width);
        }
    }
    for (size_t m = 0; m < COUNT_OF(shape->dense); m++)
        for (size_t i = 0; i < shape->dense[m].layers; i++)
            add_shape(&self, shape->dense[m].name, i, shape->dense[m].rows,
                      shape->dense[m].columns);
    self.made.embedding = dense_matrix(CPUMOE_F32, shape->vocabulary, shape->hidden);
    if (!shape->tied)
        add_dense(&self, "output", SIZE_MAX, &self.made.embedding);

    census floats = end_count(&self), made = convert_census(&floats, formats);
    free_census(&floats);
    return made;
}

static void convert_matrix(cpumoe_matrix *matrix, cpumoe_format format)
{
    *matrix = dense_matrix(format_for_rows(format, matrix->columns), matrix->rows, matrix->columns);
}

census convert_census(const census *given, const mix *formats)
{
    census made = *given;

    made.calls = memcpy(reference_allocate(made.count, sizeof(model_call)), given->calls,
                        made.count * sizeof(model_call));
    for (model_call *each = made.calls; each < made.calls + made.count; each++)
        for (size_t i = 0; i < each->count; i++)
            convert_matrix(&each->matrices[i],
                           format_in_mix(formats, each->roles[i], each->part == PART_EXPERTS,
                                         each->layer, made.layers));
    if (made.embedding.rows)
        convert_matrix(&made.embedding,
                       is_planar(formats->dense) ? formats->output : formats->dense);
    return made;
}

void free_census(census *self)
{
    free(self->calls);
}

/* ---- Sums ---- */

double call_bytes(const model_call *self)
{
    double bytes = 0;

    for (size_t i = 0; i < self->count; i++)
        bytes += (double)matrix_bytes(&self->matrices[i]);
    return bytes;
}

double call_weights(const model_call *self)
{
    double weights = 0;

    for (size_t i = 0; i < self->count; i++)
        weights += (double)(self->matrices[i].rows * self->matrices[i].columns);
    return weights;
}

bool is_for_last_token(const census *model, const model_call *self)
{
    return self->part == PART_OUTPUT || (self->after_attention && self->layer + 1 == model->layers);
}

static cpumoe_format main_format_of(const census *self)
{
    cpumoe_format found = CPUMOE_F32;
    double most = 0;

    for (size_t f = 0; cpumoe_format_at(f); f++) {
        double weights = 0;

        for (const model_call *each = self->calls; each < self->calls + self->count; each++)
            for (const cpumoe_matrix *of = each->matrices; of < each->matrices + each->count; of++)
                if (of->format == cpumoe_format_at(f)->format)
                    weights += (double)(each->experts.experts * of->rows * of->columns);
        found = weights > most ? cpumoe_format_at(f)->format : found;
        most = fmax(most, weights);
    }
    return found;
}

totals total_of(const census *self)
{
    totals sum = {self->other_bytes +
                      (self->embedding.rows ? (double)matrix_bytes(&self->embedding) : 0),
                  .main_format = main_format_of(self)};

    for (const model_call *each = self->calls; each < self->calls + self->count; each++) {
        const double stored = (double)each->experts.experts * call_bytes(each);

        sum.bytes += stored;
        sum.expert_bytes += each->part == PART_EXPERTS ? stored : 0;
        sum.token_bytes[each->part] += (double)each->experts.top_k * call_bytes(each);
        if (!is_for_last_token(self, each))
            sum.token_operations += 2 * (double)each->experts.top_k * call_weights(each);
        for (size_t i = 0; each->part == PART_DENSE && i < each->count; i++)
            sum.token_values += (double)each->matrices[i].rows;
    }
    return sum;
}

double token_bytes(const totals *of)
{
    return of->token_bytes[PART_EXPERTS] + of->token_bytes[PART_DENSE] +
           of->token_bytes[PART_OUTPUT];
}
