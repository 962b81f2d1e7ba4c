/* Creates a context. Each choose_* function settles one thing, from the options, the environment
 * and the machine, in that order of precedence. */
#include "runtime/context.h"

#include "base/error.h"
#include "base/sizes.h"
#include "base/text.h"
#include "dispatch/ladder.h"
#include "os/system.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

const char *cpumoe_version(void)
{
    return CPUMOE_VERSION;
}

static void append_word(char *list, size_t size, const char *word)
{
    size_t used = strlen(list);
    snprintf(list + used, size - used, "%s%s", used ? " " : "", word);
}

/* Says in `why` what keeps the rung from running here, if anything does. */
static bool can_run(rung which, cpu_features cpu, char why[128])
{
    int feature = cm_missing_feature(which, cpu.usable);

    if (feature != FEATURE_COUNT)
        snprintf(why, 128, "needs %s, %s", cm_feature_name(feature),
                 cpu.unsaved >> feature & 1 ? "whose registers the operating system doesn't save"
                                            : "which this CPU lacks");
    else if (!cm_is_built(which))
        snprintf(why, 128, "is not in this build, which was made with CPUMOE_NATIVE");
    return feature == FEATURE_COUNT && cm_is_built(which);
}

static cpumoe_status force_rung(cpumoe_context *context, const char *name, const char *source,
                                cpu_features cpu, rung *chosen, cpumoe_error *error)
{
    char text[128] = "";

    *chosen = cm_find_rung(name);
    if (*chosen == RUNG_COUNT) {
        for (rung which = RUNG_scalar; which < RUNG_COUNT; which++)
            append_word(text, sizeof text, cm_rung_name(which));
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "%s is \"%s\"; expected one of: %s", source, name,
                    text);
    }
    if (!can_run(*chosen, cpu, text))
        return FAIL(error, CPUMOE_UNSUPPORTED, "%s: %s %s", source, cm_rung_name(*chosen), text);
    snprintf(context->rung_reason, sizeof context->rung_reason, "asked for by %s", source);
    return CPUMOE_OK;
}

static rung try_amx(cpumoe_context *context, cpu_features cpu)
{
    const rung amx = cm_find_rung("amx"), fallback = cm_nearest_built(cm_best_rung(cpu.usable));
    char why[128] = "is for x86 alone";

    if (amx != RUNG_COUNT && can_run(amx, cpu, why)) {
        int problem = cm_request_amx();
        if (!problem) {
            snprintf(context->rung_reason, sizeof context->rung_reason,
                     "AMX was asked for and permitted; fp16 weights %s",
                     cpu.usable & HAS(AMX_FP16) ? "use it too"
                                                : "stay on AVX-512, for lack of amx-fp16");
            return amx;
        }
        snprintf(why, sizeof why, "needs the kernel's permission, which was refused: %s",
                 strerror(problem));
    }
    snprintf(context->rung_reason, sizeof context->rung_reason, "AMX was asked for, but %s", why);
    cm_log(&context->log, CPUMOE_LOG_WARNING, "%s; using %s", context->rung_reason,
           cm_rung_name(fallback));
    return fallback;
}

static rung best_rung(cpumoe_context *context, cpu_features cpu)
{
    const rung best = cm_nearest_built(cm_best_rung(cpu.usable));
    char why[128] = "is off until CPUMOE_AMX=1 asks for it";

    if (best + 1 == RUNG_COUNT) {
        snprintf(context->rung_reason, sizeof context->rung_reason, "the highest rung");
    } else {
        can_run(best + 1, cpu, why);
        snprintf(context->rung_reason, sizeof context->rung_reason,
                 "the highest rung available; %s %s", cm_rung_name(best + 1), why);
    }
    return best;
}

static cpumoe_status read_switch(const char *variable, bool *is_on, cpumoe_error *error)
{
    const char *value = environment(variable);

    if (value && strcmp(value, "0") != 0 && strcmp(value, "1") != 0)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "%s is \"%s\"; expected 0 or 1", variable, value);
    *is_on = value && *value == '1';
    return CPUMOE_OK;
}

static cpumoe_status choose_kernels(cpumoe_context *context, cpumoe_error *error)
{
    const cpu_features cpu = cm_detect_features();
    const char *option = context->options.isa;
    const char *name = option ? option : environment("CPUMOE_ISA");
    rung chosen;
    bool amx;

    TRY(read_switch("CPUMOE_AMX", &amx, error));
    if (name && strcasecmp(name, "amx") != 0)
        TRY(force_rung(context, name, option ? "the isa option" : "CPUMOE_ISA", cpu, &chosen,
                       error));
    else if (name || context->options.amx || amx)
        chosen = try_amx(context, cpu);
    else
        chosen = best_rung(context, cpu);

    cm_fill_table(&context->kernels, RUNG_scalar, cpu.usable);
    const quantizers scalar = context->kernels.quantize;
    cm_fill_table(&context->kernels, chosen, cpu.usable);
    if (context->options.scalar_quantizers)
        context->kernels.quantize = scalar;

    for (int feature = 0; feature < FEATURE_COUNT; feature++)
        if (cpu.usable >> feature & 1)
            append_word(context->features, sizeof context->features, cm_feature_name(feature));
    context->options.isa = NULL;
    context->info.isa = cm_rung_name(chosen);
    return CPUMOE_OK;
}

/* Chooses how kernels walk through a matrix's rows: see kernel/walk.h. Most CPUs read several
 * streams faster than one. Zen 5 keeps so many cache misses in flight that one stream, which we
 * prefetch, is faster. We know it as the first of AMD's CPUs with AVX-VNNI. */
static cpumoe_status choose_walk(cpumoe_context *context, cpumoe_error *error)
{
    const char *walk = environment("CPUMOE_WALK");

    if (walk && strcmp(walk, "streams") != 0 && strcmp(walk, "adjacent") != 0)
        return FAIL(error, CPUMOE_BAD_ARGUMENT,
                    "CPUMOE_WALK is \"%s\"; expected streams or adjacent", walk);
    context->prefers_adjacent_rows =
        walk ? *walk == 'a'
             : strstr(context->cpu, "AMD") && cm_detect_features().usable & HAS(AVX_VNNI);
    return CPUMOE_OK;
}

static cpumoe_status choose_threads(cpumoe_context *context, cpumoe_error *error)
{
    const char *variable = environment("CPUMOE_THREADS");
    const char *source = context->options.threads ? "the threads option"
                         : variable               ? "CPUMOE_THREADS"
                                                  : NULL;
    size_t threads = context->options.threads;
    char found[192];
    size_t usual =
        size_min(cm_default_threads(&context->machine, found, sizeof found), MOST_THREADS);

    if (threads > MOST_THREADS)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "threads is %zu; expected at most %d", threads,
                    MOST_THREADS);
    if (!threads && variable) {
        char *end;
        threads = strtoul(variable, &end, 10);
        if (*end || threads < 1 || threads > MOST_THREADS)
            return FAIL(error, CPUMOE_BAD_ARGUMENT,
                        "CPUMOE_THREADS is \"%s\"; expected a number from 1 to %d", variable,
                        MOST_THREADS);
    }
    if (source)
        snprintf(context->threads_reason, sizeof context->threads_reason,
                 "asked for by %s; found %s", source, found);
    else
        snprintf(context->threads_reason, sizeof context->threads_reason, "found %s", found);
    context->options.threads = threads ? threads : usual;
    return CPUMOE_OK;
}

static cpumoe_status choose_nodes(cpumoe_context *context, cpumoe_error *error)
{
    const topology *machine = &context->machine;
    const size_t threads = context->options.threads;
    const bool divides =
        machine->node_count > 1 && threads >= machine->node_count && threads <= machine->cpus;
    bool places;

    context->nodes = divides ? machine->node_count : 1;
    TRY(read_switch("CPUMOE_NUMA", &places, error));
    if (places && divides)
        TRY(cm_start_placing(context, error));
    if (places)
        cm_log(&context->log, CPUMOE_LOG_INFO, "CPUMOE_NUMA: the threads work on %zu node%s",
               context->nodes,
               divides ? "s, and each matrix moves to them at its first use"
                       : ", so nothing moves");
    return CPUMOE_OK;
}

static cpumoe_status choose_executor(cpumoe_context *context, cpumoe_error *error)
{
    /* More threads than CPUs could only get in each other's way. */
    const size_t threads = size_min(context->options.threads, size_max(context->machine.cpus, 1));

    if (context->options.parallel_for)
        return CPUMOE_OK;
    TRY(cm_pool_create(threads, context->nodes, &context->machine, &context->pool, error));
    context->options.parallel_for = cm_pool_run;
    context->options.parallel_for_user = context->pool;
    return CPUMOE_OK;
}

static cpumoe_status set_up(cpumoe_context *context, const cpumoe_options *options,
                            cpumoe_error *error)
{
    if (options)
        TRY(cm_read_descriptor(&context->options, sizeof context->options, options, "options",
                               error));
    TRY(cm_check_reserved(context->options.reserved, sizeof context->options.reserved, "options",
                          error));
    if (!context->options.linear_limit)
        context->options.linear_limit = (size_t)1 << 20;
    TRY(cm_open_log(&context->log, context->options.log, context->options.log_user, error));
    cm_detect_cpu_name(context->cpu);
    make_printable(context->cpu);
    TRY(choose_kernels(context, error));
    TRY(choose_walk(context, error));
    TRY(choose_threads(context, error));
    TRY(choose_nodes(context, error));
    TRY(choose_executor(context, error));

    context->info = (cpumoe_context_info){.isa = context->info.isa,
                                          .isa_reason = context->rung_reason,
                                          .cpu = context->cpu,
                                          .features = context->features,
                                          .threads = context->options.threads,
                                          .threads_reason = context->threads_reason,
                                          .cache_bytes = context->machine.cache_bytes,
                                          .cpu_quota = context->machine.quota};
    cm_log(&context->log, CPUMOE_LOG_INFO, "rung %s: %s", context->info.isa, context->rung_reason);
    cm_log(&context->log, CPUMOE_LOG_INFO, "threads %zu: %s", context->info.threads,
           context->threads_reason);
    return CPUMOE_OK;
}

cpumoe_status cm_create_context(const cpumoe_options *options, const topology *machine,
                                cpumoe_context **context, cpumoe_error *error)
{
    if (!context)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "context is NULL");
    *context = calloc(1, sizeof **context);
    if (!*context)
        return FAIL(error, CPUMOE_OUT_OF_MEMORY, "no memory for a context");

    (*context)->machine = *machine;
    cpumoe_status status = set_up(*context, options, error);
    if (status != CPUMOE_OK) {
        cpumoe_context_destroy(*context);
        *context = NULL;
    }
    return status;
}

cpumoe_status cpumoe_context_create(const cpumoe_options *options, cpumoe_context **context,
                                    cpumoe_error *error)
{
    topology machine;

    cm_detect_topology(&machine);
    return cm_create_context(options, &machine, context, error);
}

void cpumoe_context_destroy(cpumoe_context *context)
{
    if (!context)
        return;
    cm_pool_destroy(context->pool);
    free(context->placed);
    free(context);
}

const cpumoe_context_info *cpumoe_context_describe(const cpumoe_context *context)
{
    return context ? &context->info : NULL;
}
