/* From the timings to what limits the model, what to change, and how to run it. */
#include "cli/advise/advice.h"

#include <math.h>
#include <stdarg.h>
#include <string.h>

/* A smaller gain isn't worth a change, however steady it is. Huge pages must gain more: they cost a
 * copy of the model, and any two copies can differ by several percent just from where they lie in
 * memory. */
static const double least_gain = 0.05, least_gain_of_huge_pages = 0.1;

/* A call that reads at this share of the read limit waits mostly for memory. */
static const double memory_bound_share = 0.7;

void add_note(advice *self, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    if (self->note_count < MOST_NOTES)
        vsnprintf(self->notes[self->note_count++], sizeof self->notes[0], format, arguments);
    va_end(arguments);
}

/* ---- Medians ---- */

static double product_seconds(const turn *of, phase which)
{
    const double *seconds = of->seconds[which];
    return seconds[PART_EXPERTS] + seconds[PART_DENSE] + seconds[PART_OUTPUT];
}

/* Sets `result` to the figure of an expression over all turns, in which `each` is the turn. */
#define FIGURE_OF(result, expression)                   \
    do {                                                \
        double values[MOST_TURNS];                      \
        for (size_t n = 0; n < self->turn_count; n++) { \
            const turn *each = &self->turns[n];         \
            values[n] = (expression);                   \
        }                                               \
        (result) = figure_of(values, self->turn_count); \
    } while (0)

static void summarise_phase(advice *self, phase which)
{
    figure parts[PARTS];
    double whole = 0;

    FIGURE_OF(self->speed[which], 1 / turn_seconds(each, which));
    FIGURE_OF(self->speed_beside_gpu[which],
              self->sum.expert_bytes > 0
                  ? 1 / (each->seconds[which][PART_EXPERTS] + each->seconds[which][PART_DISK])
                  : NAN);
    for (part i = 0; i < PARTS; i++) {
        FIGURE_OF(parts[i], each->seconds[which][i]);
        whole += parts[i].median;
    }
    for (part i = 0; i < PARTS; i++)
        self->time_shares[which][i] = parts[i].median / whole;
}

static void summarise_limits(advice *self)
{
    FIGURE_OF(self->read_limit, each->read_limit);
    FIGURE_OF(self->read_share,
              token_bytes(&self->sum) / product_seconds(each, GENERATION) / each->read_limit);
    FIGURE_OF(self->peak_share,
              self->sum.token_operations / product_seconds(each, PROMPT) / each->peak);
    FIGURE_OF(self->cpu_share, each->cpu_share);
}

static void describe(advice *self)
{
    double(*shares)[PARTS] = self->time_shares;

    append(self->model_line, sizeof self->model_line, "%s, %zu layers, %s %s, %s",
           self->preset ? self->preset : self->architecture, self->matrices.layers,
           self->preset ? "random weights in" : "mostly", self->dtype, size_text(self->sum.bytes));
    append(self->machine_line, sizeof self->machine_line, "%s, %s, %zu thread%s, %s of memory",
           self->machine->cpu, self->machine->isa, self->machine->threads,
           self->machine->threads == 1 ? "" : "s", size_text(self->memory));
    if (self->matrices.attention_products > 0)
        append(self->caveat, sizeof self->caveat,
               "Attention's own cost is estimated for --context %zu: %.0f%% of generation, and "
               "%.0f%% of a prompt.%s",
               self->setup.context, 100 * shares[GENERATION][PART_ATTENTION],
               100 * shares[PROMPT][PART_ATTENTION],
               self->matrices.has_other_mixing ? " That of the recurrent layers is left out." : "");
    else
        append(self->caveat, sizeof self->caveat,
               "Attention's own cost is left out, as its form is unknown.");
    /* A vocabulary takes up to 20 MB. */
    if (self->matrices.other_bytes > 20e6 + 0.1 * token_bytes(&self->sum))
        append(self->caveat, sizeof self->caveat,
               " %s of the file is in no plain matrix, and isn't timed.",
               size_text(self->matrices.other_bytes));
    if (self->is_checkpoint)
        append(self->caveat, sizeof self->caveat,
               " The speeds are for a host as lean as llama.cpp: PyTorch is slower.");
}

/* ---- What limits it ---- */

PRINTF_LIKE(3) static void add_cause(advice *self, const char *key, const char *format, ...)
{
    cause *added = &self->causes[self->cause_count++];
    va_list arguments;

    added->key = key;
    va_start(arguments, format);
    vsnprintf(added->text, sizeof added->text, format, arguments);
    va_end(arguments);
}

/* Returns whether the threads often had no CPU. */
static bool find_causes_in_machine(advice *self)
{
    const double quota = self->machine->cpu_quota, threads = (double)self->machine->threads;
    const double allowed = fmin(fmin(threads, (double)self->cpus), quota > 0 ? quota : INFINITY);
    const double given = self->cpu_share.median * threads;

    if (self->sum.bytes > self->setup.memory)
        add_cause(self, "memory_size", "Too little memory: the model takes %s, and %s %s. %s",
                  size_text(self->sum.bytes),
                  self->memory < (double)cm_physical_memory() ? "this process's cgroup allows"
                                                              : "this machine has",
                  size_text(self->memory),
                  self->setup.disk_rate > 0
                      ? "Each token waits for the disk."
                      : "The speeds above leave out the disk, and need more memory than that.");
    if (quota > 0 && quota < fmax(threads, (double)self->cores))
        add_cause(self, "cpu_quota",
                  "A CPU quota: this process's cgroup allows %.3g CPUs, on %zu cores.", quota,
                  self->cores);
    if (threads > (double)self->cpus)
        add_cause(self, "threads", "Too many threads: %.0f take turns on %zu CPU%s.", threads,
                  self->cpus, self->cpus == 1 ? "" : "s");
    if (given < 0.8 * allowed)
        add_cause(self, "busy",
                  "A busy machine: other work took %.0f%% of these cores' time. Stop it, and the "
                  "model will be faster than shown.",
                  100 * (1 - given / allowed));
    return given < 0.8 * allowed || allowed < threads;
}

static void find_causes_in_model(advice *self)
{
    const char *reads = size_text(token_bytes(&self->sum));
    const double share = 100 * self->read_share.median, limit = self->read_limit.median / 1e9;

    if (self->time_shares[GENERATION][PART_ATTENTION] > 0.5)
        add_cause(self, "attention", "Attention: at this context, it takes %.0f%% of generation.",
                  100 * self->time_shares[GENERATION][PART_ATTENTION]);
    if (self->read_share.median >= memory_bound_share)
        add_cause(self, "memory_speed",
                  "Memory speed, in generation: a token reads %s, at %.0f%% of the %.1f GB/s that "
                  "these threads can draw.%s",
                  reads, share, limit,
                  self->half_read_limit_share > 0 && self->half_read_limit_share < 0.6
                      ? " That rate still grows with the threads, so more cores may help."
                      : "");
    else
        add_cause(self, "decoding",
                  "Decoding, in generation: the cores unpack a token's %s at only %.0f%% of the "
                  "%.1f GB/s that memory gives them.",
                  reads, share, limit);
    add_cause(
        self, "cores",
        "Cores, in prompts: the products run at %.0f%% of the arithmetic peak of %zu thread%s.",
        100 * self->peak_share.median, self->machine->threads,
        self->machine->threads == 1 ? "" : "s");
}

/* ---- What to change ---- */

static bool helps(const trial *tried, phase which)
{
    const double least = tried->what == CHANGE_HUGE_PAGES ? least_gain_of_huge_pages : least_gain;
    return tried->gains[which].median - 1 > fmax(margin_of(tried->gains[which]), least);
}

/* Unlike a gain, a loss counts even if it is within the noise. */
static bool hurts(const trial *tried, phase which)
{
    return 1 - tried->gains[which].median > least_gain;
}

/* Marks the best count's trial as advised, if any helps. */
static size_t choose_threads(advice *self, phase which)
{
    trial *best = NULL;

    for (trial *each = self->trials; each < self->trials + self->trial_count; each++)
        if (each->what == CHANGE_THREADS && helps(each, which) &&
            (!best || each->gains[which].median > best->gains[which].median))
            best = each;
    if (best)
        best->advised = true;
    return best ? best->threads : self->machine->threads;
}

static bool is_advised(const advice *self, change what)
{
    for (const trial *each = self->trials; each < self->trials + self->trial_count; each++)
        if (each->what == what && each->advised)
            return true;
    return false;
}

#define SAY(...) append(self->command, sizeof self->command, __VA_ARGS__)

/* As one word of a POSIX shell. */
static void say_quoted(advice *self, const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./:+=@";
    const char *quote = word[strspn(word, plain)] ? "'" : "";

    SAY("%s", quote);
    for (; *word; word++)
        SAY(*word == '\'' ? "'\\%c'" : "%c", *word);
    SAY("%s", quote);
}

static void write_command(advice *self)
{
    const size_t threads = choose_threads(self, GENERATION),
                 batch_threads = choose_threads(self, PROMPT);

    if (is_advised(self, CHANGE_NUMA) || self->places_already)
        SAY("CPUMOE_NUMA=1 ");
    if (self->is_checkpoint) {
        SAY("OMP_NUM_THREADS=%zu python -ic 'import sys, cpumoe.transformers as t; "
            "model = t.from_pretrained(sys.argv[1])' ",
            threads);
        say_quoted(self, self->model);
        return;
    }
    if (is_advised(self, CHANGE_HUGE_PAGES))
        SAY("GLIBC_TUNABLES=glibc.malloc.hugetlb=1 ");
    say_quoted(self, program_name);
    SAY(" exec -- llama-server -m ");
    if (self->path)
        say_quoted(self, self->path);
    else
        SAY("%s-%s.gguf", self->preset, self->dtype);
    SAY(" -t %zu", threads);
    if (batch_threads != threads)
        SAY(" -tb %zu", batch_threads);
    if (is_advised(self, CHANGE_HUGE_PAGES))
        SAY(" --load-mode none");
}

void draw_conclusions(advice *self)
{
    for (phase each = GENERATION; each < PHASES; each++)
        summarise_phase(self, each);
    summarise_limits(self);
    describe(self);
    /* If the threads often had no CPU, the model's figures would wrongly suggest slow decoding. */
    if (!find_causes_in_machine(self))
        find_causes_in_model(self);

    /* A change of threads can be for one phase alone. Any other must not cost generation. */
    for (trial *each = self->trials; each < self->trials + self->trial_count; each++)
        each->advised =
            each->what != CHANGE_THREADS &&
            (helps(each, GENERATION) || (helps(each, PROMPT) && !hurts(each, GENERATION)));
    write_command(self);
    if (is_advised(self, CHANGE_QUANTIZATION))
        add_note(self, "Another quantization is another file, and a smaller one is less accurate.");
    if (is_advised(self, CHANGE_HUGE_PAGES))
        add_note(self, "Before --load-mode none, llama.cpp called that option --no-mmap.");
}
