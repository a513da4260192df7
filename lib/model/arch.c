/* A GGUF file means what llama.cpp makes of it, and a checkpoint what transformers does. Each of those ignores keys
 * that an architecture is not known to have, and real files do hold such keys, so the rules name all that count. */
#include "model/arch.h"

// clang-format off
#define GGUF_SHARED                                                                                                    \
    "block_count context_length embedding_length vocab_size feed_forward_length nextn_predict_layers "                 \
    "attention.head_count attention.head_count_kv attention.key_length attention.value_length "                        \
    "attention.key_length_swa attention.value_length_swa attention.layer_norm_rms_epsilon attention.causal==true "     \
    "rope.dimension_count rope.dimension_count_swa rope.freq_base rope.scale_linear rope.scaling.type "                \
    "rope.scaling.factor rope.scaling.attn_factor rope.scaling.original_context_length "                               \
    "expert_count expert_used_count expert_group_count expert_group_used_count "                                       \
    "qkv_bias:=optional lm_head:=optional"
#define RENORMALISE "expert_weights_norm:=true "
#define QK_NORMS "use_qk_norm:=true "
#define EXPERT_SIZE "expert_feed_forward_length "
#define SHARED_SIZE "expert_shared_feed_forward_length "
#define ROUTING "leading_dense_block_count expert_shared_count expert_weights_scale expert_weights_norm "
#define LLAMA "rope_interleave:=true output_bias:=optional mlp_bias:=optional " RENORMALISE
#define GRANITE LLAMA SHARED_SIZE "attention.scale embedding_scale residual_scale logit_scale "
#define SSM "ssm.conv_kernel ssm.inner_size ssm.state_size ssm.time_step_rank ssm.group_count "
#define DELTA_NET SSM QK_NORMS "attention.recurrent_layers full_attention_interval=4 "
#define LATENT                                                                                                         \
    "attention.q_lora_rank attention.kv_lora_rank attention.key_length_mla attention.value_length_mla "
#define WINDOW(period) "attention.sliding_window_pattern=" #period " attention.sliding_window "
#define GEMMA QK_NORMS "rope.freq_base_swa=10000 final_logit_softcapping "
#define GEMMA_TRAITS (GK_SANDWICH_NORMS | GK_SCALED_EMBEDDING | GK_PLAIN_WINDOW_ROPE)
#define DELTA_TRAITS (GK_GATED_QUERIES | GK_POST_NORM_NAME | GK_OFFSET_NORMS)

static const gk_arch architectures[] = {
    {"llama", GK_ROPE_DIVISORS, .rules = LLAMA},
    {"granitemoe", GK_ROPE_DIVISORS, .rules = GRANITE},
    {"qwen2", 0, .rules = "head_bias:=optional"},
    {"qwen3", 0, .rules = QK_NORMS},
    {"qwen2moe", GK_GATED_SHARED, .rules = EXPERT_SIZE SHARED_SIZE},
    {"qwen3moe", 0, .rules = QK_NORMS EXPERT_SIZE RENORMALISE},
    {"olmoe", GK_WIDE_NORMS, .rules = QK_NORMS},
    {"minimax-m2", GK_WIDE_NORMS, .rules = QK_NORMS RENORMALISE "expert_gating_func=2 select_bias:=true"},
    {"glm4moe", GK_POST_NORM_NAME,
     .rules = EXPERT_SIZE ROUTING "expert_gating_func=2 select_bias:=true use_qk_norm:=optional "
              "rope.dimension_sections"},
    {"deepseek2", 0,
     .rules = LATENT EXPERT_SIZE ROUTING "expert_gating_func select_bias:=optional qkv_bias:=false "
              "rope_interleave:=true rope.scaling.yarn_log_multiplier attention.temperature_scale==0"},
    {"gpt-oss", GK_SINKS | GK_EXPERT_BIASES | GK_POST_NORM_NAME | GK_TRANSPOSED_EXPERTS, GK_SWIGLU_CLAMPED,
     .rules = WINDOW(2) EXPERT_SIZE RENORMALISE "rope.freq_base_swa output_bias:=true"},
    {"qwen3next", DELTA_TRAITS | GK_GATED_SHARED, .recurrent = GK_LAYER_DELTA_NET,
     .rules = DELTA_NET EXPERT_SIZE SHARED_SIZE RENORMALISE},
    {"qwen35", DELTA_TRAITS | GK_TILED_VALUES, .recurrent = GK_LAYER_DELTA_NET,
     .rules = DELTA_NET "rope.dimension_sections"},
    {"qwen35moe", DELTA_TRAITS | GK_TILED_VALUES | GK_GATED_SHARED, .recurrent = GK_LAYER_DELTA_NET,
     .rules = DELTA_NET EXPERT_SIZE SHARED_SIZE RENORMALISE "rope.dimension_sections"},
    {"gemma3", GEMMA_TRAITS | GK_OFFSET_NORMS, GK_GEGLU, .rules = GEMMA WINDOW(6)},
    {"gemma4", GEMMA_TRAITS | GK_VALUE_NORM | GK_EXPERT_BRANCH | GK_OUTPUT_SCALES | GK_ROPE_DIVISORS, GK_GEGLU,
     .rules = GEMMA WINDOW(6) EXPERT_SIZE RENORMALISE "attention.scale:=1 attention.shared_kv_layers "
              "embedding_length_per_layer_input qkv_bias:=false attention_k_eq_v:=optional"},
    {"gemma2", GK_NOT_RUN, .rules = WINDOW(2) "attention.sliding_window=4096"},
    {"phi3", GK_NOT_RUN, .rules = ""},
    {"granite", GK_NOT_RUN, .rules = GRANITE},
    {"mistral3", GK_NOT_RUN, .rules = ""},
    {"qwen2vl", GK_NOT_RUN, .rules = ""},
    {"qwen3vl", GK_NOT_RUN, .rules = ""},
    {"qwen3vlmoe", GK_NOT_RUN, .rules = EXPERT_SIZE},
    {"granitehybrid", GK_NOT_RUN, .recurrent = GK_LAYER_MAMBA, .rules = GRANITE SSM},
    {"lfm2moe", GK_NOT_RUN, .recurrent = GK_LAYER_SHORT_CONV, .rules = EXPERT_SIZE ROUTING "shortconv.l_cache"},
};
#define GGUF_UNKNOWN LATENT SSM EXPERT_SIZE SHARED_SIZE ROUTING "shortconv.l_cache"

#define CONFIG_SHARED                                                                                                  \
    "num_hidden_layers hidden_size vocab_size intermediate_size num_attention_heads num_key_value_heads head_dim "     \
    "max_position_embeddings original_max_position_embeddings rms_norm_eps=1e-6 tie_word_embeddings hidden_act " \
    "rope_parameters rope_scaling rope_theta=10000 num_nextn_predict_layers mtp_num_hidden_layers"
#define EXPERTS "num_local_experts num_experts n_routed_experts num_experts_per_tok "
#define HF_QWEN "use_sliding_window=false sliding_window=4096 "
#define HF_QWEN_DENSE HF_QWEN "layer_types max_window_layers=28 "
#define HF_QWEN_MOE EXPERTS "moe_intermediate_size norm_topk_prob mlp_only_layers decoder_sparse_step "
#define HF_MISTRAL "sliding_window_pattern:=0 "
#define HF_ROUTING                                                                                                     \
    EXPERTS "moe_intermediate_size n_shared_experts=1 routed_scaling_factor n_group topk_group attention_bias "
#define HF_SIGMOID HF_ROUTING "norm_topk_prob=true expert_gating_func:=2 select_bias:=true "
#define HF_LATENT "q_lora_rank kv_lora_rank qk_nope_head_dim qk_rope_head_dim v_head_dim "
#define HF_DEEPSEEK3                                                                                                   \
    HF_LATENT HF_SIGMOID "rope_interleave=true first_k_dense_replace=3 routed_scaling_factor=2.5 n_group=8 "           \
    "topk_group=4"
#define HF_DELTA_NET                                                                                                   \
    QK_NORMS "layer_types full_attention_interval=4 partial_rotary_factor=0.25 head_dim=256 attention_bias "           \
    "linear_conv_kernel_dim linear_key_head_dim linear_value_head_dim linear_num_key_heads linear_num_value_heads "
/* A multimodal Gemma's text_config leaves out whatever equals these. */
#define HF_GEMMA                                                                                                       \
    "hidden_size=2304 intermediate_size=9216 num_attention_heads=8 num_key_value_heads=4 head_dim=256 "                \
    "max_position_embeddings=131072 tie_word_embeddings=true hidden_act:=null hidden_activation "                      \
    "layer_types final_logit_softcapping attention_bias rope_theta=1e6 rope_local_base_freq=10000 " QK_NORMS
#define HF_GEMMA4                                                                                                      \
    HF_GEMMA "num_hidden_layers=30 vocab_size=262144 sliding_window_pattern:=6 attention.scale:=1 per_layer_config "   \
    "global_head_dim=512 num_global_key_value_heads attention_k_eq_v num_kv_shared_layers use_double_wide_mlp "        \
    "use_bidirectional_attention==vision rope_parameters={\"sliding_attention\":{},"                                   \
    "\"full_attention\":{\"rope_type\":\"proportional\",\"partial_rotary_factor\":0.25}} "

static const struct {
    const char *model_type, *architecture, *rules;
} checkpoints[] = {
    {"llama", "llama", "attention_bias mlp_bias"},
    {"mistral", "llama", HF_MISTRAL "sliding_window=4096 layer_types"},
    {"mixtral", "llama", HF_MISTRAL EXPERTS RENORMALISE "sliding_window rope_theta=1e6 rms_norm_eps=1e-5"},
    {"granitemoe", "granitemoe",
     EXPERTS RENORMALISE "attention_bias attention_multiplier=1 embedding_multiplier residual_multiplier "
     "logits_scaling"},
    {"qwen2", "qwen2", HF_QWEN_DENSE "qkv_bias:=true"},
    {"qwen3", "qwen3", HF_QWEN_DENSE QK_NORMS "attention_bias head_dim=128"},
    {"qwen2_moe", "qwen2moe",
     HF_QWEN_DENSE HF_QWEN_MOE "sliding_window_pattern:=2 shared_expert_intermediate_size qkv_bias=true"},
    {"qwen3_moe", "qwen3moe", HF_QWEN HF_QWEN_MOE QK_NORMS "sliding_window_pattern:=0 attention_bias"},
    {"olmoe", "olmoe", EXPERTS QK_NORMS "norm_topk_prob attention_bias clip_qkv==null rms_norm_eps=1e-5"},
    {"minimax_m2", "minimax-m2",
     EXPERTS QK_NORMS RENORMALISE "expert_gating_func:=2 select_bias:=true head_dim=128 rope_theta=5e6 rotary_dim "
     "partial_rotary_factor"},
    {"glm4_moe", "glm4moe",
     HF_SIGMOID "first_k_dense_replace=1 use_qk_norm output_bias:=false partial_rotary_factor=0.5 rms_norm_eps=1e-5"},
    {"deepseek_v2", "deepseek2",
     HF_LATENT HF_ROUTING "n_shared_experts=2 first_k_dense_replace topk_method=greedy rope_interleave:=true "
     "mlp_bias==false"},
    {"deepseek_v3", "deepseek2", HF_DEEPSEEK3},
    {"kimi_k2", "deepseek2", HF_DEEPSEEK3},
    {"glm4_moe_lite", "deepseek2",
     HF_LATENT HF_SIGMOID "rope_interleave=true first_k_dense_replace:=1 mlp_layer_types routed_scaling_factor=1.8 "
     "rms_norm_eps=1e-5"},
    {"gpt_oss", "gpt-oss",
     EXPERTS RENORMALISE "layer_types sliding_window=128 sliding_window_pattern:=2 attention_bias=true head_dim=64 "
     "swiglu_limit==7 swiglu_alpha==1.702 rms_norm_eps=1e-5 rope_theta=150000 rope_parameters={\"rope_type\":\"yarn\","
     "\"factor\":32,\"truncate\":false,\"original_max_position_embeddings\":4096}"},
    {"qwen3_next", "qwen3next", HF_DELTA_NET HF_QWEN_MOE "shared_expert_intermediate_size norm_topk_prob=true"},
    {"qwen3_5_text", "qwen35", HF_DELTA_NET},
    {"qwen3_5_moe_text", "qwen35moe",
     HF_DELTA_NET EXPERTS RENORMALISE "moe_intermediate_size shared_expert_intermediate_size"},
    {"gemma3_text", "gemma3",
     HF_GEMMA "num_hidden_layers=26 vocab_size=262208 sliding_window=4096 sliding_window_pattern=6 "
     "query_pre_attn_scalar=256 attn_logit_softcapping==null use_bidirectional_attention==false"},
    {"gemma4_text", "gemma4",
     HF_GEMMA4 RENORMALISE "sliding_window=512 hidden_size_per_layer_input=256 enable_moe_block=false num_experts "
     "top_k_experts moe_intermediate_size"},
    {"gemma4_unified_text", "gemma4", HF_GEMMA4 "sliding_window=1024 max_position_embeddings=262144"},
    {"gemma2", "gemma2", HF_GEMMA "sliding_window=4096 sliding_window_pattern:=2"},
    {"phi3", "phi3", ""},
    {"granitemoehybrid", "granitehybrid",
     EXPERTS "layer_types shared_intermediate_size mamba_d_conv mamba_d_state mamba_n_groups mamba_n_heads "
     "mamba_d_head"},
    {"lfm2_moe", "lfm2moe", EXPERTS "layer_types moe_intermediate_size num_dense_layers conv_L_cache"},
};
#define CONFIG_UNKNOWN HF_LATENT EXPERTS "moe_intermediate_size first_k_dense_replace n_layer n_embd n_head n_positions"
// clang-format on

gk_family gk_gguf_family(gk_str architecture) {
    for (size_t i = 0; i < GK_COUNT(architectures); i++)
        if (gk_str_is(architecture, architectures[i].name))
            return (gk_family){&architectures[i], GGUF_SHARED, architectures[i].rules};
    return (gk_family){NULL, GGUF_SHARED, GGUF_UNKNOWN};
}

gk_family gk_checkpoint_family(gk_str model_type) {
    for (size_t i = 0; i < GK_COUNT(checkpoints); i++)
        if (gk_str_is(model_type, checkpoints[i].model_type)) {
            const gk_arch *arch = gk_gguf_family(gk_str_of(checkpoints[i].architecture)).arch;
            return (gk_family){arch, CONFIG_SHARED, checkpoints[i].rules};
        }
    return (gk_family){NULL, CONFIG_SHARED, CONFIG_UNKNOWN};
}
