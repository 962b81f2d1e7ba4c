/* `cpumoe advise`: times a model as it is, and then against each change that might help.
 *
 *     census.c       lists the calls that a host makes for one token
 *     sample.c       picks a part of them that is quick to time
 *     race.c         times variants of the model in turn, and estimates the host's own work
 *     conclusions.c  decides what limits the model, and which changes to advise
 *     print.c        shows that as text or JSON, and page.c as HTML */
#include "cli/advise/advice.h"

#include "cli/bench/sweep.h"
#include "cli/files.h"
#include "cli/platform.h"
#include "os/numa.h"
#include "reference/reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char help[] =
    "Usage: cpumoe advise [[-m] MODEL | --preset NAME [--dtype NAME]] [OPTIONS]\n"
    "\n"
    "Tells how many tokens a second to expect of a model in llama.cpp with the plug-in, what "
    "limits\n"
    "it, and what would help. MODEL is a GGUF file, a Hugging Face folder, or a name in its "
    "cache.\n"
    "\n"
    "  --preset NAME      a real model's shape with random weights. Default: " DEFAULT_PRESET "\n"
    "  --dtype NAME       its format, or a mix such as Q4_K_M. Default: the format that the model\n"
    "                     ships in, or Q4_K_M if that is plain floats\n"
    "  -t, --threads N    the threads that you use now. Default: the physical cores\n"
    "  -c, --context N    tokens already in the context, for attention's cost. Default: 0\n"
    "  --isa NAME         force a rung (an instruction set)\n"
    "  --seconds N        time for measuring; more gives steadier figures. Default: 12\n"
    "  --json             print JSON in place of the text\n"
    "  --report FILE      also write a page of HTML with plots; - for standard output\n"
    "\n"
    "Example:\n"
    "  cpumoe advise model.gguf --report report.html\n";

enum { DEFAULT_SECONDS = 12, MOST_ALTERNATIVES = 3 };

typedef struct {
    advice found;
    const char *rung_name;
    engine cpu;
    variant as_it_is;
    topology machine;
    double seconds, deadline;
    runner runners[1 + MOST_THREAD_COUNTS];
} adviser;

/* ---- Trials ---- */

/* Races the first `count` runners, for this `share` of the time allowed. Runner 0 is the base line,
 * and each other one gets a trial with its gain over that. Returns the first of those trials. */
static trial *run_trials(adviser *self, change what, size_t count, double share)
{
    advice *found = &self->found;
    const runner *base = &self->runners[0];
    const size_t rounds = race(&found->setup, self->runners, count,
                               fmin(share * self->seconds, self->deadline - monotonic_seconds()));
    trial *first = &found->trials[found->trial_count];

    for (size_t round = 0; round < rounds && base->what == &self->as_it_is; round++)
        found->turns[found->turn_count++] = base->turns[round];
    for (const runner *other = base + 1; other < base + count; other++) {
        trial *added = &found->trials[found->trial_count++];
        double ratios[MOST_RACE_ROUNDS];

        *added = (trial){
            .what = what, .threads = other->cpu->info->threads, .bytes = other->what->sum.bytes};
        for (phase each = GENERATION; each < PHASES; each++) {
            for (size_t round = 0; round < rounds; round++)
                ratios[round] = turn_seconds(&base->turns[round], each) /
                                turn_seconds(&other->turns[round], each);
            added->gains[each] = figure_of(ratios, rounds);
        }
        if (added->threads == found->machine->threads / 2) {
            for (size_t round = 0; round < rounds; round++)
                ratios[round] = other->turns[round].read_limit / base->turns[round].read_limit;
            found->half_read_limit_share = median(ratios, rounds);
        }
    }
    return first;
}

static void set_runner(adviser *self, size_t place, variant *what, const engine *cpu)
{
    self->runners[place].what = what;
    self->runners[place].cpu = cpu;
}

/* Returns false, and leaves a note, if the time is up. A slow disk or a crowded machine can do
 * that. */
static bool begin_trial(adviser *self, const char *name)
{
    const double shortest_trial = 2.5;
    const bool in_time = monotonic_seconds() + shortest_trial < self->deadline;

    show_progress("timing %s", name);
    if (!in_time)
        add_note(&self->found, "There was no time to try %s; see --seconds.", name);
    return in_time;
}

static void try_threads(adviser *self)
{
    size_t counts[MOST_THREAD_COUNTS], others = 0;
    const size_t likely = likely_thread_counts(false, counts);
    engine engines[MOST_THREAD_COUNTS];

    show_progress("timing the model, and other counts of threads");
    set_runner(self, 0, &self->as_it_is, &self->cpu);
    for (size_t i = 0; i < likely; i++) {
        if (counts[i] == self->cpu.info->threads)
            continue;
        engines[others] =
            start_engine((cpumoe_options){.isa = self->rung_name, .threads = counts[i]});
        set_runner(self, 1 + others, &self->as_it_is, &engines[others]);
        others++;
    }

    trial *tried = run_trials(self, CHANGE_THREADS, 1 + others, 0.3);
    for (size_t i = 0; i < others; i++) {
        append(tried[i].name, sizeof tried[i].name, "%zu thread%s", tried[i].threads,
               tried[i].threads == 1 ? "" : "s");
        stop_engine(&engines[i]);
    }
}

static void note_refusal(void *found, cpumoe_log_level level, const char *message)
{
    (void)level;
    add_note(found, "NUMA placement can't be tried: %s.", message);
}

static bool spread_variant(adviser *self, const variant *what)
{
    const logger log = {note_refusal, &self->found, CPUMOE_LOG_WARNING};

    for (const sample *each = what->samples; each < what->samples + PHASES; each++)
        for (const sampled_call *call = each->calls; call < each->calls + each->count; call++)
            for (size_t i = 0; i < call->cut.count; i++)
                if (!cm_spread_over_nodes(&call->cut.matrices[i], call->cut.experts.experts,
                                          &self->machine, &log))
                    return false;
    return true;
}

/* Tries the same formats in another kind of memory: huge pages, or spread over the NUMA nodes. */
static void try_placement(adviser *self, change what, const char *name)
{
    advice *found = &self->found;

    if (!begin_trial(self, name))
        return;

    variant placed = make_variant(&found->setup, &found->matrices,
                                  what == CHANGE_NUMA ? STAND_INS : STAND_INS_IN_HUGE_PAGES);
    set_runner(self, 0, &self->as_it_is, &self->cpu);
    set_runner(self, 1, &placed, &self->cpu);
    if (what != CHANGE_NUMA || spread_variant(self, &placed))
        append(run_trials(self, what, 2, 0.2)->name, sizeof found->trials->name, "%s", name);
    free_variant(&placed);
}

typedef struct {
    const char *name;
    census matrices;
} alternative;

/* Chooses other quantizations to try, from those that most models are published in: the usual one
 * (Q4_K_M), the one that is quickest to decode (Q4_0), and the largest that is clearly smaller than
 * the model and fits in memory. Any that is much larger than the model, or is what it already is,
 * is left out. */
static size_t choose_alternatives(const advice *found, alternative chosen[MOST_ALTERNATIVES])
{
    static const char *const by_size[] = {"Q8_0",   "Q6_K", "Q5_K_M",  "Q4_K_M", "Q4_0",
                                          "Q3_K_M", "Q2_K", "IQ2_XXS", "IQ1_S"};
    const double bytes = found->sum.bytes;
    bool has_smaller_one = false;
    size_t count = 0;

    for (size_t i = 0; i < COUNT_OF(by_size); i++) {
        const mix formats = find_mix(by_size[i]);
        census converted = convert_census(&found->matrices, &formats);
        const totals sum = total_of(&converted);
        const bool fits = sum.bytes <= found->setup.memory;
        const bool same =
            sum.main_format == found->sum.main_format && fabs(sum.bytes / bytes - 1) < 0.1;
        const bool usual = (formats.experts == CPUMOE_Q4_K || formats.experts == CPUMOE_Q4_0) &&
                           sum.bytes < (fits ? 1.35 : 1) * bytes;
        const bool smaller_one = !has_smaller_one && fits && sum.bytes < 0.85 * bytes;

        has_smaller_one |= smaller_one;
        if (!same && (usual || smaller_one))
            chosen[count++] = (alternative){by_size[i], converted};
        else
            free_census(&converted);
    }
    return count;
}

/* The other quantizations have random weights in fresh memory, which may be faster or slower than a
 * file's pages. To be fair, they race against a twin of the model that is made in the same way. */
static void try_quantizations(adviser *self)
{
    advice *found = &self->found;
    alternative chosen[MOST_ALTERNATIVES];
    variant variants[MOST_ALTERNATIVES], twin = {0};

    if (!begin_trial(self, "other quantizations"))
        return;

    const size_t count = choose_alternatives(found, chosen);
    if (!count)
        return;
    if (!found->preset)
        twin = make_variant(&found->setup, &found->matrices, STAND_INS);
    set_runner(self, 0, found->preset ? &self->as_it_is : &twin, &self->cpu);
    for (size_t i = 0; i < count; i++) {
        variants[i] = make_variant(&found->setup, &chosen[i].matrices, STAND_INS);
        set_runner(self, 1 + i, &variants[i], &self->cpu);
    }

    trial *tried = run_trials(self, CHANGE_QUANTIZATION, 1 + count, 0.45);
    for (size_t i = 0; i < count; i++) {
        tried[i].dtype = chosen[i].name;
        append(tried[i].name, sizeof tried[i].name, "%s, %s", chosen[i].name,
               size_text(tried[i].bytes));
        free_variant(&variants[i]);
        free_census(&chosen[i].matrices);
    }
    free_variant(&twin);
}

/* ---- The command ---- */

static void set_up_race(adviser *self)
{
    advice *found = &self->found;
    race_setup *setup = &found->setup;

    /* The system, the host and its context need some memory too. */
    found->memory = (double)cm_memory_limit();
    setup->memory = 0.92 * found->memory;
    setup->threads = self->cpu.info->threads;
    setup->turn_seconds = fmin(self->seconds, DEFAULT_SECONDS) / 400;
    if (found->sum.bytes > setup->memory && !found->preset)
        setup->disk_rate = measure_disk(setup, &found->matrices);

    /* Five models' samples may be in memory at once, and each byte takes time to make. */
    setup->cold = make_cold_memory(size_min(
        size_min(streaming_bytes(self->cpu.info), (size_t)1 << 30), cm_memory_limit() / 16));
    /* Products reach about half of the peak, so a prompt of this size takes about two turns'
     * time. */
    setup->prompt_operations =
        setup->turn_seconds *
        measure_limit(&self->cpu, peak_for(found->sum.main_format), &setup->cold);
}

static void measure(adviser *self)
{
    advice *found = &self->found;

    show_progress(found->preset ? "making random weights" : "reading the model");
    found->sum = total_of(&found->matrices);
    set_up_race(self);
    self->as_it_is =
        make_variant(&found->setup, &found->matrices, found->preset ? STAND_INS : OWN_WEIGHTS);

    try_threads(self);
    found->places_already = environment("CPUMOE_NUMA") && !strcmp(environment("CPUMOE_NUMA"), "1");
    if (self->machine.node_count > 1 && !found->places_already)
        try_placement(self, CHANGE_NUMA, "NUMA placement");
    try_quantizations(self);
    /* Huge pages need a copy of the model in memory, which llama.cpp can make and transformers
     * can't. */
    if (!found->is_checkpoint && found->sum.bytes <= found->setup.memory && has_huge_pages())
        try_placement(self, CHANGE_HUGE_PAGES, "huge pages");
    clear_progress();

    free_variant(&self->as_it_is);
    free(found->setup.cold.values);
}

static void count_file(advice *found, cpumoe_model *model)
{
    const cpumoe_model_info *info = cpumoe_model_describe(model);
    const char *ending = strrchr(info->path, '.');

    found->matrices = count_model(model);
    found->path = info->path;
    found->architecture = info->architecture;
    found->dtype = format_name(total_of(&found->matrices).main_format);
    found->is_checkpoint =
        cm_kind_of_file(info->path) == FOLDER ||
        (ending && (!strcmp(ending, ".safetensors") || !strcmp(ending, ".json")));
}

static void count_shape(advice *found, const preset *shape, const char *dtype)
{
    const mix formats = find_mix(dtype ? dtype : shape->ships_in ? shape->ships_in : "Q4_K_M");

    found->matrices = count_preset(shape, &formats);
    found->preset = shape->name;
    found->dtype = formats.name;
}

int advise_command(int count, char **words)
{
    static adviser self;
    advice *found = &self.found;
    const char *shape = NULL, *dtype = NULL, *threads = NULL, *context = "0", *seconds = NULL,
               *report = NULL;
    bool json = false;
    const option options[] = {{"--preset", &shape, NULL},
                              {"--dtype", &dtype, NULL},
                              {"--threads", &threads, NULL},
                              {"--context", &context, NULL},
                              {"--isa", &self.rung_name, NULL},
                              {"--seconds", &seconds, NULL},
                              {"--report", &report, NULL},
                              {"--json", NULL, &json},
                              {0}};

    parse_options(count, words, options, &found->model, help);
    const bool page_alone = report && strcmp(report, "-") == 0;
    if (found->model && (shape || dtype))
        fail_usage("a MODEL has its own shape and formats, so it takes no --preset or --dtype");
    if (json && page_alone)
        fail_usage("--json and --report - both want standard output; give the report a file");
    found->setup.context = parse_number("--context", context, 0, 1 << 24);
    self.seconds = seconds ? (double)parse_number("--seconds", seconds, 1, 3600) : DEFAULT_SECONDS;
    /* Making weights takes time too. */
    self.deadline = monotonic_seconds() + fmax(self.seconds, DEFAULT_SECONDS) + 4;
    self.cpu = start_engine((cpumoe_options){
        .isa = self.rung_name,
        .threads = threads ? parse_number("--threads", threads, 1, THREAD_LIMIT) : 0});
    cm_detect_topology(&self.machine);
    found->machine = self.cpu.info;
    found->cores = self.machine.cores;
    found->cpus = self.machine.cpus;

    cpumoe_model *model = found->model ? open_model(found->model, (cpumoe_model_options){0}) : NULL;
    if (model)
        count_file(found, model);
    else
        count_shape(found, find_preset(shape ? shape : DEFAULT_PRESET), dtype);
    if (report)
        check_output(report, (const char *[]){NULL});

    measure(&self);
    draw_conclusions(found);
    if (json)
        print_advice_as_json(found);
    else if (!page_alone)
        print_advice(found);
    if (report) {
        FILE *page = begin_output(report);

        write_advice_as_html(found, page);
        end_output(page, report);
    }

    free_census(&found->matrices);
    cpumoe_model_close(model);
    stop_engine(&self.cpu);
    return 0;
}
