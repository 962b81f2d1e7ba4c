/* Parses one GGUF file into keys and tensors, without regard to what they mean. A file is:
 *
 *     "GGUF", version, count of tensors, count of keys
 *     each key:     name, type, value
 *     each tensor:  name, shape, type, offset in the data
 *     padding to general.alignment, then the data */
#include "model/gguf.h"

#include "base/error.h"
#include "base/sizes.h"

#include <string.h>

enum { U8, I8, U16, I16, U32, I32, F32, BOOL, STRING, ARRAY, U64, I64, F64, VALUE_TYPES };
static const uint8_t value_bytes[VALUE_TYPES] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};

enum { MOST_KEYS = 1 << 16, MOST_STRINGS = 1 << 24, DEEPEST_ARRAY = 4 };

/* A place in the header. Reading past the file's end gives zeros and sets `cut`, so that one check
 * can follow several reads. */
typedef struct {
    mapping file;
    size_t offset;
    bool cut;
    size_t strings;
} cursor;

static const uint8_t *take(cursor *at, size_t bytes)
{
    const uint8_t *start = at->file.data + at->offset;

    at->cut |= bytes > at->file.size - at->offset;
    at->offset += at->cut ? 0 : bytes;
    return start;
}

static uint64_t little_endian(const uint8_t *bytes, size_t count)
{
    uint64_t value = 0;
    memcpy(&value, bytes, count);
    return value;
}

static uint64_t take_number(cursor *at, size_t bytes)
{
    const uint8_t *start = take(at, bytes);
    return at->cut ? 0 : little_endian(start, bytes);
}

static text take_text(cursor *at)
{
    const size_t length = take_number(at, 8);
    const char *start = (const char *)take(at, length);
    return (text){start, at->cut ? 0 : length};
}

static cpumoe_status check_whole(const cursor *at, cpumoe_error *error)
{
    if (at->cut)
        return FAIL(error, CPUMOE_BAD_FILE,
                    "the file is cut short or damaged: its header runs past its %zu bytes",
                    at->file.size);
    return CPUMOE_OK;
}

/* ---- Keys ---- */

static cpumoe_status skip_values(cursor *at, uint32_t type, size_t count, int depth,
                                 cpumoe_error *error)
{
    if (type >= VALUE_TYPES)
        return FAIL(error, CPUMOE_BAD_FILE, "the header is damaged: a value of unknown type %u",
                    type);
    if (depth > DEEPEST_ARRAY)
        return FAIL(error, CPUMOE_UNSUPPORTED, "the header's arrays nest past the limit of %d deep",
                    DEEPEST_ARRAY);
    if (value_bytes[type]) {
        take(at, size_multiply(count, value_bytes[type]));
        return check_whole(at, error);
    }
    at->cut |= count > at->file.size / 8;
    at->strings += count;
    if (!at->cut && at->strings > MOST_STRINGS)
        return FAIL(error, CPUMOE_UNSUPPORTED,
                    "the header is past the limit of %d strings and nested arrays", MOST_STRINGS);
    for (size_t i = 0; i < count && !at->cut; i++) {
        if (type == STRING) {
            take_text(at);
        } else {
            const uint32_t element = (uint32_t)take_number(at, 4);
            TRY(skip_values(at, element, take_number(at, 8), depth + 1, error));
        }
    }
    return check_whole(at, error);
}

static cpumoe_status parse_key(cursor *at, gguf_key *key, cpumoe_error *error)
{
    key->name = take_text(at);
    key->type = (uint32_t)take_number(at, 4);
    key->is_array = key->type == ARRAY;
    key->count = 1;
    if (key->is_array) {
        key->type = (uint32_t)take_number(at, 4);
        key->count = take_number(at, 8);
    }
    key->data = take(at, 0);
    return skip_values(at, key->type, key->count, 1, error);
}

const gguf_key *cm_gguf_key(gguf_keys keys, const char *name)
{
    for (size_t i = 0; i < keys.count; i++)
        if (cm_text_is(keys.keys[i].name, name))
            return &keys.keys[i];
    return NULL;
}

cpumoe_status cm_gguf_number(gguf_keys keys, const char *name, size_t index, double *value,
                             cpumoe_error *error)
{
    const gguf_key *key = cm_gguf_key(keys, name);

    if (!key)
        return CPUMOE_OK;
    if (!value_bytes[key->type])
        return FAIL(error, CPUMOE_BAD_FILE, "the key %s is stored as %s; expected a number", name,
                    key->type == STRING ? "a string" : "nested arrays");
    if (key->is_array && index >= key->count)
        return FAIL(error, CPUMOE_BAD_FILE, "the key %s has %zu values, and none for layer %zu",
                    name, key->count, index);

    const size_t bytes = value_bytes[key->type];
    const union {
        uint64_t bits;
        float single;
        double twice;
    } stored = {little_endian(key->data + (key->is_array ? index * bytes : 0), bytes)};

    switch (key->type) {
    case F32: *value = stored.single; break;
    case F64: *value = stored.twice; break;
    case I8: *value = (int8_t)stored.bits; break;
    case I16: *value = (int16_t)stored.bits; break;
    case I32: *value = (int32_t)stored.bits; break;
    case I64: *value = (double)(int64_t)stored.bits; break;
    default: *value = (double)stored.bits;
    }
    return CPUMOE_OK;
}

cpumoe_status cm_gguf_count(gguf_keys keys, const char *name, size_t index, size_t *value,
                            cpumoe_error *error)
{
    double number = (double)*value;

    TRY(cm_gguf_number(keys, name, index, &number, error));
    if (!(number >= 0 && number <= UINT32_MAX) || number != (uint32_t)number)
        return FAIL(error, CPUMOE_BAD_FILE, "the key %s is %g; expected a whole number", name,
                    number);
    *value = (size_t)number;
    return CPUMOE_OK;
}

cpumoe_status cm_gguf_text(gguf_keys keys, const char *name, text *value, cpumoe_error *error)
{
    const gguf_key *key = cm_gguf_key(keys, name);

    if (key && (key->type != STRING || key->is_array))
        return FAIL(error, CPUMOE_BAD_FILE, "the key %s is not a string", name);
    if (key)
        *value = (text){(const char *)key->data + 8, little_endian(key->data, 8)};
    return CPUMOE_OK;
}

/* ---- Tensors ---- */

/* This leaves `data` pointing at the tensor's offset in the header, for locate_tensor to read. */
static cpumoe_status parse_tensor(cursor *at, tensor *entry, cpumoe_error *error)
{
    *entry = (tensor){.name = take_text(at), .shape = {1, 1, 1, 1}};

    const size_t dimensions = take_number(at, 4);
    if (dimensions > COUNT_OF(entry->shape))
        return FAIL(error, CPUMOE_BAD_FILE, "%.*s has %zu dimensions; GGUF allows 4",
                    TEXT_ARGUMENTS(entry->name), dimensions);
    for (size_t i = 0; i < dimensions; i++)
        entry->shape[i] = take_number(at, 8);
    entry->type = (uint32_t)take_number(at, 4);
    entry->data = take(at, 8);
    return check_whole(at, error);
}

/* The size of a tensor's data, or 0 for an unknown type. A type or a row length that we can't use
 * is no error here: it is reported by the layer that needs the tensor. */
static size_t tensor_bytes(const tensor *entry)
{
    enum { FIRST_PLAIN_TYPE = 24 };
    static const uint8_t plain_bytes[] = {1, 2, 4, 8, 8}; /* I8, I16, I32, I64, F64 */
    const cpumoe_format_info *format = gguf_format(entry->type);
    const size_t rows =
        size_multiply(entry->shape[1], size_multiply(entry->shape[2], entry->shape[3]));

    if (format)
        return size_multiply(size_multiply(rows, entry->shape[0] / format->block_weights),
                             format->block_bytes);
    if (entry->type - FIRST_PLAIN_TYPE < COUNT_OF(plain_bytes))
        return size_multiply(size_multiply(rows, entry->shape[0]),
                             plain_bytes[entry->type - FIRST_PLAIN_TYPE]);
    return 0;
}

/* Forks of ggml used the type number 43 before ggml gave it to F8_E4M3, and only a tensor's size
 * tells them apart. Tensors follow one another in a file, so the next offset gives that size. If
 * any tensor of type 43 doesn't take a byte for each weight, all of them are marked as a fork's. A
 * last tensor that is too short doesn't count, as the file may have been cut. */
enum { FORKS_TYPE_43 = INT32_MAX };

static void mark_forks_type(tensor *tensors, size_t count, size_t data_bytes, size_t alignment)
{
    bool forks = false;

    for (size_t i = 0; i < count; i++) {
        const size_t start = little_endian(tensors[i].data, 8);
        const size_t end = size_add(start, round_up(tensor_bytes(&tensors[i]), alignment));

        if (tensors[i].type == CPUMOE_F8_E4M3)
            forks |=
                i + 1 < count ? little_endian(tensors[i + 1].data, 8) != end : data_bytes > end;
    }
    for (size_t i = 0; forks && i < count; i++)
        if (tensors[i].type == CPUMOE_F8_E4M3)
            tensors[i].type = FORKS_TYPE_43;
}

static size_t highest_gguf_type(void)
{
    size_t highest = 0;

    for (size_t i = 0; cpumoe_format_at(i); i++)
        if (gguf_format(cpumoe_format_at(i)->format))
            highest = size_max(highest, cpumoe_format_at(i)->format);
    return highest;
}

cpumoe_status cm_refuse_gguf_type(const tensor *found, cpumoe_error *error)
{
    if (found->type == FORKS_TYPE_43)
        return FAIL(error, CPUMOE_UNSUPPORTED,
                    "%.*s: type 43 is F8_E4M3, but here it doesn't take a byte for each weight "
                    "(a fork's own?)",
                    TEXT_ARGUMENTS(found->name));
    return FAIL(error, CPUMOE_UNSUPPORTED, "%.*s: type %u is not one that cpumoe computes with%s",
                TEXT_ARGUMENTS(found->name), found->type,
                found->type > highest_gguf_type() ? " (a fork's own?)" : "");
}

static cpumoe_status locate_tensor(mapping file, size_t data_start, size_t alignment, tensor *entry,
                                   cpumoe_error *error)
{
    const size_t offset = little_endian(entry->data, 8);
    const size_t end = size_add(size_add(data_start, offset), tensor_bytes(entry));

    if (offset % alignment)
        return FAIL(error, CPUMOE_BAD_FILE,
                    "%.*s: its offset %zu breaks the file's alignment of %zu",
                    TEXT_ARGUMENTS(entry->name), offset, alignment);
    if (end > file.size)
        return FAIL(error, CPUMOE_BAD_FILE,
                    "the file is cut short (truncated): %.*s ends at byte %zu, but the file at %zu",
                    TEXT_ARGUMENTS(entry->name), end, file.size);
    entry->data = file.data + data_start + offset;
    return CPUMOE_OK;
}

static cpumoe_status parse_version(cursor *at, cpumoe_error *error)
{
    if (memcmp(at->file.data, "GGUF", size_min(at->file.size, 4)) != 0)
        return FAIL(error, CPUMOE_BAD_FILE,
                    "not a GGUF file: it doesn't begin with the magic \"GGUF\"");
    take(at, 4);

    const uint32_t version = (uint32_t)take_number(at, 4);
    TRY(check_whole(at, error));
    if (version && version % 0x1000000 == 0)
        return FAIL(error, CPUMOE_UNSUPPORTED, "this GGUF file is big-endian");
    if (version != 2 && version != 3)
        return FAIL(error, CPUMOE_UNSUPPORTED, "GGUF version %u; expected 2 or 3", version);
    return CPUMOE_OK;
}

cpumoe_status cm_parse_gguf(cpumoe_model *model, mapping file, gguf_keys *keys, cpumoe_error *error)
{
    enum { SMALLEST_KEY = 13, SMALLEST_TENSOR = 24 };
    cursor at = {.file = file};
    size_t alignment = 32;
    tensor *tensors;

    TRY(parse_version(&at, error));
    const size_t tensor_count = take_number(&at, 8);
    keys->count = take_number(&at, 8);
    if (keys->count > MOST_KEYS || tensor_count > MOST_TENSORS)
        return FAIL(error, CPUMOE_UNSUPPORTED,
                    "%zu keys and %zu tensors are past the limits of %d and %d", keys->count,
                    tensor_count, MOST_KEYS, MOST_TENSORS);
    at.cut |= keys->count * SMALLEST_KEY + tensor_count * SMALLEST_TENSOR > file.size;
    TRY(check_whole(&at, error));

    TRY(cm_allocate(model, keys->count, sizeof *keys->keys, &keys->keys, error));
    for (size_t i = 0; i < keys->count; i++)
        TRY(parse_key(&at, &keys->keys[i], error));
    TRY(cm_gguf_count(*keys, "general.alignment", 0, &alignment, error));
    if (!alignment || alignment & (alignment - 1))
        return FAIL(error, CPUMOE_BAD_FILE, "general.alignment is %zu; expected a power of two",
                    alignment);

    TRY(cm_add_tensors(model, tensor_count, &tensors, error));
    for (size_t i = 0; i < tensor_count; i++)
        TRY(parse_tensor(&at, &tensors[i], error));

    const size_t data_start = round_up(at.offset, alignment);
    mark_forks_type(tensors, tensor_count, file.size - size_min(data_start, file.size), alignment);
    for (size_t i = 0; i < tensor_count; i++)
        TRY(locate_tensor(file, data_start, alignment, &tensors[i], error));
    return CPUMOE_OK;
}
