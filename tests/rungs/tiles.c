/* Whole layers with AMX on against off, on a host's threads that use the tiles themselves.
 * Runs on an emulated CPU with AMX, and prints the kernel that each format took. */
#include "reference/reference.h"
#include "reference/synthetic.h"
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

/* Odd threads have tiles of another shape, and even ones have released theirs. */
static void *run_task(void *argument)
{
    const host_thread *self = argument;
    const tile_config hosts = self->index % 2 ? tiles_of_shape(8, 3) : (tile_config){0};
    tile_config afterwards;

    return_tiles(&hosts);
    self->task(self->argument, self->index);
    borrow_tiles(&hosts, &afterwards);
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

static const char *run_layer(cpumoe_options options, const cpumoe_layer *layer,
                             const cpumoe_batch *batch)
{
    cpumoe_context *context;
    cpumoe_workspace *workspace;
    cpumoe_error error;

    options.size = sizeof options;
    options.threads = THREADS;
    if (cpumoe_context_create(&options, &context, &error) ||
        cpumoe_workspace_create(context, &workspace, &error) ||
        cpumoe_forward(workspace, layer, batch, &error)) {
        puts(error.message);
        exit(1);
    }

    const char *kernel = cpumoe_workspace_describe(workspace)->kernel;
    cpumoe_workspace_destroy(workspace);
    cpumoe_context_destroy(context);
    return kernel;
}

/* The other pass is F32, which never runs on tiles: so "amx" shows that this one did. */
static void compare(cpumoe_format format, size_t width, int pass)
{
    static float off[TOKENS * HIDDEN], on[TOKENS * HIDDEN], on_host[TOKENS * HIDDEN];
    random_source random = {format};
    synthetic_layer made = {
        .layer = {.size = sizeof made.layer, .experts = EXPERTS, .top_k = EXPERTS}};

    made.layer.up =
        add_matrix(&made, &random, pass == 1 ? format : CPUMOE_F32, width, HIDDEN, EXPERTS, true);
    made.layer.down =
        add_matrix(&made, &random, pass == 2 ? format : CPUMOE_F32, HIDDEN, width, EXPERTS, true);
    made.layer.router = add_matrix(&made, &random, CPUMOE_BF16, EXPERTS, HIDDEN, 1, false);

    /* Far beyond the range of fp16. */
    cpumoe_batch batch = {.size = sizeof batch,
                          .tokens = TOKENS,
                          .input = add_floats(&made, &random, TOKENS * HIDDEN, 1e9F),
                          .output = off};
    const char *without = run_layer((cpumoe_options){0}, &made.layer, &batch);
    batch.output = on;
    const char *with = run_layer((cpumoe_options){.amx = true}, &made.layer, &batch);
    batch.output = on_host;
    run_layer((cpumoe_options){.amx = true, .parallel_for = run_on_fresh_threads}, &made.layer,
              &batch);

    failures += !reference_agrees(on, off, TOKENS * HIDDEN, reference_format_of(format)->step);
    failures += !reference_agrees(on_host, on, TOKENS * HIDDEN, true);
    printf("%s pass %d: off %s, on %s\n", cpumoe_format_describe(format)->name, pass, without,
           with);
    free_synthetic_layer(&made);
}

/* Layers whose blocks are packed in every way. The down matrices have the format of up. */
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
    const bool exact = reference_format_of(is->gate)->step;
    float *off = reference_allocate(3 * count, sizeof *off), *on = off + count, *alone = on + count;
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
    cpumoe_batch batch = {
        .size = sizeof batch, .tokens = is->tokens, .input = input, .output = off};
    run_layer((cpumoe_options){0}, layer, &batch);
    batch.output = on;

    bool right = strcmp(run_layer((cpumoe_options){.amx = true}, layer, &batch), "amx") == 0 &&
                 reference_agrees(on, off, count, exact);
    for (size_t t = 0; t < is->tokens; t += is->tokens / 3 - 1) {
        batch = (cpumoe_batch){
            .size = sizeof batch, .tokens = 1, .input = input + t * is->hidden, .output = alone};
        run_layer((cpumoe_options){.amx = true}, layer, &batch);
        right &= reference_agrees(alone, on + t * is->hidden, is->hidden, true);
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

    for (int amx = 0; amx < 2; amx++) {
        const cpumoe_options options = {.size = sizeof options, .threads = 1, .amx = amx};
        cpumoe_context *context;
        cpumoe_workspace *workspace;

        batch.output = outputs[amx];
        if (cpumoe_context_create(&options, &context, NULL) ||
            cpumoe_workspace_create(context, &workspace, NULL) ||
            cpumoe_linear(workspace, matrix, &batch, NULL))
            exit(1);
        cpumoe_workspace_destroy(workspace);
        cpumoe_context_destroy(context);
    }
    if (!reference_agrees(outputs[1], outputs[0], COUNT_OF(outputs[0]),
                          reference_format_of(format)->step)) {
        printf("wrong with %d tokens in %s\n", MANY, cpumoe_format_describe(format)->name);
        failures++;
    }
    free_synthetic_layer(&made);
}

int main(void)
{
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
