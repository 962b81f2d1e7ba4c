/* NumPy's .npy files, of up to two dimensions. */
#pragma once

#include <cpumoe/cpumoe.h>

/* The header of the largest that NumPy loads by default is 10,000 bytes. */
enum { NPY_LONGEST_HEADER = 65536 };

typedef struct {
    char kind; /* 'f', 'i' or 'u' */
    size_t item_bytes;
    bool big_endian, column_major;
    size_t dimensions, rows, columns; /* one dimension is one row */
    size_t data_offset;
} npy_header;

/* From the first `length` bytes of a file of `file_bytes`. On failure, says why in `error`. */
bool parse_npy_header(const uint8_t *bytes, size_t length, size_t file_bytes, npy_header *header,
                      cpumoe_error *error);

typedef struct {
    npy_header shape;
    void *values; /* rows of float or int32_t, from malloc */
} npy_array;

/* These exit with a message on any error. */
npy_array read_npy_floats(const char *path);
npy_array read_npy_ids(const char *path);

/* Writes float32. A file already at `path` is replaced whole or not at all. */
void write_npy(const char *path, const float *values, size_t rows, size_t columns);
