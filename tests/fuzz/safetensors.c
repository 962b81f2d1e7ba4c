/* The input is a config.json, a NUL, and a safetensors file. */
#include "base/error.h"
#include "model/checkpoint.h"
#include "tests/fuzz/models.h"

static cpumoe_status load(cpumoe_model *model, text config, mapping file, cpumoe_error *error)
{
    json root;

    TRY(cm_parse_safetensors(model, file, error));
    TRY(cm_parse_json(config, &root, error));
    return cm_load_checkpoint(model, root, (json){0}, error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const size_t length = strnlen((const char *)data, size), skipped = size_min(length + 1, size);
    cpumoe_model model = {.options.first_expert = size % 4 == 3};
    cpumoe_error error;

    use_model(&model,
              load(&model, (text){(const char *)data, length},
                   (mapping){data + skipped, size - skipped}, &error),
              &error);
    return 0;
}
