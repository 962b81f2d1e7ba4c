/* Parses one safetensors file into tensors. A file is:
 *
 *     the header's length, in 8 bytes
 *     the header:  {"NAME": {"dtype": "BF16", "shape": [2, 3], "data_offsets": [0, 12]}, ...}
 *     the data */
#include "model/safetensors.h"

#include "base/error.h"
#include "base/sizes.h"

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

/* Reads a list of sizes, and sets `*count`. False if it is anything else, or longer than
 * `*count`. */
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

cpumoe_status cm_read_tensor_name(cpumoe_model *model, json key, text *name, cpumoe_error *error)
{
    char unescaped[LONGEST_NAME];

    *name = cm_json_spelling(key);
    if (!memchr(name->start, '\\', name->length) ||
        !cm_json_string(key, unescaped, sizeof unescaped))
        return CPUMOE_OK;
    name->length = strlen(unescaped);
    return cm_copy_text(model, (text){unescaped, name->length}, &name->start, error);
}

/* Reads one entry of the header, and adds the tensor's bytes to `total`. The shape is reversed, and
 * dimensions past the fourth are multiplied into the fourth. */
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

    /* The header is read twice. The first pass checks and counts the entries, so that a damaged
     * file can't cause a large allocation. */
    const mapping data = {file.data + 8 + length, file.size - 8 - length};
    for (json rest = header; count <= MOST_TENSORS && next_tensor(&rest, &key, &entry); count++)
        TRY(parse_tensor(entry, data, &(tensor){.name = cm_json_spelling(key)}, &total, error));
    TRY(cm_add_tensors(model, count, &added, error));
    for (json rest = header; next_tensor(&rest, &key, &entry); added++) {
        *added = (tensor){.shape = {1, 1, 1, 1}};
        TRY(cm_read_tensor_name(model, key, &added->name, error));
        TRY(parse_tensor(entry, data, added, &(size_t){0}, error));
    }
    return CPUMOE_OK;
}
