/* Placing weights, reading ahead, running out of memory, and not growing. */
#include "tests/library/support.h"

#include "model/placement.h"
#include "runtime/context.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define SPLIT_GGUF MODELS "/model-00002-of-00002.gguf"

static cpumoe_status open_with(const char *path, cpumoe_model_options options, cpumoe_model **model)
{
    options.size = sizeof options;
    return cpumoe_model_open(path, &options, model, &last_error);
}

static void each_allocation_of_a_model_may_fail(void **state)
{
    static const char *const paths[] = {SPLIT_GGUF, MODELS "/sharded", MODELS "/mxfp4",
                                        MODELS "/nvfp4"};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        cpumoe_model *model;
        long failing = 1;

        for (;; failing++) {
            resources_until_failure = failing;
            const cpumoe_status status =
                open_with(paths[i], (cpumoe_model_options){.huge_pages = true}, &model);
            if (resources_until_failure > 0)
                break;
            assert_refused(status, CPUMOE_OUT_OF_MEMORY, "no memory");
            assert_null(model);
        }
        resources_until_failure = 0;
        assert_true(model && failing > 10);
        cpumoe_model_close(model);
    }
}

static const cpumoe_layer *first_layer(const cpumoe_model *model)
{
    const cpumoe_layer *layer;

    assert_ok(cpumoe_model_layer(model, 0, &layer, &last_error));
    return layer;
}

static void assert_same_output(const cpumoe_model *first, const cpumoe_model *second)
{
    const cpumoe_batch a = make_test_batch(&fixture, 9), b = make_test_batch(&fixture, 9);

    assert_ok(cpumoe_forward(fixture_cpu.workspace, first_layer(first), &a, &last_error));
    assert_ok(cpumoe_forward(fixture_cpu.workspace, first_layer(second), &b, &last_error));
    assert_false(isnan(*(float *)a.output));
    assert_memory_equal(a.output, b.output, 9 * first_layer(first)->down->rows * sizeof(float));
}

static void a_copy_in_huge_pages_gives_the_same_bytes(void **state)
{
    static const char *const paths[] = {SPLIT_GGUF, MODELS "/sharded", MODELS "/mxfp4",
                                        MODELS "/bf16"};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        cpumoe_model *mapped, *copied;

        assert_ok(open_with(paths[i], (cpumoe_model_options){0}, &mapped));
        assert_ok(open_with(paths[i], (cpumoe_model_options){.huge_pages = true}, &copied));
        assert_non_null(first_layer(copied)->down->data);
        assert_int_equal((uintptr_t)first_layer(copied)->down->data % (2 << 20), 0);
        assert_same_output(mapped, copied);
        cpumoe_model_close(mapped);
        cpumoe_model_close(copied);
    }
}

static void keep_warning(void *user, cpumoe_log_level level, const char *message)
{
    if (level == CPUMOE_LOG_WARNING)
        snprintf(user, sizeof last_error.message, "%s", message);
}

static void a_refused_mbind_is_reported_and_survived(void **state)
{
    static const topology absent_nodes = {
        .node_count = 2, .nodes = {{.id = MOST_NODES - 2}, {.id = MOST_NODES - 1}}};
    char warning[sizeof last_error.message] = "";
    cpumoe_model *plain, *placed;

    (void)state;
    assert_ok(open_with(SPLIT_GGUF, (cpumoe_model_options){0}, &plain));
    assert_ok(open_with(
        SPLIT_GGUF, (cpumoe_model_options){.numa = true, .log = keep_warning, .log_user = warning},
        &placed));
    assert_ok(cm_place_experts(placed, &absent_nodes, &last_error));
    assert_non_null(strstr(warning, "mbind was refused"));
    assert_same_output(plain, placed);
    cpumoe_model_close(plain);
    cpumoe_model_close(placed);
}

static void run_reversed(void *user, size_t count, void (*run)(void *, size_t), void *argument)
{
    (void)user;
    while (count--)
        run(argument, count);
}

static void a_hosts_weights_are_placed_at_first_use_if_asked(void **state)
{
    static const topology absent_nodes = {
        .cpus = 4, .node_count = 2, .nodes = {{.id = MOST_NODES - 2}, {.id = MOST_NODES - 1}}};
    char warning[sizeof last_error.message] = "";
    const cpumoe_options options = {.size = sizeof options,
                                    .threads = 4,
                                    .parallel_for = run_reversed,
                                    .log = keep_warning,
                                    .log_user = warning};
    const cpumoe_batch batch = make_test_batch(&fixture, 3);
    engine cpu;

    (void)state;
    setenv("CPUMOE_NUMA", "yes", 1);
    assert_refused(cm_create_context(&options, &absent_nodes, &cpu.context, &last_error),
                   CPUMOE_BAD_ARGUMENT, "CPUMOE_NUMA is \"yes\"; expected 0 or 1");
    for (int asked = 0; asked < 2; asked++) {
        setenv("CPUMOE_NUMA", asked ? "1" : "0", 1);
        assert_ok(cm_create_context(&options, &absent_nodes, &cpu.context, &last_error));
        assert_ok(cpumoe_workspace_create(cpu.context, &cpu.workspace, &last_error));
        for (int call = 0; call < 2; call++) {
            *warning = '\0';
            assert_ok(cpumoe_forward(cpu.workspace, &fixture.layer, &batch, &last_error));
            assert_int_equal(strstr(warning, "mbind was refused") != NULL, asked && call == 0);
            assert_matches_reference(&fixture.layer, &batch);
        }
        stop_engine(&cpu);
    }
    unsetenv("CPUMOE_NUMA");
}

/* Linux tells a user who doesn't own a file that all of it is in memory. This file is root's, so if
 * the test runs as root, its child becomes the user nobody. */
static void reading_ahead_works_for_a_file_that_is_anothers(void **state)
{
    static cpumoe_matrix down;
    cpumoe_batch batch = make_test_batch(&fixture, 1);
    const size_t bytes = fixture.layer.down->expert_stride;
    const int file = open("/bin/sh", O_RDONLY);
    int status;

    (void)state;
    down = *fixture.layer.down;
    down.data = mmap(NULL, bytes, PROT_READ, MAP_SHARED, file, 0);
    fixture.layer.down = &down;
    fixture.layer.read_ahead = true;
    batch.weights = batch.input;
    batch.ids = (const int32_t[]){0, -1, -1};

    engine alone = start_engine((cpumoe_options){.threads = 1});
    const pid_t child = fork();
    if (child == 0) {
        const uid_t nobody = 65534;

        bytes_read_ahead = 0;
        _exit((getuid() == 0 && setuid(nobody) != 0) ||
              cpumoe_forward(alone.workspace, &fixture.layer, &batch, NULL) ||
              bytes_read_ahead < bytes);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    stop_engine(&alone);
    munmap((void *)down.data, bytes);
    close(file);
}

static void reading_ahead_asks_for_the_routed_experts_that_are_absent(void **state)
{
    enum { STRIDE = 4 << 20 };
    static cpumoe_matrix down;
    cpumoe_batch batch = make_test_batch(&fixture, 1);
    uint8_t *untouched =
        mmap(NULL, (size_t)EXPERTS * STRIDE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const size_t bytes = fixture.layer.down->expert_stride;

    (void)state;
    down = *fixture.layer.down;
    down.data = untouched;
    down.expert_stride = STRIDE;
    fixture.layer.down = &down;
    batch.weights = batch.input;
    batch.ids = (const int32_t[]){1, 1, -1};
    bytes_read_ahead = 0;
    assert_ok(forward(&batch));
    assert_int_equal(bytes_read_ahead, 0);

    fixture.layer.read_ahead = true;
    batch.ids = (const int32_t[]){7, 1, 4};
    assert_ok(forward(&batch));
    assert_int_equal(bytes_read_ahead, 2 * bytes);
    assert_matches_reference(&fixture.layer, &batch);
    munmap(untouched, (size_t)EXPERTS * STRIDE);
}

/* ---- The soak ---- */

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
enum { SOAK_CALLS = 20000 };
#else
enum { SOAK_CALLS = 1000000 };
#endif
enum { SOAK_THREADS = 4, SIDE = 32 };

static synthetic_layer tiny;
static pthread_barrier_t measured;

static bool call_many_times(cpumoe_workspace *workspace, size_t count)
{
    float input[64 * SIDE] = {1}, output[64 * SIDE];
    cpumoe_batch batch = {.size = sizeof batch, .input = input, .output = output};
    bool failed = false;

    /* The larger batches are enough to wake the pool. */
    for (size_t i = 0; i < count; i++) {
        batch.tokens = i % 64 ? i % 3 : 64;
        failed |= i % 100 ? cpumoe_forward(workspace, &tiny.layer, &batch, NULL)
                          : cpumoe_submit(workspace, &tiny.layer, &batch, NULL) ||
                                cpumoe_wait(workspace, NULL);
    }
    return failed;
}

static void wait_while_measured(void)
{
    pthread_barrier_wait(&measured);
    pthread_barrier_wait(&measured);
}

static void *soak(void *failed)
{
    cpumoe_workspace *workspace;

    *(bool *)failed = cpumoe_workspace_create(fixture_cpu.context, &workspace, NULL) ||
                      call_many_times(workspace, 2000);
    wait_while_measured();
    *(bool *)failed |= call_many_times(workspace, SOAK_CALLS / SOAK_THREADS);
    wait_while_measured();
    cpumoe_workspace_destroy(workspace);
    return NULL;
}

static size_t resident_pages(void)
{
    FILE *file = fopen("/proc/self/statm", "r");
    char line[128] = "";

    assert_non_null(fgets(line, sizeof line, file));
    fclose(file);
    return strtoul(strchr(line, ' '), NULL, 10);
}

static void a_million_calls_from_several_threads_stay_flat(void **state)
{
    random_source random = {1};
    pthread_t threads[SOAK_THREADS];
    bool failed[SOAK_THREADS];
    size_t pages[2];
    long allocations[2];

    (void)state;
    tiny.layer = (cpumoe_layer){.size = sizeof tiny.layer, .experts = 4, .top_k = 2};
    tiny.layer.up = tiny.layer.down = add_matrix(&tiny, &random, CPUMOE_Q4_0, SIDE, SIDE, 4, true);
    tiny.layer.router = add_matrix(&tiny, &random, CPUMOE_F32, 4, SIDE, 1, false);
    pthread_barrier_init(&measured, NULL, SOAK_THREADS + 1);
    for (size_t i = 0; i < SOAK_THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, soak, &failed[i]), 0);
    for (size_t i = 0; i < 2; i++) {
        pthread_barrier_wait(&measured);
        pages[i] = resident_pages();
        allocations[i] = resources_until_failure;
        pthread_barrier_wait(&measured);
    }
    for (size_t i = 0; i < SOAK_THREADS; i++) {
        pthread_join(threads[i], NULL);
        assert_false(failed[i]);
    }
    assert_int_equal(allocations[1], allocations[0]);
    /* A sanitizer's own records grow. */
    assert_true(pages[1] < pages[0] + 128 || SOAK_CALLS < 1000000);
    free_synthetic_layer(&tiny);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_allocation_of_a_model_may_fail),
        LAYER_TEST(a_copy_in_huge_pages_gives_the_same_bytes),
        LAYER_TEST(a_refused_mbind_is_reported_and_survived),
        LAYER_TEST(a_hosts_weights_are_placed_at_first_use_if_asked),
        LAYER_TEST(reading_ahead_works_for_a_file_that_is_anothers),
        LAYER_TEST(reading_ahead_asks_for_the_routed_experts_that_are_absent),
        LAYER_TEST(a_million_calls_from_several_threads_stay_flat),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
