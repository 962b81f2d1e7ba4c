/* Parses the header of a .npy file: a Python dictionary of descr, fortran_order and shape. */
#include "cli/npy.h"

#include "base/compiler.h"
#include "base/sizes.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

static bool parse_shape(const char *tuple, npy_header *header, cpumoe_error *error)
{
    header->rows = header->columns = 1;
    if (*tuple++ != '(')
        return refuse(error, "its header has no shape");
    while (*(tuple += strspn(tuple, " ,L")) >= '0' && *tuple <= '9') {
        char *end;
        header->rows = header->columns;
        header->columns = strtoull(tuple, &end, 10);
        header->dimensions++;
        tuple = end;
    }
    if (*tuple != ')')
        return refuse(error, "the shape in its header is damaged");
    if (header->dimensions < 1 || header->dimensions > 2)
        return refuse(
            error, "its shape has %zu dimensions; expected a row for each token, or a single row",
            header->dimensions);
    return true;
}

bool parse_npy_header(const uint8_t *bytes, size_t length, size_t file_bytes, npy_header *header,
                      cpumoe_error *error)
{
    static char dictionary[NPY_LONGEST_HEADER];
    uint32_t dictionary_bytes = 0;

    *header = (npy_header){0};
    if (length >= 4 && memcmp(bytes, "PK", 2) == 0)
        return refuse(error, "this is a .npz or zip archive; save one array with numpy.save");
    if (length < 12 || memcmp(bytes, "\x93NUMPY", 6) != 0)
        return refuse(error, length < 12 ? "the file is empty or cut short" : "not a .npy file");
    if (bytes[6] < 1 || bytes[6] > 3)
        return refuse(error, ".npy version %d; expected 1 to 3", bytes[6]);

    const size_t start = bytes[6] == 1 ? 10 : 12;
    memcpy(&dictionary_bytes, bytes + 8, start - 8);
    header->data_offset = start + dictionary_bytes;
    if (header->data_offset > NPY_LONGEST_HEADER)
        return refuse(error, "its header is past the limit of %d bytes", NPY_LONGEST_HEADER);
    if (header->data_offset > length)
        return refuse(error, "the file is cut short in its header");
    memcpy(dictionary, bytes + start, dictionary_bytes);
    dictionary[dictionary_bytes] = '\0';

    const char *order = value_of(dictionary, "fortran_order");
    header->column_major = strncmp(order, "True", 4) == 0;
    if (!header->column_major && strncmp(order, "False", 5) != 0)
        return refuse(error, "its header has no fortran_order");
    if (!parse_type(value_of(dictionary, "descr"), header, error) ||
        !parse_shape(value_of(dictionary, "shape"), header, error))
        return false;

    const size_t end =
        size_add(header->data_offset,
                 size_multiply(size_multiply(header->rows, header->columns), header->item_bytes));
    if (end > file_bytes)
        return refuse(error, "the file is cut short: %zu x %zu values don't fit in its %zu bytes",
                      header->rows, header->columns, file_bytes);
    return true;
}
