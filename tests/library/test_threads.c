/* The pool, executors, submitted calls and fork. */
#include "tests/library/support.h"

#include "runtime/workspace.h"

#include <dirent.h>
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static size_t output_bytes(const cpumoe_batch *batch)
{
    return batch->tokens * HIDDEN * sizeof(float);
}

static void any_thread_count_gives_the_same_bytes(void **state)
{
    const cpumoe_batch first = make_test_batch(&fixture, 40), again = make_test_batch(&fixture, 40);

    (void)state;
    assert_ok(forward(&first));
    assert_matches_reference(&fixture.layer, &first);
    for (size_t threads = 1; threads <= 256; threads += threads < 10 ? 1 : 41) {
        const cpumoe_options options = {.size = sizeof options, .threads = threads};
        engine cpu;

        /* On a machine with that many CPUs, so that the threads are really started. */
        assert_ok(
            cm_create_context(&options, &(topology){.cpus = threads}, &cpu.context, &last_error));
        assert_ok(cpumoe_workspace_create(cpu.context, &cpu.workspace, &last_error));
        memset(again.output, 0, output_bytes(&again));
        assert_ok(cpumoe_forward(cpu.workspace, &fixture.layer, &again, &last_error));
        assert_memory_equal(again.output, first.output, output_bytes(&first));
        stop_engine(&cpu);
    }
}

static void run_backwards(void *user, size_t count, void (*run)(void *, size_t), void *argument)
{
    ++*(size_t *)user;
    assert_in_range(count, 2, 5);
    while (count--)
        run(argument, count);
}

static void a_callers_executor_replaces_the_pool(void **state)
{
    const cpumoe_batch batch = make_test_batch(&fixture, 20);
    size_t loops = 0;

    (void)state;
    resources_until_failure = -1;
    engine cpu = start_engine(
        (cpumoe_options){.threads = 5, .parallel_for = run_backwards, .parallel_for_user = &loops});
    assert_int_equal(resources_until_failure,
                     -3); /* the context and the workspace, and no thread */
    assert_ok(cpumoe_forward(cpu.workspace, &fixture.layer, &batch, &last_error));
    assert_int_equal(loops, 1);
    assert_matches_reference(&fixture.layer, &batch);

    const cpumoe_batch tiny = {
        .size = sizeof tiny, .tokens = 1, .input = batch.input, .output = batch.output};
    loops = 0;
    assert_ok(cpumoe_linear(cpu.workspace, fixture.layer.router, &tiny, &last_error));
    assert_int_equal(loops, 0);
    stop_engine(&cpu);
}

static void a_submitted_call_copies_its_descriptors(void **state)
{
    const cpumoe_batch batch = make_test_batch(&fixture, 30);

    (void)state;
    assert_ok(cpumoe_wait(fixture_cpu.workspace, &last_error));
    for (int round = 0; round < 3; round++) {
        cpumoe_matrix up = *fixture.layer.up;
        cpumoe_layer layer = fixture.layer;
        cpumoe_batch copy = batch;

        layer.up = &up;
        memset(batch.output, 0, output_bytes(&batch));
        assert_ok(cpumoe_submit(fixture_cpu.workspace, &layer, &copy, &last_error));
        memset(&up, 0, sizeof up), memset(&layer, 0, sizeof layer), memset(&copy, 0, sizeof copy);
        assert_refused(forward(&batch), CPUMOE_BAD_ARGUMENT, "wait for it first");
        usleep(round * 2000);
        assert_ok(cpumoe_wait(fixture_cpu.workspace, &last_error));
        assert_matches_reference(&fixture.layer, &batch);
    }
    assert_ok(cpumoe_submit(fixture_cpu.workspace, &fixture.layer, &batch,
                            &last_error)); /* left to the teardown */
}

typedef struct {
    pthread_t thread;
    cpumoe_batch batch;
    size_t failures;
} caller;

static void *call_repeatedly(void *argument)
{
    caller *self = argument;
    cpumoe_workspace *workspace;

    self->failures = cpumoe_workspace_create(fixture_cpu.context, &workspace, NULL) != CPUMOE_OK;
    for (int i = 0; i < 200; i++)
        self->failures +=
            cpumoe_forward(workspace, &fixture.layer, &self->batch, NULL) != CPUMOE_OK;
    cpumoe_workspace_destroy(workspace);
    return NULL;
}

static void workspaces_may_run_at_once(void **state)
{
    caller callers[4];

    (void)state;
    for (size_t i = 0; i < COUNT_OF(callers); i++)
        callers[i].batch = make_test_batch(&fixture, 1 + 3 * i);
    for (size_t i = 0; i < COUNT_OF(callers); i++)
        assert_int_equal(pthread_create(&callers[i].thread, NULL, call_repeatedly, &callers[i]), 0);
    for (size_t i = 0; i < COUNT_OF(callers); i++) {
        pthread_join(callers[i].thread, NULL);
        assert_int_equal(callers[i].failures, 0);
        assert_matches_reference(&fixture.layer, &callers[i].batch);
    }
}

static void a_child_can_compute_after_fork(void **state)
{
    const cpumoe_batch parents = make_test_batch(&fixture, 20),
                       childs = make_test_batch(&fixture, 20);
    int status;

    (void)state;
#if defined(__SANITIZE_THREAD__)
    skip(); /* ThreadSanitizer can't follow threads that start after a fork */
#endif
    assert_ok(cpumoe_submit(fixture_cpu.workspace, &fixture.layer, &parents, &last_error));
    assert_ok(cpumoe_wait(fixture_cpu.workspace, &last_error));

    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        const bool failed = forward(&childs) ||
                            cpumoe_submit(fixture_cpu.workspace, &fixture.layer, &childs, NULL) ||
                            cpumoe_wait(fixture_cpu.workspace, NULL);
        stop_engine(&fixture_cpu);
        _exit(failed || memcmp(childs.output, parents.output, output_bytes(&parents)) != 0);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static void a_child_is_told_that_a_submitted_call_stayed_with_its_parent(void **state)
{
    const cpumoe_batch batch = make_test_batch(&fixture, 20);
    int status;

    (void)state;
    assert_ok(cpumoe_submit(fixture_cpu.workspace, &fixture.layer, &batch, &last_error));

    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit(cpumoe_wait(fixture_cpu.workspace, &last_error) != CPUMOE_BAD_ARGUMENT ||
              !strstr(last_error.message, "before a fork"));
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_ok(cpumoe_wait(fixture_cpu.workspace, &last_error));
    assert_matches_reference(&fixture.layer, &batch);
}

static void an_idle_pool_sleeps(void **state)
{
    const cpumoe_batch batch = make_test_batch(&fixture, 20);

    (void)state;
    assert_ok(forward(&batch));
    usleep(20000);

    const clock_t start = clock();
    usleep(200000);
    assert_true(clock() - start < CLOCKS_PER_SEC / 20);
}

/* Counts this process's threads, each of which must be as free to move as the caller. */
static size_t count_unpinned_threads(void)
{
    DIR *folder = opendir("/proc/self/task");
    cpu_set_t ours, theirs;
    size_t count = 0;

    assert_int_equal(sched_getaffinity(0, sizeof ours, &ours), 0);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        const pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);

        if (thread && sched_getaffinity(thread, sizeof theirs, &theirs) == 0) {
            assert_true(CPU_EQUAL(&ours, &theirs));
            count++;
        }
    }
    closedir(folder);
    return count;
}

static void threads_are_never_pinned_and_never_outnumber_the_cpus(void **state)
{
    const cpumoe_batch batch = make_test_batch(&fixture, 40);
    topology machine;
    engine cpu;

    (void)state;
    cm_detect_topology(&machine);
    machine.node_count = 1;
    stop_engine(&fixture_cpu);
    fixture_cpu = start_engine((cpumoe_options){.threads = 1});
    usleep(20000);

    const size_t before = count_unpinned_threads();
    assert_ok(cm_create_context(
        &(cpumoe_options){.size = sizeof(cpumoe_options), .threads = MOST_THREADS}, &machine,
        &cpu.context, &last_error));
    assert_ok(cpumoe_workspace_create(cpu.context, &cpu.workspace, &last_error));
    assert_ok(cpumoe_forward(cpu.workspace, &fixture.layer, &batch, &last_error));
    usleep(20000);
    assert_in_range(count_unpinned_threads(), before + (machine.cpus > 1), before + machine.cpus);
    stop_engine(&cpu);
}

/* This runs in a child, as OpenMP pins the thread that loads it. It exits with 0 if all is well,
 * and with 77 if the test must be skipped. */
static void compute_after_openmp_has_pinned_us(size_t cpus)
{
    cpu_set_t mask;
    topology machine;

    setenv("OMP_PROC_BIND", "true", 1);
    if (!dlopen("libgomp.so.1", RTLD_NOW | RTLD_LOCAL) ||
        sched_getaffinity(0, sizeof mask, &mask) || CPU_COUNT(&mask) != 1)
        _exit(77);
    cm_detect_topology(&machine);

    const engine cpu = start_engine((cpumoe_options){.threads = 2});
    DIR *folder = opendir("/proc/self/task");
    size_t widest = 0;

    usleep(100000);
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (sched_getaffinity((pid_t)strtol(entry->d_name, NULL, 10), sizeof mask, &mask) == 0)
            widest = size_max(widest, (size_t)CPU_COUNT(&mask));
    _exit(!cpu.context || machine.cpus != cpus || widest < 2 - (machine.node_count > 1));
}

static void the_pool_finds_the_cores_that_openmp_took_from_its_caller(void **state)
{
    topology machine;
    int status;

    (void)state;
#if defined(__SANITIZE_THREAD__)
    skip(); /* ThreadSanitizer can't follow threads that start after a fork */
#endif
    cm_detect_topology(&machine);
    if (machine.cpus < 2)
        skip();

    const pid_t child = fork();
    if (child == 0)
        compute_after_openmp_has_pinned_us(machine.cpus);
    assert_int_equal(waitpid(child, &status, 0), child);
    if (WEXITSTATUS(status) == 77)
        skip();
    assert_int_equal(status, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LAYER_TEST(any_thread_count_gives_the_same_bytes),
        LAYER_TEST(a_callers_executor_replaces_the_pool),
        LAYER_TEST(a_submitted_call_copies_its_descriptors),
        LAYER_TEST(workspaces_may_run_at_once),
        LAYER_TEST(a_child_can_compute_after_fork),
        LAYER_TEST(a_child_is_told_that_a_submitted_call_stayed_with_its_parent),
        LAYER_TEST(an_idle_pool_sleeps),
        LAYER_TEST(threads_are_never_pinned_and_never_outnumber_the_cpus),
        cmocka_unit_test(the_pool_finds_the_cores_that_openmp_took_from_its_caller),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
