/* What the plug-in needs of the system's loader. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef void (*any_function)(void);

#if defined(_WIN32)
#define EXPORTED __declspec(dllexport)
#else
#define EXPORTED __attribute__((visibility("default")))
#endif

/* The address that the current function returns to. */
#define CALLER __builtin_return_address(0)

/* A function of the host's, or NULL. A process may hold several copies of ggml, so the one that the
 * code at `caller` uses is preferred. */
any_function find_host_function(const void *caller, const char *name);

/* The plug-in's own file, in UTF-8. */
bool find_own_path(char *path, size_t size);
