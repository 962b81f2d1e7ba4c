/* From the models' published configurations. Matrices too small to count are left out. */
#include "cli/bench/presets.h"

#include "cli/tool.h"

#include <strings.h>

/* clang-format off */
#define SOFTMAX(count, k) .experts = (count), .top_k = (k), .renormalize = true
#define SIGMOID(count, k) SOFTMAX(count, k), .scoring = CPUMOE_SIGMOID

#define LAYERS(all, with_experts, words) \
    .layers = (all), .moe_layers = (with_experts), .vocabulary = (words)

/* Each gives the matrices of `n` layers. `keys` is the width of the keys, and of the values. */
#define ATTENTION(n, hidden, queries, keys) \
    {n, "attn_q", queries, hidden}, {n, "attn_k", keys, hidden}, {n, "attn_v", keys, hidden}, \
    {n, "attn_output", hidden, queries}
#define GATED_ATTENTION(n, hidden, queries, keys) \
    ATTENTION(n, hidden, queries, keys), {n, "attn_gate", queries, hidden}
#define LATENT_ATTENTION(n, hidden, heads) \
    {n, "attn_q_a", 1536, hidden}, {n, "attn_kv_a_mqa", 576, hidden}, \
    {n, "attn_q_b", (heads) * 192, 1536}, {n, "attn_kv_b", (heads) * 256, 512}, \
    {n, "attn_output", hidden, (heads) * 128}
#define RECURRENCE(n, hidden, inputs, outputs) \
    {n, "ssm_in", inputs, hidden}, {n, "ssm_out", hidden, outputs}
#define FEED_FORWARD(n, hidden, width) \
    {n, "ffn_gate", width, hidden}, {n, "ffn_up", width, hidden}, {n, "ffn_down", hidden, width}

#define GPT_OSS(count, n) \
    2880, 2880, 0, {SOFTMAX(count, 4), .activation = CPUMOE_SWIGLU_OAI, .clamp = 7}, \
    .biases = true, .ships_in = "MXFP4", LAYERS(n, n, 201088), \
    .dense = {ATTENTION(n, 2880, 4096, 512)}

static const preset presets[] = {
    {"mixtral-8x7b", 4096, 14336, 0, {SOFTMAX(8, 2)},
     LAYERS(32, 32, 32000), .dense = {ATTENTION(32, 4096, 4096, 1024)}},
    {"qwen3-30b-a3b", 2048, 768, 0, {SOFTMAX(128, 8)},
     LAYERS(48, 48, 151936), .dense = {ATTENTION(48, 2048, 4096, 512)}},
    {"qwen3-235b-a22b", 4096, 1536, 0, {SOFTMAX(128, 8)},
     LAYERS(94, 94, 151936), .dense = {ATTENTION(94, 4096, 8192, 512)}},
    {"qwen3-next-80b", 2048, 512, 512, {SOFTMAX(512, 10)}, .shared_router = true,
     LAYERS(48, 48, 151936),
     .dense = {GATED_ATTENTION(12, 2048, 4096, 512), RECURRENCE(36, 2048, 12288, 4096)}},
    {"qwen3.8-flash-next", 2560, 640, 640, {SOFTMAX(512, 10)}, .shared_router = true,
     LAYERS(48, 48, 248320),
     .dense = {GATED_ATTENTION(12, 2560, 6144, 512), RECURRENCE(36, 2560, 16384, 6144),
               {48, "hc_attn_down", 320, 10240}, {48, "hc_attn_up", 10240, 320},
               {48, "hc_ffn_down", 320, 10240}, {48, "hc_ffn_up", 10240, 320}}},
    {"gpt-oss-20b", GPT_OSS(32, 24)},
    {"gpt-oss-120b", GPT_OSS(128, 36)},
    {"deepseek-v3", 7168, 2048, 2048,
     {SIGMOID(256, 8), .groups = 8, .top_groups = 4, .route_scale = 2.5F},
     .selection_bias = true, .ships_in = "FP8", LAYERS(61, 58, 129280),
     .dense = {LATENT_ATTENTION(61, 7168, 128), FEED_FORWARD(3, 7168, 18432)}},
    {"deepseek-v4-flash", 4096, 2048, 2048,
     {SOFTMAX(256, 6), .scoring = CPUMOE_SQRT_SOFTPLUS, .route_scale = 1.5F, .clamp = 10,
      .shared_clamp = 10},
     .selection_bias = true, .ships_in = "MXFP4", LAYERS(43, 43, 129280),
     .dense = {{43, "attn_q_a", 1024, 4096}, {43, "attn_kv", 512, 4096},
               {43, "attn_q_b", 32768, 1024}, {43, "attn_output_a", 8192, 4096},
               {43, "attn_output_b", 4096, 8192}}},
    {"glm-4.5-air", 4096, 1408, 1408, {SIGMOID(128, 8)}, .selection_bias = true,
     LAYERS(46, 45, 151552),
     .dense = {ATTENTION(46, 4096, 12288, 1024), FEED_FORWARD(1, 4096, 10944)}},
    {"kimi-k2", 7168, 2048, 2048, {SIGMOID(384, 8), .route_scale = 2.827F},
     .selection_bias = true, .ships_in = "FP8", LAYERS(61, 60, 163840),
     .dense = {LATENT_ATTENTION(61, 7168, 64), FEED_FORWARD(1, 7168, 18432)}},
    {"llama-4-scout", 5120, 8192, 8192,
     {.experts = 16, .top_k = 1, .scoring = CPUMOE_SIGMOID, .weight_inputs = true},
     LAYERS(48, 48, 202048), .dense = {ATTENTION(48, 5120, 5120, 1024)}},
    {"granite-4.0-h-tiny", 1536, 512, 1024, {SOFTMAX(64, 6)},
     LAYERS(40, 40, 100352), .tied = true,
     .dense = {ATTENTION(4, 1536, 1536, 512), RECURRENCE(36, 1536, 6448, 3072)}},
    {"granite-3.1-1b-a400m", 1024, 512, 0, {SOFTMAX(32, 8)},
     LAYERS(24, 24, 49155), .tied = true, .dense = {ATTENTION(24, 1024, 1024, 512)}},
    {"olmoe-1b-7b", 2048, 1024, 0, {.experts = 64, .top_k = 8},
     LAYERS(16, 16, 50304), .dense = {ATTENTION(16, 2048, 2048, 2048)}},
    {"nemotron-3-nano", 2688, 1856, 3712,
     {SIGMOID(128, 6), .route_scale = 2.5F, .activation = CPUMOE_RELU_SQUARED},
     .ungated = true, .selection_bias = true, LAYERS(52, 23, 131072),
     .dense = {ATTENTION(6, 2688, 4096, 256), RECURRENCE(23, 2688, 10304, 4096)}},
};
/* clang-format on */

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
