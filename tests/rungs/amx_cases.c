/* Compares whole layers with AMX on and off, also on a host's threads that use AMX themselves. It
 * runs on an emulated CPU with AMX, and prints the kernel that each format took. */
#include "cli/check/check.h"
#include "simd/amx.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS = 3, TOKENS = 21, HIDDEN = 256, EXPERTS = 2 };

static atomic_int failures;

typedef struct {
    pthread_t thread;
    void (*task)(void *argument, size_t index);
    void *argument;
    size_t index;
} host_thread;

/* Odd threads have their tmm registers in another shape, and even ones have released theirs. */
static void *run_task(void *argument)
{
    const host_thread *self = argument;
    const tmm_config hosts = self->index % 2 ? tmms_of_shape(8, 3) : (tmm_config){0};
    tmm_config afterwards;

    return_tmms(&hosts);
    self->task(self->argument, self->index);
    borrow_tmms(&hosts, &afterwards);
    failures += memcmp(&afterwards, &hosts, sizeof hosts) != 0;
    return NULL;
}

static void run_on_fresh_threads(void *user, size_t count, void (*task)(void *, size_t),
                                 void *argument)
{
    host_thread threads[THREADS];

    (void)user;
    for (size_t i = 0; i < count; i++) {
        threads[i] = (host_thread){.task = task, .argument = argument, .index = i};
        failures += pthread_create(&threads[i].thread, NULL, run_task, &threads[i]) != 0;
    }
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i].thread, NULL);
}

/* With AMX off, with it on, and with it on a host's threads. */
static engine off_tiles, on_tiles, on_host;

/* Returns the highest rung whose kernel ran. */
static const char *run_layer(const engine *cpu, const cpumoe_layer *layer, const float *input,
                             size_t tokens, float *output)
{
    const cpumoe_batch batch = {
        .size = sizeof batch, .tokens = tokens, .input = input, .output = output};

    require(cpumoe_forward(cpu->workspace, layer, &batch, &last_error));
    return cpumoe_workspace_describe(cpu->workspace)->kernel;
}

/* Float weights give other bytes on AMX than off it. So each token must have the bytes that it
 * has alone, and a few are held to the bound. */
static bool float_layer_is_right(const cpumoe_layer *layer, const float *input, size_t tokens,
                                 const float *output)
{
    const size_t hidden = hidden_size(layer);
    float alone[HIDDEN], weights[EXPERTS];
    int32_t ids[EXPERTS];
    bool right = true;

    for (size_t t = 0; t < tokens; t++, input += hidden, output += hidden) {
        run_layer(&on_tiles, layer, input, 1, alone);
        right &= same_bytes(alone, output, hidden);
        if (t % (tokens / 3) == 0) {
            reference_route(layer, input, ids, weights);
            right &=
                layer_output_is_right(&on_tiles, layer, input, layer->top_k, ids, weights, output);
        }
    }
    return right;
}

/* The other pass is F32, which never runs on AMX: so "amx" shows that this one did. */
static void compare(cpumoe_format format, size_t width, int pass)
{
    static float off[TOKENS * HIDDEN], on[TOKENS * HIDDEN], hosted[TOKENS * HIDDEN];
    random_source random = {format};
    synthetic_layer made = {
        .layer = {.size = sizeof made.layer, .experts = EXPERTS, .top_k = EXPERTS}};

    made.layer.up =
        add_matrix(&made, &random, pass == 1 ? format : CPUMOE_F32, width, HIDDEN, EXPERTS, true);
    made.layer.down =
        add_matrix(&made, &random, pass == 2 ? format : CPUMOE_F32, HIDDEN, width, EXPERTS, true);
    made.layer.router = add_matrix(&made, &random, CPUMOE_BF16, EXPERTS, HIDDEN, 1, false);

    /* Far beyond the range of fp16. */
    const float *input = add_floats(&made, &random, COUNT_OF(on), 1e9F);
    const char *without = run_layer(&off_tiles, &made.layer, input, TOKENS, off);
    const char *with = run_layer(&on_tiles, &made.layer, input, TOKENS, on);
    run_layer(&on_host, &made.layer, input, TOKENS, hosted);

    failures += reference_format_of(format)->step
                    ? !same_bytes(on, off, COUNT_OF(on))
                    : !float_layer_is_right(&made.layer, input, TOKENS, on);
    failures += !same_bytes(hosted, on, COUNT_OF(on));
    printf("%s pass %d: off %s, on %s\n", cpumoe_format_describe(format)->name, pass, without,
           with);
    free_synthetic_layer(&made);
}

/* Layers whose bundles are packed in every way. The down matrices have the format of up. */
typedef struct {
    const char *what;
    cpumoe_format gate, up, shared, router;
    size_t hidden, width, experts, top_k, tokens;
} large_case;

static const large_case large_cases[] = {{"several chunks, and an odd count of packs", CPUMOE_Q4_0,
                                          CPUMOE_Q4_0, CPUMOE_Q5_1, CPUMOE_Q8_0, 64, 32, 1, 1, 161},
                                         {"experts above and below the fewest tokens", CPUMOE_Q3_K,
                                          CPUMOE_Q6_K, CPUMOE_Q4_K, CPUMOE_F32, 256, 256, 5, 1, 35},
                                         {"packs for up alone, and a chunk of one token",
                                          CPUMOE_F32, CPUMOE_Q8_0, CPUMOE_BF16, CPUMOE_F32, 64, 32,
                                          1, 1, 97},
                                         {"more routes than the ring holds", CPUMOE_BF16,
                                          CPUMOE_F16, CPUMOE_BF16, CPUMOE_F32, 72, 40, 7, 2, 600}};

static void compare_large(const large_case *is)
{
    const size_t count = is->tokens * is->hidden;
    float *off = reference_allocate(2 * count, sizeof *off), *on = off + count;
    random_source random = {is->tokens};
    synthetic_layer made = {
        .layer = {.size = sizeof made.layer, .experts = is->experts, .top_k = is->top_k}};
    cpumoe_layer *layer = &made.layer;

    layer->gate = add_matrix(&made, &random, is->gate, is->width, is->hidden, is->experts, true);
    layer->up = add_matrix(&made, &random, is->up, is->width, is->hidden, is->experts, true);
    layer->down = add_matrix(&made, &random, is->up, is->hidden, is->width, is->experts, true);
    layer->shared_up = add_matrix(&made, &random, is->shared, is->width, is->hidden, 1, true);
    layer->shared_down = add_matrix(&made, &random, is->shared, is->hidden, is->width, 1, true);
    layer->router = add_matrix(&made, &random, is->router, is->experts, is->hidden, 1, false);

    const float *input = add_floats(&made, &random, count, 1);
    bool right = strcmp(run_layer(&on_tiles, layer, input, is->tokens, on), "amx") == 0;

    if (reference_format_of(is->gate)->step) {
        run_layer(&off_tiles, layer, input, is->tokens, off);
        right &= same_bytes(on, off, count);
    } else {
        right &= float_layer_is_right(layer, input, is->tokens, on);
    }
    if (!right)
        printf("wrong with %s\n", is->what);
    failures += !right;
    free(off);
    free_synthetic_layer(&made);
}

/* Whole products of the most packed tokens, over several blocks of columns and a last odd tile. */
static void compare_linear(cpumoe_format format, size_t columns)
{
    enum { ROWS = 50, MANY = 250 };
    static float outputs[2][MANY * ROWS];
    random_source random = {format};
    synthetic_layer made = {0};
    const cpumoe_matrix *matrix = add_matrix(&made, &random, format, ROWS, columns, 1, true);
    cpumoe_batch batch = {.size = sizeof batch,
                          .tokens = MANY,
                          .input = add_floats(&made, &random, MANY * columns, 1)};
    bool right = true;

    for (int amx = 0; amx < 2; amx++) {
        engine cpu = start_engine((cpumoe_options){.threads = 1, .amx = amx});

        batch.output = outputs[amx];
        require(cpumoe_linear(cpu.workspace, matrix, &batch, &last_error));
        if (amx)
            right = reference_format_of(format)->step
                        ? same_bytes(outputs[1], outputs[0], COUNT_OF(outputs[0]))
                        : product_is_within_bound(&cpu, matrix, 0, batch.input, MANY, outputs[1]);
        stop_engine(&cpu);
    }
    if (!right) {
        printf("wrong with %d tokens in %s\n", MANY, cpumoe_format_describe(format)->name);
        failures++;
    }
    free_synthetic_layer(&made);
}

int main(void)
{
    off_tiles = start_engine((cpumoe_options){.threads = THREADS});
    on_tiles = start_engine((cpumoe_options){.threads = THREADS, .amx = true});
    on_host = start_engine(
        (cpumoe_options){.threads = THREADS, .amx = true, .parallel_for = run_on_fresh_threads});
    for (size_t i = 0; i < COUNT_OF(large_cases); i++)
        compare_large(&large_cases[i]);
    compare_linear(CPUMOE_Q2_K, 512);
    compare_linear(CPUMOE_Q5_K, 512);
    compare_linear(CPUMOE_Q4_1, 288);
    compare_linear(CPUMOE_BF16, 100);
    for (int pass = 1; pass <= 2; pass++) {
        compare(CPUMOE_Q4_K, pass == 1 ? 37 : 256, pass);
        compare(CPUMOE_MXFP4, 96, pass);
        compare(CPUMOE_BF16, 45, pass);
        compare(CPUMOE_F16, 45, pass);
    }
    printf("failures: %d\n", failures);
    return failures != 0;
}
