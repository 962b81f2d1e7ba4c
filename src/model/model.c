/* The public functions of <cpumoe/model.h>. */
#include "base/error.h"
#include "model/checkpoint.h"
#include "model/gguf.h"
#include "model/hub.h"
#include "model/names.h"
#include "model/placement.h"

#include <stdio.h>
#include <string.h>

static cpumoe_status open_gguf(cpumoe_model *model, const char *path, cpumoe_error *error)
{
    gguf_keys keys;

    TRY(cm_read_gguf_files(model, path, &keys, error));
    return cm_blame(path, cm_load_gguf_layers(model, keys, error), error);
}

static cpumoe_status open_folder(cpumoe_model *model, const char *folder, cpumoe_error *error)
{
    json config, gptq, modelopt;

    TRY(cm_read_json_file(model, folder, "config.json", &config, error));
    if (!config.start)
        return FAIL(error, CPUMOE_BAD_FILE,
                    "%s has no config.json; expected a Hugging Face folder or a GGUF file", folder);
    TRY(cm_read_json_file(model, folder, "quantize_config.json", &gptq, error));
    TRY(cm_read_json_file(model, folder, "hf_quant_config.json", &modelopt, error));
    TRY(cm_read_safetensors_files(model, folder, error));
    return cm_blame(folder,
                    cm_load_checkpoint(model, config,
                                       gptq.start ? gptq : cm_json_member(modelopt, "quantization"),
                                       error),
                    error);
}

/* Opens a folder or a GGUF file. The path of one of a checkpoint's files opens its folder. */
static cpumoe_status open_files(cpumoe_model *model, const char *path, cpumoe_error *error)
{
    const file_kind kind = cm_kind_of_file(path);
    char folder[LONGEST_PATH];
    size_t length = strlen(path);

    if (kind == FOLDER)
        return open_folder(model, path, error);
    if (kind == NO_FILE || !(cm_ends_with(path, ".safetensors") || cm_ends_with(path, ".json")))
        return open_gguf(model, path, error);
    while (length && !strchr(PATH_SEPARATORS, path[length - 1]))
        length--;
    snprintf(folder, sizeof folder, "%.*s", length > 1 ? (int)length - 1 : 1, length ? path : ".");
    return open_folder(model, folder, error);
}

/* Sets `info.path`. A name is looked up in the Hugging Face cache only if there is no such file. */
static cpumoe_status locate(cpumoe_model *model, const char *given, cpumoe_error *error)
{
    char *path;

    TRY(cm_allocate(model, LONGEST_PATH, 1, &path, error));
    model->info.path = path;
    if (cm_kind_of_file(given) == NO_FILE && cm_is_hub_name(given))
        return cm_find_in_hub_cache(given, path, error);
    snprintf(path, LONGEST_PATH, "%s", given);
    return CPUMOE_OK;
}

/* The size of cpumoe_layer in the first release. A program that was built with that header may copy
 * a descriptor, and then has only this many bytes of it. So it gets a descriptor whose `size` says
 * no more. */
static const size_t short_layer_size = offsetof(cpumoe_layer, gate_cap);

/* Whether a layer needs nothing that was added since the first release. */
static bool fits_short_layer(const cpumoe_layer *layer)
{
    return layer->activation <= CPUMOE_SWIGLU_OAI && layer->scoring <= CPUMOE_SQRT_SOFTPLUS &&
           cm_check_reserved((const char *)layer + short_layer_size,
                             sizeof *layer - short_layer_size, "", NULL) == CPUMOE_OK;
}

static cpumoe_status fill_model(cpumoe_model *model, const char *path,
                                const cpumoe_model_options *options, cpumoe_error *error)
{
    topology machine = {0};

    if (strlen(path) >= LONGEST_PATH)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "the path is longer than %d bytes",
                    LONGEST_PATH - 1);
    if (options)
        TRY(cm_read_descriptor(&model->options, sizeof model->options, options, "options", error));
    TRY(cm_check_reserved(model->options.reserved, sizeof model->options.reserved, "options",
                          error));
    TRY(cm_open_log(&model->log, model->options.log, model->options.log_user, error));
    TRY(locate(model, path, error));
    TRY(open_files(model, model->info.path, error));
    if (model->options.numa)
        cm_detect_topology(&machine);
    TRY(cm_place_experts(model, &machine, error));
    for (size_t i = 0; i < model->info.layers; i++) {
        model->layers[i].short_layer = model->layers[i].layer;
        model->layers[i].short_layer.size = short_layer_size;
    }
    return cm_list_matrices(model, error);
}

cpumoe_status cpumoe_model_open(const char *path, const cpumoe_model_options *options,
                                cpumoe_model **model, cpumoe_error *error)
{
    cpumoe_error problem;

    if (!path || !model)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "%s is NULL", path ? "model" : "path");
    *model = calloc(1, sizeof **model);
    if (!*model)
        return FAIL(error, CPUMOE_OUT_OF_MEMORY, "no memory for a model");

    const cpumoe_status status = fill_model(*model, path, options, &problem);
    if (status == CPUMOE_OK)
        return status;
    cpumoe_model_close(*model);
    *model = NULL;
    return FAIL(error, status, "%s", problem.message);
}

void cpumoe_model_close(cpumoe_model *model)
{
    if (model)
        cm_empty_store(model);
    free(model);
}

const cpumoe_model_info *cpumoe_model_describe(const cpumoe_model *model)
{
    return model ? &model->info : NULL;
}

cpumoe_status cpumoe_model_layer_sized(const cpumoe_model *model, size_t index, size_t size,
                                       const cpumoe_layer **layer, cpumoe_error *error)
{
    if (!model || !layer)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "%s is NULL", model ? "layer" : "model");
    if (size != sizeof **layer && size != short_layer_size)
        return FAIL(error, CPUMOE_UNSUPPORTED,
                    "the program's cpumoe_layer has %zu bytes, and this library's has %zu", size,
                    sizeof **layer);
    if (index >= model->info.layers)
        return FAIL(error, CPUMOE_NOT_FOUND,
                    "there is no layer %zu: the model has %zu, counted from 0", index,
                    model->info.layers);

    const layer_entry *entry = &model->layers[index];
    if (entry->status != CPUMOE_OK)
        return FAIL(error, entry->status, "%s", entry->message);
    if (size == short_layer_size && !fits_short_layer(&entry->layer))
        return FAIL(error, CPUMOE_UNSUPPORTED,
                    "layer %zu needs fields that the program's cpumoe_layer lacks; build the "
                    "program again, with this library's header",
                    index);
    *layer = size == short_layer_size ? &entry->short_layer : &entry->layer;
    return CPUMOE_OK;
}

/* Only programs that were built with the first release call this. In today's header the name is a
 * macro for cpumoe_model_layer_sized, and the brackets keep it from being expanded. */
cpumoe_status(cpumoe_model_layer)(const cpumoe_model *model, size_t index,
                                  const cpumoe_layer **layer, cpumoe_error *error)
{
    return cpumoe_model_layer_sized(model, index, short_layer_size, layer, error);
}

cpumoe_status cpumoe_model_matrix(cpumoe_model *model, const char *name,
                                  const cpumoe_matrix **matrix, cpumoe_error *error)
{
    const cpumoe_matrix *found;
    cpumoe_error problem;

    if (!model || !name || !matrix)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "%s is NULL",
                    !model  ? "model"
                    : !name ? "name"
                            : "matrix");

    const cpumoe_status status = model->reader.matrix(model->reader.source, name, &found, &problem);
    if (status != CPUMOE_OK)
        return FAIL(error, status, "%s", problem.message);
    *matrix = found;
    return CPUMOE_OK;
}

const char *cpumoe_model_matrix_name(const cpumoe_model *model, size_t index)
{
    return model && index < model->matrix_count ? model->matrix_names[index] : NULL;
}
