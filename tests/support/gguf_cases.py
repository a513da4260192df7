"""A small seeded GGUF model for each architecture and variant."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import synth_model as synth
import tiny_model
from synth_model import LOG_MUL, WINDOW, Mla, Moe, Ssm, routing

WIDTH, HEAD = 64, 32
VOCAB_SIZE = len(tiny_model.TOKENS)
MOE = Moe(8, 3, 32)
SHARED_MOE = Moe(8, 3, 32, 96)
SIGMOID_MOE = Moe(16, 4, 32, 64, 1, True)
HYBRID = {"layers": 4, "rope_dim": 16, "ssm": Ssm(6 * 32, 6, 2, state=32), "attn_layers": (1, 3)}
EVERY_SECOND = {"full_attention_interval": 2}
SECTIONS = {"rope.dimension_sections": [3, 3, 2, 0]}
LINEAR = {"rope.scaling.type": "linear", "rope.scaling.factor": 4.0}
YARN = {"rope.scaling.type": "yarn", "rope.scaling.factor": 8.0, "rope.scaling.original_context_length": 48}
PATTERN = "attention.sliding_window_pattern"

Shapes = dict[str, synth.Shape]
Weights = dict[str, np.ndarray]


@dataclass(frozen=True)
class Case:
    """`features` are metadata that must each show in the logits; the preset's own `keys` need not."""

    preset: synth.Preset
    features: Mapping[str, synth.Value]
    reshape: Callable[[Shapes], None] | None = None
    rearrange: Callable[[Weights], None] | None = None

    def weights(self):
        shapes, rng = dict(synth.model_shapes(self.preset)), np.random.default_rng(0)
        if self.reshape:
            self.reshape(shapes)
        weights = {name: tiny_model.lively_values(name, shape, rng) for name, shape in shapes.items()}
        if self.preset.tied or self.preset.arch.startswith("gemma"):
            weights["token_embd.weight"] /= 8
        if self.rearrange:
            self.rearrange(weights)
        return weights

    def metadata(self):
        preset = replace(self.preset, keys={**self.preset.keys, **self.features})
        return synth.model_metadata("small", preset, "F32", tiny_model.vocabulary())

    def write(self, path, weights=None):
        return tiny_model.write_weights(path, self.metadata(), weights or self.weights())[0]


def case(arch, features=None, reshape=None, rearrange=None, **fields):
    head = WIDTH // 4 if arch in synth.NO_HEAD_SIZE_KEYS else HEAD
    preset = synth.Preset(arch, 2, WIDTH, 96, 4, 2, head, VOCAB_SIZE, 512, 500.0)
    return Case(replace(preset, **fields), features or {}, reshape, rearrange)


def biases(pattern):
    def add(shapes):
        for name, shape in list(shapes.items()):
            if re.search(rf"{pattern}\.weight", name):
                shapes[name.replace(".weight", ".bias")] = shape[1:]

    return add


def fuse(**fusions):
    """Stacks the rows of each list of parts under the name of its keyword."""

    def rearrange(weights):
        for fused, parts in fusions.items():
            for name in [name for name in weights if f".{parts[0]}." in name]:
                names = [name.replace(parts[0], part) for part in parts]
                if all(one in weights for one in names):
                    axis = -1 if name.endswith(".bias") else -2
                    weights[name.replace(parts[0], fused)] = np.concatenate([weights.pop(one) for one in names], axis)

    return rearrange


def louder_experts(weights):
    """Takes gate and up past gpt-oss's clamp."""
    for name in weights:
        if name.endswith("_exps.weight"):
            weights[name] *= 1 / 16 if "down" in name else 4


def head_norms(shapes):
    shapes.update({f"blk.{layer}.attn_{part}_norm.weight": (HEAD,) for layer in range(2) for part in "qk"})


def grouped_projections(shapes):
    """Qwen3-Next as first converted, with the checkpoint's one input projection."""
    for name in [name for name in shapes if "attn_gate" in name]:
        rows = shapes.pop(name)[1] + shapes.pop(name.replace("gate", "qkv"))[1]
        shapes[name.replace("attn_gate", "ssm_in")] = (WIDTH, rows)


def latent(mla, features, moe=SIGMOID_MOE, **fields):
    heads = {"kv_heads": 4, "head_dim": mla.nope + mla.rope} if mla.legacy else {"head_dim": mla.kv_rank + mla.rope}
    return case("deepseek2", features, **{"layers": 3, "kv_heads": 1, **heads, "mla": mla, "moe": moe, **fields})


def gemma4(*, experts=False, shared_layers=0, side=0, rearrange=None):
    """Sliding layers have two small key-value heads. Full ones have one large, whose keys are values beside experts."""
    sliding = [True, False] * (3 if shared_layers else 2)
    kv_heads, sizes = [2 if s else 1 for s in sliding], [96] * (len(sliding) - shared_layers) + [192] * shared_layers

    def reshape(shapes):
        shapes["rope_freqs.weight"] = (HEAD,)
        if side:
            shapes["per_layer_token_embd.weight"] = (side * len(sliding), VOCAB_SIZE)
            shapes["per_layer_model_proj.weight"] = (WIDTH, side * len(sliding))
            shapes["per_layer_proj_norm.weight"] = (side,)
        for layer, slides in enumerate(sliding):
            head, size = HEAD if slides else 2 * HEAD, sizes[layer]
            own = {"attn_q": (WIDTH, 4 * head), "attn_output": (4 * head, WIDTH), "layer_output_scale": (1,)}
            own |= dict.fromkeys(("attn_k", "attn_v"), (WIDTH, kv_heads[layer] * head))
            own |= dict.fromkeys(("attn_q_norm", "attn_k_norm"), (head,))
            own |= {"ffn_gate": (WIDTH, size), "ffn_up": (WIDTH, size), "ffn_down": (size, WIDTH)}
            if side:
                own |= {"inp_gate": (WIDTH, side), "proj": (side, WIDTH), "post_norm": (WIDTH,)}
            if experts:
                own |= dict.fromkeys(("pre_ffw_norm_2", "post_ffw_norm_1", "post_ffw_norm_2"), (WIDTH,))
                shapes[f"blk.{layer}.ffn_gate_inp.scale"] = (WIDTH,)
                shapes[f"blk.{layer}.ffn_down_exps.scale"] = (MOE.experts,)
            shapes.update({f"blk.{layer}.{name}.weight": shape for name, shape in own.items()})
            if experts and not slides:
                del shapes[f"blk.{layer}.attn_v.weight"]

    def soften(weights):
        """Scores are not scaled, so real query norms are small. Real full layers turn only their first pairs."""
        for name in weights:
            if "attn_q_norm" in name:
                weights[name] /= 4
        weights["rope_freqs.weight"][:] = [1] * (HEAD // 4) + [1e30] * (HEAD - HEAD // 4)
        if rearrange:
            rearrange(weights)

    keys = {
        PATTERN: sliding,
        WINDOW: 20,
        "feed_forward_length": sizes,
        "attention.head_count_kv": kv_heads,
        "embedding_length_per_layer_input": side,
        **dict.fromkeys(("attention.key_length_swa", "attention.value_length_swa", "rope.dimension_count_swa"), HEAD),
    }
    features = {"rope.freq_base_swa": 90.0, "final_logit_softcapping": 20.0}
    features |= {"attention.shared_kv_layers": shared_layers} if shared_layers else {}
    fields = {"layers": len(sliding), "head_dim": 2 * HEAD, "tied": True, "moe": MOE if experts else None}
    return case("gemma4", features, reshape, soften, keys=keys, **fields)


QKV = fuse(attn_qkv=("attn_q", "attn_k", "attn_v"))
GATE_UP = fuse(ffn_gate_up_exps=("ffn_gate_exps", "ffn_up_exps"))
DELTA_FUSIONS = fuse(
    attn_qkv_gate=("attn_qkv", "attn_gate"),
    ssm_beta_alpha=("ssm_beta", "ssm_alpha"),
)
GRANITE = {"attention.scale": 0.1, "embedding_scale": 3.0, "residual_scale": 0.6}
# Real files hold keys like these, which llama.cpp reads only for other architectures.
STRAY = {WINDOW: 8, "attention.scale": 0.5, "expert_weights_scale": 3.0, "expert_weights_norm": False}
SMALL_MLA = Mla(64, 32, 64, 16, 32)

CASES = {
    "llama": case("llama", keys=STRAY),
    "llama-3": case("llama", tied=True, rope_freqs=True),
    "llama-linear": case("llama", {"rope.scaling.factor": 4.0}),
    "llama-old-linear": case("llama", {"rope.scale_linear": 4.0}),
    "llama-unscaled": case("llama", {"rope.scaling.type": "none"}, keys=LINEAR),
    "llama-yarn": case("llama", {**YARN, "rope.scaling.attn_factor": 1.2}),
    "llama-biases": case("llama", reshape=biases(r"(attn_(q|k|v|output)|ffn_(gate|up|down))")),
    "mixtral": case("llama", moe=Moe(8, 2, 96)),
    "granitemoe": case("granitemoe", GRANITE, moe=Moe(8, 3, 96), tied=True, keys={"logit_scale": 4.0}),
    "granitemoe-shared": case("granitemoe", moe=Moe(8, 3, 96, 32), keys={"logit_scale": 4.0}),
    "qwen2": case("qwen2", reshape=biases("^output")),
    "qwen2-fused": case("qwen2", rearrange=QKV),
    "qwen3": case("qwen3", YARN, tied=True),
    "qwen2moe": case("qwen2moe", moe=SHARED_MOE),
    "qwen3moe": case("qwen3moe", moe=MOE, keys=STRAY),
    "olmoe": case("olmoe", kv_heads=4, moe=Moe(8, 3, 96)),
    "minimax-m2": case("minimax-m2", rope_dim=16, moe=Moe(8, 3, 96, select_bias=True), keys=routing(1.0, True)),
    "glm4moe": case("glm4moe", layers=3, rope_dim=16, moe=SIGMOID_MOE, draft_layers=1, keys=routing(1.0, True)),
    "glm4moe-norms": case(
        "glm4moe", {"expert_weights_scale": 2.5, "expert_weights_norm": True}, head_norms, moe=SIGMOID_MOE
    ),
    "gpt-oss": case("gpt-oss", YARN, rearrange=louder_experts, moe=MOE, keys={WINDOW: 20}),
    "deepseek-v2": latent(replace(SMALL_MLA, q_rank=0), {**YARN, LOG_MUL: 0.0707}, Moe(8, 3, 32, 64, 1)),
    "deepseek-v3": latent(
        SMALL_MLA,
        {**YARN, LOG_MUL: 0.1, **routing(2.5, True), "expert_group_count": 4},
        keys={"expert_group_used_count": 2},
    ),
    "deepseek-older": latent(replace(SMALL_MLA, legacy=True), {**YARN, LOG_MUL: 0.1}, keys=routing(2.5, True)),
    "deepseek-plain-yarn": latent(SMALL_MLA, YARN, keys=routing(1.0, True)),
    "glm-4.7-flash": latent(Mla(32, 64, 32, 32, 64), routing(1.8, True), rearrange=GATE_UP),
    "qwen3next": case("qwen3next", moe=SHARED_MOE, keys=EVERY_SECOND, **HYBRID),
    "qwen3next-older": case("qwen3next", reshape=grouped_projections, moe=SHARED_MOE, keys=EVERY_SECOND, **HYBRID),
    "qwen35": case("qwen35", keys=EVERY_SECOND | SECTIONS, **HYBRID),
    "qwen35-fused": case("qwen35", rearrange=DELTA_FUSIONS, keys=EVERY_SECOND | SECTIONS, **HYBRID),
    "qwen35moe": case("qwen35moe", moe=SHARED_MOE, keys=EVERY_SECOND | SECTIONS, **HYBRID),
    "qwen35moe-fused": case(
        "qwen35moe",
        rearrange=GATE_UP,
        moe=SHARED_MOE,
        keys={"attention.recurrent_layers": [True, False, True, False], **SECTIONS},
        **HYBRID,
    ),
    "gemma3": case("gemma3", {WINDOW: 20, "rope.scaling.factor": 8.0}, layers=7, tied=True),
    "gemma3-pattern": case(
        "gemma3", {PATTERN: 2, "rope.freq_base_swa": 90.0, "final_logit_softcapping": 2.0}, keys={WINDOW: 20, **YARN}
    ),
    "gemma3-27b": case("gemma3", layers=62, ff=32, keys={WINDOW: 20}),
    "gemma4": gemma4(),
    "gemma4-edge": gemma4(shared_layers=2, side=32),
    "gemma4-moe": gemma4(experts=True, rearrange=GATE_UP),
}
