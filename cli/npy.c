#include "cli/npy.h"

#include "base/sizes.h"
#include "cli/platform.h"
#include "cli/tool.h"
#include "reference/reference.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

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

    for (size_t i = 0; i < size; i++)
        item.bytes[i] = stored[header->big_endian ? size - 1 - i : i];
    if (header->kind == 'i' && item.bytes[size - 1] & 0x80)
        memset(item.bytes + size, 0xff, 8 - size);
    return item;
}

static void store_item(const char *path, npy_array *array, size_t index, npy_item item)
{
    const npy_header *header = &array->shape;

    if (header->column_major)
        index = index % header->rows * header->columns + index / header->rows;
    if (header->kind == 'f') {
        ((float *)array->values)[index] =
            header->item_bytes == 8
                ? (float)item.twice
                : reference_load(item.bytes, header->item_bytes == 4 ? CPUMOE_F32 : CPUMOE_F16, 0);
        return;
    }
    if (item.integer < (header->kind == 'u' ? 0 : INT32_MIN) || item.integer > INT32_MAX)
        fail("%s: token %zu has the id %lld, which is out of range", path, index / header->columns,
             (long long)item.integer);
    ((int32_t *)array->values)[index] = (int32_t)item.integer;
}

static npy_array read_npy(const char *path, bool floats)
{
    static uint8_t chunk[NPY_LONGEST_HEADER];
    FILE *file = fopen(path, "rb");
    struct stat facts;
    npy_array array;

    if (!file || fstat(fileno(file), &facts) != 0)
        fail("%s: %s", path, strerror(errno));
    if (!S_ISREG(facts.st_mode))
        fail("%s: not a regular file", path);
    if (!parse_npy_header(chunk, fread(chunk, 1, sizeof chunk, file), (size_t)facts.st_size,
                          &array.shape, &last_error))
        fail("%s: %s", path, last_error.message);
    if (floats != (array.shape.kind == 'f'))
        fail("%s: its dtype is %s; expected %s", path, floats ? "an integer type" : "a float type",
             floats ? "float16, float32 or float64" : "integer ids, such as int32 or int64");

    const size_t count = array.shape.rows * array.shape.columns, size = array.shape.item_bytes;
    array.values = reference_allocate(count, 4);
    fseek(file, (long)array.shape.data_offset, SEEK_SET);
    for (size_t done = 0, taken; done < count; done += taken) {
        taken = size_min(count - done, sizeof chunk / size);
        if (fread(chunk, size, taken, file) != taken)
            fail("%s: can't read all of it", path);
        for (size_t i = 0; i < taken; i++)
            store_item(path, &array, done + i, load_item(&array.shape, chunk + i * size));
    }
    fclose(file);
    return array;
}

npy_array read_npy_floats(const char *path)
{
    return read_npy(path, true);
}

npy_array read_npy_ids(const char *path)
{
    return read_npy(path, false);
}

void write_npy(const char *path, const float *values, size_t rows, size_t columns)
{
    enum { HEADER_BYTES = 128, PREFIX_BYTES = 10 };
    char dictionary[HEADER_BYTES];
    replacement output;

    snprintf(dictionary, sizeof dictionary,
             "{'descr': '<f4', 'fortran_order': False, 'shape': (%zu, %zu), }", rows, columns);
    if (!begin_replacement(path, &output))
        fail("can't write %s: %s", path, strerror(errno));
    fprintf(output.file, "\x93NUMPY%c%c%c%c%-*s\n", 1, 0, HEADER_BYTES - PREFIX_BYTES, 0,
            HEADER_BYTES - PREFIX_BYTES - 1, dictionary);
    fwrite(values, sizeof *values, rows * columns, output.file);
    if (!end_replacement(&output))
        fail("can't write %s: %s", path, strerror(errno));
}
