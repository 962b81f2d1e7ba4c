#include "cli/check/check.h"

#include "cli/platform.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

static const char help[] =
    "Usage: cpumoe check [--quick] [--isa NAME] [--seed N] [--threads N]\n"
    "\n"
    "Compares every kernel that this CPU can run with the longhand reference. Quantized results\n"
    "must have the same bytes. It needs no files.\n"
    "\n"
    "  --quick       fewer and smaller cases\n"
    "  --isa NAME    this rung alone; \"chosen\" is the one that would be used\n"
    "  --seed N      replay a run. For one seed, the layer hash is the same on every machine\n"
    "  --threads N   default: 3\n"
    "\n"
    "Example:\n"
    "  cpumoe check --quick --isa avx2\n";

void expect(checker *self, bool passed, const char *format, ...)
{
    enum { MOST_SHOWN = 20 };
    va_list arguments;

    self->cases++;
    if (passed || self->failures++ >= MOST_SHOWN)
        return;
    printf("%s: FAILED: ", self->cpu.info->isa);
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
}

/* FNV-1a. */
void add_to_hash(checker *self, const float *values, size_t count)
{
    for (size_t i = 0; i < count * sizeof *values; i++)
        self->layer_hash = (self->layer_hash ^ ((const uint8_t *)values)[i]) * 0x100000001b3;
}

static bool check_rung(engine cpu, uint64_t seed, bool quick)
{
    checker self = {.cpu = cpu,
                    .one_thread =
                        start_engine((cpumoe_options){.isa = cpu.info->isa, .threads = 1}),
                    .random = {seed},
                    .quick = quick,
                    .layer_hash = 0xcbf29ce484222325};

    check_layers(&self);
    for (size_t i = 0; cpumoe_format_at(i); i++)
        check_products(&self, cpumoe_format_at(i));
    check_quantizer(&self);
    check_conversions(&self);
    check_special_values(&self);
    stop_engine(&self.one_thread);

    if (self.failures)
        printf("%s: FAILED %zu of %zu cases", cpu.info->isa, self.failures, self.cases);
    else
        printf("%s: ok, %zu cases", cpu.info->isa, self.cases);
    if (self.amx_products)
        printf(" (%zu on AMX)", self.amx_products);
    printf(", layer hash %016" PRIx64 "\n", self.layer_hash);
    fflush(stdout);
    return !self.failures;
}

int check_command(int count, char **words)
{
    const char *isa = NULL, *seed_word = NULL, *threads = "3", *name, *missing;
    bool quick = false;
    const option options[] = {{"--quick", NULL, &quick},
                              {"--isa", &isa, NULL},
                              {"--seed", &seed_word, NULL},
                              {"--threads", &threads, NULL},
                              {0}};
    size_t passed = 0, failed = 0, skipped = 0;

    parse_options(count, words, options, NULL, help);
    cpumoe_options settings = {.threads = parse_number("--threads", threads, 1, THREAD_LIMIT)};
    const uint64_t seed = seed_word ? parse_number("--seed", seed_word, 0, SIZE_MAX)
                                    : (uint64_t)(monotonic_seconds() * 1e6) % 1000000007;
    const bool all = !isa || strcasecmp(isa, "all") == 0;

    printf("seed %" PRIu64 "\n", seed);
    fflush(stdout); /* so that even a crash can be replayed */
    for (size_t i = 0; (name = cpumoe_isa_at(i, &missing)) && (all || i == 0); i++) {
        if (all && missing) {
            printf("%s: skipped, as this machine lacks %s\n", name, missing);
            skipped++;
            continue;
        }
        settings.isa = all ? name : strcasecmp(isa, "chosen") == 0 ? NULL : isa;

        engine cpu = start_engine(settings);
        const bool fell_back = settings.isa && strcasecmp(settings.isa, cpu.info->isa) != 0;
        if (fell_back) {
            printf("amx: skipped: %s\n", cpu.info->isa_reason);
            skipped++;
        }
        if (!(fell_back && all))
            ++*(check_rung(cpu, seed, quick) ? &passed : &failed);
        stop_engine(&cpu);
    }
    printf("rungs: %zu passed, %zu failed, %zu skipped\n", passed, failed, skipped);
    return failed != 0;
}
