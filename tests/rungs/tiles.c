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
    const tile_config hosts = self->index % 2 ? tiles_of_depth(8) : (tile_config){0};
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

int main(void)
{
    for (int pass = 1; pass <= 2; pass++) {
        compare(CPUMOE_Q4_K, pass == 1 ? 37 : 256, pass);
        compare(CPUMOE_MXFP4, 96, pass);
        compare(CPUMOE_BF16, 45, pass);
        compare(CPUMOE_F16, 45, pass);
    }
    printf("failures: %d\n", failures);
    return failures != 0;
}
