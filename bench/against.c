/* Times this build against another, call by call: the way to judge a change on a noisy machine. */
#include "cli/bench/measure.h"
#include "cli/platform.h"
#include "reference/reference.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char help[] =
    "Usage: cpumoe-against OTHER/libcpumoe.so [--preset NAME] [--dtype NAME,...] [--batch N,...]\n"
    "\n"
    "Prints the other build's time over this one's, and exits if their outputs differ.\n"
    "\n"
    "  --threads N   --experts N   --reps N   --skewed   as in cpumoe bench\n"
    "  --router      let the layer's router choose, rather than give routes\n"
    "  --linear      time cpumoe_linear instead, on experts' up matrices taken as one\n"
    "  --rows N      of that matrix (4096)\n";

/* One of the two builds. */
typedef struct {
    __typeof__(cpumoe_forward) *forward;
    __typeof__(cpumoe_linear) *linear;
    cpumoe_workspace *workspace;
} library;

typedef struct {
    library builds[2]; /* ours, and the other */
    const cpumoe_context_info *machine;
    const preset *shape;
    const char *batches;
    size_t experts, reps, rows;
    bool skewed, with_router, linear;
    workload load;
} settings;

static void find(void *handle, const char *name, void *function)
{
    void *symbol = dlsym(handle, name);

    if (!symbol)
        fail("%s", dlerror());
    memcpy(function, (void *)&symbol, sizeof symbol);
}

static library open_other(const char *path, size_t threads)
{
    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    __typeof__(cpumoe_context_create) *create_context;
    __typeof__(cpumoe_workspace_create) *create_workspace;
    cpumoe_context *context;
    library other;

    if (!handle)
        fail("%s", dlerror());
    find(handle, "cpumoe_context_create", (void *)&create_context);
    find(handle, "cpumoe_workspace_create", (void *)&create_workspace);
    find(handle, "cpumoe_forward", (void *)&other.forward);
    find(handle, "cpumoe_linear", (void *)&other.linear);
    require(create_context(&(cpumoe_options){.size = sizeof(cpumoe_options), .threads = threads},
                           &context, &last_error));
    require(create_workspace(context, &other.workspace, &last_error));
    return other;
}

/* `turn` picks the rows of a linear layer, so that they come from memory. */
static void run_call(const settings *given, const library *build, const bench_call *call,
                     size_t turn)
{
    cpumoe_batch batch = call->batch;

    if (given->with_router) {
        batch.ids = NULL;
        batch.weights = NULL;
    }
    if (!given->linear) {
        require(build->forward(build->workspace, call->layer, &batch, &last_error));
        return;
    }

    cpumoe_matrix weights = *call->layer->up;
    const size_t choices = call->layer->experts * weights.rows / given->rows;
    if (!choices)
        fail("--rows: the experts have only %zu", call->layer->experts * weights.rows);
    weights.data =
        (const uint8_t *)weights.data + turn % choices * given->rows * weights.row_stride;
    weights.rows = given->rows;
    require(build->linear(build->workspace, &weights, &batch, &last_error));
}

static void compare_outputs(settings *given, bench_call *call, size_t bytes)
{
    void *ours = reference_allocate(bytes, 1);

    next_routes(&given->load, call);
    run_call(given, &given->builds[0], call, 0);
    memcpy(ours, call->batch.output, bytes);
    run_call(given, &given->builds[1], call, 0);
    if (reference_format_of(call->layer->up->format)->step &&
        memcmp(ours, call->batch.output, bytes) != 0)
        fail("the two builds give different bytes in %s", given->load.dtype);
    free(ours);
}

/* Times one build's turn. It first lets the other build's threads go to sleep. Short calls are made
 * five times and give their median, as the first has to wake this build's threads. */
static double time_turn(settings *given, const library *build, bench_call *call, size_t *turn)
{
    const bool is_short = call->batch.tokens <= 16;
    double times[5];

    usleep(300);
    for (size_t i = 0; i < (is_short ? COUNT_OF(times) : 1); i++) {
        next_routes(&given->load, call);

        const double start = monotonic_seconds();
        run_call(given, build, call, ++*turn);
        times[i] = monotonic_seconds() - start;
    }
    return median(times, is_short ? COUNT_OF(times) : 1);
}

static void time_batch(const char *item, void *into)
{
    settings *given = into;
    const size_t tokens = parse_number("--batch", item, 1, 1 << 16);
    const size_t rounds = given->reps ? given->reps : tokens <= 4 ? 41 : tokens <= 64 ? 15 : 5;
    bench_call call = make_call(&given->load, tokens);
    const size_t length = given->linear ? given->rows : given->shape->hidden;
    void *const usual_output = call.batch.output;
    double ratios[MOST_ROUNDS], times[MOST_ROUNDS];

    call.batch.output = reference_allocate(tokens * length, sizeof(float));
    compare_outputs(given, &call, tokens * length * sizeof(float));
    for (size_t round = 0, turn = 0; round < rounds; round++) {
        times[round] = time_turn(given, &given->builds[0], &call, &turn);
        ratios[round] = time_turn(given, &given->builds[1], &call, &turn) / times[round];
    }

    const figure ratio = figure_of(ratios, rounds);
    printf("  %zu: %.3f (%2.0f%%) %6.3g ms", tokens, ratio.median, 100 * ratio.spread,
           1e3 * median(times, rounds));
    fflush(stdout);
    free(call.batch.output);
    call.batch.output = usual_output;
    free_call(&call);
}

static void time_format(const char *item, void *into)
{
    settings *given = into;

    make_preset_workload(&given->load, given->shape, find_format(item), given->experts,
                         streaming_bytes(given->machine));
    given->load.skewed = given->skewed;
    printf("%-8s", given->load.dtype);
    parse_list("--batch", given->batches, time_batch, given);
    printf("\n");
    free_workload(&given->load);
}

int main(int count, char **words)
{
    const char *path = NULL, *name = "qwen3-30b-a3b", *formats = "q4_k", *threads = "0";
    const char *experts = "0", *reps = "0", *rows = "4096";
    settings given = {.batches = "1,4,64,512"};
    const option options[] = {{"--preset", &name, NULL},
                              {"--dtype", &formats, NULL},
                              {"--batch", &given.batches, NULL},
                              {"--threads", &threads, NULL},
                              {"--experts", &experts, NULL},
                              {"--reps", &reps, NULL},
                              {"--rows", &rows, NULL},
                              {"--skewed", NULL, &given.skewed},
                              {"--linear", NULL, &given.linear},
                              {"--router", NULL, &given.with_router},
                              {0}};

    parse_options(count, words, options, &path, help);
    if (!path)
        fail_usage("expected the path of another build's libcpumoe.so");

    engine cpu = start_engine(
        (cpumoe_options){.threads = parse_number("--threads", threads, 0, THREAD_LIMIT)});
    given.builds[0] = (library){cpumoe_forward, cpumoe_linear, cpu.workspace};
    given.builds[1] = open_other(path, cpu.info->threads);
    given.machine = cpu.info;
    given.shape = find_preset(name);
    given.experts = parse_number("--experts", experts, 0, 65536);
    given.reps = parse_number("--reps", reps, 0, MOST_ROUNDS);
    given.rows = parse_number("--rows", rows, 1, 1 << 24);
    puts("For each batch: the other's time over ours, its spread, and our time.");
    parse_list("--dtype", formats, time_format, &given);
    return 0;
}
