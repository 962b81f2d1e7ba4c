/* Compares and searches pieces of text. */
#include "model/text.h"

#include "base/sizes.h"

bool cm_text_is(text piece, const char *string)
{
    return piece.length == strlen(string) &&
           (!piece.length || memcmp(piece.start, string, piece.length) == 0);
}

bool cm_ends_with(const char *string, const char *ending)
{
    return strlen(string) >= strlen(ending) &&
           strcmp(string + strlen(string) - strlen(ending), ending) == 0;
}

size_t cm_offset_of(text name, const char *part)
{
    for (size_t i = 0, length = strlen(part); i + length <= name.length; i++)
        if (name.start[i] == part[0] && memcmp(name.start + i, part, length) == 0)
            return i;
    return name.length;
}

bool cm_next_word(const char **words, text *word)
{
    if (!*words || !**words)
        return false;
    *word = (text){*words, strcspn(*words, " ")};
    *words += word->length + ((*words)[word->length] == ' ');
    return true;
}

bool cm_has_word(const char *words, text word)
{
    for (text each; cm_next_word(&words, &each);)
        if (each.length == word.length && memcmp(each.start, word.start, word.length) == 0)
            return true;
    return false;
}

bool cm_read_number(text name, size_t *offset, size_t *number)
{
    const size_t first = *offset, end = size_min(name.length, first + 9);

    for (*number = 0; *offset < end && name.start[*offset] >= '0' && name.start[*offset] <= '9';)
        *number = 10 * *number + (size_t)(name.start[(*offset)++] - '0');
    return *offset > first;
}
