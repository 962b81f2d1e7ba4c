#include "cli/npy.h"

#include "base/sizes.h"
#include "cli/files.h"
#include "cli/tool.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Reads no further than the array's end, so that several may follow each other in one stream. The
 * memory grows with the bytes that arrive, as a damaged header may promise any number. */
static uint8_t *read_one_array(const char *path, FILE *file, size_t *length)
{
    uint8_t *bytes = NULL;

    *length = 0;
    for (size_t wanted; !feof(file) && (wanted = npy_length(bytes, *length)) > *length;) {
        const size_t room = size_min(wanted, 2 * *length + 65536);
        uint8_t *grown = realloc(bytes, room);

        if (!grown)
            fail("%s: out of memory for an array of %.0f MB", path, (double)wanted / 1e6);
        bytes = grown;
        *length += fread(bytes + *length, 1, room - *length, file);
        if (ferror(file))
            fail("%s: %s", path, strerror(errno));
    }
    return bytes;
}

static npy_array read_npy(const char *path, bool floats)
{
    FILE *file = open_input(path);
    const char *name = file == stdin ? "standard input" : path;
    size_t length;
    uint8_t *bytes = read_one_array(name, file, &length);
    npy_array array;

    if (!parse_npy(bytes, length, &array, &last_error))
        fail("%s: %s", name, last_error.message);
    if (floats != array.floats)
        fail("%s: its dtype is %s; expected %s", name, floats ? "an integer type" : "a float type",
             floats ? "float16, float32 or float64" : "integer ids, such as int32 or int64");
    if (file != stdin)
        fclose(file);
    free(bytes);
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

void write_npy(const char *path, const float *values, const npy_shape *shape)
{
    enum { PREFIX_BYTES = 10, ALIGNMENT = 64 };
    char dictionary[256] = "{'descr': '<f4', 'fortran_order': False, 'shape': (";

    if (shape->axes == 1)
        append(dictionary, sizeof dictionary, "1, ");
    for (size_t i = 0; i < shape->axes; i++)
        append(dictionary, sizeof dictionary, "%zu%s", shape->sides[i],
               i + 1 < shape->axes ? ", " : "), }");

    const int padded =
        (int)round_up(PREFIX_BYTES + strlen(dictionary) + 1, ALIGNMENT) - PREFIX_BYTES;
    FILE *file = begin_output(path);
    if (isatty(fileno(file)) && file == stdout)
        fail(
            "standard output is a terminal, and an array is not text; redirect it, or name a file");
    fprintf(file, "\x93NUMPY%c%c%c%c%-*s\n", 1, 0, padded, 0, padded - 1, dictionary);
    fwrite(values, sizeof *values, shape->rows * shape->columns, file);
    end_output(file, path);
}
