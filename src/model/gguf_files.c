/* Opens a GGUF file and, if the model is split, its other parts. Those are named like
 * NAME-00002-of-00005.gguf. */
#include "model/gguf.h"

#include "base/error.h"

#include <stdio.h>
#include <string.h>

typedef struct {
    gguf_keys keys;
    size_t number, count; /* the number is from 0 */
} gguf_part;

static cpumoe_status read_part(cpumoe_model *model, const char *path, gguf_part *part,
                               cpumoe_error *error)
{
    mapping file;

    *part = (gguf_part){0};
    TRY(cm_add_file(model, path, &file, error));
    model->info.files++;
    model->info.file_bytes += file.size;

    cpumoe_status status = cm_parse_gguf(model, file, &part->keys, error);
    if (status == CPUMOE_OK)
        status = cm_gguf_count(part->keys, "split.no", 0, &part->number, error);
    if (status == CPUMOE_OK)
        status = cm_gguf_count(part->keys, "split.count", 0, &part->count, error);
    return cm_blame(path, status, error);
}

static cpumoe_status read_other_part(cpumoe_model *model, text stem, size_t number, size_t count,
                                     gguf_part *part, cpumoe_error *error)
{
    char path[LONGEST_PATH + 64];

    snprintf(path, sizeof path, "%.*s-%05zu-of-%05zu.gguf", (int)stem.length, stem.start,
             number + 1, count);
    const cpumoe_status status = read_part(model, path, part, error);
    if (status == CPUMOE_SYSTEM_ERROR)
        return FAIL(error, status, "part %zu of %zu is missing: %s", number + 1, count,
                    error->message);
    if (status == CPUMOE_OK && (part->number != number || part->count != count))
        return FAIL(error, CPUMOE_BAD_FILE, "%s says that it is part %zu of %zu", path,
                    part->number + 1, part->count);
    return status;
}

cpumoe_status cm_read_gguf_files(cpumoe_model *model, const char *path, gguf_keys *keys,
                                 cpumoe_error *error)
{
    gguf_part given, other;
    char ending[64];

    TRY(read_part(model, path, &given, error));
    *keys = given.keys;
    if (given.count <= 1)
        return CPUMOE_OK;
    if (given.count > MOST_FILES || given.number >= given.count)
        return FAIL(error, CPUMOE_BAD_FILE, "%s says that it is part %zu of %zu; the limit is %d",
                    path, given.number + 1, given.count, MOST_FILES);

    const size_t length = strlen(path);
    const size_t ending_length = (size_t)snprintf(ending, sizeof ending, "-%05zu-of-%05zu.gguf",
                                                  given.number + 1, given.count);
    if (!cm_ends_with(path, ending))
        return FAIL(error, CPUMOE_BAD_FILE,
                    "%s is part %zu of %zu: to find the others, its name must end in %s", path,
                    given.number + 1, given.count, ending);
    for (size_t number = 0; number < given.count; number++) {
        if (number == given.number)
            continue;
        TRY(read_other_part(model, (text){path, length - ending_length}, number, given.count,
                            &other, error));
        if (number == 0)
            *keys = other.keys;
    }
    return CPUMOE_OK;
}
