/* `cpumoe info`: describes this machine and a model's layers, as text or as JSON. */
#include "cli/json.h"
#include "cli/tool.h"
#include "reference/reference.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char help[] =
    "Usage: cpumoe info [MODEL] [--isa NAME] [--json]\n"
    "\n"
    "Shows which rungs and formats are compiled in, what this CPU has, what was chosen and why.\n"
    "With a MODEL, also each MoE layer's shape, formats and router.\n"
    "\n"
    "Example:\n"
    "  cpumoe info model.gguf --json\n";

static const char *const scorings[] = {"softmax", "sigmoid", "sqrt_softplus", "sparsemixer"};
static const char *const activations[] = {"silu",         "gelu",       "gelu_tanh", "relu",
                                          "relu_squared", "swiglu_oai", "situ"};

static const char *const norms[] = {"router",       "routed_input",  "expert", "routed_output",
                                    "shared_input", "shared_output", "output"};

static bool has_norm(const cpumoe_layer *layer, size_t index)
{
    const cpumoe_norm all[] = {layer->router_norm,       layer->routed_input_norm,
                               layer->expert_norm,       layer->routed_output_norm,
                               layer->shared_input_norm, layer->shared_output_norm,
                               layer->output_norm};
    return all[index].epsilon != 0;
}

static const char *format_of(const cpumoe_matrix *matrix)
{
    return matrix ? format_name(matrix->format) : NULL;
}

static const char *gate_format_of(const cpumoe_layer *layer)
{
    return layer->interleaved ? format_name(layer->up->format) : format_of(layer->gate);
}

/* ---- JSON ---- */

static void experts_as_json(const char *gate, const cpumoe_matrix *up, const cpumoe_matrix *down,
                            float clamp)
{
    json_number("width", (double)down->columns);
    json_open("formats", '{');
    json_string("gate", gate);
    json_string("up", format_name(up->format));
    json_string("down", format_name(down->format));
    json_close('}');
    json_number("clamp", clamp);
    json_bool("biases", up->bias || down->bias);
    json_bool("scales", up->scale || down->scale);
}

static void layer_as_json(const cpumoe_layer *layer)
{
    json_number("hidden", (double)hidden_size(layer));
    json_number("latent", layer->to_latent ? (double)layer->up->columns : NAN);
    json_number("identity_experts", (double)layer->identity_experts);
    json_number("experts", (double)layer->experts);
    json_number("top_k", (double)layer->top_k);
    json_string("activation", activations[layer->activation]);
    experts_as_json(gate_format_of(layer), layer->up, layer->down, layer->clamp);
    json_open("norms", '[');
    for (size_t i = 0; i < COUNT_OF(norms); i++)
        if (has_norm(layer, i))
            json_string(NULL, norms[i]);
    json_close(']');
    if (layer->shared_up) {
        json_open("shared", '{');
        experts_as_json(format_of(layer->shared_gate), layer->shared_up, layer->shared_down,
                        layer->shared_clamp);
        json_bool("sigmoid_gate", layer->shared_router != NULL);
        json_close('}');
    } else {
        json_string("shared", NULL);
    }
    if (!layer->router) {
        json_string("router", NULL);
        return;
    }
    json_open("router", '{');
    json_string("format", format_of(layer->router));
    json_string("scoring", scorings[layer->scoring]);
    json_bool("renormalize", layer->renormalize);
    json_number("scale", layer->route_scale != 0 ? layer->route_scale : 1);
    json_bool("selection_bias", layer->selection_bias != NULL);
    json_number("groups", layer->groups > 1 ? (double)layer->groups : 1);
    json_number("top_groups", layer->groups > 1 ? (double)layer->top_groups : 1);
    json_bool("weight_inputs", layer->weight_inputs);
    json_close('}');
}

static void model_as_json(const char *path, const cpumoe_model *model)
{
    const cpumoe_model_info *info = cpumoe_model_describe(model);

    json_open("model", '{');
    json_string("path", path);
    json_string("architecture", info->architecture);
    json_number("files", (double)info->files);
    json_number("bytes", (double)info->file_bytes);
    json_open("layers", '[');
    for (size_t i = 0; i < info->layers; i++) {
        const cpumoe_layer *layer;
        const cpumoe_status status = cpumoe_model_layer(model, i, &layer, &last_error);

        if (status == CPUMOE_NOT_FOUND)
            continue;
        json_open(NULL, '{');
        json_number("index", (double)i);
        if (status == CPUMOE_OK)
            layer_as_json(layer);
        else
            json_string("error", last_error.message);
        json_close('}');
    }
    json_close(']');
    json_close('}');
}

static void rungs_as_json(const char *key, bool only_available)
{
    const char *name, *missing;

    json_open(key, '[');
    for (size_t i = 0; (name = cpumoe_isa_at(i, &missing)); i++)
        if (!missing || !only_available)
            json_string(NULL, name);
    json_close(']');
}

static void machine_as_json(const cpumoe_context_info *info)
{
    json_number("schema", 1);
    json_string("version", cpumoe_version());
    json_open("cpu", '{');
    json_string("name", info->cpu);
    json_string("features", info->features);
    json_number("cache_bytes", (double)info->cache_bytes);
    json_close('}');
    json_open("isa", '{');
    json_string("chosen", info->isa);
    json_string("reason", info->isa_reason);
    rungs_as_json("available", true);
    rungs_as_json("compiled", false);
    json_close('}');
    json_open("threads", '{');
    json_number("chosen", (double)info->threads);
    json_string("reason", info->threads_reason);
    json_close('}');
    json_open("formats", '[');
    for (size_t i = 0; cpumoe_format_at(i); i++)
        json_string(NULL, cpumoe_format_at(i)->name);
    json_close(']');
}

/* ---- Text ---- */

/* A layer in words. Layers whose descriptions are equal are printed together. */
typedef char description[1024];
#define SAY(...) append(text, sizeof(description), __VA_ARGS__)

static void describe_experts(description text, const char *gate, const cpumoe_matrix *up,
                             const cpumoe_matrix *down, float clamp)
{
    SAY("width %zu; %s%s, up %s, down %s%s%s", down->columns, gate ? "gate " : "no gate",
        gate ? gate : "", format_name(up->format), format_name(down->format),
        up->bias || down->bias ? "; biases" : "", up->scale || down->scale ? "; scales" : "");
    if (clamp > 0)
        SAY("; clamp %g", clamp);
}

static void describe_layer(description text, const cpumoe_layer *layer)
{
    SAY("hidden %zu, ", hidden_size(layer));
    if (layer->to_latent)
        SAY("latent %zu, ", layer->up->columns);
    SAY("%zu of %zu experts, ", layer->top_k, layer->experts);
    if (layer->identity_experts)
        SAY("%zu of them identities, ", layer->identity_experts);
    SAY("%s; ", activations[layer->activation]);
    describe_experts(text, gate_format_of(layer), layer->up, layer->down, layer->clamp);
    for (size_t i = 0; i < COUNT_OF(norms); i++)
        if (has_norm(layer, i))
            SAY("; %s norm", norms[i]);
    if (layer->shared_up) {
        SAY("\n    shared expert%s: ", layer->shared_router ? ", times a sigmoid gate" : "");
        describe_experts(text, format_of(layer->shared_gate), layer->shared_up, layer->shared_down,
                         layer->shared_clamp);
    }
    if (!layer->router) {
        SAY("\n    router: none; needs ids and weights from the caller");
        return;
    }
    SAY("\n    router: %s, %s%s%s%s", format_of(layer->router), scorings[layer->scoring],
        layer->selection_bias ? ", selection bias" : "", layer->renormalize ? ", renormalised" : "",
        layer->weight_inputs ? ", weights the input" : "");
    if (layer->groups > 1)
        SAY(", %zu of %zu groups", layer->top_groups, layer->groups);
    if (layer->route_scale != 0)
        SAY(", times %g", layer->route_scale);
}

/* Prints "layers 0-5, 8: ..." for the first layer and all that are like it, and blanks theirs. */
static void print_alike(description *texts, size_t first, size_t count)
{
    static char numbers[8192];
    description text;

    memcpy(text, texts[first], sizeof text);
    numbers[0] = '\0';
    for (size_t start = first, end; start < count; start = end + 1) {
        for (end = start; end < count && strcmp(texts[end], text) == 0; end++)
            texts[end][0] = '\0';
        if (end > start)
            append(numbers, sizeof numbers, "%s%zu", start > first ? ", " : "", start);
        if (end > start + 1)
            append(numbers, sizeof numbers, "-%zu", end - 1);
    }
    printf("  layer%s %s: %s\n", strpbrk(numbers, ",-") ? "s" : "", numbers, text);
}

static void print_model(const cpumoe_model *model)
{
    const cpumoe_model_info *info = cpumoe_model_describe(model);
    description *texts = reference_allocate(info->layers, sizeof *texts);

    printf("model:    %s, %zu layers, %.1f MB in %zu file%s\n", info->architecture, info->layers,
           (double)info->file_bytes / 1e6, info->files, info->files == 1 ? "" : "s");
    for (size_t i = 0; i < info->layers; i++) {
        const cpumoe_layer *layer;
        const cpumoe_status status = cpumoe_model_layer(model, i, &layer, &last_error);

        if (status == CPUMOE_OK)
            describe_layer(texts[i], layer);
        else
            append(texts[i], sizeof texts[i], "%s",
                   status == CPUMOE_NOT_FOUND ? "dense, with no experts" : last_error.message);
    }
    for (size_t i = 0; i < info->layers; i++)
        if (texts[i][0])
            print_alike(texts, i, info->layers);
    free(texts);
}

static void print_machine(const cpumoe_context_info *info)
{
    const char *name, *missing;

    printf("cpumoe %s\ncpu:      %s\nfeatures: %s\nrungs:\n", cpumoe_version(), info->cpu,
           info->features);
    for (size_t i = 0; (name = cpumoe_isa_at(i, &missing)); i++)
        printf("  %-11s %s%s\n", name,
               missing                        ? "needs "
               : strcmp(name, info->isa) == 0 ? "chosen"
                                              : "available",
               missing ? missing : "");
    printf("chosen:   %s (%s)\nthreads:  %zu (%s)\nformats: ", info->isa, info->isa_reason,
           info->threads, info->threads_reason);
    for (size_t i = 0; cpumoe_format_at(i); i++)
        printf("%s %s", i && i % 12 == 0 ? "\n         " : "", cpumoe_format_at(i)->name);
    putchar('\n');
}

/* Fails with the error of the first layer that is damaged or unsupported. This comes last, so that
 * all the layers have been shown. */
static void require_sound_layers(const cpumoe_model *model)
{
    const cpumoe_layer *layer;

    for (size_t i = 0; i < cpumoe_model_describe(model)->layers; i++) {
        const cpumoe_status status = cpumoe_model_layer(model, i, &layer, &last_error);
        require(status == CPUMOE_NOT_FOUND ? CPUMOE_OK : status);
    }
}

int info_command(int count, char **words)
{
    const char *path = NULL;
    bool json = false;
    cpumoe_options settings = {0};
    const option options[] = {{"--json", NULL, &json}, {"--isa", &settings.isa, NULL}, {0}};

    parse_options(count, words, options, &path, help);
    cpumoe_model *model = path ? open_model(path, (cpumoe_model_options){0}) : NULL;
    engine cpu = start_engine(settings);

    if (json) {
        json_open(NULL, '{');
        machine_as_json(cpu.info);
        if (model)
            model_as_json(path, model);
        json_close('}');
    } else {
        print_machine(cpu.info);
        if (model)
            print_model(model);
    }
    if (model)
        require_sound_layers(model);
    cpumoe_model_close(model);
    stop_engine(&cpu);
    return 0;
}
