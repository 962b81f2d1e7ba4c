/* Choosing a rung and a thread count, on machines that we don't have. */
#include "tests/library/support.h"

#include "dispatch/ladder.h"
#include "runtime/context.h"

#include <ftw.h>
#include <sys/stat.h>

/* What CPUID and XGETBV give: the highest leaf; ECX of leaf 1; EAX, EBX, ECX and EDX of leaf 7.0;
 * EAX of leaf 7.1; XCR0. The words are written out to match the features of these CPUs, not
 * captured from them. */
#define SKYLAKE_X 0x16, 0x7ffefbff, 0, 0xd39ffffb, 0x00000008, 0x9c002400, 0
#define HASWELL 0x0d, 0x7ffafbff, 0, 0x000027ab, 0, 0, 0
#define SAPPHIRE_RAPIDS 0x20, 0x7ffefbff, 2, 0xf3bfbffb, 0xbb417fee, 0xffdd4430, 0x00001c30

static const struct {
    const char *cpu, *rung;
    x86_registers registers;
} x86_cpus[] = {
    {"Phenom II", "scalar", {0x05, 0x00802009, 0, 0, 0, 0, 0, 0}},
    {"Core 2", "ssse3", {0x0a, 0x0000e3bd, 0, 0, 0, 0, 0, 0}},
    {"Westmere", "ssse3", {0x0b, 0x029ee3ff, 0, 0, 0, 0, 0, 0}},
    {"Sandy Bridge", "avx", {0x0d, 0x1fbae3ff, 0, 0, 0, 0, 0, 0x7}},
    {"Ivy Bridge: F16C without FMA", "avx", {0x0d, 0x7fbae3ff, 0, 0x00000281, 0, 0, 0, 0x7}},
    {"Piledriver: FMA without AVX2", "avx", {0x0d, 0x3e98320b, 0, 0x00000008, 0, 0, 0, 0x7}},
    {"Haswell", "avx2", {HASWELL, 0x7}},
    {"Zen 2", "avx2", {0x10, 0x7ed8320b, 0, 0x219c91a9, 0x00400004, 0, 0, 0x207}},
    {"Knights Landing: AVX-512 without BW",
     "avx2",
     {0x0d, 0x7ff8f3bf, 0, 0x1c0d23ab, 0x1, 0, 0, 0xe7}},
    {"Alder Lake",
     "avxvnni",
     {0x20, 0x7ffafbff, 2, 0x239ca7eb, 0x98c027bc, 0xfc1cc410, 0x00400810, 0x207}},
    {"Skylake-X", "avx512", {SKYLAKE_X, 0x2ff}},
    {"Cannon Lake: VBMI without VNNI",
     "avx512",
     {0x16, 0x7ffafbbf, 0, 0xf2bf67ef, 0x0000000e, 0, 0, 0x2e7}},
    {"Cascade Lake",
     "avx512vnni",
     {0x16, 0x7ffefbff, 0, 0xd39ffffb, 0x00000808, 0xbc000400, 0, 0x2ff}},
    {"Cooper Lake: BF16 without VBMI",
     "avx512vnni",
     {0x16, 0x7ffefbff, 1, 0xd39ffffb, 0x00000808, 0xbc000400, 0x20, 0x2ff}},
    {"Ice Lake", "avx512vbmi", {0x1b, 0x7ffefbff, 0, 0xf3bfbfff, 0x40417f5e, 0xbc040410, 0, 0x2e7}},
    {"Zen 4", "avx512bf16", {0x10, 0x7ef8320b, 1, 0xf1bf97a9, 0x00405fde, 0x10000010, 0x20, 0x2e7}},
    {"Sapphire Rapids", "avx512bf16", {SAPPHIRE_RAPIDS, 0x602e7}},

    {"Haswell, with no AVX state", "ssse3", {HASWELL, 0x3}},
    {"Haswell, with OSXSAVE hidden", "ssse3", {0x0d, 0x77fafbff, 0, 0x000027ab, 0, 0, 0, 0x7}},
    {"Haswell, with FMA hidden", "avx", {0x0d, 0x7ffaebff, 0, 0x000027ab, 0, 0, 0, 0x7}},
    {"Haswell, with F16C hidden", "avx", {0x0d, 0x5ffafbff, 0, 0x000027ab, 0, 0, 0, 0x7}},
    {"Haswell, with AVX hidden", "ssse3", {0x0d, 0x6ffafbff, 0, 0x000027ab, 0, 0, 0, 0x7}},
    {"Haswell, with SSE4.2 hidden", "ssse3", {0x0d, 0x7feafbff, 0, 0x000027ab, 0, 0, 0, 0x7}},
    {"Haswell, with leaves above 3 hidden",
     "avx",
     {0x03, 0x7ffafbff, ~0U, ~0U, ~0U, ~0U, ~0U, 0x7}},
    {"Skylake-X, with no AVX-512 state", "avx2", {SKYLAKE_X, 0x7}},
    {"Skylake-X, with no opmask state", "avx2", {SKYLAKE_X, 0xc7}},
    {"Ice Lake, with VBMI2 hidden",
     "avx512vnni",
     {0x1b, 0x7ffefbff, 0, 0xf3bfbfff, 0x40417f1e, 0xbc040410, 0, 0x2e7}},
    {"Ice Lake, with noise in the absent leaf 7.1",
     "avx512vbmi",
     {0x1b, 0x7ffefbff, 0, 0xf3bfbfff, 0x40417f5e, 0, ~0U, 0x2e7}},
    {"Sapphire Rapids, with no AVX-512 state", "avxvnni", {SAPPHIRE_RAPIDS, 0x7}},
};

static void each_x86_cpu_gets_its_rung(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(x86_cpus); i++) {
        const char *chosen =
            cm_rung_name(cm_best_rung(cm_x86_features(&x86_cpus[i].registers).usable));
        if (strcmp(chosen, x86_cpus[i].rung) != 0)
            print_error("%s\n", x86_cpus[i].cpu);
        assert_string_equal(chosen, x86_cpus[i].rung);
    }
}

static void amx_needs_its_state_and_fp16_its_own_bit(void **state)
{
    x86_registers registers = {SAPPHIRE_RAPIDS, 0x602e7};
    const rung amx = cm_find_rung("amx");

    (void)state;
    assert_int_equal(cm_missing_feature(amx, cm_x86_features(&registers).usable), FEATURE_COUNT);
    assert_false(cm_x86_features(&registers).usable & HAS(AMX_FP16));
    registers.leaf7_1_eax |= 1 << 21;
    assert_true(cm_x86_features(&registers).usable & HAS(AMX_FP16));

    registers.xcr0 = 0x2e7;
    assert_int_equal(cm_missing_feature(amx, cm_x86_features(&registers).usable), FEATURE_AMX_TILE);
    assert_true(cm_x86_features(&registers).unsaved & HAS(AMX_TILE));
}

static void the_scalar_rung_has_a_kernel_for_every_format(void **state)
{
    kernel_table table = {0};

    (void)state;
    cm_fill_table(&table, RUNG_scalar, 0);
    for (size_t i = 0; i < FORMAT_COUNT; i++) {
        assert_non_null(table.products[i].run);
        assert_int_equal(table.products[i].rung, RUNG_scalar);
    }
}

static void arm_features_come_from_hwcaps(void **state)
{
    (void)state;
    assert_int_equal(cm_arm_features(0x000008ff, 0).usable, HAS(NEON)); /* Cortex-A53 */
    assert_int_equal(cm_arm_features(0x10119fff, 0).usable,
                     HAS(NEON) | HAS(DOTPROD)); /* Neoverse N1 */
    assert_int_equal(cm_arm_features(0x10119fff, 1 << 13).usable,
                     HAS(NEON) | HAS(DOTPROD) | HAS(I8MM));
    /* Every other bit, that of SVE's own i8mm among them. */
    assert_int_equal(cm_arm_features(0x00000001, ~(1ULL << 13)).usable, 0);
}

/* ---- Topologies, as files under a temporary root ---- */

static char root[64];

PRINTF_LIKE(2) static void write_file(const char *content, const char *format, ...)
{
    char path[512];
    const int length = snprintf(path, sizeof path, "%s/", root);
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(path + length, sizeof path - length, format, arguments);
    va_end(arguments);
    for (char *slash = strchr(path + length, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }

    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fprintf(file, "%s\n", content);
    fclose(file);
}

static int make_root(void **state)
{
    (void)state;
    snprintf(root, sizeof root, "/tmp/cpumoe-XXXXXX");
    return mkdtemp(root) == NULL;
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *walk)
{
    (void)facts, (void)kind, (void)walk;
    return remove(path);
}

static int remove_root(void **state)
{
    (void)state;
    return nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static void write_cpu(size_t cpu, size_t first_sibling, size_t second_sibling,
                      const char *cache_sharers)
{
    char siblings[64];

    snprintf(siblings, sizeof siblings, "%zu,%zu", first_sibling, second_sibling);
    write_file(siblings, "sys/devices/system/cpu/cpu%zu/topology/thread_siblings_list", cpu);
    write_file("30720K", "sys/devices/system/cpu/cpu%zu/cache/index3/size", cpu);
    write_file(cache_sharers, "sys/devices/system/cpu/cpu%zu/cache/index3/shared_cpu_list", cpu);
}

static topology read_with_cpus(size_t count)
{
    cpu_mask allowed = {0};
    topology machine;

    for (size_t cpu = 0; cpu < count; cpu++)
        add_cpu(&allowed, cpu);
    cm_read_topology(root, &allowed, &machine);
    return machine;
}

static void assert_threads(size_t cpus, size_t threads, const char *words)
{
    const topology machine = read_with_cpus(cpus);
    char reason[256];

    assert_int_equal(cm_default_threads(&machine, reason, sizeof reason), threads);
    assert_non_null(strstr(reason, words));
}

static void write_two_sockets(void)
{
    static const char *const sockets[] = {"0-11,24-35", "12-23,36-47"};

    for (size_t cpu = 0; cpu < 48; cpu++)
        write_cpu(cpu, cpu % 24, cpu % 24 + 24, sockets[cpu % 24 / 12]);
    write_file("0-1", "sys/devices/system/node/online");
    write_file(sockets[0], "sys/devices/system/node/node0/cpulist");
    write_file(sockets[1], "sys/devices/system/node/node1/cpulist");
}

static void threads_follow_physical_cores_within_the_mask(void **state)
{
    (void)state;
    write_two_sockets();
    assert_threads(48, 24, "24 physical cores on 2 NUMA nodes among the 48");
    assert_threads(5, 5, "5 physical cores among the 5");
    assert_int_equal(read_with_cpus(48).cache_bytes, 2 * 30720 * 1024);
    assert_int_equal(read_with_cpus(12).node_count, 1);
}

static void efficiency_cores_count(void **state)
{
    (void)state;
    for (size_t cpu = 0; cpu < 24; cpu++)
        write_cpu(cpu, cpu < 16 ? cpu / 2 * 2 : cpu, cpu < 16 ? cpu / 2 * 2 + 1 : cpu, "0-23");
    write_file("16-23", "sys/devices/cpu_atom/cpus");
    assert_threads(24, 16, "8 of them efficiency cores");
}

static void the_tightest_quota_of_cgroup_v2_binds(void **state)
{
    (void)state;
    write_two_sockets();
    write_file("0::/pods/ours", "proc/self/cgroup");
    write_file("max 100000", "sys/fs/cgroup/pods/ours/cpu.max");
    assert_threads(48, 24, "no CPU quota");
    write_file("765000 100000", "sys/fs/cgroup/pods/cpu.max");
    assert_threads(48, 7, "7.65");
    write_file("50000 100000", "sys/fs/cgroup/pods/ours/cpu.max");
    assert_threads(48, 1, "0.50");
}

static void a_container_sees_its_cgroup_v1_quota_at_the_top(void **state)
{
    (void)state;
    write_file("5:cpuset:/other\n4:cpu,cpuacct:/docker/abc", "proc/self/cgroup");
    write_file("100000", "sys/fs/cgroup/cpu/cpu.cfs_period_us");
    write_file("-1", "sys/fs/cgroup/cpu/cpu.cfs_quota_us");
    assert_threads(16, 16, "no CPU quota");
    write_file("765000", "sys/fs/cgroup/cpu/cpu.cfs_quota_us");
    assert_threads(16, 7, "7.65");
}

static void the_tightest_memory_limit_of_either_cgroup_version_binds(void **state)
{
    (void)state;
    write_file("0::/pods/ours", "proc/self/cgroup");
    write_file("max", "sys/fs/cgroup/pods/ours/memory.max");
    assert_int_equal(cm_read_memory_limit(root), SIZE_MAX);
    write_file("17179869184", "sys/fs/cgroup/pods/memory.max");
    assert_int_equal(cm_read_memory_limit(root), (size_t)16 << 30);
    write_file("8589934592", "sys/fs/cgroup/pods/ours/memory.high");
    assert_int_equal(cm_read_memory_limit(root), (size_t)8 << 30);

    write_file("4:cpu:/other\n3:memory:/docker/abc", "proc/self/cgroup");
    write_file("9223372036854771712", "sys/fs/cgroup/memory/memory.limit_in_bytes");
    assert_int_equal(cm_read_memory_limit(root), SIZE_MAX);
    write_file("1073741824", "sys/fs/cgroup/memory/memory.limit_in_bytes");
    assert_int_equal(cm_read_memory_limit(root), (size_t)1 << 30);
}

static void a_cpu_is_found_on_its_node(void **state)
{
    (void)state;
    write_two_sockets();

    const topology machine = read_with_cpus(48);
    for (int cpu = -1; cpu < 50; cpu++)
        assert_int_equal(cm_node_of_cpu(&machine, cpu), cpu >= 0 && cpu < 48 ? cpu % 24 / 12 : 0);
}

static void rows_divided_between_nodes_give_the_same_bytes(void **state)
{
    synthetic_layer made;

    (void)state;
    write_two_sockets();
    make_test_layer(&made, 1);
    topology machine = read_with_cpus(48);
    machine.nodes[2] = machine.nodes[3] = machine.nodes[4] = machine.nodes[0];
    for (machine.node_count = 2; machine.node_count <= 5; machine.node_count++) {
        const cpumoe_batch batch = make_test_batch(&made, 2 * machine.node_count - 3);
        engine cpu;

        assert_ok(cm_create_context(&(cpumoe_options){.size = sizeof(cpumoe_options), .threads = 6},
                                    &machine, &cpu.context, &last_error));
        assert_int_equal(cpu.context->nodes, machine.node_count);
        assert_ok(cpumoe_workspace_create(cpu.context, &cpu.workspace, &last_error));
        assert_ok(cpumoe_forward(cpu.workspace, &made.layer, &batch, &last_error));
        assert_matches_reference(&made.layer, &batch);
        stop_engine(&cpu);
    }
    free_synthetic_layer(&made);
}

int main(void)
{
#define TOPOLOGY_TEST(name) cmocka_unit_test_setup_teardown(name, make_root, remove_root)
    const struct CMUnitTest tests[] = {
#if defined(__x86_64__)
        cmocka_unit_test(each_x86_cpu_gets_its_rung),
        cmocka_unit_test(amx_needs_its_state_and_fp16_its_own_bit),
#endif
        cmocka_unit_test(the_scalar_rung_has_a_kernel_for_every_format),
        cmocka_unit_test(arm_features_come_from_hwcaps),
        TOPOLOGY_TEST(threads_follow_physical_cores_within_the_mask),
        TOPOLOGY_TEST(efficiency_cores_count),
        TOPOLOGY_TEST(the_tightest_quota_of_cgroup_v2_binds),
        TOPOLOGY_TEST(a_container_sees_its_cgroup_v1_quota_at_the_top),
        TOPOLOGY_TEST(the_tightest_memory_limit_of_either_cgroup_version_binds),
        TOPOLOGY_TEST(a_cpu_is_found_on_its_node),
        TOPOLOGY_TEST(rows_divided_between_nodes_give_the_same_bytes),
    };
    (void)each_x86_cpu_gets_its_rung, (void)amx_needs_its_state_and_fp16_its_own_bit;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
