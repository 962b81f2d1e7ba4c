/* The shapes and routers of real models, from their published configurations. */
#include "cli/bench/workload.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#define SOFTMAX(count, k) .experts = (count), .top_k = (k), .renormalize = true
#define SIGMOID(count, k) SOFTMAX(count, k), .scoring = CPUMOE_SIGMOID
#define GPT_OSS(count) \
    {SOFTMAX(count, 4), .activation = CPUMOE_SWIGLU_OAI, .clamp = 7}, .biases = true

static const preset presets[] = {
    {"mixtral-8x7b", 4096, 14336, 0, .layer = {SOFTMAX(8, 2)}},
    {"qwen3-30b-a3b", 2048, 768, 0, .layer = {SOFTMAX(128, 8)}},
    {"qwen3-235b-a22b", 4096, 1536, 0, .layer = {SOFTMAX(128, 8)}},
    {"qwen3-next-80b", 2048, 512, 512, {SOFTMAX(512, 10)}, .shared_router = true},
    {"qwen3.8-flash-next", 2560, 640, 640, {SOFTMAX(512, 10)}, .shared_router = true},
    {"gpt-oss-20b", 2880, 2880, 0, GPT_OSS(32)},
    {"gpt-oss-120b", 2880, 2880, 0, GPT_OSS(128)},
    {"deepseek-v3",
     7168,
     2048,
     2048,
     {SIGMOID(256, 8), .groups = 8, .top_groups = 4, .route_scale = 2.5F},
     .selection_bias = true},
    {"deepseek-v4-flash",
     4096,
     2048,
     2048,
     {SOFTMAX(256, 6), .scoring = CPUMOE_SQRT_SOFTPLUS, .route_scale = 1.5F, .clamp = 10,
      .shared_clamp = 10},
     .selection_bias = true},
    {"glm-4.5-air", 4096, 1408, 1408, {SIGMOID(128, 8)}, .selection_bias = true},
    {"kimi-k2", 7168, 2048, 2048, {SIGMOID(384, 8), .route_scale = 2.827F}, .selection_bias = true},
    {"llama-4-scout", 5120, 8192, 8192,
     .layer = {.experts = 16, .top_k = 1, .scoring = CPUMOE_SIGMOID, .weight_inputs = true}},
    {"granite-4.0-h-tiny", 1536, 512, 1024, .layer = {SOFTMAX(64, 6)}},
    {"granite-3.1-1b-a400m", 1024, 512, 0, .layer = {SOFTMAX(32, 8)}},
    {"olmoe-1b-7b", 2048, 1024, 0, .layer = {.experts = 64, .top_k = 8}},
    {"nemotron-3-nano",
     2688,
     1856,
     3712,
     {SIGMOID(128, 6), .route_scale = 2.5F, .activation = CPUMOE_RELU_SQUARED},
     .ungated = true,
     .selection_bias = true},
};

const preset *preset_at(size_t index)
{
    return index < COUNT_OF(presets) ? &presets[index] : NULL;
}

const preset *find_preset(const char *name)
{
    char known[512] = "";

    for (size_t i = 0; preset_at(i); i++) {
        if (strcasecmp(preset_at(i)->name, name) == 0)
            return preset_at(i);
        append(known, sizeof known, " %s", preset_at(i)->name);
    }
    fail_usage("unknown preset \"%s\"; expected one of:%s", name, known);
}

cpumoe_format find_format(const char *name)
{
    char known[512] = "";

    for (size_t i = 0; cpumoe_format_at(i); i++) {
        if (strcasecmp(cpumoe_format_at(i)->name, name) == 0)
            return cpumoe_format_at(i)->format;
        append(known, sizeof known, " %s", cpumoe_format_at(i)->name);
    }
    fail_usage("unknown dtype \"%s\"; expected one of:%s", name, known);
}
