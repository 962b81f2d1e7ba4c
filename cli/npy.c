#include "cli/npy.h"

#include "cli/platform.h"
#include "cli/tool.h"
#include "os/system.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static npy_array read_npy(const char *path, bool floats)
{
    npy_array array;
    mapping file;

    require(cm_map_file(path, &file, &last_error));
    if (!parse_npy(file.data, file.size, &array, &last_error))
        fail("%s: %s", path, last_error.message);
    cm_unmap(&file);
    if (floats != array.floats)
        fail("%s: its dtype is %s; expected %s", path, floats ? "an integer type" : "a float type",
             floats ? "float16, float32 or float64" : "integer ids, such as int32 or int64");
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
