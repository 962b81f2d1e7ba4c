/* The MoE families of transformers, as their modules compute them, with the defaults of their
 * configuration classes. A multimodal family has both its own name and that of its text model. */
#include "model/architectures.h"

/* The keys of DeepSeek's router, which many families copied. transformers reads only some of them
 * in each family, and the makers' own code reads the rest. */
#define DEEPSEEK_KEYS(renormalize, scale, groups, top_groups)                                \
    "scoring_func topk_method norm_topk_prob=" #renormalize " routed_scaling_factor=" #scale \
    " n_group=" #groups " topk_group=" #top_groups
#define LIKE_DEEPSEEK_V3(scale, groups, top_groups) \
    .layer = {.scoring = CPUMOE_SIGMOID}, .keys = DEEPSEEK_KEYS(true, scale, groups, top_groups)
#define KIMI_KEYS " moe_renormalize num_expert_group num_experts_per_token"
#define OAI_KEYS "swiglu_alpha=1.702 swiglu_limit=7"
#define NORM(name) .field = offsetof(cpumoe_layer, name)

static const norm_place axk1_norms[] = {{NORM(output_norm), "post_mlp_layernorm.weight"}, {0}};
static const norm_place ergo_norms[] = {
    {NORM(expert_norm), "experts.post_expert_norm.weight expert_output_norm.scale",
     .per_expert = true},
    {NORM(shared_output_norm), "shared_experts.norm.weight shared_expert_output_norm.scale"},
    {0}};
static const norm_place gemma4_norms[] = {
    {NORM(router_norm), "router.scale", .over_root_size = true},
    {NORM(routed_input_norm), "pre_feedforward_layernorm_2.weight"},
    {NORM(routed_output_norm), "post_feedforward_layernorm_2.weight"},
    {NORM(shared_input_norm), "pre_feedforward_layernorm.weight"},
    {NORM(shared_output_norm), "post_feedforward_layernorm_1.weight"},
    {0}};
static const norm_place kimi_norms[] = {
    {NORM(routed_output_norm), "routed_expert_norm.weight", .optional = true}, {0}};
static const norm_place muse_norms[] = {
    {NORM(routed_input_norm), "pre_expert_norm.weight", .plus_one = true},
    {NORM(expert_norm), "experts.post_expert_norm.weight", .plus_one = true, .weight_first = true,
     .post_epsilon = true},
    {0}};

const architecture cm_checkpoint_architectures[] = {
    /* Softmax */
    {.names = "granitemoe granitemoe_swa granitemoehybrid granitemoeshared minimax mixtral "
              "qwen3_5_moe qwen3_5_moe_text qwen3_vl_moe qwen3_vl_moe_text",
     .layer = {.renormalize = true}},
    {.names = "jamba"},
    {.names = "flex_olmo olmoe qwen2_moe qwen3_moe qwen3_omni_moe_talker_text",
     .keys = "norm_topk_prob=false"},
    {.names = "lara_mini mellum qwen3_next qwen3_omni_moe qwen3_omni_moe_text qwen4_exp "
              "qwen4_exp_text qwen4_moe qwen4_moe_text",
     .keys = "norm_topk_prob=true"},
    {.names = "deepseek deepseek_ocr2 deepseek_ocr2_text deepseek_v2 unlimited_ocr "
              "unlimited_ocr_text",
     .keys = "scoring_func topk_method=greedy norm_topk_prob=false routed_scaling_factor=1 n_group "
             "topk_group"},
    {.names = "bailing_moe",
     .keys = DEEPSEEK_KEYS(true, 1, 1, 1) " score_function",
     .bias_means_sigmoid = true},
    {.names = "mistral4", .keys = DEEPSEEK_KEYS(true, 1, 1, 1)},
    {.names = "mistral_large4 mistral_large4_text",
     .layer = {.renormalize = true},
     .keys = "routed_scaling_factor=1 n_group=1 topk_group=1"},
    {.names = "hunyuan_v1_moe", .layer = {.renormalize = true}, .keys = "moe_topk"},
    {.names = "jetmoe", .layer = {.renormalize = true}, .keys = "activation_function"},
    {.names = "aria aria_text",
     .layer = {.renormalize = true},
     .keys = "moe_num_experts moe_topk",
     .silu_only = true,
     .transposed = true},
    {.names = "dbrx",
     .keys = "moe_num_experts moe_top_k moe_normalize_expert_weights=1 ffn_act_fn"},
    {.names = "ernie4_5_moe",
     .layer = {.renormalize = true},
     .keys = "moe_num_experts moe_k moe_norm_min=1e-12"},
    {.names = "ernie4_5_moe_vl ernie4_5_vl_moe ernie4_5_vl_moe_text",
     .layer = {.renormalize = true},
     .keys = "moe_num_experts moe_k moe_norm_min=1e-12",
     .text_experts = true},
    {.names = "longcat_flash", .keys = "moe_topk zero_expert_num=256 routed_scaling_factor=6"},
    {.names = "cohere2_moe",
     .keys = "expert_selection_fn norm_topk_prob=true shared_expert_combination_strategy=average",
     .softmax_renormalizes = true},
    {.names = "gpt_oss",
     .layer = {.renormalize = true, .activation = CPUMOE_SWIGLU_OAI},
     .keys = OAI_KEYS,
     .transposed = true,
     .interleaved = true},
    {.names = "openai_privacy_filter",
     .layer = {.renormalize = true, .activation = CPUMOE_SWIGLU_OAI},
     .keys = OAI_KEYS,
     .transposed = true},
    {.names = "diffusion_gemma diffusion_gemma_text gemma4 gemma4_text",
     .layer = {.renormalize = true, .activation = CPUMOE_GELU_TANH},
     .keys = "top_k_experts hidden_activation rms_norm_eps=1e-6",
     .norms = gemma4_norms,
     .dense_is_shared = true},

    /* Sigmoid */
    {.names = "beam deepseek_v3 deepseek_v32", LIKE_DEEPSEEK_V3(2.5, 8, 4)},
    {.names = "axk2 exaone_moe glm_moe_dsa sarvam_mla", LIKE_DEEPSEEK_V3(2.5, 1, 1)},
    {.names = "param2moe sarvam_moe", LIKE_DEEPSEEK_V3(2.5, 1, 1) " score_function"},
    {.names = "dots3_note dots3_note_text glm4_moe glm4v_moe glm4v_moe_text mimo_v2 "
              "mimo_v2_flash solar_open",
     LIKE_DEEPSEEK_V3(1, 1, 1)},
    {.names = "glm4_moe_lite", LIKE_DEEPSEEK_V3(1.8, 1, 1)},
    {.names = "kimi_k2", LIKE_DEEPSEEK_V3(2.827, 1, 1)},
    {.names = "minicpm5_moe", LIKE_DEEPSEEK_V3(3.66, 1, 1)},
    {.names = "dots1", .layer = {.scoring = CPUMOE_SIGMOID}, .keys = DEEPSEEK_KEYS(false, 1, 1, 1)},
    {.names = "axk1", LIKE_DEEPSEEK_V3(2.5, 8, 4) " rms_norm_eps=1e-6", .norms = axk1_norms},
    {.names = "glm5_next glm5_next_text",
     LIKE_DEEPSEEK_V3(2.5, 1, 1) " swiglu_limit=10",
     .silu_only = true},
    {.names = "hy_v4 hy_v4_vl hy_v4_vl_text",
     LIKE_DEEPSEEK_V3(2.827, 1, 1) " swiglu_limit=10",
     .silu_only = true,
     .unclamped_shared = true},
    {.names = "kimi_k3 kimi_k31 kimi_linear",
     LIKE_DEEPSEEK_V3(2.446, 1, 1) KIMI_KEYS " moe_router_activation_func activation_situ_beta "
                                             "activation_situ_linear_beta rms_norm_eps=1e-5",
     .norms = kimi_norms},
    {.names = "bailing_hybrid",
     .layer = {.scoring = CPUMOE_SIGMOID, .clamp_after = true},
     .keys = DEEPSEEK_KEYS(true, 2.5, 8, 4) KIMI_KEYS
     " score_function expert_swiglu_limit_list share_expert_swiglu_limit_list",
     .unclamped_shared = true},
    {.names = "nemotron_h",
     .layer = {.scoring = CPUMOE_SIGMOID, .activation = CPUMOE_RELU_SQUARED},
     .keys = DEEPSEEK_KEYS(true, 1, 1, 1) " mlp_hidden_act",
     .ungated = true},
    {.names = "afmoe",
     .layer = {.scoring = CPUMOE_SIGMOID},
     .keys = "score_func route_norm=true route_scale=1"},
    {.names = "flint", .layer = {.scoring = CPUMOE_SIGMOID}, .keys = "norm_topk_prob=true"},
    {.names = "hy_v3",
     .layer = {.scoring = CPUMOE_SIGMOID},
     .keys = "route_norm=true router_scaling_factor=2.826 moe_router_use_sigmoid=true"},
    {.names = "kolibri1 kolibri1_1",
     .layer = {.scoring = CPUMOE_SIGMOID, .bias_on_logits = true},
     .keys = "norm_topk_prob=false"},
    {.names = "laguna",
     .layer = {.scoring = CPUMOE_SIGMOID, .renormalize = true},
     .keys = "moe_routed_scaling_factor=1 moe_router_logit_softcapping "
             "moe_apply_router_weight_on_input=false"},
    {.names = "lfm2_moe",
     .layer = {.scoring = CPUMOE_SIGMOID},
     .keys = "norm_topk_prob=true routed_scaling_factor=1 use_expert_bias=true",
     .silu_only = true},
    {.names = "llama4 llama4_text",
     .layer = {.scoring = CPUMOE_SIGMOID, .weight_inputs = true},
     .transposed = true},
    {.names = "minimax_m2",
     .layer = {.scoring = CPUMOE_SIGMOID, .renormalize = true},
     .keys = "scoring_func"},
    {.names = "minimax_m3_vl minimax_m3_vl_text",
     .layer = {.scoring = CPUMOE_SIGMOID, .renormalize = true, .activation = CPUMOE_SWIGLU_OAI},
     .keys = "scoring_func routed_scaling_factor=2 " OAI_KEYS},
    {.names = "step3p5 step3p7",
     .layer = {.scoring = CPUMOE_SIGMOID, .clamp_after = true},
     .keys = "moe_num_experts moe_top_k moe_router_activation norm_expert_weight=true "
             "moe_router_scaling_factor=1 swiglu_limits swiglu_limits_shared",
     .unclamped_shared = true},
    {.names = "inkling inkling_mm_model inkling_text",
     .layer = {.scoring = CPUMOE_SIGMOID, .renormalize = true},
     .keys = "route_scale=8 n_shared_experts=2 shared_expert_sink=true",
     .shared_is_routed = true,
     .bias_is_for_choice = true},
    {.names = "inkling2 inkling2_loop inkling2_loop_text inkling2_text",
     .layer = {.scoring = CPUMOE_SIGMOID, .renormalize = true, .activation = CPUMOE_SITU},
     .keys = "scoring_func route_scale=8 mlp_gate_softcap=4 mlp_up_softcap=25",
     .bias_is_for_choice = true},
    {.names = "ergo",
     .layer = {.scoring = CPUMOE_SIGMOID, .renormalize = true, .activation = CPUMOE_RELU_SQUARED},
     .keys = "moe_routed_scaling_factor=2.8284271 rms_norm_eps=1e-12",
     .norms = ergo_norms,
     .ungated = true,
     .transposed = true},
    {.names = "muse_spark muse_spark_text",
     .layer = {.scoring = CPUMOE_SIGMOID, .renormalize = true},
     .keys = "routed_scaling_factor=1 output_multiplier=0.17677669 rms_norm_eps=1e-5 "
             "post_norm_eps=1e-8",
     .norms = muse_norms},

    /* Others */
    {.names = "deepseek_v4",
     .layer = {.scoring = CPUMOE_SQRT_SOFTPLUS, .renormalize = true},
     .keys = "scoring_func routed_scaling_factor=1.5 swiglu_limit=10",
     .bias_is_for_choice = true},
    {.names = "deepseek_v41 deepseek_v41_text",
     .layer = {.scoring = CPUMOE_SQRT_SOFTPLUS},
     .keys =
         "scoring_func norm_topk_prob=true routed_scaling_factor=1.5 swiglu_limit=10 gate_temp=1",
     .top_1_keeps_score = true,
     .bias_is_for_choice = true},
    {.names = "phimoe",
     .layer = {.scoring = CPUMOE_SPARSEMIXER},
     .keys = "router_jitter_noise=0.01"},
    {.names = "zaya", .outside_router = true},

    {.names = "doge", .refusal = "its experts are single rows of two embedding tables"},
    {.names = "nllb-moe switch_transformers",
     .refusal = "an expert takes only so many tokens, so a token's result depends on its batch"},
    {.names = "vitpose vitpose_backbone",
     .refusal = "its experts are single matrices, chosen by data set"},
    {0}};
