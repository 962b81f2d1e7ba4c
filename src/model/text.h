/* Pieces of text that lie in a model's files, and the searching of them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

/* A piece of text, with no NUL at its end. One whose `start` is NULL is called absent. */
typedef struct {
    const char *start;
    size_t length;
} text;

/* The two arguments of a "%.*s" in a message. Long text is cut short. */
#define TEXT_ARGUMENTS(piece) (int)((piece).length < 200 ? (piece).length : 200), (piece).start

static inline text text_of(const char *string)
{
    return (text){string, strlen(string)};
}

bool cm_text_is(text piece, const char *string);
bool cm_ends_with(const char *string, const char *ending);

/* Where `part` first occurs in `name`, or the name's length if it doesn't. */
size_t cm_offset_of(text name, const char *part);

static inline bool text_has(text name, const char *part)
{
    return cm_offset_of(name, part) < name.length;
}

/* A word list is a string of words with a space between them. This takes the next word from one,
 * and returns false after the last. */
bool cm_next_word(const char **words, text *word);

bool cm_has_word(const char *words, text word);

/* Reads a number of up to nine digits at `*offset`, and moves past it. False if there is none. */
bool cm_read_number(text name, size_t *offset, size_t *number);
