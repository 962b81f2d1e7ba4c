/* JSON as Python writes and reads it, NaN and Infinity included. Nothing is allocated: a document
 * is checked once, and a value is the text that spells it. */
#pragma once

#include "model/store.h"

enum { DEEPEST_JSON = 64, LARGEST_JSON = 100 * 1000 * 1000 };

/* A value, or an absent one if `start` is NULL. Values come only from these functions, which can
 * therefore trust their syntax. */
typedef text json;

/* Checks a document's syntax, and gives its value. It may begin with a byte-order mark. An error
 * gives the line of the fault. */
cpumoe_status cm_parse_json(text document, json *root, cpumoe_error *error);

static inline bool json_begins(json value, char first)
{
    return value.start && value.start[0] == first;
}

/* Loops over an object or array. `rest` begins as a copy of it, and each call takes one member off
 * its front. In an array, `key` is absent. Returns false after the last. */
bool cm_json_next(json *rest, json *key, json *value);

/* An object's member. It is absent if it is missing or null, or if `object` is not an object. Of
 * two members with one name, the last counts. */
json cm_json_member(json object, const char *name);

bool cm_json_is(json value, const char *string);

/* A value as text: a string without its quotes but with its escapes, anything else as it is
 * spelled, and "missing" for an absent one. */
text cm_json_spelling(json value);

/* Writes a string to `buffer`, with its escapes undone. False if the value isn't a string, has a
 * NUL in it, or doesn't fit. */
bool cm_json_string(json value, char *buffer, size_t size);

/* These return false unless the value is a number, or a whole number that fits a size. */
bool cm_json_number(json value, double *number);
bool cm_json_size(json value, size_t *number);
