#include "base/log.h"

#include "base/error.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

static void write_to_stderr(void *user, cpumoe_log_level level, const char *message)
{
    (void)user;
    fprintf(stderr, "cpumoe: %s%s\n", level == CPUMOE_LOG_WARNING ? "warning: " : "", message);
}

cpumoe_status cm_open_log(logger *log, log_callback write, void *user, cpumoe_error *error)
{
    static const char *const levels[] = {"warning", "info", "debug"};
    const char *wanted = environment("CPUMOE_LOG");

    *log = (logger){write || !wanted ? write : write_to_stderr, user, CPUMOE_LOG_WARNING};
    while (wanted && strcasecmp(wanted, levels[log->level]) != 0)
        if (++log->level == COUNT_OF(levels))
            return FAIL(error, CPUMOE_BAD_ARGUMENT,
                        "CPUMOE_LOG is \"%s\"; expected warning, info or debug", wanted);
    return CPUMOE_OK;
}

void cm_log(const logger *log, cpumoe_log_level level, const char *format, ...)
{
    char line[512];
    va_list arguments;

    if (!is_logged(log, level))
        return;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    make_printable(line);
    log->write(log->user, level, line);
}
