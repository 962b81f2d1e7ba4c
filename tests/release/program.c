/* program MODEL: a program of the first release, built with that release's headers, which lie
 * beside this file and never change. It runs layer 0 from copies of the model's descriptors, and
 * prints a hash of the output. */
#include <cpumoe/model.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { TOKENS = 9, MOST_HIDDEN = 512 };

static cpumoe_error error;

static void require(cpumoe_status status)
{
    if (status != CPUMOE_OK) {
        printf("status %d: %s\n", (int)status, error.message);
        exit(1);
    }
}

/* The copy ends at a page that can't be read, so a library that reads past it crashes. */
static void *guarded_copy(const void *descriptor, size_t size)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *memory = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (memory == MAP_FAILED || mprotect(memory + page, page, PROT_NONE) != 0)
        abort();
    return descriptor ? memcpy(memory + page - size, descriptor, size) : NULL;
}

int main(int count, char **words)
{
    static float input[TOKENS * MOST_HIDDEN], output[TOKENS * MOST_HIDDEN];
    const cpumoe_batch batch = {
        .size = sizeof batch, .tokens = TOKENS, .input = input, .output = output};
    const cpumoe_layer *given;
    cpumoe_context *context;
    cpumoe_workspace *workspace;
    cpumoe_model *model;

    if (count != 2)
        return 2;
    require(cpumoe_context_create(NULL, &context, &error));
    require(cpumoe_workspace_create(context, &workspace, &error));
    require(cpumoe_model_open(words[1], NULL, &model, &error));
    require(cpumoe_model_layer(model, 0, &given, &error));

    cpumoe_layer *layer = guarded_copy(given, sizeof *layer);
    if (!layer)
        return 2;

    const cpumoe_matrix **matrices[] = {
        &layer->gate,        &layer->up,        &layer->down,        &layer->router,
        &layer->shared_gate, &layer->shared_up, &layer->shared_down, &layer->shared_router};
    for (size_t i = 0; i < sizeof matrices / sizeof *matrices; i++)
        *matrices[i] = guarded_copy(*matrices[i], sizeof(cpumoe_matrix));
    if (!layer->up || layer->up->columns > MOST_HIDDEN)
        return 2;

    for (uint32_t i = 0; i < TOKENS * MOST_HIDDEN; i++)
        input[i] = (float)((int)(i * i * 2654435761U >> 20) - 2048) / 4096;
    require(cpumoe_forward(workspace, layer, &batch, &error));

    uint64_t hash = 0xcbf29ce484222325; /* FNV-1a */
    for (size_t i = 0; i < TOKENS * layer->up->columns * sizeof *output; i++)
        hash = (hash ^ ((const uint8_t *)output)[i]) * 0x100000001b3;
    printf("%016" PRIx64 " %g\n", hash, output[0]);
    return 0;
}
