/* `cpumoe run`: computes one layer of a model, from one .npy file to another. */
#include "cli/files.h"
#include "cli/npy.h"
#include "cli/tool.h"

#include <stdlib.h>

static const char help[] =
    "Usage: cpumoe run MODEL --layer N --input x.npy --output y.npy [OPTIONS]\n"
    "\n"
    "Computes one MoE layer. MODEL is a GGUF file, any part of a split one, a Hugging Face\n"
    "folder, or the name of a model in its cache. A FILE may be a pipe, or - for standard input\n"
    "or output.\n"
    "\n"
    "  --layer N        counted from 0\n"
    "  --input FILE     [..., tokens, hidden] or a single row: float16, float32 or float64\n"
    "  --output FILE    gets float32 in the same shape\n"
    "  --ids FILE       experts in place of the router's: [..., tokens, slots]. -1 skips a slot\n"
    "  --weights FILE   their weights, in the same shape, used as they are. Needed with --ids\n"
    "  --isa NAME       force a rung (an instruction set); `cpumoe info` lists them\n"
    "  --threads N      default: the physical cores that this process may use\n"
    "\n"
    "Example:\n"
    "  cpumoe run model.gguf --layer 3 --input x.npy --output y.npy\n";

static void read_routes(const char *ids_path, const char *weights_path, cpumoe_batch *batch)
{
    const npy_array ids = read_npy_ids(ids_path), weights = read_npy_floats(weights_path);

    if (ids.shape.rows != batch->tokens || !ids.shape.columns)
        fail("%s: its shape is %zu x %zu; expected a row of ids for each of the %zu tokens",
             ids_path, ids.shape.rows, ids.shape.columns, batch->tokens);
    if (weights.shape.rows != ids.shape.rows || weights.shape.columns != ids.shape.columns)
        fail("%s: its shape is %zu x %zu; expected %zu x %zu, like the ids", weights_path,
             weights.shape.rows, weights.shape.columns, ids.shape.rows, ids.shape.columns);
    batch->slots = ids.shape.columns;
    batch->ids = ids.values;
    batch->weights = weights.values;
}

int run_command(int count, char **words)
{
    const char *path = NULL, *index = NULL, *input = NULL, *output = NULL, *ids = NULL,
               *weights = NULL, *threads = NULL;
    cpumoe_options settings = {0};
    const option options[] = {{"--layer", &index, NULL},     {"--input", &input, NULL},
                              {"--output", &output, NULL},   {"--ids", &ids, NULL},
                              {"--weights", &weights, NULL}, {"--isa", &settings.isa, NULL},
                              {"--threads", &threads, NULL}, {0}};

    parse_options(count, words, options, &path, help);
    if (!path || !index || !input || !output)
        fail_usage("run needs %s; see `cpumoe run --help`", !path    ? "a MODEL"
                                                            : !index ? "--layer"
                                                            : !input ? "--input"
                                                                     : "--output");
    if (!ids != !weights)
        fail_usage("--ids and --weights go together, and %s is missing",
                   ids ? "--weights" : "--ids");
    if (threads)
        settings.threads = parse_number("--threads", threads, 1, THREAD_LIMIT);

    const size_t number = parse_number("--layer", index, 0, UINT32_MAX);
    engine cpu = start_engine(settings);
    cpumoe_model *model = open_model(path, (cpumoe_model_options){0});
    const cpumoe_layer *layer;
    require(cpumoe_model_layer(model, number, &layer, &last_error));
    if (!layer->router && !ids)
        fail("layer %zu has no router of its own, or routes by a table of tokens: give --ids and "
             "--weights",
             number);

    check_output(output, (const char *[]){input, ids, weights, NULL});

    npy_array x = read_npy_floats(input);
    if (x.shape.columns != hidden_size(layer))
        fail("%s: rows of %zu; expected %zu, the model's hidden size", input, x.shape.columns,
             hidden_size(layer));

    cpumoe_batch batch = {
        .size = sizeof batch, .tokens = x.shape.rows, .input = x.values, .output = x.values};
    if (ids)
        read_routes(ids, weights, &batch);
    require(cpumoe_forward(cpu.workspace, layer, &batch, &last_error));
    stop_engine(&cpu);
    write_npy(output, x.values, &x.shape);

    free(x.values);
    free((void *)batch.ids);
    free((void *)batch.weights);
    cpumoe_model_close(model);
    return 0;
}
