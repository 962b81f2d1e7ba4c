/* The public functions of <cpumoe/model.h>. */
#include "base/error.h"
#include "model/gguf.h"
#include "model/placement.h"

#include <string.h>

static cpumoe_status open_gguf(cpumoe_model *model, const char *path, cpumoe_error *error)
{
    gguf_keys keys;

    TRY(cm_read_gguf_files(model, path, &keys, error));
    const cpumoe_status status = cm_load_gguf_layers(model, keys, error);
    return status == CPUMOE_OK ? status : FAIL(error, status, "%s: %s", path, error->message);
}

static cpumoe_status fill_model(cpumoe_model *model, const char *path,
                                const cpumoe_model_options *options, cpumoe_error *error)
{
    topology machine = {0};

    if (strlen(path) >= LONGEST_PATH)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "the path is longer than %d bytes", LONGEST_PATH);
    if (options)
        TRY(cm_read_descriptor(&model->options, sizeof model->options, options, "options", error));
    TRY(cm_open_log(&model->log, model->options.log, model->options.log_user, error));
    TRY(open_gguf(model, path, error));
    if (model->options.numa)
        cm_detect_topology(&machine);
    return cm_place_experts(model, &machine, error);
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

cpumoe_status cpumoe_model_layer(const cpumoe_model *model, size_t index,
                                 const cpumoe_layer **layer, cpumoe_error *error)
{
    if (!model || !layer)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "%s is NULL", model ? "layer" : "model");
    if (index >= model->info.layers)
        return FAIL(error, CPUMOE_NOT_FOUND,
                    "there is no layer %zu: the model has %zu, counted from 0", index,
                    model->info.layers);

    const layer_slot *slot = &model->layers[index];
    if (slot->status != CPUMOE_OK)
        return FAIL(error, slot->status, "%s", slot->message);
    *layer = &slot->layer;
    return CPUMOE_OK;
}
