#include "cli/npy.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    cpumoe_error error;
    npy_array array;

    if (parse_npy(data, size, &array, &error)) {
        if (array.shape.rows * array.shape.columns > size || npy_length(data, size) > size)
            abort();
        free(array.values);
    }
    return 0;
}
