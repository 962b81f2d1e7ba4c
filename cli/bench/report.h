/* The results of `cpumoe bench`, as a table or as JSON. */
#pragma once

#include "cli/bench/pcie.h"

enum { MOST_WARNINGS = 16 };

typedef struct {
    const char *preset, *model; /* one of them */
    bool skewed, sweep;
    const cpumoe_context_info *machine;
    bench_row *rows;
    size_t row_count;
    double fixed_cost, sharing_cost, quantizer_time, reference_quantizer_time;
    size_t model_bytes_per_token;
    pcie_link link;
    char warnings[MOST_WARNINGS][256];
    size_t warning_count;
} bench_report;

void print_report(const bench_report *report);
void print_report_as_json(const bench_report *report);
