#include "cli/bench/report.h"

#include "base/text.h"
#include "cli/bench/sweep.h"
#include "cli/json.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static bool memory_binds(const bench_row *row)
{
    return row->read_share >= row->compute_share;
}

/* The row whose limits head the report: the first of the contender that `machine` describes. */
static const bench_row *headline(const bench_report *report)
{
    for (size_t i = 0; i < report->row_count; i++)
        if (report->rows[i].who->cpu.info == report->machine)
            return &report->rows[i];
    return report->rows;
}

/* The smallest batch measured at which copying wins for the row's format and contender, or NaN. */
static double copying_wins_from(const bench_report *report, const bench_row *like)
{
    double tokens = NAN;

    for (const bench_row *row = report->rows; row < report->rows + report->row_count; row++)
        if (row->who == like->who && strcmp(row->dtype, like->dtype) == 0 &&
            advise_on_copying(&report->link, row).copying_wins)
            tokens = fmin(tokens, (double)row->tokens);
    return tokens;
}

static void print_row_name(const bench_row *row)
{
    printf("%-12s %-11s %3zu%s %5zu", row->dtype, row->who->cpu.info->isa,
           row->who->cpu.info->threads, row->who->scalar_quantizers ? "*" : " ", row->tokens);
}

static void print_results(const bench_report *report)
{
    bool starred = false;

    printf("\ndtype        rung        thr  batch        ms spread   GB/s   GOPS  share of limit  "
           "reuse   gain  router ms  kernel\n");
    for (const bench_row *row = report->rows; row < report->rows + report->row_count; row++) {
        print_row_name(row);
        printf(" %9.3f %5.0f%% %6.1f %6.0f  %4.0f%% %-8s %6.1f %5.1fx %10.3f  %s\n",
               1e3 * row->time, 100 * row->spread, row->byte_rate / 1e9, row->operation_rate / 1e9,
               100 * fmax(row->read_share, row->compute_share),
               memory_binds(row) ? "read" : "compute", row->reuse, row->gain,
               1e3 * row->router_time, row->kernel);
        starred |= row->who->scalar_quantizers;
    }
    printf("\nreuse: tokens for each distinct expert. gain: over one token at a time.%s\n",
           starred ? " *: scalar quantizers." : "");
}

static void print_copying(const bench_report *report)
{
    const pcie_link *link = &report->link;
    char device[sizeof link->device];

    memcpy(device, link->device, sizeof device);
    make_printable(device);
    if (link->measured)
        printf("\nPCIe: %.1f GB/s alone and %.0f us a copy, measured to %s.\n", link->rate / 1e9,
               1e6 * link->fixed_cost, device);
    else
        printf("\nPCIe: %.1f GB/s, as given: no contention or fixed cost of a copy is counted.\n",
               link->rate / 1e9);
    printf("dtype        rung        thr  batch  P GB/s  C GB/s   C/P  share to copy  "
           "with fixed cost  %scopying all wins\n",
           link->measured ? "tried  " : "");
    for (const bench_row *row = report->rows; row < report->rows + report->row_count; row++) {
        const pcie_advice advice = advise_on_copying(link, row);

        print_row_name(row);
        printf(" %7.1f %7.1f %5.2f %13.0f%% %15.0f%%", row->copy_rate / 1e9,
               row->shared_byte_rate / 1e9, advice.ratio, 100 * advice.share,
               100 * advice.share_with_fixed_cost);
        if (link->measured)
            printf(" %5.2fx", row->gain_from_copying);
        printf("  %s\n", !advice.copying_wins ? "no"
                         : copying_wins_from(report, row) == (double)row->tokens
                             ? "yes, from this batch"
                             : "yes");
    }
}

void print_report(const bench_report *report)
{
    const bench_row *limits = headline(report);

    printf("%s, %s routing, on %s with rung %s and %zu thread%s\n",
           report->preset ? report->preset : "the model's own layers",
           report->skewed ? "skewed" : "uniform", report->machine->cpu, report->machine->isa,
           report->machine->threads, report->machine->threads == 1 ? "" : "s");
    printf("checked: one token of each dtype agrees with the reference\n");
    printf("limits:  read %.1f GB/s, int8 %.0f GOPS, bf16 %.0f GOPS\n", limits->read_limit / 1e9,
           limits->int8_peak / 1e9, limits->bf16_peak / 1e9);
    printf("calls:   a call costs %.1f us, and %.1f us more where it is shared\n",
           1e6 * report->fixed_cost, 1e6 * report->sharing_cost);
    printf("Q8_K:    %.0f ns for %d values, %.1fx the scalar reference\n",
           1e9 * report->quantizer_time, QUANTIZER_ROW,
           report->reference_quantizer_time / report->quantizer_time);
    if (report->model)
        printf("model:   a token reads %.1f MB of experts and routers, and its dense matrices too: "
               "for\n         tokens a second, run `cpumoe advise`\n",
               (double)report->model_bytes_per_token / 1e6);
    print_results(report);
    if (report->sweep)
        print_scaling(report);
    if (report->link.rate > 0)
        print_copying(report);
}

static void copying_as_json(const bench_report *report, const bench_row *row)
{
    const pcie_advice advice = advise_on_copying(&report->link, row);

    json_open("pcie", '{');
    json_number("copy_gbs", row->copy_rate / 1e9);
    json_number("layer_gbs", row->shared_byte_rate / 1e9);
    json_number("ratio", advice.ratio);
    json_number("share_to_copy", advice.share);
    json_number("share_to_copy_with_fixed_cost", advice.share_with_fixed_cost);
    json_number("tried_experts", row->copied_experts);
    json_number("tried_gain", row->gain_from_copying);
    json_bool("copying_wins", advice.copying_wins);
    json_number("copying_wins_from_batch", copying_wins_from(report, row));
    json_close('}');
}

static void limits_as_json(const bench_row *row)
{
    json_number("read_limit_gbs", row->read_limit / 1e9);
    json_number("int8_peak_gops", row->int8_peak / 1e9);
    json_number("bf16_peak_gops", row->bf16_peak / 1e9);
}

static void row_as_json(const bench_report *report, const bench_row *row)
{
    json_open(NULL, '{');
    json_string("dtype", row->dtype);
    json_string("isa", row->who->cpu.info->isa);
    json_string("kernel", row->kernel);
    json_number("threads", (double)row->who->cpu.info->threads);
    json_bool("scalar_quantizers", row->who->scalar_quantizers);
    json_number("batch", (double)row->tokens);
    json_number("ms", 1e3 * row->time);
    json_number("spread", row->spread);
    json_number("gbs", row->byte_rate / 1e9);
    json_number("gops", row->operation_rate / 1e9);
    json_number("share_of_read_limit", row->read_share);
    json_number("share_of_peak", row->compute_share);
    json_number("share_of_limit", fmax(row->read_share, row->compute_share));
    json_string("limit", memory_binds(row) ? "read" : "compute");
    limits_as_json(row);
    json_number("distinct_experts", row->distinct_experts);
    json_number("reuse", row->reuse);
    json_number("deduplication_gain", row->gain);
    json_number("router_ms", 1e3 * row->router_time);
    json_number("router_gbs", row->router_byte_rate / 1e9);
    json_number("workspace_bytes", (double)row->workspace_bytes);
    if (report->link.rate > 0)
        copying_as_json(report, row);
    json_close('}');
}

void print_report_as_json(const bench_report *report)
{
    json_open(NULL, '{');
    json_number("schema", 1);
    json_string("version", cpumoe_version());
    json_string("cpu", report->machine->cpu);
    json_string("preset", report->preset);
    json_string("model", report->model);
    json_string("routing", report->skewed ? "skewed" : "uniform");
    limits_as_json(headline(report));
    json_number("fixed_cost_us", 1e6 * report->fixed_cost);
    json_number("sharing_cost_us", 1e6 * report->sharing_cost);
    if (report->model) {
        json_number("bytes_per_token", (double)report->model_bytes_per_token);
        json_number("tokens_per_second_bound",
                    headline(report)->read_limit / (double)report->model_bytes_per_token);
    }
    json_open("quantizer", '{');
    json_number("values", QUANTIZER_ROW);
    json_number("ns", 1e9 * report->quantizer_time);
    json_number("reference_ns", 1e9 * report->reference_quantizer_time);
    json_number("speedup", report->reference_quantizer_time / report->quantizer_time);
    json_close('}');
    if (report->link.rate > 0) {
        json_open("pcie", '{');
        json_string("source", report->link.measured ? "measured" : "given");
        json_string("device", report->link.measured ? report->link.device : NULL);
        json_number("gbs", report->link.rate / 1e9);
        json_number("fixed_cost_us", 1e6 * report->link.fixed_cost);
        json_close('}');
    }
    json_open("results", '[');
    for (size_t i = 0; i < report->row_count; i++)
        row_as_json(report, &report->rows[i]);
    json_close(']');
    if (report->sweep)
        scaling_as_json(report);
    json_open("warnings", '[');
    for (size_t i = 0; i < report->warning_count; i++)
        json_string(NULL, report->warnings[i]);
    json_close(']');
    json_close('}');
}
