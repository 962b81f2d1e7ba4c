/* The parts of `cpumoe exec` that differ between systems. */
#pragma once

#include "cli/exec.h"

#if defined(_WIN32)
#define PLUGIN_FILE "ggml-cpumoe.dll"
#else
#define PLUGIN_FILE "libggml-cpumoe.so"
#endif

/* The absolute path of the file, or false if it doesn't exist. */
bool resolve_path(const char *name, char path[LONGEST_TOOL_PATH]);
bool find_own_program(char path[LONGEST_TOOL_PATH]);

/* Searches $PATH as a shell does. */
bool find_program(const char *name, char path[LONGEST_TOOL_PATH]);

/* An empty file, for the plug-in's note. Returns false and sets errno on failure. */
bool create_notes(char path[LONGEST_TOOL_PATH]);

/* `plugin` and `notes` are NULL without the plug-in. Returns 0 once the program has ended, or an
 * errno if it can't start. */
int start_and_wait(const char *program, char *const *words, launch how, const char *plugin,
                   const char *notes, outcome *result);

/* Why a program that exited may never have loaded the plug-in. */
const char *reason_for_no_plugin(void);

/* Ends this process as the program ended, where a status can't say that. */
void end_by_signal(int number);
