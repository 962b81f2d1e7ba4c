/* What the commands share. Unlike the library, the tool reports an error by exiting. */
#pragma once

#include "base/compiler.h"

#include <cpumoe/model.h>

enum { THREAD_LIMIT = 1024 };

int advise_command(int count, char **words);
int compare_command(int count, char **words);
int run_command(int count, char **words);
int bench_command(int count, char **words);
int info_command(int count, char **words);
int check_command(int count, char **words);

/* This program, as the user typed it. */
extern const char *program_name;

/* Each prints one line on stderr. `fail` then exits with 1, and `fail_usage` with 2. */
_Noreturn void fail(const char *format, ...) PRINTF_LIKE(1);
_Noreturn void fail_usage(const char *format, ...) PRINTF_LIKE(1);
void warn(const char *format, ...) PRINTF_LIKE(1);

/* Pass `last_error` to a library call, and its status to `require`, which fails with that message
 * unless the status is CPUMOE_OK. */
extern cpumoe_error last_error;
void require(cpumoe_status status);

/* Adds to the string in `buffer`, as far as it has room. */
void append(char *buffer, size_t size, const char *format, ...) PRINTF_LIKE(3);

/* Replaces the line of progress on stderr, if that is a terminal. A message clears it. */
void show_progress(const char *format, ...) PRINTF_LIKE(1);
void clear_progress(void);

/* An option sets `*value` to its argument. A flag takes none, and sets `*flag` instead. */
typedef struct {
    const char *name;
    const char **value;
    bool *flag;
} option;

/* Parses "--name value" and "--name=value". The list of `options` ends with one that has no name.
 * `operand`, unless NULL, gets the model: the one word that is no option, or the value of --model.
 * -m, -t and -c stand for --model, --threads and --context. --help prints `help` and exits. */
void parse_options(int count, char **words, const option *options, const char **operand,
                   const char *help);

size_t parse_number(const char *name, const char *word, size_t least, size_t most);

/* Calls `take` on each item of a list with commas. */
void parse_list(const char *name, const char *list, void (*take)(const char *item, void *into),
                void *into);

/* A context with one workspace. */
typedef struct {
    cpumoe_context *context;
    cpumoe_workspace *workspace;
    const cpumoe_context_info *info;
} engine;

/* This fills in the options' size and log. */
engine start_engine(cpumoe_options options);
void stop_engine(engine *self);

cpumoe_model *open_model(const char *path, cpumoe_model_options options);

/* The length of a layer's input and output rows. */
size_t hidden_size(const cpumoe_layer *layer);

/* How many of a layer's experts have matrices, if it holds them all. Identity experts have none. */
size_t stored_experts(const cpumoe_layer *layer);

const char *format_name(cpumoe_format format);
