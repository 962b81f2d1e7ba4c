/* Times product kernels alone, on one thread, with none of the layer around them. */
#include "cli/bench/measure.h"
#include "cli/platform.h"
#include "dispatch/ladder.h"
#include "layer/matrix.h"
#include "reference/reference.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static const char help[] =
    "Usage: cpumoe-kernels [--dtype NAME,...] [--tokens N,...] [--isa NAME,...] [--try FILE,...]\n"
    "\n"
    "Prints the cycles for each 64 bytes of weights: from the cache, which is decoding and\n"
    "multiplying alone, and from memory, which adds streaming. Kernels take turns in short "
    "rounds.\n"
    "The default is every format, on every vector rung that this CPU has. Exits with 1, and marks\n"
    "the figure with \"!\", if a rung is more than 5% slower than the one below it.\n"
    "\n"
    "  --columns N    of the matrix (2048)\n"
    "  --slab N       the rows in one call of a kernel (256)\n"
    "  --try FILE     also time a kernel that was built from bench/one_kernel.c, and check its "
    "bytes\n"
    "  --reps N       rounds (61)\n"
    "  --walks        also time each rung of 16 lanes with the walk that this CPU doesn't get\n"
    "  --cache-only   leave memory out\n";

enum { MOST_CONTENDERS = 16, CACHED_BYTES = 160 << 10, STREAMED_BYTES = 4 << 20 };

typedef struct {
    char name[32];
    cpumoe_context *context;
} rival;

static struct {
    rival rivals[MOST_CONTENDERS];
    size_t count, columns, slab_rows, rounds, memory_bytes;
    const char *tokens;
    double clock;
    bool cache_only, both_walks, has_slower_rung;
    synthetic_layer made;
    cpumoe_matrix *weights; /* enough experts to be in no cache */
    size_t experts, next_row;
} run;

/* From a chain of dependent multiplies, which take three cycles each on every CPU since Core 2. */
static double cycles_per_second(void)
{
    enum { MULTIPLIES = 30000 };
    double least = 1;

    for (int attempt = 0; attempt < 200; attempt++) {
        const double start = monotonic_seconds();
        uint32_t value = 3;

        for (int i = 0; i < MULTIPLIES; i++) {
            value *= value;
            __asm__ volatile("" : "+r"(value));
        }

        const double time = monotonic_seconds() - start;
        least = time < least ? time : least;
    }
    return 3 * MULTIPLIES / least;
}

/* A rival's kernel, and inputs in its layout. */
typedef struct {
    const cpumoe_context *context;
    matrix bound;
    token_chunk tokens;
} setup;

static setup set_up(const rival *who, size_t tokens)
{
    setup made = {.context = who->context, .tokens.count = tokens};
    random_source random = {1};

    require(cm_bind_matrix(&made.bound, who->context, run.weights, "matrix", run.experts, false,
                           &last_error));

    const input_layout layout = made.bound.kernel->layout;
    const size_t each = input_bytes(layout, run.columns);
    float *values = reference_allocate(run.columns, sizeof *values);
    /* The rows, and then room for their packs. */
    uint8_t *prepared =
        aligned_alloc(CACHE_LINE, round_up((2 * tokens + PACK_TOKENS) * each, CACHE_LINE));

    if (!prepared)
        fail("no memory for %zu inputs", tokens);
    for (size_t t = 0; t < tokens; t++) {
        random_floats(&random, values, run.columns, 1);
        who->context->kernels.quantize.prepare(prepared + t * each, values, run.columns, layout);
        made.tokens.inputs[t] = prepared + t * each;
    }
    made.tokens.packed = kernel_for(&made.bound, tokens)->layout.packed;
    for (size_t t = 0; made.tokens.packed && t < tokens; t += PACK_TOKENS) {
        uint8_t *pack = prepared + (tokens + t) * each;

        who->context->kernels.pack[layout.kind](pack, made.tokens.inputs + t,
                                                size_min(PACK_TOKENS, tokens - t), run.columns);
        made.tokens.inputs[t / PACK_TOKENS] = pack;
    }
    free(values);
    return made;
}

static _Alignas(CACHE_LINE) float results[MOST_TOKENS * MOST_ROWS];

static slab slab_at(const setup *with, size_t row, size_t count)
{
    const size_t rows = run.weights->rows;
    return (slab){&with->bound, row / rows % run.experts, row % rows, count};
}

/* Returns seconds for each row. From memory, each call goes on where the last one stopped. */
static double time_rows(const setup *with, bool from_memory)
{
    const size_t row_bytes = matrix_bytes(run.weights) / run.weights->rows;
    const size_t in_cache = size_max(CACHED_BYTES / row_bytes / 32, 1) * 32;
    const size_t count = from_memory ? run.slab_rows : size_min(run.slab_rows, in_cache);
    const size_t bytes =
        (from_memory ? STREAMED_BYTES : CACHED_BYTES * 2) / (1 + with->tokens.count / 3);
    const size_t calls = divide_up(bytes, count * row_bytes);

    if (!from_memory)
        cm_multiply(with->context, slab_at(with, 0, count), &with->tokens, results, count,
                    slab_at(with, 0, count));

    const double start = monotonic_seconds();
    for (size_t i = 0; i < calls; i++) {
        const size_t row = from_memory ? run.next_row : 0;

        run.next_row += from_memory ? count : 0;
        cm_multiply(with->context, slab_at(with, row, count), &with->tokens, results, count,
                    slab_at(with, from_memory ? run.next_row : 0, count));
    }
    return (monotonic_seconds() - start) / (double)(calls * count);
}

static void check_bytes(const setup *setups, size_t tokens)
{
    static float first[MOST_TOKENS * 64];
    const size_t bytes = tokens * 64 * sizeof(float);

    for (size_t i = 0; i < run.count && setups->bound.kernel->layout.kind >= INPUT_GROUPS; i++) {
        const slab rows = slab_at(&setups[i], 0, 64);

        cm_multiply(setups[i].context, rows, &setups[i].tokens, i ? results : first, 64, rows);
        if (i && memcmp(results, first, bytes) != 0)
            fail("%s and %s give different bytes", run.rivals[0].name, run.rivals[i].name);
    }
}

/* Noise mostly lasts longer than a round, so each rival's figure is the first one's median, times
 * the median of its ratio to the first. */
static double typical_cycles(double rounds[MOST_CONTENDERS][MOST_ROUNDS], size_t index)
{
    double first[MOST_ROUNDS], ratios[MOST_ROUNDS];

    for (size_t i = 0; i < run.rounds; i++) {
        first[i] = rounds[0][i];
        ratios[i] = rounds[index][i] / first[i];
    }
    return median(first, run.rounds) * median(ratios, run.rounds);
}

/* The last rival before this one that is a rung below it, or itself if there is none. */
static size_t rival_below(size_t index)
{
    const rung own = cm_find_rung(run.rivals[index].name);

    for (size_t i = index; own != RUNG_COUNT && i-- > 0;)
        if (cm_builds_on(own, cm_find_rung(run.rivals[i].name)))
            return i;
    return index;
}

static void time_tokens(const char *item, void *unused)
{
    static double cycles[2][MOST_CONTENDERS][MOST_ROUNDS];
    const size_t tokens = parse_number("--tokens", item, 1, MOST_TOKENS),
                 places = 2 - run.cache_only;
    const double lines_in_a_row =
        (double)matrix_bytes(run.weights) / run.weights->rows / CACHE_LINE;
    static setup setups[MOST_CONTENDERS];

    (void)unused;
    for (size_t i = 0; i < run.count; i++)
        setups[i] = set_up(&run.rivals[i], tokens);
    check_bytes(setups, tokens);
    for (size_t round = 0; round < run.rounds; round++) {
        for (size_t n = 0; n < places * run.count; n++)
            cycles[n / run.count][n % run.count][round] =
                time_rows(&setups[n % run.count], n / run.count) * run.clock / lines_in_a_row;
    }

    printf("%-13s %6zu", format_name(run.weights->format), tokens);
    for (size_t i = 0; i < run.count; i++) {
        const double cached = typical_cycles(cycles[0], i);
        const size_t below = rival_below(i);
        const bool is_slower = setups[i].bound.kernel->run != setups[below].bound.kernel->run &&
                               cached > 1.05 * typical_cycles(cycles[0], below);

        printf("  %c%6.1f", is_slower ? '!' : ' ', cached);
        printf(run.cache_only ? "       " : " %6.1f", typical_cycles(cycles[1], i));
        run.has_slower_rung |= is_slower;
    }
    printf("\n");
    for (size_t i = 0; i < run.count; i++)
        free((void *)setups[i].tokens.inputs[0]);
}

static void time_format(cpumoe_format format)
{
    enum { ROWS = 3 * MOST_ROWS };
    const cpumoe_matrix shape = dense_matrix(format, ROWS, run.columns);
    const size_t bytes = matrix_bytes(&shape);

    run.experts = run.cache_only ? 1 : divide_up(run.memory_bytes, bytes);
    run.weights =
        add_matrix(&run.made, &(random_source){1}, format, ROWS, run.columns, run.experts, false);
    run.next_row = 0;
    parse_list("--tokens", run.tokens, time_tokens, NULL);
    free_synthetic_layer(&run.made);
    run.made = (synthetic_layer){0};
}

static void time_named_format(const char *item, void *unused)
{
    (void)unused;
    time_format(find_format(item));
}

static rival *add_rival(const char *name, const char *isa)
{
    if (run.count == MOST_CONTENDERS)
        fail_usage("at most %d kernels can take turns", MOST_CONTENDERS);

    rival *added = &run.rivals[run.count++];
    snprintf(added->name, sizeof added->name, "%s", name);
    added->context = start_engine((cpumoe_options){.threads = 1, .isa = isa}).context;
    return added;
}

static void add_rung(const char *item, void *unused)
{
    (void)unused;
    const rival *added = add_rival(item, item);

    /* The other walk, where there is a choice. */
    if (run.both_walks && added->context->kernels.products[FORMAT_Q4_K].tile_rows == WIDEST_TILE) {
        const bool adjacent = !added->context->prefers_adjacent_rows;
        add_rival(adjacent ? "its adjacent" : "its streams", item)->context->prefers_adjacent_rows =
            adjacent;
    }
}

static void add_file(const char *item, void *unused)
{
    void *file = dlopen(item, RTLD_NOW | RTLD_LOCAL);
    void *symbol = file ? dlsym(file, "install_one_kernel") : NULL;
    void (*install)(kernel_table * table);

    (void)unused;
    if (!symbol)
        fail("%s", dlerror());
    memcpy((void *)&install, (void *)&symbol, sizeof symbol);
    install(&add_rival(strrchr(item, '/') ? strrchr(item, '/') + 1 : item, NULL)->context->kernels);
}

int main(int count, char **words)
{
    const char *formats = NULL, *rungs = NULL, *files = NULL, *columns = "2048", *slab_rows = "256";
    const char *reps = "61", *name, *missing;
    const option options[] = {{"--dtype", &formats, NULL},
                              {"--tokens", &run.tokens, NULL},
                              {"--isa", &rungs, NULL},
                              {"--try", &files, NULL},
                              {"--columns", &columns, NULL},
                              {"--slab", &slab_rows, NULL},
                              {"--reps", &reps, NULL},
                              {"--cache-only", NULL, &run.cache_only},
                              {"--walks", NULL, &run.both_walks},
                              {0}};

    run.tokens = "1,4,32";
    parse_options(count, words, options, NULL, help);
    run.columns = parse_number("--columns", columns, BLOCK, 1 << 16);
    run.slab_rows = parse_number("--slab", slab_rows, WIDEST_TILE, MOST_ROWS);
    run.rounds = parse_number("--reps", reps, 1, MOST_ROUNDS);
    if (run.columns % BLOCK || 3 * MOST_ROWS % run.slab_rows || run.slab_rows % WIDEST_TILE)
        fail_usage("--columns must be a multiple of %d, and --slab one of %d that divides %d",
                   BLOCK, WIDEST_TILE, 3 * MOST_ROWS);
    if (rungs)
        parse_list("--isa", rungs, add_rung, NULL);
    for (size_t i = 1; !rungs && (name = cpumoe_isa_at(i, &missing)); i++)
        if (!missing)
            add_rung(name, NULL);
    if (files)
        parse_list("--try", files, add_file, NULL);
    run.clock = cycles_per_second();
    run.memory_bytes = streaming_bytes(cpumoe_context_describe(run.rivals[0].context));

    printf("Cycles for each 64 bytes, from the cache and from memory, at %.2f GHz\n%-13s tokens",
           run.clock / 1e9, "");
    for (size_t i = 0; i < run.count; i++)
        printf(" %15.15s", run.rivals[i].name);
    printf("\n");
    if (formats)
        parse_list("--dtype", formats, time_named_format, NULL);
    for (size_t i = 0; !formats && cpumoe_format_at(i); i++)
        time_format(cpumoe_format_at(i)->format);
    return run.has_slower_rung;
}
