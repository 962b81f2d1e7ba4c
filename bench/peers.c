/* Times the same layer, weights and routes in cpumoe and in ggml libraries, in turns. */
#include "bench/ggml_peer.h"
#include "cli/bench/measure.h"
#include "cli/json.h"
#include "cli/platform.h"
#include "reference/reference.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char help[] =
    "Usage: cpumoe-peers LIBRARY[,LIBRARY...] [OPTIONS]\n"
    "\n"
    "Compares the routed experts of a SwiGLU layer with each ggml library, in place and repacked,\n"
    "and prints JSON. A LIBRARY is mainline's libggml-cpu.so or ik_llama.cpp's libggml.so.\n"
    "\n"
    "  --preset, --experts, --dtype, --batch, --isa, --threads, --reps and --skewed are those of\n"
    "  `cpumoe bench`, with one rung and one thread count.\n"
    "  --dense ROWS   compare a dense matrix instead, with as many columns as the preset's "
    "tokens\n";

enum { MOST_LIBRARIES = 4, MOST_MODES = 1 + 2 * MOST_LIBRARIES };

/* The first is cpumoe itself, with no layers here. */
typedef struct {
    char name[96];
    ggml_layer *layers[MOST_LAYERS];
    double times[MOST_ROUNDS], difference;
} mode;

static struct {
    engine cpu;
    cold_memory cold;
    ggml_library *libraries[MOST_LIBRARIES];
    size_t library_count, experts, rounds, dense_rows;
    preset shape;
    bool skewed;
    const char *batches;
    workload load;
    mode modes[MOST_MODES];
    size_t mode_count;
} run;

/* Enough dense matrices that each has left the caches before its next turn. */
static void make_dense_workload(cpumoe_format format)
{
    const cpumoe_matrix shape = dense_matrix(format, run.dense_rows, run.shape.hidden);
    workload *load = &run.load;

    *load = (workload){.layer_count =
                           size_min(MOST_LAYERS, divide_up(run.cold.bytes, matrix_bytes(&shape))),
                       .random = {1}};
    load->made = reference_allocate(load->layer_count, sizeof *load->made);
    snprintf(load->dtype, sizeof load->dtype, "%s", format_name(format));
    for (size_t i = 0; i < load->layer_count; i++) {
        synthetic_layer *made = &load->made[i];

        made->layer = (cpumoe_layer){.experts = 1,
                                     .up = add_matrix_like(made, &load->random, shape, 1, false)};
        load->layers[i] = &made->layer;
    }
}

static bench_call make_dense_call(size_t tokens)
{
    const cpumoe_matrix *shape = run.load.layers[0]->up;
    float *input = reference_allocate(tokens * shape->columns, sizeof *input);

    random_floats(&run.load.random, input, tokens * shape->columns, 1);
    return (bench_call){
        .batch = {.size = sizeof(cpumoe_batch),
                  .tokens = tokens,
                  .input = input,
                  .output = reference_allocate(tokens * shape->rows, sizeof(float))},
        .bytes = (double)matrix_bytes(shape),
        .operations = 2 * (double)(tokens * shape->rows * shape->columns)};
}

static double time_dense(const mode *each, const bench_call *call)
{
    const size_t layer = run.load.next_layer;
    const double start = monotonic_seconds();

    run.load.next_layer = (layer + 1) % run.load.layer_count;
    if (each != run.modes)
        return run_ggml_layer(each->layers[layer], &call->batch);
    require(
        cpumoe_linear(run.cpu.workspace, run.load.layers[layer]->up, &call->batch, &last_error));
    return monotonic_seconds() - start;
}

/* No quantizer writes -128 in Q8_0, and ik_llama.cpp counts on that: with AVX-512 it would read it
 * as 128. Our random weights have every byte. */
static void avoid_minus_128(const cpumoe_matrix *matrix, size_t experts)
{
    enum { BLOCK_BYTES = 34, SCALE_BYTES = 2 };

    for (size_t i = 0;
         matrix && matrix->format == CPUMOE_Q8_0 && i < experts * matrix->expert_stride; i++) {
        int8_t *byte = (int8_t *)matrix->data + i;

        if (*byte == -128 && i % BLOCK_BYTES >= SCALE_BYTES)
            *byte = -127;
    }
}

static double time_mode(const mode *each, bench_call *call)
{
    const size_t layer = run.load.next_layer;

    if (run.dense_rows)
        return time_dense(each, call);
    if (each == run.modes)
        return time_call(&run.load, call, &run.cpu);
    next_routes(&run.load, call);
    return run_ggml_layer(each->layers[layer], &call->batch);
}

/* Also warms each mode up. Int8 activations alone put two right answers about 2% apart. */
static void compare_outputs(bench_call *call)
{
    const size_t count = call->batch.tokens * output_width(run.load.layers[0]);
    float *ours = reference_allocate(count, sizeof *ours);
    const float *output = call->batch.output;

    for (size_t layer = 0; layer < run.load.layer_count; layer++) {
        time_mode(run.modes, call);
        memcpy(ours, output, count * sizeof *ours);
        for (mode *peer = run.modes + 1; peer < run.modes + run.mode_count; peer++) {
            double error = 0, size = 0;

            run_ggml_layer(peer->layers[(run.load.next_layer + run.load.layer_count - 1) %
                                        run.load.layer_count],
                           &call->batch);
            for (size_t i = 0; i < count; i++) {
                error += pow(output[i] - ours[i], 2);
                size += pow(ours[i], 2);
            }
            peer->difference = sqrt(error / size);
            if (!(peer->difference < 0.06))
                warn("%s, %s, %zu tokens: the outputs are %.0f%% apart, so this mode doesn't count",
                     peer->name, run.load.dtype, call->batch.tokens, 100 * peer->difference);
        }
    }
    free(ours);
}

/* Returns the share of the limit that binds, for these calls. */
static double time_round(mode *each, bench_call *call, size_t calls, size_t round,
                         double read_limit, double peak)
{
    const unsigned openmp_spins_for = 15000;
    double time = 0, least = 0;

    usleep(openmp_spins_for);
    if (calls > 1)
        time_mode(each, call);
    for (size_t i = 0; i < calls; i++) {
        time += time_mode(each, call);
        least += fmax(call->bytes / read_limit, call->operations / peak);
    }
    each->times[round] = time / (double)calls;
    return least / time;
}

static void report_batch(size_t tokens, double *shares, double *read_limits)
{
    static double ratios[MOST_ROUNDS], sorted[MOST_ROUNDS];
    const mode *best = NULL;
    double best_time = INFINITY;

    json_open(NULL, '{');
    json_string("dtype", run.load.dtype);
    json_number("batch", (double)tokens);
    json_number("share_of_limit", median(shares, run.rounds));
    json_number("read_limit_gbs", median(read_limits, run.rounds) / 1e9);
    json_open("ms", '{');
    for (const mode *each = run.modes; each < run.modes + run.mode_count; each++) {
        const double time = median(memcpy(sorted, each->times, sizeof sorted), run.rounds);

        json_number(each->name, each->difference < 0.06 ? 1e3 * time : NAN);
        if (each != run.modes && each->difference < 0.06 && time < best_time)
            best = each, best_time = time;
    }
    json_close('}');
    if (!best)
        fail("no peer has %s and agrees with cpumoe", run.load.dtype);
    for (size_t round = 0; round < run.rounds; round++)
        ratios[round] = best->times[round] / run.modes[0].times[round];
    json_string("best_peer", best->name);
    json_number("ratio", median(ratios, run.rounds));
    json_number("difference", best->difference);
    json_close('}');
}

static void compare_batch(const char *item, void *unused)
{
    static double shares[MOST_ROUNDS], read_limits[MOST_ROUNDS];
    const cpumoe_limit arithmetic = peak_for(run.load.layers[0]->up->format);
    const size_t tokens = parse_number("--batch", item, 1, 65536);
    bench_call call = run.dense_rows ? make_dense_call(tokens) : make_call(&run.load, tokens);

    (void)unused;
    compare_outputs(&call);
    const size_t calls = (size_t)ceil(0.02 / time_mode(run.modes, &call));
    for (size_t round = 0; round < run.rounds; round++) {
        const random_source routes = run.load.random;
        double peak;

        usleep(15000);
        require(cpumoe_measure(run.cpu.workspace, arithmetic, NULL, 0, &peak, &last_error));
        require(cpumoe_measure(run.cpu.workspace, CPUMOE_LIMIT_READ, run.cold.values,
                               run.cold.bytes, &read_limits[round], &last_error));
        for (size_t i = 0; i < run.mode_count; i++) {
            run.load.random = routes;
            const double share =
                time_round(&run.modes[i], &call, calls, round, read_limits[round], peak);
            shares[round] = i ? shares[round] : share;
        }
    }
    report_batch(call.batch.tokens, shares, read_limits);
    free_call(&call);
}

static void compare_format(const char *item, void *unused)
{
    (void)unused;
    if (run.dense_rows)
        make_dense_workload(find_format(item));
    else
        make_preset_workload(&run.load, &run.shape, find_format(item), run.experts, run.cold.bytes);
    for (size_t i = 0; i < run.load.layer_count; i++) {
        const cpumoe_layer *layer = run.load.layers[i];

        avoid_minus_128(layer->gate, layer->experts);
        avoid_minus_128(layer->up, layer->experts);
        avoid_minus_128(layer->down, layer->experts);
    }
    run.load.skewed = run.skewed;
    run.modes[0] = (mode){.name = "cpumoe"};
    run.mode_count = 1;
    for (size_t i = 0; i < 2 * run.library_count; i++) {
        mode *peer = &run.modes[run.mode_count];

        snprintf(peer->name, sizeof peer->name, "%s%s", ggml_library_name(run.libraries[i / 2]),
                 i % 2 ? ", repacked" : "");
        for (size_t layer = 0; layer < run.load.layer_count; layer++)
            peer->layers[layer] =
                load_ggml_layer(run.libraries[i / 2], run.load.layers[layer], i % 2);
        run.mode_count += peer->layers[0] != NULL;
    }
    parse_list("--batch", run.batches, compare_batch, NULL);
    for (size_t i = 1; i < run.mode_count; i++)
        for (size_t layer = 0; layer < run.load.layer_count; layer++)
            free_ggml_layer(run.modes[i].layers[layer]);
    free_workload(&run.load);
}

int main(int count, char **words)
{
    const char *paths = NULL, *shape = "qwen3-30b-a3b", *dtype = "Q4_K", *experts = "0",
               *threads = "0", *reps = "5", *dense = "0";
    cpumoe_options settings = {0};
    const option options[] = {{"--preset", &shape, NULL},      {"--experts", &experts, NULL},
                              {"--dtype", &dtype, NULL},       {"--batch", &run.batches, NULL},
                              {"--isa", &settings.isa, NULL},  {"--threads", &threads, NULL},
                              {"--reps", &reps, NULL},         {"--dense", &dense, NULL},
                              {"--skewed", NULL, &run.skewed}, {0}};

    run.batches = "1,4,64,512";
    parse_options(count, words, options, &paths, help);
    if (!paths)
        fail_usage("expected the path of a ggml library; see --help");

    const preset *given = find_preset(shape);
    run.shape = (preset){given->name, given->hidden, given->width,
                         .layer = {.experts = given->layer.experts, .top_k = given->layer.top_k}};
    run.experts = parse_number("--experts", experts, 0, given->layer.experts);
    run.dense_rows = parse_number("--dense", dense, 0, LONGEST_SIDE);
    run.rounds = parse_number("--reps", reps, 1, MOST_ROUNDS);
    settings.threads = parse_number("--threads", threads, 0, THREAD_LIMIT);
    run.cpu = start_engine(settings);
    run.cold = make_cold_memory(streaming_bytes(run.cpu.info));
    for (char *path = strtok((char *)paths, ","); path && run.library_count < MOST_LIBRARIES;
         path = strtok(NULL, ","))
        run.libraries[run.library_count++] = open_ggml(path, run.cpu.info->threads);

    json_open(NULL, '{');
    json_number("schema", 1);
    json_string("cpu", run.cpu.info->cpu);
    json_string("isa", run.cpu.info->isa);
    json_number("threads", (double)run.cpu.info->threads);
    json_string("preset", run.shape.name);
    json_string("routing", run.skewed ? "skewed" : "uniform");
    if (run.dense_rows)
        json_number("dense_rows", (double)run.dense_rows);
    json_open("results", '[');
    parse_list("--dtype", dtype, compare_format, NULL);
    json_close(']');
    json_close('}');
    return 0;
}
