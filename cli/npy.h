/* NumPy's .npy files, seen as rows: every axis but the last counts tokens. */
#pragma once

#include <cpumoe/cpumoe.h>

enum { MOST_AXES = 8 };

typedef struct {
    size_t axes, sides[MOST_AXES];
    size_t rows, columns; /* an array with one axis is one row */
} npy_shape;

typedef struct {
    npy_shape shape;
    bool floats;
    void *values; /* rows of float or int32_t, from malloc */
} npy_array;

/* How long the file must be, as far as its first `length` bytes tell. Read that much and ask again,
 * until the answer is no more than `length`: the file is then whole, or known to be damaged. */
size_t npy_length(const uint8_t *bytes, size_t length);

/* Parses a whole file. On failure it returns false, and says why in `error`. */
bool parse_npy(const uint8_t *bytes, size_t length, npy_array *array, cpumoe_error *error);

/* These take the paths of files.h, and exit with a message on any error. */
npy_array read_npy_floats(const char *path);
npy_array read_npy_ids(const char *path);

/* Writes float32. A single row gets the shape [1, columns]. */
void write_npy(const char *path, const float *values, const npy_shape *shape);
