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
             {"I8", TYPE_I8, 1},
             {"I16", TYPE_OTHER + 1, 2},
             {"I64", TYPE_I64, 8},
             {"F8_E5M2", TYPE_OTHER + 2, 1},
             {"F8_E8M0", TYPE_E8M0, 1},
             {"F64", TYPE_OTHER + 3, 8},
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
    found->dimensions = (uint32_t)dimensions;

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
    const char *name;
    size_t first, count; /* its tensors, among the model's, sorted by name */
} shard;

typedef struct {
    cpumoe_model *model;
    const char *folder;
    shard *shards; /* so far, sorted by name */
} file_set;

static cpumoe_status read_shard(const file_set *set, shard *added, cpumoe_error *error)
{
    cpumoe_model *model = set->model;
    file_path path;
    mapping file;

    added->first = model->tensor_count;
    TRY(cm_add_file(model, join(path, set->folder, added->name), &file, error));
    TRY(cm_blame(path, cm_parse_safetensors(model, file, error), error));
    added->count = model->tensor_count - added->first;
    return cm_blame(path, cm_sort_list(model->tensors + added->first, added->count, error), error);
}

/* `*found` holds until the next call. */
static cpumoe_status add_file_once(file_set *set, const char *name, shard **found,
                                   cpumoe_error *error)
{
    cpumoe_model_info *info = &set->model->info;
    size_t low = 0;
    char *copy;

    for (size_t high = info->files; low < high;) {
        const size_t middle = (low + high) / 2;
        const int order = strcmp(name, set->shards[middle].name);

        *found = &set->shards[middle];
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
        set->shards[i] = set->shards[i - 1];
    *found = &set->shards[low];
    (*found)->name = memcpy(copy, name, strlen(name) + 1);
    return read_shard(set, *found, error);
}

static bool stays_in_folder(const char *name)
{
    for (const char *part = name; part; part = strchr(part, '/') ? strchr(part, '/') + 1 : NULL)
        if (strspn(part, ". ") == strcspn(part, "/"))
            return false;
    return !strpbrk(name, "\\:");
}

/* Copies each tensor that the index names to `listed`, from the file that it names. One that the
 * file lacks is listed with no data, and troubles only a layer that needs it. */
static cpumoe_status follow_index(file_set *set, json map, tensor *listed, cpumoe_error *error)
{
    char file_name[LONGEST_NAME];
    shard *file;

    for (json key, value; cm_json_next(&map, &key, &value); listed++) {
        if (!cm_json_string(value, file_name, sizeof file_name) || !stays_in_folder(file_name))
            return FAIL(error, CPUMOE_BAD_FILE,
                        "%s: its index names \"%.*s\", which is no file within the folder",
                        set->folder, TEXT_ARGUMENTS(cm_json_spelling(value)));
        TRY(add_file_once(set, file_name, &file, error));
        *listed = (tensor){.type = TYPE_OTHER};
        TRY(read_name(set->model, key, &listed->name, error));

        const tensor *found =
            cm_search_list(set->model->tensors + file->first, file->count, listed->name);
        if (found)
            *listed = *found;
    }
    return CPUMOE_OK;
}

/* Files may also hold leftovers, and older copies of tensors. Only the index tells them apart. */
static cpumoe_status add_indexed_files(file_set *set, json index, cpumoe_error *error)
{
    const json map = cm_json_member(index, "weight_map");
    size_t count = 0;

    for (json rest = map, key, value; json_begins(map, '{') && cm_json_next(&rest, &key, &value);)
        count++;
    if (!count)
        return FAIL(error, CPUMOE_BAD_FILE, "%s: its index has no weight_map", set->folder);
    if (count > MOST_TENSORS)
        return FAIL(error, CPUMOE_UNSUPPORTED, "%zu tensors are past the limit of %d", count,
                    MOST_TENSORS);

    tensor *listed = malloc(count * sizeof *listed);
    if (!listed)
        return FAIL(error, CPUMOE_OUT_OF_MEMORY, "no memory for a list of %zu tensors", count);

    const cpumoe_status status = follow_index(set, map, listed, error);
    free(set->model->tensors);
    set->model->tensors = listed;
    set->model->tensor_count = status == CPUMOE_OK ? count : 0;
    return status;
}

static cpumoe_status add_listed_file(void *set, const char *name, cpumoe_error *error)
{
    shard *added;

    /* macOS leaves a "._" file beside each one on a foreign disk. */
    return name[0] != '.' && cm_ends_with(name, ".safetensors")
               ? add_file_once(set, name, &added, error)
               : CPUMOE_OK;
}

cpumoe_status cm_read_safetensors_files(cpumoe_model *model, const char *folder,
                                        cpumoe_error *error)
{
    file_set set = {model, folder, NULL};
    file_path path;
    json index;

    TRY(cm_allocate(model, MOST_FILES, sizeof *set.shards, &set.shards, error));
    /* transformers prefers the single file too: an index beside it is left over. */
    if (cm_kind_of_file(join(path, folder, "model.safetensors")) != NO_FILE)
        return add_listed_file(&set, "model.safetensors", error);
    TRY(cm_read_json_file(model, folder, "model.safetensors.index.json", &index, error));
    if (index.start)
        return add_indexed_files(&set, index, error);
    TRY(cm_list_folder(folder, add_listed_file, &set, error));
    if (!model->info.files)
        return FAIL(error, CPUMOE_BAD_FILE, "%s has no .safetensors file", folder);
    return CPUMOE_OK;
}
