#!/usr/bin/env python3
"""A small seeded checkpoint for each family and variant, with the logits that transformers gives.

    checkpoint_cases.py FOLDER [CASE...]      # needs torch and transformers

Each FOLDER/CASE holds logits.npy and the same weights twice. `published` is as checkpoints come from their makers: a
terse config.json with the older keys, and the makers' tensor names. `saved` is as transformers writes it today, with
experts fused, in shards.
"""

import json
import sys
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

VOCAB_SIZE = 96
TOKENS = np.random.default_rng(0).integers(3, VOCAB_SIZE, 100).tolist()  # past every window and original context
BASE = {
    "vocab_size": VOCAB_SIZE,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 384,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 0,
}


@dataclass(frozen=True)
class Case:
    """`features` are keys that must each show in the logits. With an `outer` configuration, the model is multimodal."""

    model_type: str
    keys: dict = field(default_factory=dict)
    features: dict = field(default_factory=dict)
    outer: dict | None = None
    dtype: str = "float32"

    def config(self, without=None):
        text = {"model_type": self.model_type, **BASE, **self.keys}
        text |= {key: value for key, value in self.features.items() if key != without}
        return {**self.outer, "text_config": text} if self.outer else text


def scaling(kind, **keys):
    return {"rope_scaling": {"rope_type": kind, "factor": 8.0, "original_max_position_embeddings": 48, **keys}}


THETA = {"rope_theta": 500.0}
LLAMA3 = scaling("llama3", low_freq_factor=1.0, high_freq_factor=4.0)
OLD_LINEAR = {"rope_scaling": {"type": "linear", "factor": 4.0}}
LOCAL_EXPERTS = {"num_local_experts": 8, "num_experts_per_tok": 3}
EXPERTS = {"num_experts": 8, "num_experts_per_tok": 3, "moe_intermediate_size": 32}
SHARED = {**EXPERTS, "shared_expert_intermediate_size": 48}
ROUTED = {
    "num_hidden_layers": 3,
    "n_routed_experts": 16,
    "num_experts_per_tok": 4,
    "moe_intermediate_size": 32,
    "first_k_dense_replace": 1,
    "n_shared_experts": 2,
}
LATENT = {
    **ROUTED,
    "num_key_value_heads": 4,
    "q_lora_rank": 48,
    "kv_lora_rank": 32,
    "qk_nope_head_dim": 24,
    "qk_rope_head_dim": 16,
    "v_head_dim": 40,
}
GROUPS = {"n_group": 4, "topk_group": 2}
DELTA_NET = {
    "num_hidden_layers": 4,
    "head_dim": 32,
    "linear_conv_kernel_dim": 4,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 24,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
}
SECTIONS = {"rope_parameters": {"rope_theta": 500.0, "partial_rotary_factor": 0.5, "mrope_section": [3, 3, 2]}}
GRANITE = {"attention_multiplier": 0.1, "embedding_multiplier": 3.0, "residual_multiplier": 0.6, "logits_scaling": 4.0}
GEMMA4 = {
    "num_hidden_layers": 4,
    "layer_types": ["sliding_attention", "full_attention"] * 2,
    "head_dim": 16,
    "global_head_dim": 32,
    "hidden_size_per_layer_input": 0,
}
GEMMA4_FEATURES = {"sliding_window": 20, "final_logit_softcapping": 2.0}
GEMMA4_EDGE = {
    **GEMMA4,
    "num_hidden_layers": 6,
    "layer_types": ["sliding_attention", "full_attention"] * 3,
    "hidden_size_per_layer_input": 16,
    "vocab_size_per_layer_input": VOCAB_SIZE,
    "num_kv_shared_layers": 2,
    "use_double_wide_mlp": True,
}
GEMMA4_MOE = {
    **GEMMA4,
    "enable_moe_block": True,
    "num_experts": 8,
    "top_k_experts": 3,
    "moe_intermediate_size": 32,
    "attention_k_eq_v": True,
    "num_global_key_value_heads": 1,
}
VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
GEMMA3_OUTER = {"model_type": "gemma3", "vision_config": {**VISION, "image_size": 28}, "mm_tokens_per_image": 4}
QWEN_VISION = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 64}
KIMI_OUTER = {
    "model_type": "kimi_k25",
    "vision_config": {**VISION, "pos_emb_height": 4, "pos_emb_width": 4},
    "projection_hidden_size": 16,
    "tie_word_embeddings": False,
}

CASES = {
    "llama": Case("llama", {"sliding_window": 8}, {**THETA, "rms_norm_eps": 0.1}, dtype="bfloat16"),
    "llama-3": Case("llama", {"tie_word_embeddings": True, "head_dim": 32}, LLAMA3 | THETA, dtype="float16"),
    "llama-linear": Case("llama", {}, {**OLD_LINEAR, "attention_bias": True, "mlp_bias": True}),
    "llama-yarn": Case("llama", THETA, scaling("yarn", beta_fast=4.0, beta_slow=0.5, attention_factor=1.1)),
    "mistral": Case("mistral", {}, {"sliding_window": 20}),
    "mixtral": Case("mixtral", LOCAL_EXPERTS, {"sliding_window": 20}),
    "granitemoe": Case("granitemoe", {**LOCAL_EXPERTS, "tie_word_embeddings": True}, GRANITE),
    "qwen2": Case("qwen2", {"sliding_window": 20, "max_window_layers": 1}, scaling("yarn")),
    "qwen3": Case("qwen3", {}, {"use_sliding_window": True, "sliding_window": 20, "max_window_layers": 1}),
    "qwen2-moe": Case("qwen2_moe", {**SHARED, "num_hidden_layers": 3, "mlp_only_layers": [1]}, THETA),
    "qwen3-moe": Case("qwen3_moe", {**EXPERTS, "head_dim": 32, "decoder_sparse_step": 2}, {"norm_topk_prob": True}),
    "olmoe": Case("olmoe", {"num_experts": 8, "num_experts_per_tok": 3}, THETA),
    "minimax-m2": Case("minimax_m2", {**LOCAL_EXPERTS, "head_dim": 32}, {"rotary_dim": 16}),
    "glm4-moe": Case(
        "glm4_moe",
        {**ROUTED, "head_dim": 32},
        {"attention_bias": True, "use_qk_norm": True, "routed_scaling_factor": 2.5},
    ),
    "gpt-oss": Case("gpt_oss", {**LOCAL_EXPERTS, "head_dim": 32}, {"sliding_window": 20}, dtype="bfloat16"),
    "gpt-oss-yarn": Case("gpt_oss", LOCAL_EXPERTS | THETA, scaling("yarn", truncate=False, beta_fast=4.0)),
    "deepseek-v2": Case(
        "deepseek_v2",
        {**LATENT, **GROUPS, "q_lora_rank": None},
        {"topk_method": "group_limited_greedy", "routed_scaling_factor": 4.0}
        | scaling("yarn", mscale=0.707, mscale_all_dim=0.707),
    ),
    "deepseek-v3": Case(
        "deepseek_v3",
        {**LATENT, "n_group": 4, "rms_norm_eps": 0.05},
        {"topk_group": 2, **scaling("yarn", mscale=0.5, mscale_all_dim=1.0)},
        dtype="bfloat16",
    ),
    "deepseek-halves": Case(
        "deepseek_v3", LATENT | GROUPS, {"rope_interleave": False, "norm_topk_prob": False, "attention_bias": True}
    ),
    "kimi-k2.5": Case("kimi_k2", {**LATENT, "n_group": 1, "topk_group": 1}, THETA, KIMI_OUTER),
    "glm4-moe-lite": Case("glm4_moe_lite", LATENT, THETA),
    "qwen3-next": Case("qwen3_next", DELTA_NET | SHARED, {"partial_rotary_factor": 0.5, "norm_topk_prob": False}),
    "qwen3.5": Case("qwen3_5_text", {**DELTA_NET, "full_attention_interval": 2}, SECTIONS),
    "qwen3.5-moe": Case(
        "qwen3_5_moe_text", DELTA_NET | SHARED, SECTIONS, {"model_type": "qwen3_5_moe", "vision_config": QWEN_VISION}
    ),
    "gemma3": Case(
        "gemma3_text",
        {"head_dim": 32},
        {"sliding_window": 20, "sliding_window_pattern": 2, "rope_local_base_freq": 90.0}
        | {"query_pre_attn_scalar": 20, "final_logit_softcapping": 2.0},
    ),
    "gemma3-multimodal": Case(
        "gemma3_text",
        {"num_hidden_layers": 7, "head_dim": 32, "query_pre_attn_scalar": 20},
        {"sliding_window": 20, "rope_scaling": {"rope_type": "linear", "factor": 8.0}},
        GEMMA3_OUTER,
    ),
    "gemma4-edge": Case("gemma4_text", GEMMA4_EDGE, GEMMA4_FEATURES),
    "gemma4-moe": Case("gemma4_text", GEMMA4_MOE, GEMMA4_FEATURES, {"model_type": "gemma4"}),
    "gemma4-unified": Case("gemma4_unified_text", GEMMA4, GEMMA4_FEATURES),
}


def lively_values(name, shape, model_type, rng):
    """Values of a size at which every tensor, small or large, shows in the logits."""
    if name.endswith("A_log"):
        return np.log(rng.uniform(0.05, 1.0, shape))
    if "norm" in name or name.endswith(("scale", "scalar")):
        offset = model_type.startswith(("gemma3", "qwen3_next", "qwen3_5")) and "linear_attn" not in name
        unscaled_scores = model_type.startswith("gemma4") and "q_norm" in name
        return rng.uniform(0.5, 1.5, shape) / (4 if unscaled_scores else 1) - offset
    if name.endswith("sinks") or "embed_tokens" in name:
        return rng.standard_normal(shape) * (0.2 if model_type.startswith("gemma") else 1)
    if name.endswith("bias"):
        return rng.standard_normal(shape) * 0.3
    if model_type == "gpt_oss" and "experts" in name:  # past the clamp
        return rng.standard_normal(shape) * (0.01 if "down" in name else 0.5)
    return rng.standard_normal(shape) * (shape[-1] if shape else 1) ** -0.5


def write_case(case, folder):
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(1)
    published, terse = folder / "published", json.dumps(case.config())
    published.mkdir(parents=True, exist_ok=True)
    (published / "config.json").write_text(terse)
    auto = transformers.AutoModelForImageTextToText if case.outer else transformers.AutoModelForCausalLM
    model = auto.from_config(transformers.AutoConfig.from_pretrained(published), dtype=getattr(torch, case.dtype))
    rng = np.random.default_rng(0)
    with torch.no_grad():
        for name, tensor in model.state_dict().items():
            tensor.copy_(torch.as_tensor(lively_values(name, tuple(tensor.shape), case.model_type, rng)))
        model.save_pretrained(folder / "saved", save_original_format=False, max_shard_size="200KB")
        model.save_pretrained(published)
        (published / "config.json").write_text(terse)
        model = auto.from_pretrained(published, dtype=torch.float32, attn_implementation="eager")
        np.save(folder / "logits.npy", model(torch.tensor([TOKENS])).logits[0].numpy())


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    for chosen in sys.argv[2:] or CASES:
        write_case(CASES[chosen], Path(sys.argv[1]) / chosen)
