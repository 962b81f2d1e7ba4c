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

#define LIKE_DEEPSEEK_V3 .scoring = CPUMOE_SIGMOID, .renormalize = true, .keyed = true

static const architecture model_types[] = {
    {.name = "deepseek_v2", .keyed = true, .route_scale = 1},
    {.name = "deepseek_v3", LIKE_DEEPSEEK_V3, .route_scale = 2.5F, .groups = 8, .top_groups = 4},
    {.name = "deepseek_v32", LIKE_DEEPSEEK_V3, .route_scale = 2.5F, .groups = 8, .top_groups = 4},
    {.name = "glm4_moe", LIKE_DEEPSEEK_V3, .route_scale = 1},
    {.name = "gpt_oss",
     .renormalize = true,
     .activation = CPUMOE_SWIGLU_OAI,
     .clamp = 7,
     .transposed = true,
     .interleaved = true},
    {.name = "granitemoe", .renormalize = true},
    {.name = "granitemoehybrid", .renormalize = true},
    {.name = "granitemoeshared", .renormalize = true},
    {.name = "kimi_k2", LIKE_DEEPSEEK_V3, .route_scale = 2.827F},
    {.name = "llama4_text", .scoring = CPUMOE_SIGMOID, .weight_inputs = true, .transposed = true},
    {.name = "mixtral", .renormalize = true},
    {.name = "nemotron_h",
     LIKE_DEEPSEEK_V3,
     .route_scale = 1,
     .activation = CPUMOE_RELU_SQUARED,
     .ungated = true},
    {.name = "olmoe", .keyed = true},
    {.name = "qwen2_moe", .keyed = true},
    {.name = "qwen3_5_moe_text", .renormalize = true},
    {.name = "qwen3_moe", .keyed = true},
    {.name = "qwen3_next", .renormalize = true, .keyed = true},
};

static cpumoe_status find_in(const architecture *table, size_t count, text name,
                             const architecture **found, cpumoe_error *error)
{
    char known[256] = "";

    for (size_t i = 0; i < count; i++) {
        *found = &table[i];
        if (cm_text_is(name, table[i].name))
            return CPUMOE_OK;
        snprintf(known + strlen(known), sizeof known - strlen(known), " %s", table[i].name);
    }
    return FAIL(error, CPUMOE_UNSUPPORTED, "unknown architecture \"%.*s\"; cpumoe knows:%s",
                TEXT_ARGUMENTS(name), known);
}

cpumoe_status cm_find_architecture(text name, const architecture **found, cpumoe_error *error)
{
    return find_in(architectures, COUNT_OF(architectures), name, found, error);
}

cpumoe_status cm_find_model_type(text name, const architecture **found, cpumoe_error *error)
{
    return find_in(model_types, COUNT_OF(model_types), name, found, error);
}

void cm_apply_architecture(const architecture *kind, cpumoe_layer *layer)
{
    layer->scoring = kind->scoring;
    layer->activation = kind->activation;
    layer->clamp = kind->clamp;
    layer->route_scale = kind->route_scale;
    layer->groups = kind->groups;
    layer->top_groups = kind->top_groups;
    layer->renormalize = kind->renormalize;
    layer->weight_inputs = kind->weight_inputs;
}
