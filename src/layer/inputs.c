#include "layer/inputs.h"

#include <string.h>

void cm_carve_spoiled_flags(input_set *set, carver *from)
{
    if (!set->spoiled)
        set->spoiled = carve(from, set->rows, sizeof *set->spoiled);
}

/* Whether the source's rows are already just what the reader's kernel wants. */
static bool can_read_in_place(const input_set *set, const matrix *reader)
{
    const input_kind kind = reader->kernel->layout.kind;
    const cpumoe_format format = set->source.rows.format;

    return set->length % FLOAT_PADDING == 0 && !reader->is.column_order &&
           ((kind == INPUT_F32 && format == CPUMOE_F32) ||
            (kind == INPUT_BF16 && format == CPUMOE_BF16));
}

static void carve_packs(input_form *form, const input_set *set, carver *from, const matrix *reader)
{
    form->fewest_packed = size_max(reader->kernel->fewest_tokens, 2);
    if (!form->layout.packed || set->ring_rows < form->fewest_packed)
        return;

    /* A kernel may read the last pack as if it were full, so there is room for one more. */
    form->packs = (keyed_array){
        carve_rows(from, set->ring_rows + PACK_TOKENS, form->layout, set->length), BY_RING};
    form->pack = set->context->kernels.pack[form->layout.kind];
    form->length = set->length;
    form->packed_later = set->packed_later;
}

const input_form *cm_add_reader(input_set *set, carver *from, const matrix *reader, spoiling rule)
{
    if (!is_present(reader))
        return NULL;

    input_form form = {.layout = reader->kernel->layout,
                       .ordered_by = reader->is.column_order ? reader : NULL,
                       .in_place = rule == SPOIL_CODES && can_read_in_place(set, reader)};
    if (rule == SPOIL_ALWAYS || form.layout.kind >= INPUT_F16) {
        cm_carve_spoiled_flags(set, from);
        form.spoiled = set->spoiled;
    }
    for (input_form *each = set->forms; each < set->forms + set->form_count; each++) {
        if (memcmp(&each->layout, &form.layout, sizeof form.layout) == 0 &&
            each->ordered_by == form.ordered_by && each->in_place == form.in_place) {
            each->spoiled = form.spoiled ? form.spoiled : each->spoiled;
            return each;
        }
    }

    if (form.in_place || (set->source_is_ours && form.layout.kind == INPUT_F32))
        form.prepared = set->source;
    else
        form.prepared =
            (keyed_array){carve_rows(from, set->rows, form.layout, set->length), set->key};
    carve_packs(&form, set, from, reader);
    set->forms[set->form_count] = form;
    return &set->forms[set->form_count++];
}

/* A worker needs one row to widen a 16-bit source into, and a second if it has to put the columns
 * in another order. */
void cm_carve_spare_rows(input_set *set, carver *from, size_t workers)
{
    size_t rows = set->source.rows.format != CPUMOE_F32;

    for (size_t i = 0; i < set->form_count; i++)
        rows = set->forms[i].ordered_by ? 2 : rows;
    set->spare_rows = carve_scratch(from, workers, rows * set->length * sizeof(float));
}

static bool needs_converting(const input_set *set)
{
    for (size_t i = 0; i < set->form_count; i++)
        if (!set->forms[i].in_place)
            return true;
    return set->spoiled != NULL;
}

static bool needs_packing(const input_set *set, size_t bundle_routes)
{
    for (size_t i = 0; !set->packed_later && i < set->form_count; i++)
        if (is_packed(&set->forms[i], bundle_routes))
            return true;
    return false;
}

bool cm_needs_preparing(const input_set *set)
{
    return needs_converting(set) || needs_packing(set, set->ring_rows);
}

static void convert_rows(const input_set *set, const route_bundle *bundle, size_t first,
                         size_t count, const worker *self)
{
    const kernel_table *kernels = &set->context->kernels;
    const input_form *forms = set->forms;
    /* Where a form is plain binary32 anyway, widening into it saves a copy. */
    const bool widens_into_form = set->form_count && forms[0].layout.kind == INPUT_F32 &&
                                  !forms[0].ordered_by && !forms[0].in_place;
    float *spare = scratch_of(set->spare_rows, self);

    for (size_t i = first; i < first + count; i++) {
        const float *values = cm_read_row(
            set->context, set->source.rows, row_number(bundle, set->source.key, i), set->length,
            widens_into_form ? row_for(forms[0].prepared, bundle, i) : spare);

        if (set->spoiled)
            set->spoiled[row_number(bundle, set->key, i)] =
                !kernels->rows.all_finite(values, set->length);
        for (const input_form *form = forms; form < forms + set->form_count; form++) {
            if (form->in_place)
                continue;

            const float *ordered =
                form->ordered_by
                    ? cm_order_inputs(form->ordered_by, bundle->expert, values, spare + set->length)
                    : values;
            kernels->quantize.prepare(row_for(form->prepared, bundle, i), ordered, set->length,
                                      form->layout);
        }
    }
}

void cm_pack_rows(const input_form *form, const route_bundle *bundle, size_t first, size_t count)
{
    for (size_t done = 0; is_packed(form, bundle->count) && done < count; done += PACK_TOKENS) {
        const size_t tokens = size_min(PACK_TOKENS, count - done);
        const void *rows[PACK_TOKENS];

        for (size_t t = 0; t < tokens; t++)
            rows[t] = row_for(form->prepared, bundle, first + done + t);
        form->pack(row_for(form->packs, bundle, first + done), rows, tokens, form->length);
    }
}

void cm_prepare_rows(const input_set *set, const route_bundle *bundle, size_t first, size_t count,
                     const worker *self)
{
    if (needs_converting(set))
        convert_rows(set, bundle, first, count, self);
    for (size_t i = 0; !set->packed_later && i < set->form_count; i++)
        cm_pack_rows(&set->forms[i], bundle, first, count);
}

static void run_preparing(task now, task next, const worker *self)
{
    (void)next;
    cm_prepare_rows(now.job->spec.subject, now.job->spec.part, now.first, now.count, self);
}

job_spec cm_preparing_job(void *set, const route_bundle *bundle)
{
    static const job_type preparing = {.run = run_preparing};

    return (job_spec){.type = &preparing,
                      .subject = set,
                      .part = bundle,
                      .items = bundle->count,
                      .unit = needs_packing(set, bundle->count) ? PACK_TOKENS : 1,
                      .most = bundle->count,
                      .item_cost = ((const input_set *)set)->length * COST_OF_PREPARING_A_VALUE};
}
