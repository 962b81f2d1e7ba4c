/* Parses a command's options and their values. */
#include "cli/tool.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Whether the word, up to any "=", is this option's name or llama.cpp's short form of it. */
static bool names_option(const char *word, const char *name)
{
    static const char *const short_forms[][2] = {
        {"-m", "--model"}, {"-t", "--threads"}, {"-c", "--context"}};
    const size_t length = strcspn(word, "=");

    for (size_t i = 0; i < COUNT_OF(short_forms); i++)
        if (length == 2 && strncmp(word, short_forms[i][0], 2) == 0)
            return strcmp(name, short_forms[i][1]) == 0;
    return strlen(name) == length && strncmp(name, word, length) == 0;
}

/* Returns how many of the following words it used. */
static int take_option(const char *command, const option *options, const char *word,
                       const char *next)
{
    const size_t length = strcspn(word, "=");

    while (options->name && !names_option(word, options->name))
        options++;
    if (!options->name)
        fail_usage("unknown option %.*s; see `cpumoe %s --help`", (int)length, word, command);
    if (options->flag && word[length])
        fail_usage("%s takes no value", options->name);
    if (options->flag) {
        *options->flag = true;
        return 0;
    }
    if (!word[length] && (!next || strncmp(next, "--", 2) == 0))
        fail_usage("%s needs a value", options->name);
    *options->value = word[length] ? word + length + 1 : next;
    return !word[length];
}

void parse_options(int count, char **words, const option *options, const char **operand,
                   const char *help)
{
    const option model[] = {{"--model", operand, NULL}, {0}};

    for (int i = 1; i < count; i++) {
        if (strcmp(words[i], "--help") == 0 || strcmp(words[i], "-h") == 0) {
            fputs(help, stdout);
            exit(0);
        }
    }
    for (int i = 1; i < count; i++) {
        if (operand && !*operand && names_option(words[i], model[0].name))
            i += take_option(words[0], model, words[i], words[i + 1]);
        else if (words[i][0] == '-' && words[i][1] && !names_option(words[i], model[0].name))
            i += take_option(words[0], options, words[i], words[i + 1]);
        else if (operand && !*operand)
            *operand = words[i];
        else
            fail_usage("unexpected argument \"%s\"; see `cpumoe %s --help`", words[i], words[0]);
    }
}

size_t parse_number(const char *name, const char *word, size_t least, size_t most)
{
    char *end;

    errno = 0;
    const unsigned long long value = strtoull(word, &end, 10);
    if (errno || end == word || *end || strchr(word, '-') || value < least || value > most)
        fail_usage("%s is \"%s\"; expected a whole number from %zu to %zu", name, word, least,
                   most);
    return (size_t)value;
}

void parse_list(const char *name, const char *list, void (*take)(const char *item, void *into),
                void *into)
{
    for (const char *rest = list;; rest++) {
        char item[64];

        rest += strspn(rest, " ");
        const size_t length = strcspn(rest, ",");
        if (!length || length >= sizeof item)
            fail_usage("%s is \"%s\"; expected items with a comma between them", name, list);
        snprintf(item, sizeof item, "%.*s", (int)length, rest);
        take(item, into);
        rest += length;
        if (!*rest)
            return;
    }
}
