/* Text from files and users must stay text, on a terminal and in JSON. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The length of the character at `string`, or 0 if it is malformed or steers a terminal. */
static inline size_t printable_length(const unsigned char *string)
{
    static const uint32_t lowest[] = {0, 0, 0xa0, 0x800, 0x10000};

    if (string[0] < 0x80)
        return string[0] >= 0x20 && string[0] != 0x7f;
    if (string[0] < 0xc0 || string[0] > 0xf4)
        return 0;

    size_t length = string[0] < 0xe0 ? 2 : string[0] < 0xf0 ? 3 : 4;
    uint32_t point = string[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((string[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (string[i] & 0x3fU);
    }
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    bool reorders = (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
    return point < lowest[length] || point > 0x10ffff || surrogate || reorders ? 0 : length;
}

/* Replaces control codes and bytes that aren't UTF-8 with '?'. */
static inline void make_printable(char *string)
{
    while (*string) {
        size_t length = printable_length((const unsigned char *)string);
        if (length)
            string += length;
        else
            *string++ = '?';
    }
}
