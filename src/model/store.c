/* A model's allocations and mappings are one linked list, which is freed when it is closed. */
#include "model/store.h"

#include "base/error.h"
#include "base/sizes.h"
#include "base/text.h"

#include <string.h>

struct allocation {
    struct allocation *next;
    mapping mapped;
    max_align_t bytes[];
};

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

/* Adds a mapping for the caller to fill in. It is unmapped with the model. */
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
