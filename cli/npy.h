/* NumPy's .npy files, of up to two dimensions. */
#pragma once

#include <cpumoe/cpumoe.h>

typedef struct {
    size_t rows, columns; /* one dimension is one row */
    bool floats;
    void *values; /* rows of float or int32_t, from malloc */
} npy_array;

/* From a whole file. On failure, says why in `error`. */
bool parse_npy(const uint8_t *bytes, size_t length, npy_array *array, cpumoe_error *error);

/* These exit with a message on any error. */
npy_array read_npy_floats(const char *path);
npy_array read_npy_ids(const char *path);

/* Writes float32. A file already at `path` is replaced whole or not at all. */
void write_npy(const char *path, const float *values, size_t rows, size_t columns);
