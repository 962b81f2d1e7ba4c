/* `cpumoe bench`: times a layer in each combination of format, batch, rung and threads. */
#include "cli/bench/sweep.h"

#include "reference/reference.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char help[] =
    "Usage: cpumoe bench [[-m] MODEL | --preset NAME --dtype LIST] [OPTIONS]\n"
    "\n"
    "Times a layer whose experts stream from memory, in turns with this machine's read limit and\n"
    "arithmetic peaks. Routes are given, and the router is timed beside the experts.\n"
    "\n"
    "  --preset NAME        a real model's shape with random weights. Default: " DEFAULT_PRESET "\n"
    "  --dtype LIST|all     the preset's formats, or mixes such as Q4_K_M. Default: the format\n"
    "                       that its model ships in, or Q4_K if that is plain floats\n"
    "  --experts N          use only N of the preset's experts\n"
    "  --batch LIST         tokens in a call. Default: 1,4,64,512, or 1,512 in a sweep\n"
    "  --isa LIST|all       rungs (instruction sets). Default: the one that would be chosen\n"
    "  -t, --threads LIST   default: the physical cores that this process may use\n"
    "  --threads sweep      from one thread to all, with a table of the scaling and the best "
    "count\n"
    "  --reps N             rounds. Default: 9, or fewer if they are slow\n"
    "  --skewed             route half of the tokens to an eighth of the experts\n"
    "  --scalar-quantizers  time each case with the scalar rung's quantizers too\n"
    "  --huge-pages         copy the MODEL's experts into huge pages\n"
    "  --numa               move the MODEL's rows to the NUMA nodes that compute them\n"
    "  --pcie-gbs N         the speed of copies to a GPU. Default: measured, if CUDA is present\n"
    "  --json               print JSON in place of the table\n"
    "\n"
    "Example:\n"
    "  cpumoe bench --preset qwen3-30b-a3b --dtype q4_k,iq3_s --batch 1,64 --threads 2\n";

enum { MOST_ITEMS = 64, MOST_TOKENS = 65536 };

typedef struct {
    size_t items[MOST_ITEMS], count;
} number_list;

typedef struct {
    const preset *shape;
    cpumoe_model *model;
    size_t experts, rounds;
    mix formats[MOST_ITEMS];
    size_t format_count;
    number_list batches, threads;
    bool scalar_quantizers;
    contender contenders[MOST_ITEMS];
    size_t contender_count;
    cold_memory cold;
    bench_report report;
} bench;

/* ---- Options ---- */

static void add_item(number_list *list, size_t item)
{
    if (list->count == MOST_ITEMS)
        fail_usage("a list may have at most %d items", MOST_ITEMS);
    list->items[list->count++] = item;
}

static void take_batch(const char *item, void *into)
{
    add_item(into, parse_number("--batch", item, 1, MOST_TOKENS));
}

static void take_threads(const char *item, void *into)
{
    add_item(into, parse_number("--threads", item, 1, THREAD_LIMIT));
}

static void add_format(bench *self, mix formats)
{
    if (self->format_count == MOST_ITEMS)
        fail_usage("a list may have at most %d items", MOST_ITEMS);
    self->formats[self->format_count++] = formats;
}

static void take_format(const char *item, void *into)
{
    if (strcasecmp(item, "all") != 0)
        add_format(into, find_dtype(item));
    else
        for (size_t i = 0; cpumoe_format_at(i); i++)
            add_format(into, plain_mix(cpumoe_format_at(i)->format));
}

static void add_contenders(bench *self, const char *rung_name)
{
    for (size_t i = 0; i < self->threads.count; i++) {
        for (int scalar = 0; scalar <= self->scalar_quantizers; scalar++) {
            if (self->contender_count == MOST_ITEMS)
                fail_usage("--isa and --threads may give at most %d cases", MOST_ITEMS);
            self->contenders[self->contender_count++] =
                (contender){start_engine((cpumoe_options){.isa = rung_name,
                                                          .threads = self->threads.items[i],
                                                          .scalar_quantizers = scalar}),
                            scalar};
        }
    }
}

static void take_rung(const char *item, void *into)
{
    const char *name, *missing;

    if (strcasecmp(item, "all") != 0)
        add_contenders(into, item);
    else
        for (size_t i = 0; (name = cpumoe_isa_at(i, &missing)); i++)
            if (!missing)
                add_contenders(into, name);
}

static double parse_rate(const char *word)
{
    char *end;
    const double gbs = strtod(word, &end);

    if (*end || !(gbs >= 0.001 && gbs <= 1e5))
        fail_usage("--pcie-gbs is \"%s\"; expected a positive number of GB/s, such as 25.6", word);
    return gbs * 1e9;
}

/* Returns whether JSON is wanted. */
static bool set_up(bench *self, int count, char **words)
{
    const char *shape = NULL, *dtype = NULL, *experts = NULL, *batch = NULL, *rungs = NULL,
               *threads = NULL, *reps = NULL, *pcie = NULL;
    bool json = false;
    cpumoe_model_options placement = {0};
    bench_report *report = &self->report;
    const option options[] = {{"--preset", &shape, NULL},
                              {"--dtype", &dtype, NULL},
                              {"--experts", &experts, NULL},
                              {"--batch", &batch, NULL},
                              {"--isa", &rungs, NULL},
                              {"--threads", &threads, NULL},
                              {"--reps", &reps, NULL},
                              {"--pcie-gbs", &pcie, NULL},
                              {"--skewed", NULL, &report->skewed},
                              {"--scalar-quantizers", NULL, &self->scalar_quantizers},
                              {"--huge-pages", NULL, &placement.huge_pages},
                              {"--numa", NULL, &placement.numa},
                              {"--json", NULL, &json},
                              {0}};

    parse_options(count, words, options, &report->model, help);
    if (report->model && (shape || dtype || experts))
        fail_usage(
            "a MODEL has its own shape and formats, so it takes no --preset, --dtype or --experts");
    if (!report->model && (placement.huge_pages || placement.numa))
        fail_usage("--huge-pages and --numa need a MODEL");
    self->shape = find_preset(shape ? shape : DEFAULT_PRESET);
    self->experts = experts ? parse_number("--experts", experts, self->shape->layer.top_k,
                                           self->shape->layer.experts)
                            : 0;
    self->rounds = reps ? parse_number("--reps", reps, 1, MOST_ROUNDS) : 0;
    report->link.rate = pcie ? parse_rate(pcie) : 0;
    report->sweep = threads && strcasecmp(threads, "sweep") == 0;
    dtype = dtype ? dtype : self->shape->ships_in;
    parse_list("--dtype", dtype ? dtype : "Q4_K", take_format, self);
    batch = batch ? batch : report->sweep ? "1,512" : "1,4,64,512";
    parse_list("--batch", batch, take_batch, &self->batches);
    if (report->sweep)
        self->threads.count = likely_thread_counts(true, self->threads.items);
    else if (threads)
        parse_list("--threads", threads, take_threads, &self->threads);
    else
        add_item(&self->threads, 0);
    if (rungs)
        parse_list("--isa", rungs, take_rung, self);
    else
        add_contenders(self, NULL);

    if (report->model)
        self->model = open_model(report->model, placement);
    else
        report->preset = self->shape->name;
    return json;
}

/* ---- Running ---- */

static void show_case(const bench *self, const char *dtype, size_t tokens)
{
    show_progress("[%zu/%zu] %s, batch %zu", self->report.row_count / self->contender_count + 1,
                  self->format_count * self->batches.count, dtype, tokens);
}

PRINTF_LIKE(2) static void add_warning(bench_report *report, const char *format, ...)
{
    char line[sizeof report->warnings[0]];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    for (size_t i = 0; i < report->warning_count; i++)
        if (strcmp(report->warnings[i], line) == 0)
            return;
    if (report->warning_count < MOST_WARNINGS)
        memcpy(report->warnings[report->warning_count++], line, sizeof line);
    warn("%s", line);
}

static void look_for_trouble(bench_report *report, const workload *load, const bench_row *row)
{
    const cpumoe_context_info *machine = row->who->cpu.info;

    if (load->note[0])
        add_warning(report, "%s", load->note);
    if (load->bytes < (machine->cache_bytes ? 10 * machine->cache_bytes : streaming_bytes(machine)))
        add_warning(report,
                    "the experts take only %.1f MB, so they may run from the cache and seem faster "
                    "than in a large model",
                    (double)load->bytes / 1e6);
    if (row->faults_per_call * 4096 > 0.01 * row->bytes)
        add_warning(report, "the calls caused page faults: the weights may not fit in memory");
    if (machine->cpu_quota > 0 && (double)machine->threads > machine->cpu_quota)
        add_warning(report, "%zu threads are throttled by a quota of %.2f CPUs", machine->threads,
                    machine->cpu_quota);
}

static void measure_workload(bench *self, workload *load)
{
    const size_t count = self->contender_count;
    bench_report *report = &self->report;
    bench_row single[MOST_ITEMS];

    load->skewed = report->skewed;
    show_case(self, load->dtype, 1);
    verify_workload(load, &self->contenders[count - 1].cpu);
    measure_batch(load, &self->cold, self->contenders, count, 1, self->rounds, single);
    for (size_t b = 0; b < self->batches.count; b++, report->row_count += count) {
        const size_t tokens = self->batches.items[b];
        bench_row *rows = report->rows + report->row_count;

        show_case(self, load->dtype, tokens);
        if (tokens == 1)
            memcpy(rows, single, count * sizeof *rows);
        else
            measure_batch(load, &self->cold, self->contenders, count, tokens, self->rounds, rows);
        for (size_t i = 0; i < count; i++) {
            rows[i].gain = (double)tokens * single[i].time / rows[i].time;
            measure_contention(&report->link, load, &rows[i]);
            try_advice(&report->link, load, &rows[i]);
            look_for_trouble(report, load, &rows[i]);
        }
    }
}

static size_t model_bytes_per_token(const cpumoe_model *model)
{
    const cpumoe_layer *layer;
    size_t bytes = 0;

    for (size_t i = 0; i < cpumoe_model_describe(model)->layers; i++)
        if (cpumoe_model_layer(model, i, &layer, NULL) == CPUMOE_OK)
            bytes += bytes_per_token(layer);
    return bytes;
}

int bench_command(int count, char **words)
{
    static bench self;
    const bool json = set_up(&self, count, words);
    const engine *last = &self.contenders[self.contender_count - 1 - self.scalar_quantizers].cpu;
    const size_t least_bytes = streaming_bytes(last->info);
    bench_report *report = &self.report;

    report->machine = last->info;
    report->rows = reference_allocate(self.format_count * self.batches.count * self.contender_count,
                                      sizeof *report->rows);
    self.cold = make_cold_memory(least_bytes);
    if (report->link.rate == 0)
        measure_pcie(&report->link);

    for (size_t i = 0; i < self.format_count; i++) {
        workload load;

        if (self.model)
            make_model_workload(&load, self.model, least_bytes);
        else
            make_mixed_workload(&load, self.shape, &self.formats[i], self.experts, least_bytes);
        measure_workload(&self, &load);
        free_workload(&load);
    }
    report->model_bytes_per_token = self.model ? model_bytes_per_token(self.model) : 0;
    report->fixed_cost = measure_fixed_cost(last);
    report->sharing_cost = measure_sharing_cost(last);
    measure_quantizer(last, &report->quantizer_time, &report->reference_quantizer_time);
    clear_progress();
    (json ? print_report_as_json : print_report)(report);

    for (size_t i = 0; i < self.contender_count; i++)
        stop_engine(&self.contenders[i].cpu);
    cpumoe_model_close(self.model);
    free(self.cold.values);
    free(report->rows);
    return 0;
}
