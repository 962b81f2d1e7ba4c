/* What the plug-in tells the user. It writes to stderr, as hosts hide their own log by default. */
#pragma once

#include "bindings/ggml/plan.h"

void say(const char *format, ...) PRINTF_LIKE(1);

/* For `log` in cpumoe_options. */
void say_for_library(void *user, cpumoe_log_level level, const char *message);

/* Makes a context once, to learn its rung. So a bad setting, such as of $CPUMOE_ISA, fails here. */
cpumoe_status prepare_report(cpumoe_error *error);

/* The report says how much of a model's weights we run, and why we leave the rest to the host.
 *
 * Between making a backend and computing its first graph, the host asks the CPU about each node
 * whose weights are there. So the report is open for that time, and notes each of those nodes. It
 * is printed when it is closed or the next is opened, unless it says the same as the last. */
void open_report(void);
void note_weights(const tensor *node);
void close_report(void);

/* A line for each graph, with CPUMOE_LOG=debug. */
void report_plan(const graph_plan *self);
