/* JSON as Python writes and reads it, NaN and Infinity included. Nothing is allocated: a document
 * is checked once, and a value is the text that spells it. */
#pragma once

#include "model/store.h"

enum { DEEPEST_JSON = 64, LARGEST_JSON = 100 * 1000 * 1000 };

/* No `start` means absent. Only these functions make one, so they trust its syntax. */
typedef text json;

/* Skips a byte-order mark. The message has the line of the fault. */
cpumoe_status cm_parse_json(text document, json *root, cpumoe_error *error);

static inline bool json_begins(json value, char first)
{
    return value.start && value.start[0] == first;
}

/* Takes the next member from a copy of an object or array. An element's key is absent. */
bool cm_json_next(json *rest, json *key, json *value);

/* Absent also if it is null, or if `object` is no object. Of two with one name, the last counts. */
json cm_json_member(json object, const char *name);

bool cm_json_is(json value, const char *string);

/* A string's bytes as they stand between its quotes; any other value as it is spelled. */
text cm_json_spelling(json value);

/* Undoes the escapes into `buffer`. False if it is no string, has a NUL, or doesn't fit. */
bool cm_json_string(json value, char *buffer, size_t size);

/* False if the value is no number, or no whole number that fits. */
bool cm_json_number(json value, double *number);
bool cm_json_size(json value, size_t *number);
