/* Tells how a call would do on many cores, on a machine that has few. `cut` measures what it costs
 * to divide a call finely, and `simulate` replays it on a modelled machine. */
#include "bench/simulator.h"
#include "cli/bench/measure.h"
#include "cli/platform.h"
#include "runtime/context.h"

#include <string.h>

static const char help[] =
    "Usage: cpumoe-many-cores cut|simulate [--preset NAME] [--batch N,...] [--reps N]\n"
    "\n"
    "  cut        measured: a call cut for 64 threads, all run by one, over the call cut for one\n"
    "  simulate   modelled: the share of the time for which 16, 64 and 128 cores are busy\n"
    "\n"
    "  --experts N     keep only so many of the preset's experts\n"
    "  --line NS       the cost of a contended cache line (100)\n"
    "  --socket GB/S   the bandwidth of a socket, which has up to 64 cores (300)\n"
    "  --router        let the layer's router choose, rather than give routes\n";

typedef struct {
    workload load;
    size_t reps;
    bool with_router;
    modelled_machine machine;
} settings;

/* ---- Measured ---- */

static void run_in_turn(void *user, size_t count, void (*run)(void *, size_t), void *argument)
{
    (void)user;
    for (size_t i = 0; i < count; i++)
        run(argument, i);
}

static void measure_cut(const char *item, void *into)
{
    settings *given = into;
    const size_t tokens = parse_number("--batch", item, 1, 4096);
    const size_t rounds = given->reps ? given->reps : tokens == 1 ? 401 : tokens <= 64 ? 41 : 5;
    engine whole = start_engine((cpumoe_options){.threads = 1});
    engine cut = start_engine((cpumoe_options){.threads = 64, .parallel_for = run_in_turn});
    bench_call call = make_call(&given->load, tokens);
    double ratios[MOST_ROUNDS], times[MOST_ROUNDS];

    time_call(&given->load, &call, &whole);
    time_call(&given->load, &call, &cut);
    for (size_t round = 0; round < rounds; round++) {
        times[round] = time_call(&given->load, &call, &whole) / call.operations;
        ratios[round] = time_call(&given->load, &call, &cut) / call.operations / times[round];
    }

    const figure ratio = figure_of(ratios, rounds);
    printf("%4zu tokens: %.3f times %.3g ms, with a spread of %.0f%%\n", tokens, ratio.median,
           median(times, rounds) * call.operations * 1e3, ratio.spread * 100);
    free_call(&call);
    stop_engine(&whole);
    stop_engine(&cut);
}

/* ---- Simulated ---- */

static engine start_modelled_engine(simulation *model)
{
    const topology machine = {.cpus = model->machine.cores, .node_count = model->machine.sockets};
    const cpumoe_options options = {.size = sizeof options,
                                    .threads = model->machine.cores,
                                    .parallel_for = run_in_turn,
                                    .parallel_for_user = model};
    engine cpu;

    require(cm_create_context(&options, &machine, &cpu.context, &last_error));
    require(cpumoe_workspace_create(cpu.context, &cpu.workspace, &last_error));
    return cpu;
}

static void simulate_case(settings *given, modelled_machine machine, size_t tokens)
{
    const size_t rounds = given->reps ? given->reps : tokens <= 16 ? 31 : 1;
    simulation model = {.machine = machine};
    engine cpu = start_modelled_engine(&model);
    bench_call call = make_call(&given->load, tokens);
    double shares[MOST_ROUNDS], times[MOST_ROUNDS];

    /* The first call also faults the workspace in. */
    for (size_t n = 0; n <= rounds; n++) {
        next_routes(&given->load, &call);

        cpumoe_batch batch = call.batch;
        if (given->with_router) {
            batch.ids = NULL;
            batch.weights = NULL;
        }
        /* This one core has just read all the cores' weights, which pushed even the planning code
         * out of its caches. So the planning is timed at its second go. */
        for (int go = 0; go < 3; go++) {
            cpu.context->stand_in = go < 2 ? time_planning : simulate_schedule;
            model.call_began = monotonic_seconds();
            require(cpumoe_forward(cpu.workspace, call.layer, &batch, &last_error));
        }
        times[n ? n - 1 : 0] = model.seconds;
        shares[n ? n - 1 : 0] = model.busy_seconds / model.seconds / (double)machine.cores;
    }
    printf("  %3.0f%% of %7.1f us", 100 * median(shares, rounds), 1e6 * median(times, rounds));
    fflush(stdout);
    free_call(&call);
    stop_engine(&cpu);
}

static void simulate_batch(const char *item, void *into)
{
    static const size_t core_counts[] = {16, 64, 128};
    settings *given = into;
    const size_t tokens = parse_number("--batch", item, 1, 4096);
    /* One token's routes can't be skewed, nor those that a router chooses. */
    const size_t kinds_of_routes = tokens > 1 && !given->with_router ? 2 : 1;

    for (size_t n = 0; n < 2 * kinds_of_routes; n++) {
        modelled_machine machine = given->machine;

        given->load.skewed = n / 2;
        machine.has_slow_cores = n % 2;
        printf("%6zu  %-6s  %-14s", tokens, given->load.skewed ? "skewed" : "even",
               machine.has_slow_cores ? "a quarter slow" : "alike");
        for (size_t i = 0; i < COUNT_OF(core_counts); i++) {
            machine.cores = core_counts[i];
            machine.sockets = divide_up(machine.cores, 64);
            simulate_case(given, machine, tokens);
        }
        printf("\n");
    }
}

int main(int count, char **words)
{
    const char *command = NULL, *name = "qwen3-30b-a3b", *batches = NULL, *reps = "0",
               *experts = "0";
    const char *line = "100", *socket = "300";
    settings given = {0};
    const option options[] = {{"--preset", &name, NULL},
                              {"--batch", &batches, NULL},
                              {"--reps", &reps, NULL},
                              {"--experts", &experts, NULL},
                              {"--line", &line, NULL},
                              {"--socket", &socket, NULL},
                              {"--router", NULL, &given.with_router},
                              {0}};

    parse_options(count, words, options, &command, help);

    const bool simulates = command && strcmp(command, "simulate") == 0;
    if (!simulates && (!command || strcmp(command, "cut") != 0))
        fail_usage("expected cut or simulate");
    given.reps = parse_number("--reps", reps, 0, MOST_ROUNDS);
    given.machine.line_seconds = 1e-9 * (double)parse_number("--line", line, 1, 10000);
    given.machine.socket_bandwidth = 1e9 * (double)parse_number("--socket", socket, 1, 100000);

    engine cpu = start_engine((cpumoe_options){.threads = 1});
    const preset *shape = find_preset(name);
    make_preset_workload(&given.load, shape, shape->width % 256 ? CPUMOE_MXFP4 : CPUMOE_Q4_K,
                         parse_number("--experts", experts, 0, 65536), streaming_bytes(cpu.info));
    printf("%s in %s, on %s\n", name, given.load.dtype, cpu.info->isa);
    if (simulates)
        printf("tokens  routes  cores         %20s%20s%20s\n", "16 busy", "64 busy", "128 busy");
    parse_list("--batch",
               batches     ? batches
               : simulates ? "1,512"
                           : "1,16,512",
               simulates ? simulate_batch : measure_cut, &given);
    free_workload(&given.load);
    stop_engine(&cpu);
    return 0;
}
