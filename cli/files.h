/* The files that a command reads and writes. A path may name a pipe or a device, and "-" is
 * standard input or output. Each function exits with a message on any error. */
#pragma once

#include <stdio.h>

FILE *open_input(const char *path);

/* Refuses an output that is one of the `inputs`, which end with NULL, or a file of an open model.
 */
void check_output(const char *path, const char *const *inputs);

/* One output at a time. A regular file is written under another name, and takes the place of the
 * old one only in end_output: an error or an interrupt before then leaves the folder as it was. */
FILE *begin_output(const char *path);
void end_output(FILE *file, const char *path);
