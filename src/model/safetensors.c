#include "model/safetensors.h"

#include "base/error.h"
#include "base/sizes.h"

#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    uint32_t type;
    size_t bytes;
} types[] = {{"BF16", CPUMOE_BF16, 2},
             {"F16", CPUMOE_F16, 2},
             {"F32", CPUMOE_F32, 4},
             {"U8", TYPE_U8, 1},
             {"I32", TYPE_I32, 4},
             {"F8_E4M3", TYPE_E4M3, 1},
             {"I8", TYPE_OTHER + 1, 1},
             {"I16", TYPE_OTHER + 2, 2},
             {"I64", TYPE_OTHER + 3, 8},
             {"F8_E5M2", TYPE_OTHER + 4, 1},
             {"F8_E8M0", TYPE_OTHER + 5, 1},
             {"F64", TYPE_OTHER + 6, 8},
             {"an unknown type", TYPE_OTHER, 0}};

static size_t type_index(uint32_t type)
{
    size_t index = 0;

    while (index + 1 < COUNT_OF(types) && types[index].type != type)
        index++;
    return index;
}

const char *cm_type_name(uint32_t type)
{
    return types[type_index(type)].name;
}

size_t cm_type_bytes(uint32_t type)
{
    return types[type_index(type)].bytes;
}

/* ---- One file ---- */

/* False unless it is a list of at most `*count` sizes. */
static bool read_sizes(json list, size_t *sizes, size_t *count)
{
    const size_t most = *count;
    json key, value;

    if (!json_begins(list, '['))
        return false;
    for (*count = 0; cm_json_next(&list, &key, &value); ++*count)
        if (*count == most || !cm_json_size(value, &sizes[*count]))
            return false;
    return true;
}

static cpumoe_status read_name(cpumoe_model *model, json key, text *name, cpumoe_error *error)
{
    char unescaped[LONGEST_NAME];

    *name = cm_json_spelling(key);
    if (!memchr(name->start, '\\', name->length) ||
        !cm_json_string(key, unescaped, sizeof unescaped))
        return CPUMOE_OK;
    name->length = strlen(unescaped);
    return cm_copy_text(model, (text){unescaped, name->length}, &name->start, error);
}

/* Dimensions past the fourth are folded into it. Its bytes are added to `total`. */
static cpumoe_status parse_tensor(json entry, mapping data, tensor *found, size_t *total,
                                  cpumoe_error *error)
{
    const json dtype = cm_json_member(entry, "dtype");
    size_t shape[MOST_DIMENSIONS], dimensions = MOST_DIMENSIONS, range[2], ends = 2, index = 0;

    if (!json_begins(dtype, '"') ||
        !read_sizes(cm_json_member(entry, "shape"), shape, &dimensions) ||
        !read_sizes(cm_json_member(entry, "data_offsets"), range, &ends) || ends != 2 ||
        range[0] > range[1])
        return FAIL(error, CPUMOE_BAD_FILE,
                    "%.*s needs a dtype, a shape of at most %d sizes, and two rising data_offsets",
                    TEXT_ARGUMENTS(found->name), MOST_DIMENSIONS);
    while (index + 1 < COUNT_OF(types) && !cm_json_is(dtype, types[index].name))
        index++;
    found->type = types[index].type;

    size_t bytes = types[index].bytes;
    for (size_t i = 0; i < dimensions; i++) {
        size_t *side = &found->shape[size_min(i, 3)];

        *side = size_multiply(*side, shape[dimensions - 1 - i]);
        bytes = size_multiply(bytes, shape[i]);
    }
    if (types[index].bytes && bytes != range[1] - range[0])
        return FAIL(error, CPUMOE_BAD_FILE,
                    "%.*s: its shape takes %zu bytes, but its offsets span %zu",
                    TEXT_ARGUMENTS(found->name), bytes, range[1] - range[0]);
    if (range[1] > data.size)
        return FAIL(error, CPUMOE_BAD_FILE,
                    "the file is cut short (truncated): %.*s ends at byte %zu of the data, of "
                    "which there are %zu",
                    TEXT_ARGUMENTS(found->name), range[1], data.size);
    *total += range[1] - range[0];
    if (*total > data.size)
        return FAIL(error, CPUMOE_BAD_FILE,
                    "tensors overlap: with %.*s, they take more than the %zu bytes of data",
                    TEXT_ARGUMENTS(found->name), data.size);
    found->data = data.data + range[0];
    return CPUMOE_OK;
}

static bool next_tensor(json *rest, json *key, json *entry)
{
    while (cm_json_next(rest, key, entry))
        if (!cm_json_is(*key, "__metadata__"))
            return true;
    return false;
}

cpumoe_status cm_parse_safetensors(cpumoe_model *model, mapping file, cpumoe_error *error)
{
    uint64_t length = 0;
    size_t count = 0, total = 0;
    json header, key, entry;
    tensor *added;

    if (file.size > 8 && file.data[8] != '{')
        return FAIL(error, CPUMOE_BAD_FILE,
                    "not a safetensors file: no JSON header begins at its ninth byte");
    memcpy(&length, file.data, size_min(file.size, 8));
    if (size_add(length, 8) > file.size)
        return FAIL(error, CPUMOE_BAD_FILE,
                    "the file is cut short or damaged: its header runs past its %zu bytes",
                    file.size);
    TRY(cm_parse_json((text){(const char *)file.data + 8, length}, &header, error));

    model->info.file_bytes += file.size;

    /* Twice, so that only sound entries count towards an allocation. */
    const mapping data = {file.data + 8 + length, file.size - 8 - length};
    for (json rest = header; count <= MOST_TENSORS && next_tensor(&rest, &key, &entry); count++)
        TRY(parse_tensor(entry, data, &(tensor){.name = cm_json_spelling(key)}, &total, error));
    TRY(cm_add_tensors(model, count, &added, error));
    for (json rest = header; next_tensor(&rest, &key, &entry); added++) {
        *added = (tensor){.shape = {1, 1, 1, 1}};
        TRY(read_name(model, key, &added->name, error));
        TRY(parse_tensor(entry, data, added, &(size_t){0}, error));
    }
    return CPUMOE_OK;
}

/* ---- A folder ---- */

typedef char file_path[LONGEST_PATH + LONGEST_NAME + 1];

static const char *join(file_path path, const char *folder, const char *name)
{
    snprintf(path, sizeof(file_path), "%s/%s", folder, name);
    return path;
}

cpumoe_status cm_read_json_file(cpumoe_model *model, const char *folder, const char *name,
                                json *root, cpumoe_error *error)
{
    file_path path;
    mapping file;

    *root = (json){0};
    if (cm_kind_of_file(join(path, folder, name)) == NO_FILE)
        return CPUMOE_OK;
    TRY(cm_add_file(model, path, &file, error));
    TRY(cm_blame(path, cm_parse_json((text){(const char *)file.data, file.size}, root, error),
                 error));
    if (!json_begins(*root, '{'))
        return FAIL(error, CPUMOE_BAD_FILE, "%s: expected a JSON object", path);
    return CPUMOE_OK;
}

typedef struct {
    cpumoe_model *model;
    const char *folder;
    const char **names; /* of the files so far, in order */
} file_set;

static cpumoe_status add_file_once(file_set *set, const char *name, cpumoe_error *error)
{
    cpumoe_model_info *info = &set->model->info;
    size_t low = 0;
    file_path path;
    mapping file;
    char *copy;

    for (size_t high = info->files; low < high;) {
        const size_t middle = (low + high) / 2;
        const int order = strcmp(name, set->names[middle]);

        if (order == 0)
            return CPUMOE_OK;
        low = order > 0 ? middle + 1 : low;
        high = order < 0 ? middle : high;
    }
    if (info->files == MOST_FILES)
        return FAIL(error, CPUMOE_UNSUPPORTED, "%s has files past the limit of %d", set->folder,
                    MOST_FILES);
    TRY(cm_allocate(set->model, strlen(name) + 1, 1, &copy, error));
    for (size_t i = info->files++; i > low; i--)
        set->names[i] = set->names[i - 1];
    set->names[low] = memcpy(copy, name, strlen(name) + 1);

    TRY(cm_add_file(set->model, join(path, set->folder, name), &file, error));

    return cm_blame(path, cm_parse_safetensors(set->model, file, error), error);
}

static bool stays_in_folder(const char *name)
{
    for (const char *part = name; part; part = strchr(part, '/') ? strchr(part, '/') + 1 : NULL)
        if (strspn(part, ". ") == strcspn(part, "/"))
            return false;
    return !strpbrk(name, "\\:");
}

static cpumoe_status add_indexed_files(file_set *set, json index, cpumoe_error *error)
{
    json map = cm_json_member(index, "weight_map"), key, value;
    char name[LONGEST_NAME];

    while (cm_json_next(&map, &key, &value)) {
        if (!cm_json_string(value, name, sizeof name) || !stays_in_folder(name))
            return FAIL(error, CPUMOE_BAD_FILE,
                        "%s: its index names \"%.*s\", which is no file within the folder",
                        set->folder, TEXT_ARGUMENTS(cm_json_spelling(value)));
        TRY(add_file_once(set, name, error));
    }
    if (!set->model->info.files)
        return FAIL(error, CPUMOE_BAD_FILE, "%s: its index has no weight_map", set->folder);
    return CPUMOE_OK;
}

static cpumoe_status add_listed_file(void *set, const char *name, cpumoe_error *error)
{
    /* macOS leaves a "._" file beside each one on a foreign disk. */
    return name[0] != '.' && cm_ends_with(name, ".safetensors") ? add_file_once(set, name, error)
                                                                : CPUMOE_OK;
}

cpumoe_status cm_read_safetensors_files(cpumoe_model *model, const char *folder,
                                        cpumoe_error *error)
{
    file_set set = {model, folder, NULL};
    file_path path;
    json index;

    TRY(cm_allocate(model, MOST_FILES, sizeof *set.names, (void *)&set.names, error));
    /* transformers prefers the single file too: an index beside it is left over. */
    if (cm_kind_of_file(join(path, folder, "model.safetensors")) != NO_FILE)
        return add_file_once(&set, "model.safetensors", error);
    TRY(cm_read_json_file(model, folder, "model.safetensors.index.json", &index, error));
    if (index.start)
        return add_indexed_files(&set, index, error);
    TRY(cm_list_folder(folder, add_listed_file, &set, error));
    if (!model->info.files)
        return FAIL(error, CPUMOE_BAD_FILE, "%s has no .safetensors file", folder);
    return CPUMOE_OK;
}
