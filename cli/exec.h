/* Running another program, with or without the plug-in for llama.cpp. */
#pragma once

#include "cli/platform.h"

typedef struct {
    bool with_plugin;      /* without, it is also taken out of the variables that load it */
    FILE *output, *errors; /* NULL for our own */
} launch;

typedef struct {
    int status; /* as a shell gives it: 128 + n after signal n */
    int signal; /* 0 if the program exited */
    bool plugin_at_work;
} outcome;

/* `words` ends with NULL. Waits for the program, and passes signals on to it meanwhile. Fails if it
 * can't be started, and warns with the reason if it never loaded the plug-in. */
outcome run_program(char *const *words, launch how);

/* The plug-in that was built or installed with this program. Fails if there is none. */
void find_plugin(char path[LONGEST_TOOL_PATH]);

int exec_command(int count, char **words);
