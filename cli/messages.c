/* Errors, warnings and the line of progress, all on stderr. */
#include "cli/tool.h"

#include "base/text.h"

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
