/* The MoE architectures of llama.cpp, as its build_moe_ffn and src/models compute them. */
#include "model/architectures.h"

#define ROUTER_KEYS "expert_gating_func expert_weights_norm expert_weights_scale"
#define SITU_KEYS "activation.situ_beta activation.situ_linear_beta"
#define EPSILON_KEY "attention.layer_norm_rms_epsilon"
#define NORM(name) .field = offsetof(cpumoe_layer, name)

static const norm_place gemma4_norms[] = {
    {NORM(router_norm), "ffn_gate_inp.scale", .over_root_size = true},
    {NORM(routed_input_norm), "pre_ffw_norm_2.weight"},
    {NORM(routed_output_norm), "post_ffw_norm_2.weight"},
    {NORM(shared_input_norm), "ffn_norm.weight"},
    {NORM(shared_output_norm), "post_ffw_norm_1.weight"},
    {0}};
static const norm_place kimi_norms[] = {
    {NORM(routed_output_norm), "ffn_routed_norm.weight", .optional = true}, {0}};
static const norm_place muse_norms[] = {
    {NORM(routed_input_norm), "ffn_pre_exp_norm.weight"},
    {NORM(expert_norm), "ffn_post_exp_norm.weight", .weight_first = true, .post_epsilon = true},
    {0}};
static const norm_place zonos_norms[] = {{NORM(router_norm)}, {0}};

const architecture cm_gguf_architectures[] = {
    /* Softmax */
    {.names = "arctic clover_moe dbrx ernie4_5-moe granite granite_swa granitehybrid granitemoe "
              "hunyuan-moe llama llama-embed maion-coder maple minicpm minimax-01 mistral3 phi3 "
              "phimoe qwen35moe qwen3moe qwen3next qwen3vlmoe qwen4exp rnd1",
     .layer = {.renormalize = true}},
    {.names = "jamba llada-moe olmoe qwen2moe"},
    {.names = "deepseek", .keys = "expert_weights_scale"},
    {.names = "bailingmoe", .keys = "expert_weights_norm expert_weights_scale"},
    {.names = "mellum", .keys = "expert_gating_func expert_weights_norm=1"},
    {.names = "deepseek2-ocr mistral-large4 mistral4 xing4_0", .keys = ROUTER_KEYS},
    {.names = "deepseek2", .keys = ROUTER_KEYS, .bias_means_sigmoid = true},
    {.names = "gpt-oss",
     .layer = {.renormalize = true,
               .bias_on_logits = true,
               .activation = CPUMOE_SWIGLU_OAI,
               .clamp = 7}},
    {.names = "grok",
     .layer = {.renormalize = true, .activation = CPUMOE_GELU_TANH},
     .mix = 0.70710678F,
     .dense_is_shared = true},
    {.names = "gemma4",
     .layer = {.renormalize = true, .activation = CPUMOE_GELU_TANH},
     .keys = EPSILON_KEY,
     .norms = gemma4_norms,
     .dense_is_shared = true},
    {.names = "nomic-bert-moe", .layer = {.activation = CPUMOE_GELU_TANH}, .ungated = true},
    {.names = "zonos3",
     .layer = {.renormalize = true, .bias_on_logits = true},
     .keys = EPSILON_KEY,
     .norms = zonos_norms},

    /* Sigmoid */
    {.names = "afmoe bailingmoe2 beam deepseek32 dots1 dots3note exaone-moe flint glm-dsa glm4moe "
              "glm5-next hy_v3 k2-horizon laguna",
     .layer = {.scoring = CPUMOE_SIGMOID},
     .keys = ROUTER_KEYS},
    {.names = "hy_v4",
     .layer = {.scoring = CPUMOE_SIGMOID},
     .keys = ROUTER_KEYS,
     .unclamped_shared = true},
    {.names = "bailingmoe3 step35",
     .layer = {.scoring = CPUMOE_SIGMOID, .clamp_after = true},
     .keys = ROUTER_KEYS,
     .unclamped_shared = true},
    {.names = "cohere2moe", .layer = {.scoring = CPUMOE_SIGMOID}, .keys = ROUTER_KEYS, .mix = 0.5F},
    {.names = "mimo2", .layer = {.scoring = CPUMOE_SIGMOID, .renormalize = true}},
    {.names = "lfm2moe minimax-m2",
     .layer = {.scoring = CPUMOE_SIGMOID, .renormalize = true},
     .keys = "expert_gating_func"},
    {.names = "kimi-linear",
     .layer = {.scoring = CPUMOE_SIGMOID, .renormalize = true},
     .keys = "expert_gating_func expert_weights_scale"},
    {.names = "kolibri1",
     .layer = {.scoring = CPUMOE_SIGMOID, .bias_on_logits = true},
     .keys = "expert_gating_func expert_weights_norm"},
    {.names = "llama4",
     .layer = {.scoring = CPUMOE_SIGMOID, .bias_on_logits = true, .weight_inputs = true}},
    {.names = "minimax-m3",
     .layer = {.scoring = CPUMOE_SIGMOID, .activation = CPUMOE_SWIGLU_OAI, .clamp = 7},
     .keys = ROUTER_KEYS},
    {.names = "nemotron_h nemotron_h_moe",
     .layer = {.scoring = CPUMOE_SIGMOID, .activation = CPUMOE_RELU_SQUARED},
     .keys = ROUTER_KEYS,
     .ungated = true},
    {.names = "inkling2 inkling2_loop",
     .layer = {.scoring = CPUMOE_SIGMOID, .renormalize = true, .activation = CPUMOE_SITU},
     .keys = "expert_weights_scale " SITU_KEYS},
    {.names = "kimi-k3 kimi-k31",
     .layer = {.scoring = CPUMOE_SIGMOID, .activation = CPUMOE_SITU},
     .keys = ROUTER_KEYS " " SITU_KEYS " " EPSILON_KEY,
     .norms = kimi_norms},
    {.names = "muse-spark",
     .layer = {.scoring = CPUMOE_SIGMOID},
     .keys = ROUTER_KEYS " " EPSILON_KEY " post_norm_epsilon",
     .norms = muse_norms},

    /* Others */
    {.names = "deepseek4 dflash", .layer = {.scoring = CPUMOE_SQRT_SOFTPLUS}, .keys = ROUTER_KEYS},
    {.names = "deepseek41",
     .layer = {.scoring = CPUMOE_SQRT_SOFTPLUS},
     .keys = ROUTER_KEYS,
     .top_1_keeps_score = true},
    {.names = "smallthinker",
     .layer = {.activation = CPUMOE_RELU},
     .keys = "expert_gating_func",
     .outside_router = true},
    {.names = "zaya1", .outside_router = true},

    {.names = "grovemoe",
     .refusal = "each layer has a second set of experts, which groups of the first set share"},
    {.names = "refact", .refusal = "llama.cpp loads its experts, but has no code to compute them"},
    {.names = "metis16",
     .refusal = "its router reads features of earlier passes, and its shared expert lies in the "
                "latent space"},
    {0}};
