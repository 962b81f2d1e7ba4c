/* Opens the files of a Hugging Face folder: its JSON files, and the safetensors files that hold
 * its tensors. A large model has several of those, its shards, and an index that says which shard
 * has each tensor. */
#include "model/safetensors.h"

#include "base/error.h"

#include <stdio.h>
#include <string.h>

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

/* Finds a shard by name, and opens it if it is new. `*found` is valid until the next call. */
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

/* Copies each tensor that the index names to `listed`, from the shard that it names. A tensor that
 * the shard lacks is listed with no data, so that only a layer that needs it fails. */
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
        TRY(cm_read_tensor_name(set->model, key, &listed->name, error));

        const tensor *found =
            cm_search_list(set->model->tensors + file->first, file->count, listed->name);
        if (found)
            *listed = *found;
    }
    return CPUMOE_OK;
}

/* Keeps only the tensors that the index names. Shards may also hold leftovers, or older copies of a
 * tensor. */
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

    /* Names with a dot first are skipped: on disks of other systems, macOS puts a "._" file beside
     * each file. */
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
