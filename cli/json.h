/* Writes one JSON document to stdout. `key` is NULL inside an array, and for the document. */
#pragma once

#include <stdbool.h>

/* `bracket` is '{' or '[', and then the one that matches. */
void json_open(const char *key, char bracket);
void json_close(char bracket);

/* NULL, and a number that isn't finite, become null. */
void json_string(const char *key, const char *value);
void json_number(const char *key, double value);
void json_bool(const char *key, bool value);
