/* Times formats against each other. They take turns call by call, so a noisy machine slows them
 * all alike, and each call finds the caches full of the others' weights. */
#include "cli/bench/measure.h"
#include "cli/bench/mixes.h"

#include <stdio.h>
#include <string.h>

static const char help[] =
    "Usage: cpumoe-formats FORMAT[:RELATIVE],... [OPTIONS]\n\n"
    "Prints each format's median time, and the median of its time over its relative's,\n"
    "which must stand earlier in the list.\n\n"
    "  --preset NAME  a real model's shape. Default: qwen3-30b-a3b\n"
    "  --experts N    use only N of its experts\n"
    "  --batch LIST   tokens in a call. Default: 1,64,512\n"
    "  --threads N    default: the physical cores that this process may use\n"
    "  --seconds N    for each batch. Default: 10\n";

enum { MOST_FORMATS = 64 };

typedef struct {
    cpumoe_format format;
    size_t relative;
    workload load;
    bench_call call;
    double times[MOST_ROUNDS];
} entrant;

static struct {
    const preset *shape;
    size_t experts, seconds, count;
    engine cpu;
    entrant entrants[MOST_FORMATS];
} run;

static void add_entrant(const char *item, void *unused)
{
    const char *relative = strchr(item, ':');
    char name[32];

    (void)unused;
    if (run.count == MOST_FORMATS)
        fail_usage("more than %d formats", MOST_FORMATS);
    snprintf(name, sizeof name, "%.*s", (int)strcspn(item, ":"), item);

    entrant *added = &run.entrants[run.count];
    added->format = find_format(name);
    while (added->relative < run.count &&
           !(relative && run.entrants[added->relative].format == find_format(relative + 1)))
        added->relative++;
    if (relative && added->relative == run.count)
        fail_usage("%s must stand before %s", relative + 1, item);
    make_preset_workload(&added->load, run.shape, added->format, run.experts, 1);
    verify_workload(&added->load, &run.cpu);
    run.count++;
}

static void report(const entrant *each, size_t tokens, size_t rounds)
{
    const entrant *relative = &run.entrants[each->relative];
    double times[MOST_ROUNDS], ratios[MOST_ROUNDS];

    for (size_t round = 0; round < rounds; round++) {
        times[round] = each->times[round];
        ratios[round] = each->times[round] / relative->times[round];
    }
    printf("%-13s %4zu tokens %9.3f ms", format_name(each->format), tokens,
           1e3 * median(times, rounds));
    if (relative != each) {
        const double ratio = median(ratios, rounds);
        printf("  %.2f of %s (quartiles %.2f, %.2f; %zu rounds)", ratio,
               format_name(relative->format), ratios[rounds / 4], ratios[rounds * 3 / 4], rounds);
    }
    printf("\n");
}

static void compare_batch(const char *item, void *unused)
{
    const size_t tokens = parse_number("--batch", item, 1, 1 << 16);
    entrant *const end = run.entrants + run.count;
    size_t rounds = 0;

    (void)unused;
    for (entrant *each = run.entrants; each < end; each++)
        each->call = make_call(&each->load, tokens);
    for (double spent = 0; rounds < MOST_ROUNDS && spent < (double)run.seconds; rounds++)
        for (entrant *each = run.entrants; each < end; each++)
            spent += each->times[rounds] = time_call(&each->load, &each->call, &run.cpu);
    for (entrant *each = run.entrants; each < end; each++) {
        report(each, tokens, rounds);
        free_call(&each->call);
    }
}

int main(int count, char **words)
{
    const char *formats = NULL, *shape = "qwen3-30b-a3b", *experts = "0", *batches = "1,64,512",
               *threads = "0", *seconds = "10";
    const option options[] = {{"--preset", &shape, NULL},    {"--experts", &experts, NULL},
                              {"--batch", &batches, NULL},   {"--threads", &threads, NULL},
                              {"--seconds", &seconds, NULL}, {0}};

    parse_options(count, words, options, &formats, help);
    if (!formats)
        fail_usage("expected a list of formats; see --help");
    run.shape = find_preset(shape);
    run.experts = parse_number("--experts", experts, 0, run.shape->layer.experts);
    run.seconds = parse_number("--seconds", seconds, 1, 3600);
    run.cpu = start_engine(
        (cpumoe_options){.threads = parse_number("--threads", threads, 0, THREAD_LIMIT)});
    parse_list("the formats", formats, add_entrant, NULL);
    parse_list("--batch", batches, compare_batch, NULL);
    return 0;
}
