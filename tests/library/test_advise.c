/* The arithmetic of `cpumoe advise`, with no clock: its samples, and what it concludes from times.
 */
#include "tests/library/support.h"

#include "cli/advise/advice.h"

static void assert_close(double found, double wanted, double tolerance)
{
    const bool close = fabs(found - wanted) <= tolerance * wanted;

    if (!close)
        print_error("found %g; expected %g\n", found, wanted);
    assert_true(close);
}

static census census_of(const char *name, const char *dtype)
{
    const mix formats = find_mix(dtype);
    return count_preset(find_preset(name), &formats);
}

/* The counts are in billions, as their makers state them, without any layer for drafting or any
 * vision tower. */
static void presets_have_their_models_parameters(void **state)
{
    static const struct {
        const char *name;
        double parameters;
    } models[] = {{"mixtral-8x7b", 46.7},         {"qwen3-30b-a3b", 30.5},
                  {"qwen3-235b-a22b", 235},       {"qwen3-next-80b", 80},
                  {"gpt-oss-20b", 20.9},          {"gpt-oss-120b", 116.8},
                  {"deepseek-v3", 671},           {"deepseek-v4-flash", 284},
                  {"glm-4.5-air", 106},           {"kimi-k2", 1026},
                  {"llama-4-scout", 108},         {"granite-4.0-h-tiny", 6.94},
                  {"granite-3.1-1b-a400m", 1.33}, {"olmoe-1b-7b", 6.92},
                  {"nemotron-3-nano", 31.6}};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        census model = census_of(models[i].name, "F32");

        assert_close(total_of(&model).bytes / 4e9, models[i].parameters, 0.01);
        free_census(&model);
    }
}

static void assert_samples_stand_for(const census *model, double bytes, size_t threads)
{
    const totals sum = total_of(model);
    sample token = sample_for_generation(model, bytes, threads),
           prompt = sample_for_prompt(model, 100 * bytes, threads);
    double read[PARTS] = {0}, operations = 0, for_last_token = 0;

    for (const sampled_call *call = token.calls; call < token.calls + token.count; call++) {
        const double top_k = (double)call->cut.experts.top_k;

        read[call->cut.part] += call->weight * top_k * call_bytes(&call->cut);
        for_last_token +=
            (call->weight - call->last_token_weight) * 2 * top_k * call_weights(&call->cut);
    }
    for (const sampled_call *call = prompt.calls; call < prompt.calls + prompt.count; call++) {
        const double routes = (double)(call->tokens * call->cut.experts.top_k);

        assert_in_range(call->cut.experts.top_k, 1, call->cut.experts.experts);
        operations += call->weight * 2 * routes * call_weights(&call->cut);
    }
    for (part each = 0; each <= PART_OUTPUT; each++)
        assert_close(read[each], sum.token_bytes[each], 0.02);
    assert_close(for_last_token, sum.token_operations, 1e-9);
    assert_close(operations, PROMPT_TOKENS * sum.token_operations, 1e-9);
    free_sample(&token);
    free_sample(&prompt);
}

static void a_sample_of_any_size_stands_for_all_of_a_models_work(void **state)
{
    static const char *const dtypes[] = {"Q4_K_M", "FP8", "IQ3_M"};

    (void)state;
    for (size_t i = 0; preset_at(i); i++) {
        census model = census_of(preset_at(i)->name, dtypes[i % COUNT_OF(dtypes)]);

        assert_samples_stand_for(&model, 1e6, 1);
        assert_samples_stand_for(&model, 3e8, 2);
        assert_samples_stand_for(&model, i % 4 ? 1e9 : 1e11, 16);
        free_census(&model);
    }
}

/* ---- Conclusions ---- */

static cpumoe_context_info machine;

/* Eight idle cores, on which a token's 1 GB takes 25 ms, at 80% of the read limit. */
static advice *plain_findings(void)
{
    static advice found;

    program_name = "cpumoe";
    machine = (cpumoe_context_info){.isa = "scalar", .cpu = "", .threads = 8};
    found = (advice){.model = "it's.gguf",
                     .path = "it's.gguf",
                     .architecture = "",
                     .dtype = "",
                     .machine = &machine,
                     .cores = 8,
                     .cpus = 8,
                     .memory = 20e9,
                     .setup.memory = 19e9,
                     .sum = {10e9, 9e9, {0.6e9, 0.3e9, 0.1e9}, .token_operations = 4e9},
                     .turn_count = 3};
    for (size_t i = 0; i < found.turn_count; i++)
        found.turns[i] =
            (turn){{{0.015, 0.007, 0.003, 0.004, 0.001}, {0.002, 0.002}}, 50e9, 2e12, 1};
    return &found;
}

static const char *causes_of(advice *found)
{
    static char keys[256];

    draw_conclusions(found);
    keys[0] = '\0';
    for (size_t i = 0; i < found->cause_count; i++)
        append(keys, sizeof keys, "%s%s", i ? " " : "", found->causes[i].key);
    return keys;
}

static void speeds_are_medians_and_a_gpu_leaves_the_experts(void **state)
{
    advice *found = plain_findings();

    (void)state;
    found->turns[0].seconds[GENERATION][PART_EXPERTS] = 9;
    assert_string_equal(causes_of(found), "memory_speed cores");
    assert_close(found->speed[GENERATION].median, 1 / 0.030, 1e-9);
    assert_close(found->speed_beside_gpu[GENERATION].median, 1 / 0.015, 1e-9);
    assert_close(found->speed[PROMPT].median, 250, 1e-9);
    assert_close(found->read_share.median, 0.8, 1e-9);
    assert_close(found->peak_share.median, 0.5, 1e-9);
    assert_string_equal(found->command, "cpumoe exec -- llama-server -m 'it'\\''s.gguf' -t 8");
}

static void each_limit_is_named(void **state)
{
    advice *found = plain_findings();

    (void)state;
    found->turns[0].read_limit = found->turns[1].read_limit = 100e9;
    assert_string_equal(causes_of(found), "decoding cores");

    found = plain_findings();
    found->turns[0].cpu_share = found->turns[1].cpu_share = 0.5;
    assert_string_equal(causes_of(found), "busy");

    /* The time that a quota withholds went to nobody else. */
    found = plain_findings();
    found->turns[0].cpu_share = found->turns[1].cpu_share = 0.25;
    machine.cpu_quota = 2;
    assert_string_equal(causes_of(found), "cpu_quota");

    found = plain_findings();
    found->turns[0].cpu_share = found->turns[1].cpu_share = 0.5;
    machine.threads = 16;
    assert_string_equal(causes_of(found), "threads");

    found = plain_findings();
    found->setup.memory = found->memory = 1e8;
    assert_string_equal(causes_of(found), "memory_size memory_speed cores");
    assert_non_null(strstr(found->causes[0].text, "cgroup allows 100 MB"));
    assert_close(share_on_disk(&(race_setup){.memory = 7e9}, &found->sum), 1.0 / 3, 1e-9);
}

static void only_a_gain_beyond_the_noise_is_advised(void **state)
{
    static const struct {
        trial tried;
        bool advised;
    } cases[] = {
        {{CHANGE_THREADS, .threads = 4, .gains = {{1.2, 0.05}, {0.5, 0.01}}}, false},
        {{CHANGE_THREADS, .threads = 6, .gains = {{1.3, 0.05}, {0.7, 0.01}}}, true},
        {{CHANGE_THREADS, .threads = 16, .gains = {{0.8, 0.05}, {1.1, 0.01}}}, true},
        {{CHANGE_QUANTIZATION, .gains = {{1.2, 0.2}, {1.1, 0.1}}}, false},
        {{CHANGE_QUANTIZATION, .gains = {{1.04, 0.001}, {1.04, 0}}}, false},
        {{CHANGE_QUANTIZATION, .gains = {{0.9, 0.2}, {1.5, 0.01}}}, false},
        {{CHANGE_HUGE_PAGES, .gains = {{1.07, 0.02}, {1.07, 0.02}}}, false},
        {{CHANGE_HUGE_PAGES, .gains = {{1.15, 0.02}, {1, 0.02}}}, true},
        {{CHANGE_NUMA, .gains = {{1, 0.02}, {1.2, 0.02}}}, true},
    };
    advice *found = plain_findings();

    (void)state;
    found->path = "m.gguf";
    for (; found->trial_count < COUNT_OF(cases); found->trial_count++)
        found->trials[found->trial_count] = cases[found->trial_count].tried;
    draw_conclusions(found);
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(found->trials[i].advised, cases[i].advised);
    assert_string_equal(found->command,
                        "CPUMOE_NUMA=1 GLIBC_TUNABLES=glibc.malloc.hugetlb=1 cpumoe exec -- "
                        "llama-server -m m.gguf -t 6 -tb 16 --load-mode none");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(presets_have_their_models_parameters),
        cmocka_unit_test(a_sample_of_any_size_stands_for_all_of_a_models_work),
        cmocka_unit_test(speeds_are_medians_and_a_gpu_leaves_the_experts),
        cmocka_unit_test(each_limit_is_named),
        cmocka_unit_test(only_a_gain_beyond_the_noise_is_advised),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
