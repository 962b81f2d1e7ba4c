#include "cli/advise/race.h"

#include <math.h>

variant make_variant(const race_setup *setup, const census *model, weight_source source)
{
    variant self = {model,
                    total_of(model),
                    {sample_for_generation(model, (double)setup->cold.bytes, setup->threads),
                     sample_for_prompt(model, setup->prompt_operations, setup->threads)}};

    for (phase each = GENERATION; each < PHASES; each++)
        if (source == OWN_WEIGHTS)
            page_in_sample(&self.samples[each]);
        else
            fill_with_stand_ins(&self.samples[each], source == STAND_INS_IN_HUGE_PAGES);
    return self;
}

void free_variant(variant *self)
{
    for (phase each = GENERATION; each < PHASES; each++)
        free_sample(&self->samples[each]);
}

double turn_seconds(const turn *of, phase which)
{
    double seconds = 0;

    for (part each = 0; each < PARTS; each++)
        seconds += of->seconds[which][each];
    return seconds;
}

/* ---- What can't be timed here: the host's own work, and the disk ---- */

/* The cost of llama.cpp's own work between the products. The unit is the time in which these
 * threads do one f32 multiply-add at their peak. The figures were fitted to its profiles, and to
 * llama-bench at two depths of context. */
static const struct {
    double product; /* for each multiply-add of attention */
    double cached;  /* for each key or value in the context, which one token fetches row by row */
    double value;   /* for each value that a dense matrix gives */
    bool shared;    /* whether the threads share those. One token's are too few for that */
} host_costs[PHASES] = {[GENERATION] = {7, 64, 200, false}, [PROMPT] = {3, 2, 200, true}};

static void estimate_host(const race_setup *setup, const runner *who, double f32_peak, turn *found)
{
    /* How many tokens are timed together: llama-bench generates 128. On average, half of them come
     * before a given one, and add to its context. */
    static const double timed_tokens[PHASES] = {128, PROMPT_TOKENS};
    const census *model = who->what->model;
    const double product_seconds = 2 / f32_peak;

    for (phase each = GENERATION; each < PHASES; each++) {
        const double positions = (double)setup->context + timed_tokens[each] / 2;
        const double cache_bytes = each == GENERATION ? 2 * model->cached_values : 0;
        const double work = model->attention_products * host_costs[each].product +
                            model->cached_values * host_costs[each].cached;

        found->seconds[each][PART_ATTENTION] =
            positions * fmax(work * product_seconds, cache_bytes / found->read_limit);
        found->seconds[each][PART_HOST] =
            who->what->sum.token_values * host_costs[each].value * product_seconds *
            (host_costs[each].shared ? 1 : (double)who->cpu->info->threads);
    }
}

double share_on_disk(const race_setup *setup, const totals *sum)
{
    /* Every token reads the dense matrices, so the system keeps those. */
    return fmin(1, fmax(0, sum->bytes - setup->memory) /
                       (sum->expert_bytes > 0 ? sum->expert_bytes : sum->bytes));
}

static void estimate_disk(const race_setup *setup, const totals *sum, turn *found)
{
    const bool dense = sum->expert_bytes == 0;
    const double byte_seconds =
        setup->disk_rate > 0 ? share_on_disk(setup, sum) / setup->disk_rate : 0;

    found->seconds[GENERATION][PART_DISK] =
        byte_seconds * (dense ? token_bytes(sum) : sum->token_bytes[PART_EXPERTS]);
    /* A prompt's batch uses nearly every expert. */
    found->seconds[PROMPT][PART_DISK] =
        byte_seconds * (dense ? token_bytes(sum) : sum->expert_bytes) / PROMPT_TOKENS;
}

/* Reads one expert as a call does, by asking for all of it at once. Returns the seconds for a
 * byte. */
static double time_reading(const model_call *from, size_t expert)
{
    const double start = monotonic_seconds();
    cpumoe_matrix alone[MOST_CALL_MATRICES];

    for (size_t i = 0; i < from->count; i++) {
        alone[i] = from->matrices[i];
        for (plane_kind kind = CODES; kind < PLANE_KINDS; kind++) {
            const cpumoe_plane plane = plane_of(&alone[i], kind);
            const size_t bytes = span_of(plane, plane_extent(&alone[i], kind));

            if (!bytes)
                continue;
            set_plane(&alone[i], kind,
                      (cpumoe_plane){row_address(plane, expert, 0), plane.row_stride, 0, NULL});
            cm_read_ahead(row_address(plane, expert, 0), bytes);
        }
    }
    for (size_t i = 0; i < from->count; i++)
        page_in(&alone[i], 1);
    return (monotonic_seconds() - start) / call_bytes(from);
}

double measure_disk(const race_setup *setup, const census *model)
{
    enum { MOST_READS = 64, SCATTER = 65599 }; /* a prime above any count of calls */
    const totals sum = total_of(model);
    const part wanted = sum.expert_bytes > 0 ? PART_EXPERTS : PART_DENSE;
    const double end = monotonic_seconds() + 1;
    double times[MOST_READS], slowest = 0;
    size_t count = 0;

    for (size_t i = 0; i < MOST_READS * model->count && count < MOST_READS &&
                       (!count || monotonic_seconds() < end);
         i++) {
        const model_call *each = &model->calls[i * SCATTER % model->count];

        if (each->part == wanted && i / model->count < each->experts.experts)
            times[count++] = time_reading(each, each->experts.experts - 1 - i / model->count);
    }
    if (!count)
        return 0;

    /* Some came from memory, but at least the share that has no room there came from the disk. */
    const size_t from_disk = (size_t)ceil(share_on_disk(setup, &sum) * (double)count);
    sort_values(times, count);
    for (size_t i = count - from_disk; i < count; i++)
        slowest += times[i];
    return (double)from_disk / slowest;
}

/* ---- Turns ---- */

static double cpu_seconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* The share of the time for which the threads get a CPU. Measuring a peak keeps them all at work,
 * so any time that they lack went to another process. The system counts CPU time in ticks of a few
 * milliseconds, so this lasts for many of those. */
static double measure_cpu_share(const race_setup *setup, const engine *cpu)
{
    const double start = monotonic_seconds(), cpu_start = cpu_seconds();

    while (monotonic_seconds() < start + 0.04)
        measure_limit(cpu, CPUMOE_LIMIT_F32, &setup->cold);
    return (cpu_seconds() - cpu_start) / (monotonic_seconds() - start) / (double)cpu->info->threads;
}

static turn take_turn(const race_setup *setup, const runner *who)
{
    const cpumoe_format format = who->what->sum.main_format;
    sample *samples = who->what->samples;
    double generation[PARTS] = {0}, prompt[PARTS] = {0}, last_token[PARTS] = {0},
           ignored[PARTS] = {0};
    double tokens = 0;
    turn found = {.read_limit = measure_limit(who->cpu, CPUMOE_LIMIT_READ, &setup->cold)};

    /* The first token brings a small model's dense matrices back into the cache. */
    time_sample(&samples[GENERATION], who->cpu, ignored, ignored);
    for (const double end = monotonic_seconds() + setup->turn_seconds;
         tokens == 0 || monotonic_seconds() < end; tokens++)
        time_sample(&samples[GENERATION], who->cpu, generation, last_token);
    time_sample(&samples[PROMPT], who->cpu, prompt, ignored);
    for (part each = 0; each < PARTS; each++) {
        found.seconds[GENERATION][each] = generation[each] / tokens;
        found.seconds[PROMPT][each] = (prompt[each] + last_token[each] / tokens) / PROMPT_TOKENS;
    }

    found.peak = measure_limit(who->cpu, peak_for(format), &setup->cold);
    estimate_host(setup, who, measure_limit(who->cpu, CPUMOE_LIMIT_F32, &setup->cold), &found);
    estimate_disk(setup, &who->what->sum, &found);
    return found;
}

size_t race(const race_setup *setup, runner *runners, size_t count, double seconds)
{
    const double start = monotonic_seconds();
    double ignored[PARTS] = {0};
    size_t rounds = 0;

    /* Run a prompt once untimed, as that is when a workspace grows and meets page faults. */
    for (size_t i = 0; i < count; i++)
        time_sample(&runners[i].what->samples[PROMPT], runners[i].cpu, ignored, ignored);

    /* Every other round runs backwards, so that no runner always follows the same one. */
    for (; rounds < FEWEST_ROUNDS ||
           (rounds < MOST_RACE_ROUNDS &&
            (monotonic_seconds() - start) * (double)(rounds + 1) / (double)rounds < seconds);
         rounds++) {
        for (size_t i = 0; i < count; i++) {
            runner *next = &runners[rounds % 2 ? count - 1 - i : i];
            next->turns[rounds] = take_turn(setup, next);
        }
        runners[0].turns[rounds].cpu_share = measure_cpu_share(setup, runners[0].cpu);
    }
    return rounds;
}
