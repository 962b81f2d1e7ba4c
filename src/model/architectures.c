#include "model/architectures.h"

#include "base/error.h"

#include <stdio.h>
#include <string.h>

/* The defaults are softmax scores and SwiGLU. */
static const architecture architectures[] = {
    {.name = "deepseek2", .keyed = true},
    {.name = "deepseek4", .scoring = CPUMOE_SQRT_SOFTPLUS, .keyed = true},
    {.name = "glm4moe", .scoring = CPUMOE_SIGMOID, .keyed = true},
    {.name = "gpt-oss", .renormalize = true, .activation = CPUMOE_SWIGLU_OAI, .clamp = 7},
    {.name = "granitehybrid", .renormalize = true},
    {.name = "granitemoe", .renormalize = true},
    {.name = "llama", .renormalize = true},
    {.name = "llama4", .scoring = CPUMOE_SIGMOID, .weight_inputs = true},
    {.name = "nemotron_h_moe",
     .scoring = CPUMOE_SIGMOID,
     .activation = CPUMOE_RELU_SQUARED,
     .keyed = true,
     .ungated = true},
    {.name = "olmoe"},
    {.name = "qwen2moe"},
    {.name = "qwen35moe", .renormalize = true},
    {.name = "qwen3moe", .renormalize = true},
    {.name = "qwen3next", .renormalize = true},
    {.name = "qwen4exp", .renormalize = true},
};

cpumoe_status cm_find_architecture(text name, const architecture **found, cpumoe_error *error)
{
    char known[256] = "";

    for (size_t i = 0; i < COUNT_OF(architectures); i++) {
        *found = &architectures[i];
        if (cm_text_is(name, architectures[i].name))
            return CPUMOE_OK;
        snprintf(known + strlen(known), sizeof known - strlen(known), " %s", architectures[i].name);
    }
    return FAIL(error, CPUMOE_UNSUPPORTED, "unknown architecture \"%.*s\"; cpumoe knows:%s",
                TEXT_ARGUMENTS(name), known);
}

void cm_apply_architecture(const architecture *kind, cpumoe_layer *layer)
{
    layer->scoring = kind->scoring;
    layer->activation = kind->activation;
    layer->clamp = kind->clamp;
    layer->renormalize = kind->renormalize;
    layer->weight_inputs = kind->weight_inputs;
}
