#include "cli/tool.h"

#include "base/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char *program_name;
cpumoe_error last_error;

static bool progress_shown;

void clear_progress(void)
{
    if (progress_shown)
        fputs("\r\033[K", stderr);
    progress_shown = false;
}

void show_progress(const char *format, ...)
{
    va_list arguments;

    clear_progress();
    progress_shown = isatty(fileno(stderr));
    va_start(arguments, format);
    if (progress_shown)
        vfprintf(stderr, format, arguments);
    va_end(arguments);
}

void append(char *buffer, size_t size, const char *format, ...)
{
    const size_t used = strlen(buffer);
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(buffer + used, size - used, format, arguments);
    va_end(arguments);
}

static void report(const char *prefix, const char *format, va_list arguments)
{
    char line[1024];

    vsnprintf(line, sizeof line, format, arguments);
    make_printable(line);
    fflush(stdout);
    clear_progress();
    fprintf(stderr, "cpumoe: %s%s\n", prefix, line);
}

#define REPORT(prefix, format)             \
    do {                                   \
        va_list arguments;                 \
        va_start(arguments, format);       \
        report(prefix, format, arguments); \
        va_end(arguments);                 \
    } while (0)

void fail(const char *format, ...)
{
    REPORT("", format);
    exit(1);
}

void fail_usage(const char *format, ...)
{
    REPORT("", format);
    exit(2);
}

void warn(const char *format, ...)
{
    REPORT("warning: ", format);
}

void require(cpumoe_status status)
{
    if (status != CPUMOE_OK)
        fail("%s", last_error.message);
}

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

static void print_log(void *user, cpumoe_log_level level, const char *message)
{
    (void)user;
    clear_progress();
    fprintf(stderr, "cpumoe: %s%s\n", level == CPUMOE_LOG_WARNING ? "warning: " : "", message);
}

engine start_engine(cpumoe_options options)
{
    engine self;

    options.size = sizeof options;
    options.log = print_log;
    require(cpumoe_context_create(&options, &self.context, &last_error));
    require(cpumoe_workspace_create(self.context, &self.workspace, &last_error));
    self.info = cpumoe_context_describe(self.context);
    return self;
}

void stop_engine(engine *self)
{
    cpumoe_workspace_destroy(self->workspace);
    cpumoe_context_destroy(self->context);
}

cpumoe_model *open_model(const char *path, cpumoe_model_options options)
{
    cpumoe_model *model;

    options.size = sizeof options;
    options.log = print_log;
    require(cpumoe_model_open(path, &options, &model, &last_error));
    return model;
}

size_t hidden_size(const cpumoe_layer *layer)
{
    return (layer->to_latent ? layer->to_latent : layer->up)->columns;
}

size_t stored_experts(const cpumoe_layer *layer)
{
    return layer->experts - layer->identity_experts;
}

const char *format_name(cpumoe_format format)
{
    return cpumoe_format_describe(format)->name;
}
