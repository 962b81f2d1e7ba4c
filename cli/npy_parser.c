/* Parses a .npy file. Its header is a Python dictionary of descr, fortran_order and shape. */
#include "cli/npy.h"

#include "base/compiler.h"
#include "base/sizes.h"
#include "reference/reference.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* NumPy itself refuses a header of more than 10,000 bytes by default. */
enum { LONGEST_HEADER = 65536 };

typedef struct {
    char kind; /* 'f', 'i' or 'u' */
    size_t item_bytes;
    bool big_endian, column_major;
    npy_shape shape;
    size_t data_offset;
    size_t length; /* of the file, as far as the bytes so far tell */
} npy_header;

PRINTF_LIKE(2) static bool refuse(cpumoe_error *error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    return false;
}

/* What follows the key and its colon, or "". */
static const char *value_of(const char *dictionary, const char *key)
{
    const char *found = strstr(dictionary, key);
    return found ? found + strlen(key) + strspn(found + strlen(key), "'\": ") : "";
}

static bool parse_type(const char *descr, npy_header *header, cpumoe_error *error)
{
    const size_t length = strcspn(descr, "'\"");

    if (length != 3 || !strchr("<>|=", descr[0]) || !strchr("fiu", descr[1]) ||
        !strchr(descr[1] == 'f' ? "248" : "1248", descr[2]))
        return refuse(error,
                      "its dtype is '%.*s'; expected float16, float32, float64 or an integer type",
                      (int)size_min(length, 32), descr);
    header->big_endian = descr[0] == '>';
    header->kind = descr[1];
    header->item_bytes = (size_t)(descr[2] - '0');
    return true;
}

static bool parse_shape(const char *tuple, npy_shape *shape, cpumoe_error *error)
{
    shape->rows = shape->columns = 1;
    if (*tuple++ != '(')
        return refuse(error, "its header has no shape");
    while (*(tuple += strspn(tuple, " ,L")) >= '0' && *tuple <= '9') {
        char *end;

        if (shape->axes == MOST_AXES)
            return refuse(error, "its shape is past the limit of %d dimensions", MOST_AXES);
        shape->rows = size_multiply(shape->rows, shape->columns);
        shape->columns = shape->sides[shape->axes++] = strtoull(tuple, &end, 10);
        tuple = end;
    }
    if (*tuple != ')')
        return refuse(error, "the shape in its header is damaged");
    if (!shape->axes)
        return refuse(error, "it is a single number; expected a row for each token");
    return true;
}

static bool parse_header(const uint8_t *bytes, size_t length, npy_header *header,
                         cpumoe_error *error)
{
    static char dictionary[LONGEST_HEADER];
    uint32_t dictionary_bytes = 0;

    *header = (npy_header){.length = 12};
    if (length >= 4 && memcmp(bytes, "PK", 2) == 0)
        return refuse(error, "this is a .npz or zip archive; save one array with numpy.save");
    if (length < 12 || memcmp(bytes, "\x93NUMPY", 6) != 0)
        return refuse(error, length < 12 ? "the file is empty or cut short" : "not a .npy file");
    if (bytes[6] < 1 || bytes[6] > 3)
        return refuse(error, ".npy version %d; expected 1 to 3", bytes[6]);

    const size_t start = bytes[6] == 1 ? 10 : 12;
    memcpy(&dictionary_bytes, bytes + 8, start - 8);
    header->data_offset = start + dictionary_bytes;
    if (header->data_offset > LONGEST_HEADER)
        return refuse(error, "its header is past the limit of %d bytes", LONGEST_HEADER);
    header->length = header->data_offset;
    if (header->length > length)
        return refuse(error, "the file is cut short in its header");
    memcpy(dictionary, bytes + start, dictionary_bytes);
    dictionary[dictionary_bytes] = '\0';

    const char *order = value_of(dictionary, "fortran_order");
    header->column_major = strncmp(order, "True", 4) == 0;
    if (!header->column_major && strncmp(order, "False", 5) != 0)
        return refuse(error, "its header has no fortran_order");
    if (!parse_type(value_of(dictionary, "descr"), header, error) ||
        !parse_shape(value_of(dictionary, "shape"), &header->shape, error))
        return false;

    const npy_shape *shape = &header->shape;
    header->length =
        size_add(header->data_offset,
                 size_multiply(size_multiply(shape->rows, shape->columns), header->item_bytes));
    if (header->length > length)
        return refuse(error, "the file is cut short: %zu x %zu values don't fit in its %zu bytes",
                      shape->rows, shape->columns, length);
    return true;
}

size_t npy_length(const uint8_t *bytes, size_t length)
{
    npy_header header;

    parse_header(bytes, length, &header, &(cpumoe_error){0});
    return header.length;
}

/* One item, in this machine's byte order. Integers are extended to 64 bits. */
typedef union {
    uint8_t bytes[8];
    int64_t integer;
    double twice;
} npy_item;

static npy_item load_item(const npy_header *header, const uint8_t *stored)
{
    const size_t size = header->item_bytes;
    npy_item item = {{0}};

    for (size_t i = 0; i < size && i < sizeof item.bytes; i++)
        item.bytes[i] = stored[header->big_endian ? size - 1 - i : i];
    if (header->kind == 'i' && item.bytes[size - 1] & 0x80)
        memset(item.bytes + size, 0xff, 8 - size);
    return item;
}

/* Converts an index in Fortran's order, where the first axis runs fastest, to the index in C's. */
static size_t row_major_index(const npy_shape *shape, size_t index)
{
    size_t place = 0;

    for (size_t axis = 0; axis < shape->axes; index /= shape->sides[axis++])
        place = place * shape->sides[axis] + index % shape->sides[axis];
    return place;
}

static bool store_item(const npy_header *header, size_t index, npy_item item, void *values,
                       cpumoe_error *error)
{
    if (header->column_major)
        index = row_major_index(&header->shape, index);
    if (header->kind == 'f') {
        ((float *)values)[index] =
            header->item_bytes == 8
                ? (float)item.twice
                : reference_load(item.bytes, header->item_bytes == 4 ? CPUMOE_F32 : CPUMOE_F16, 0);
        return true;
    }
    if (item.integer < (header->kind == 'u' ? 0 : INT32_MIN) || item.integer > INT32_MAX)
        return refuse(error, "token %zu has the id %lld, which is out of range",
                      index / header->shape.columns, (long long)item.integer);
    ((int32_t *)values)[index] = (int32_t)item.integer;
    return true;
}

bool parse_npy(const uint8_t *bytes, size_t length, npy_array *array, cpumoe_error *error)
{
    npy_header header;

    if (!parse_header(bytes, length, &header, error))
        return false;

    const size_t count = header.shape.rows * header.shape.columns;
    *array = (npy_array){header.shape, header.kind == 'f', reference_allocate(count, 4)};
    bytes += header.data_offset;
    for (size_t i = 0; i < count; i++, bytes += header.item_bytes) {
        if (!store_item(&header, i, load_item(&header, bytes), array->values, error)) {
            free(array->values);
            return false;
        }
    }
    return true;
}
