/* How a layer's speed grows with its threads. */
#pragma once

#include "cli/bench/report.h"

enum { MOST_THREAD_COUNTS = 16 };

/* The counts that may be best on this machine, ascending: a half and three quarters of its cores,
 * the fast ones, all of them, and a thread for each logical CPU. With `from_one`, the powers of two
 * below those too. Returns how many there are. */
size_t likely_thread_counts(bool from_one, size_t counts[MOST_THREAD_COUNTS]);

/* The report's rows must have its thread counts in ascending order. */
void print_scaling(const bench_report *report);
void scaling_as_json(const bench_report *report);
