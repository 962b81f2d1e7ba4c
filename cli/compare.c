/* `cpumoe compare`: the user's own llama-bench, without and with the plug-in. */
#include "base/text.h"
#include "cli/exec.h"
#include "cli/figure.h"
#include "cli/json.h"
#include "cli/tool.h"
#include "model/json.h"
#include "reference/reference.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char help[] =
    "Usage: cpumoe compare [--rounds N] [--json] -- llama-bench [ITS OPTIONS]\n"
    "\n"
    "Runs your llama-bench without and with the plug-in, in turns, and prints the gain in each of\n"
    "its tests. Each run repeats a test once, unless you give llama-bench -r.\n"
    "\n"
    "  --rounds N   runs of each. Default: 5\n"
    "  --json       print JSON in place of the table\n"
    "\n"
    "Example:\n"
    "  cpumoe compare -- llama-bench -m model.gguf\n";

enum { HOST, PLUGIN, SIDES, MOST_TESTS = 256, MOST_COMPARED_ROUNDS = 100, LONGEST_LINE = 1 << 16 };

typedef struct {
    char *line; /* what llama-bench first said of it */
    json fields;
    double speeds[SIDES][MOST_COMPARED_ROUNDS];
} test;

typedef struct {
    test tests[MOST_TESTS];
    size_t count, rounds;
} comparison;

/* ---- Running ---- */

/* Adds our options to llama-bench's, where the last of two wins. So our -r goes before the user's,
 * who may change it, and our -o after. */
static char **with_our_options(int count, char **words)
{
    char **all = reference_allocate((size_t)count + 5, sizeof *all);

    memcpy(all, (char *[]){words[0], "-r", "1"}, 3 * sizeof *all);
    memcpy(all + 3, words + 1, (size_t)(count - 1) * sizeof *all);
    memcpy(all + count + 2, (char *[]){"-o", "jsonl"}, 2 * sizeof *all);
    return all;
}

static FILE *scratch_file(void)
{
    FILE *file = tmpfile();

    if (!file)
        fail("can't make a temporary file: %s", strerror(errno));
    return file;
}

static double number_in(json fields, const char *name)
{
    double number;
    return cm_json_number(cm_json_member(fields, name), &number) ? number : 0;
}

/* Takes each line that is a test's result. Returns how many there were. */
static size_t read_results(comparison *self, FILE *output, int side, size_t round)
{
    static char line[LONGEST_LINE];
    size_t count = 0;
    json fields;

    rewind(output);
    while (fgets(line, sizeof line, output)) {
        const size_t length = strlen(line);

        if (cm_parse_json((text){line, length}, &fields, &last_error) != CPUMOE_OK ||
            !(number_in(fields, "avg_ts") > 0))
            continue;
        if (count == MOST_TESTS)
            fail("llama-bench ran more than the limit of %d tests", MOST_TESTS);

        test *found = &self->tests[count++];
        found->speeds[side][round] = number_in(fields, "avg_ts");
        if (!found->line) {
            found->line = memcpy(reference_allocate(length, 1), line, length);
            found->fields = (json){found->line + (fields.start - line), fields.length};
        }
    }
    return count;
}

static void pass_on(FILE *errors)
{
    rewind(errors);
    for (int byte; (byte = fgetc(errors)) != EOF;)
        fputc(byte, stderr);
}

static void run_side(comparison *self, char *const *words, int side, size_t round)
{
    const char *how = side == PLUGIN ? "with" : "without";
    FILE *output = scratch_file(), *errors = scratch_file();

    show_progress("round %zu of %zu, %s the plug-in", round + 1, self->rounds, how);

    const outcome ended = run_program(words, (launch){side == PLUGIN, output, errors});
    const size_t count = read_results(self, output, side, round);
    const bool idle = side == PLUGIN && !ended.plugin_at_work;

    clear_progress();
    if (ended.status || !count || idle)
        pass_on(errors);
    if (ended.status)
        fail("%s ended with %s %d, %s the plug-in", words[0], ended.signal ? "signal" : "status",
             ended.signal ? ended.signal : ended.status, how);
    if (!count)
        fail("%s printed no results in llama-bench's JSON; compare runs that program alone",
             words[0]);
    if (idle)
        fail("the plug-in took no work in %s, so there is nothing to compare", words[0]);
    if (self->count && count != self->count)
        fail("%s ran %zu tests this time, and %zu before", words[0], count, self->count);
    self->count = count;
    fclose(output);
    fclose(errors);
}

/* ---- Results ---- */

typedef struct {
    char name[512];
    figure speeds[SIDES], gain;
} result;

/* Whether a field tells the tests apart, other than by their lengths or their results. */
static bool varies(const comparison *self, const char *name)
{
    const json first = cm_json_member(self->tests[0].fields, name);
    static const char *const skipped[] = {"n_prompt",   "n_gen",         "n_depth",  "test_time",
                                          "avg_",       "stddev_",       "samples_", "model_type",
                                          "model_size", "model_n_params"};

    for (size_t i = 0; i < COUNT_OF(skipped); i++)
        if (strncmp(name, skipped[i], strlen(skipped[i])) == 0)
            return false;
    for (size_t i = 1; i < self->count; i++) {
        const json other = cm_json_member(self->tests[i].fields, name);

        if (other.length != first.length ||
            (first.length && memcmp(other.start, first.start, first.length) != 0))
            return true;
    }
    return false;
}

/* As llama-bench names it, such as "pp512" or "tg128 @ d4096", and then the settings that vary. */
static void name_test(const comparison *self, const test *each, char *name, size_t size)
{
    const double prompt = number_in(each->fields, "n_prompt"),
                 generated = number_in(each->fields, "n_gen"),
                 depth = number_in(each->fields, "n_depth");
    json rest = each->fields, key, value;
    char field[64];

    if (prompt > 0)
        append(name, size, "pp%.0f%s", prompt, generated > 0 ? "+" : "");
    if (generated > 0)
        append(name, size, "tg%.0f", generated);
    if (depth > 0)
        append(name, size, " @ d%.0f", depth);
    while (cm_json_next(&rest, &key, &value))
        if (cm_json_string(key, field, sizeof field) && varies(self, field))
            append(name, size, ", %s %.*s", field, TEXT_ARGUMENTS(cm_json_spelling(value)));
    make_printable(name);
}

static result result_of(const comparison *self, test each)
{
    double ratios[MOST_COMPARED_ROUNDS];
    result found = {0};

    name_test(self, &each, found.name, sizeof found.name);
    for (size_t round = 0; round < self->rounds; round++)
        ratios[round] = each.speeds[PLUGIN][round] / each.speeds[HOST][round];
    found.gain = figure_of(ratios, self->rounds);
    for (int side = HOST; side < SIDES; side++)
        found.speeds[side] = figure_of(each.speeds[side], self->rounds);
    return found;
}

static void print_table(const comparison *self)
{
    printf("Tokens a second, as medians of %zu rounds\n\n", self->rounds);
    printf("   without  with cpumoe            gain  test\n");
    for (size_t i = 0; i < self->count; i++) {
        const result found = result_of(self, self->tests[i]);
        const double margin = margin_of(found.gain);

        printf("%10.1f %12.1f %5.2fx +/- %.2f  %s%s\n", found.speeds[HOST].median,
               found.speeds[PLUGIN].median, found.gain.median, margin, found.name,
               fabs(found.gain.median - 1) <= margin ? " (within the noise)" : "");
    }
}

static void print_json(const comparison *self)
{
    json_open(NULL, '{');
    json_number("schema", 1);
    json_string("version", cpumoe_version());
    json_number("rounds", (double)self->rounds);
    json_open("tests", '[');
    for (size_t i = 0; i < self->count; i++) {
        const result found = result_of(self, self->tests[i]);

        json_open(NULL, '{');
        json_string("test", found.name);
        json_number("host_tokens_per_second", found.speeds[HOST].median);
        json_number("plugin_tokens_per_second", found.speeds[PLUGIN].median);
        json_number("gain", found.gain.median);
        json_number("spread", found.gain.spread);
        json_close('}');
    }
    json_close(']');
    json_close('}');
}

int compare_command(int count, char **words)
{
    static comparison self;
    const char *rounds = "5";
    bool as_json = false;
    const option options[] = {{"--rounds", &rounds, NULL}, {"--json", NULL, &as_json}, {0}};
    int ours = 1;

    /* The program begins after "--", or else at the first word that can't be ours. */
    while (ours < count && strcmp(words[ours], "--") != 0 &&
           (words[ours][0] == '-' || strcmp(words[ours - 1], "--rounds") == 0))
        ours++;
    parse_options(ours, words, options, NULL, help);
    self.rounds = parse_number("--rounds", rounds, 2, MOST_COMPARED_ROUNDS);
    ours += ours < count && strcmp(words[ours], "--") == 0;
    if (ours == count)
        fail_usage("compare needs a program, as in: cpumoe compare -- llama-bench -m model.gguf");

    /* Every other round has the plug-in first, so that a drift in speed favours neither. */
    char **program = with_our_options(count - ours, words + ours);
    for (size_t round = 0; round < self.rounds; round++)
        for (size_t turn = 0; turn < SIDES; turn++)
            run_side(&self, program, (int)((round + turn) % SIDES), round);
    (as_json ? print_json : print_table)(&self);

    for (size_t i = 0; i < self.count; i++)
        free(self.tests[i].line);
    free((void *)program);
    return 0;
}
