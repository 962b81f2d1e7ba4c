#include "model/store.h"

#include "base/error.h"
#include "base/float_mode.h"
#include "base/sizes.h"
#include "base/text.h"
#include "dispatch/ladder.h"
#include "format/format.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

struct allocation {
    struct allocation *next;
    mapping mapped;
    max_align_t bytes[];
};

bool cm_text_is(text piece, const char *string)
{
    return piece.length == strlen(string) &&
           (!piece.length || memcmp(piece.start, string, piece.length) == 0);
}

bool cm_ends_with(const char *string, const char *ending)
{
    return strlen(string) >= strlen(ending) &&
           strcmp(string + strlen(string) - strlen(ending), ending) == 0;
}

cpumoe_status cm_blame(const char *path, cpumoe_status status, cpumoe_error *error)
{
    return status == CPUMOE_OK ? status : FAIL(error, status, "%s: %s", path, error->message);
}

cpumoe_status cm_allocate(cpumoe_model *model, size_t count, size_t each, void *pointer_out,
                          cpumoe_error *error)
{
    const size_t size = size_add(sizeof(struct allocation), size_multiply(count, each));
    struct allocation *fresh = size <= PTRDIFF_MAX ? calloc(1, size) : NULL;

    if (!fresh)
        return FAIL(error, CPUMOE_OUT_OF_MEMORY, "no memory for %zu bytes of the model's tables",
                    size);
    fresh->next = model->allocations;
    model->allocations = fresh;

    void *bytes = fresh->bytes;
    memcpy(pointer_out, &bytes, sizeof bytes);
    return CPUMOE_OK;
}

cpumoe_status cm_copy_text(cpumoe_model *model, text piece, const char **copy, cpumoe_error *error)
{
    char *string;

    TRY(cm_allocate(model, piece.length + 1, 1, &string, error));
    memcpy(string, piece.start, piece.length);
    make_printable(string);
    *copy = string;
    return CPUMOE_OK;
}

/* An empty mapping that is unmapped with the model. */
static cpumoe_status add_mapping(cpumoe_model *model, mapping **added, cpumoe_error *error)
{
    void *nothing;

    TRY(cm_allocate(model, 0, 0, &nothing, error));
    *added = &model->allocations->mapped;
    return CPUMOE_OK;
}

cpumoe_status cm_allocate_weights(cpumoe_model *model, size_t bytes, uint8_t **memory,
                                  cpumoe_error *error)
{
    mapping *owned;

    TRY(add_mapping(model, &owned, error));
    *memory = cm_map_huge_pages(bytes, owned);
    if (!*memory)
        return FAIL(error, CPUMOE_OUT_OF_MEMORY, "no memory to copy %zu bytes of experts", bytes);
    return CPUMOE_OK;
}

cpumoe_status cm_add_file(cpumoe_model *model, const char *path, mapping *file, cpumoe_error *error)
{
    static const char lfs[] = "version https://git-lfs";
    mapping *owned;

    TRY(add_mapping(model, &owned, error));
    TRY(cm_map_file(path, owned, error));
    *file = *owned;
    if (!file->size)
        return FAIL(error, CPUMOE_BAD_FILE, "%s: the file is empty", path);
    if (file->size >= sizeof lfs && memcmp(file->data, lfs, sizeof lfs - 1) == 0)
        return FAIL(error, CPUMOE_BAD_FILE,
                    "%s is a Git LFS pointer, not the file itself; run `git lfs pull`", path);
    return CPUMOE_OK;
}

cpumoe_status cm_add_tensors(cpumoe_model *model, size_t count, tensor **added, cpumoe_error *error)
{
    const size_t total = size_add(model->tensor_count, count);

    if (total > MOST_TENSORS)
        return FAIL(error, CPUMOE_UNSUPPORTED, "%zu tensors are past the limit of %d", total,
                    MOST_TENSORS);

    tensor *grown = realloc(model->tensors, (total + 1) * sizeof *grown);
    if (!grown)
        return FAIL(error, CPUMOE_OUT_OF_MEMORY, "no memory for a list of %zu tensors", total);
    *added = grown + model->tensor_count;
    model->tensors = grown;
    model->tensor_count = total;
    return CPUMOE_OK;
}

static int compare_tensors(const void *first, const void *second)
{
    const text a = ((const tensor *)first)->name, b = ((const tensor *)second)->name;
    return a.length != b.length ? (a.length < b.length ? -1 : 1)
                                : memcmp(a.start, b.start, a.length);
}

cpumoe_status cm_sort_list(tensor *list, size_t count, cpumoe_error *error)
{
    if (count)
        qsort(list, count, sizeof *list, compare_tensors);
    for (size_t i = 1; i < count; i++)
        if (compare_tensors(&list[i - 1], &list[i]) == 0)
            return FAIL(error, CPUMOE_BAD_FILE, "two tensors are named %.*s",
                        TEXT_ARGUMENTS(list[i].name));
    return CPUMOE_OK;
}

cpumoe_status cm_sort_tensors(cpumoe_model *model, cpumoe_error *error)
{
    return cm_sort_list(model->tensors, model->tensor_count, error);
}

const tensor *cm_search_list(const tensor *list, size_t count, text name)
{
    const tensor wanted = {.name = name};
    return count ? bsearch(&wanted, list, count, sizeof wanted, compare_tensors) : NULL;
}

const tensor *cm_find_tensor(const cpumoe_model *model, const char *format, ...)
{
    char name[2 * LONGEST_NAME];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(name, sizeof name, format, arguments);
    va_end(arguments);
    return cm_search_list(model->tensors, model->tensor_count, (text){name, strlen(name)});
}

cpumoe_status cm_expect_present(const tensor *found, cpumoe_error *error)
{
    if (!found->data)
        return FAIL(error, CPUMOE_BAD_FILE,
                    "%.*s is missing from the file that the index names for it",
                    TEXT_ARGUMENTS(found->name));
    return CPUMOE_OK;
}

cpumoe_status cm_expect_shape(const tensor *found, size_t first, size_t second, size_t third,
                              cpumoe_error *error)
{
    const size_t *shape = found->shape;

    if (shape[0] != first || shape[1] != second || shape[2] != third || shape[3] != 1)
        return FAIL(error, CPUMOE_BAD_FILE,
                    "%.*s: its shape is %zu x %zu rows of %zu; expected %zu x %zu rows of %zu",
                    TEXT_ARGUMENTS(found->name), size_multiply(shape[3], shape[2]), shape[1],
                    shape[0], third, second, first);
    return CPUMOE_OK;
}

size_t cm_value_count(const tensor *found)
{
    const size_t *shape = found->shape;
    return size_multiply(size_multiply(shape[0], shape[1]), size_multiply(shape[2], shape[3]));
}

cpumoe_status cm_expect_floats(const tensor *found, size_t count, cpumoe_error *error)
{
    const size_t stored = cm_value_count(found);

    TRY(cm_expect_present(found, error));
    if (!is_float_format((cpumoe_format)found->type))
        return FAIL(error, CPUMOE_UNSUPPORTED, "%.*s must be F32, F16 or BF16",
                    TEXT_ARGUMENTS(found->name));
    if (stored != count)
        return FAIL(error, CPUMOE_BAD_FILE, "%.*s has %zu values; expected %zu",
                    TEXT_ARGUMENTS(found->name), stored, count);
    return CPUMOE_OK;
}

void cm_read_floats(const tensor *found, size_t first, size_t count, float *values)
{
    const cpumoe_format format = (cpumoe_format)found->type;
    kernel_table kernels;

    cm_fill_table(&kernels, RUNG_scalar, 0);

    const float_mode callers = enter_float_mode();
    kernels.rows.widen(values, found->data + first * float_bytes(format), format, count);
    leave_float_mode(callers);
}

cpumoe_status cm_copy_floats(cpumoe_model *model, const tensor *found, size_t count,
                             const float **values, cpumoe_error *error)
{
    float *copy;

    *values = NULL;
    if (!found)
        return CPUMOE_OK;
    TRY(cm_expect_floats(found, count, error));
    TRY(cm_allocate(model, count, sizeof *copy, &copy, error));
    *values = copy;
    cm_read_floats(found, 0, count, copy);
    return CPUMOE_OK;
}

cpumoe_status cm_load_layers(cpumoe_model *model, size_t count, model_reader reader,
                             cpumoe_error *error)
{
    if (count > MOST_LAYERS)
        return FAIL(error, CPUMOE_UNSUPPORTED, "%zu layers are past the limit of %d", count,
                    MOST_LAYERS);
    model->info.layers = count;
    model->reader = reader;
    TRY(cm_allocate(model, model->info.layers, sizeof *model->layers, &model->layers, error));
    for (size_t i = 0; i < model->info.layers; i++) {
        layer_slot *slot = &model->layers[i];
        cpumoe_error problem;

        slot->layer.size = sizeof slot->layer;
        slot->status = reader.layer(reader.source, i, &slot->layer, &problem);
        if (slot->status == CPUMOE_OUT_OF_MEMORY)
            return FAIL(error, CPUMOE_OUT_OF_MEMORY, "%s", problem.message);
        if (slot->status != CPUMOE_OK)
            TRY(cm_copy_text(model, (text){problem.message, strlen(problem.message)},
                             &slot->message, error));
    }
    return CPUMOE_OK;
}

cpumoe_status cm_hold_experts(const cpumoe_model *model, cpumoe_layer *layer, cpumoe_error *error)
{
    const size_t first = model->options.first_expert, held = model->options.held_experts;

    if (!layer->experts || layer->experts > MOST_EXPERTS)
        return FAIL(error, CPUMOE_UNSUPPORTED, "%zu experts; expected 1 to %d", layer->experts,
                    MOST_EXPERTS);
    if (first >= layer->experts || held > layer->experts - first)
        return FAIL(error, CPUMOE_BAD_ARGUMENT,
                    "%zu held experts from number %zu don't lie within the layer's %zu", held,
                    first, layer->experts);
    layer->first_expert = first;
    layer->held_experts = held ? held : layer->experts - first;
    return CPUMOE_OK;
}

void cm_empty_store(cpumoe_model *model)
{
    while (model->allocations) {
        struct allocation *next = model->allocations->next;
        cm_unmap(&model->allocations->mapped);
        free(model->allocations);
        model->allocations = next;
    }
    free(model->tensors);
}
