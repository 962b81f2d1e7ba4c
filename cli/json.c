#include "cli/json.h"

#include "base/text.h"

#include <math.h>
#include <stdio.h>

static int depth;
static bool has_members;

static void write_string(const char *text)
{
    putchar('"');
    while (*text) {
        const size_t length = printable_length((const unsigned char *)text);

        if (!length)
            printf("\\u%04x", (unsigned char)*text < 0x80 ? (unsigned)*text : 0xfffd);
        else
            printf("%s%.*s", *text == '"' || *text == '\\' ? "\\" : "", (int)length, text);
        text += length ? length : 1;
    }
    putchar('"');
}

static void begin_value(const char *key)
{
    if (depth)
        printf("%s\n%*s", has_members ? "," : "", 2 * depth, "");
    has_members = true;
    if (key) {
        write_string(key);
        fputs(": ", stdout);
    }
}

void json_open(const char *key, char bracket)
{
    begin_value(key);
    putchar(bracket);
    depth++;
    has_members = false;
}

void json_close(char bracket)
{
    depth--;
    if (has_members)
        printf("\n%*s", 2 * depth, "");
    printf("%c%s", bracket, depth ? "" : "\n");
    has_members = true;
}

void json_string(const char *key, const char *value)
{
    begin_value(key);
    if (value)
        write_string(value);
    else
        fputs("null", stdout);
}

void json_number(const char *key, double value)
{
    begin_value(key);
    if (isfinite(value))
        printf(value == floor(value) ? "%.0f" : "%.6g", value);
    else
        fputs("null", stdout);
}

void json_bool(const char *key, bool value)
{
    begin_value(key);
    fputs(value ? "true" : "false", stdout);
}
