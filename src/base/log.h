/* The only way in which the library prints. */
#pragma once

#include "base/compiler.h"

#include <cpumoe/cpumoe.h>

#include <stdlib.h>

typedef void (*log_callback)(void *user, cpumoe_log_level level, const char *message);

typedef struct {
    log_callback write;
    void *user;
    int level;
} logger;

/* Sets up a log at the level of $CPUMOE_LOG. If `write` is NULL, the log goes to stderr where that
 * variable is set, and otherwise nowhere. */
cpumoe_status cm_open_log(logger *log, log_callback write, void *user, cpumoe_error *error);

static inline bool is_logged(const logger *log, cpumoe_log_level level)
{
    return log->write && (int)level <= log->level;
}

void cm_log(const logger *log, cpumoe_log_level level, const char *format, ...) PRINTF_LIKE(3);

/* getenv, but an empty variable counts as unset. */
static inline const char *environment(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}
