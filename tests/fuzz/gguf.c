#include "model/gguf.h"
#include "tests/fuzz/models.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    cpumoe_model model = {0};
    cpumoe_error error;
    gguf_keys keys;
    cpumoe_status status = cm_parse_gguf(&model, (mapping){data, size}, &keys, &error);

    if (status == CPUMOE_OK)
        status = cm_load_gguf_layers(&model, keys, &error);
    use_model(&model, status, &error);
    return 0;
}
