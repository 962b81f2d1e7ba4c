#include "tests/library/support.h"

#include "runtime/workspace.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>

void fail_test(const char *what, const char *file, int line)
{
    print_error("%s: \"%s\"\n", what, last_error.message);
    _fail(file, line);
}

atomic_long resources_until_failure;

static bool runs_out(void)
{
    return --resources_until_failure == 0;
}

/* These replace functions of libc, so that a test can make them fail. The linker's --wrap option
 * requires the names __wrap_ and __real_. */
#define WRAP_IF(fails, result, name, failure, parameters, arguments) \
    result __real_##name parameters;                                 \
    result __wrap_##name parameters;                                 \
    result __wrap_##name parameters                                  \
    {                                                                \
        return (fails) ? (failure) : __real_##name arguments;        \
    }
#define WRAP(...) WRAP_IF(runs_out(), __VA_ARGS__)

WRAP(void *, malloc, NULL, (size_t size), (size))
WRAP(void *, calloc, NULL, (size_t count, size_t each), (count, each))
WRAP(void *, realloc, NULL, (void *old, size_t size), (old, size))
WRAP(int, pthread_create, EAGAIN,
     (pthread_t * thread, const pthread_attr_t *attributes, void *(*start)(void *), void *argument),
     (thread, attributes, start, argument))

atomic_size_t bytes_read_ahead;

static bool note_advice(size_t size, int advice)
{
    bytes_read_ahead += advice == MADV_WILLNEED ? size : 0;
    return false;
}

WRAP_IF(note_advice(size, advice), int, madvise, -1, (void *start, size_t size, int advice),
        (start, size, advice))

void make_test_layer(synthetic_layer *made, uint64_t seed)
{
    random_source random = {seed};
    cpumoe_layer *layer = &made->layer;

    *made = (synthetic_layer){
        .layer = {.size = sizeof *layer, .experts = EXPERTS, .top_k = TOP_K, .renormalize = true}};
    layer->gate = add_matrix(made, &random, CPUMOE_Q4_K, WIDTH, HIDDEN, EXPERTS, true);
    layer->up = add_matrix(made, &random, CPUMOE_IQ3_S, WIDTH, HIDDEN, EXPERTS, false);
    layer->down = add_matrix(made, &random, CPUMOE_Q4_0, HIDDEN, WIDTH, EXPERTS, true);
    layer->shared_gate = add_matrix(made, &random, CPUMOE_Q8_0, 64, HIDDEN, 1, false);
    layer->shared_up = add_matrix(made, &random, CPUMOE_Q6_K, 64, HIDDEN, 1, false);
    layer->shared_down = add_matrix(made, &random, CPUMOE_Q2_0, HIDDEN, 64, 1, false);
    layer->shared_router = add_matrix(made, &random, CPUMOE_F32, 1, HIDDEN, 1, false);
    layer->router = add_matrix(made, &random, CPUMOE_F32, EXPERTS, HIDDEN, 1, true);
}

cpumoe_batch make_test_batch(synthetic_layer *made, size_t tokens)
{
    random_source random = {tokens};
    const size_t count = tokens * made->layer.up->columns;

    return (cpumoe_batch){.size = sizeof(cpumoe_batch),
                          .tokens = tokens,
                          .input = add_floats(made, &random, count, 1),
                          .output = add_floats(made, &random, count, NAN)};
}

void assert_matches_reference(const cpumoe_layer *layer, const cpumoe_batch *batch)
{
    const size_t hidden = layer->up->columns, slots = batch->slots ? batch->slots : layer->top_k;
    float *wanted = reference_allocate(hidden + slots, sizeof *wanted), *weights = wanted + hidden;
    int32_t *ids = reference_allocate(slots, sizeof *ids);

    for (size_t t = 0; t < batch->tokens; t++) {
        const float *input = (const float *)batch->input + t * hidden;

        if (!batch->ids)
            reference_route(layer, input, ids, weights);
        reference_forward(layer, input, slots, batch->ids ? batch->ids + t * slots : ids,
                          batch->ids ? batch->weights + t * slots : weights, wanted);
        assert_memory_equal((const float *)batch->output + t * hidden, wanted,
                            hidden * sizeof *wanted);
    }
    free(wanted);
    free(ids);
}

void spoil_workspace(cpumoe_workspace *workspace)
{
    for (const buffer *each = workspace->buffers; each < workspace->buffers + BUFFER_COUNT; each++)
        if (each->allocation)
            memset(each->allocation, 0xff, each->capacity);
}

synthetic_layer fixture;
engine fixture_cpu;

int set_up_fixture(void **state)
{
    (void)state;
    make_test_layer(&fixture, 1);
    fixture_cpu = start_engine((cpumoe_options){.threads = 3});
    return 0;
}

int tear_down_fixture(void **state)
{
    (void)state;
    stop_engine(&fixture_cpu);
    free_synthetic_layer(&fixture);
    return 0;
}
