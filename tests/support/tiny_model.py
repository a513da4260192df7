#!/usr/bin/env python3
"""A small random mixture of experts (qwen3moe) that runs, with a byte-level BPE vocabulary and a ChatML template.

    tiny_model.write_gguf(tmp_path / "tiny.gguf")                      # returns the paths of its files
    tiny_model.write_gguf(tmp_path / "tiny.gguf", split=3, quant="Q8_0", experts=32, seed=1)
    tiny_model.write_checkpoint(tmp_path / "tiny", shards=2)           # the same weights as BF16 safetensors
    tiny_model.py OUT.gguf | FOLDER

Keywords other than split, quant and shards are the fields of Spec.
"""

import json
import string
import struct
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import synth_model as synth

TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
SPLIT_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def byte_alphabet():
    """The character that stands for each byte in a byte-level vocabulary."""
    stand_ins = map(chr, range(256, 512))
    return [chr(b) if chr(b).isprintable() and b != 32 else next(stand_ins) for b in range(256)]


ALPHABET = byte_alphabet()
MERGES = [(ALPHABET[32], letter) for letter in string.ascii_lowercase]
MERGES += [(first, vowel) for first in "thsrnlm" for vowel in "aeiou"]
CONTROL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
TOKENS = [*ALPHABET, *map("".join, MERGES), *CONTROL]  # a byte's id is its value
END_OF_TEXT, IM_START, IM_END = range(len(TOKENS) - 3, len(TOKENS))


@dataclass(frozen=True)
class Spec:
    layers: int = 2
    width: int = 64
    experts: int = 8
    used: int = 2
    expert_size: int = 32
    context: int = 4096
    seed: int = 0
    template: str = TEMPLATE
    printable: bool = True  # the likeliest token is always printable ASCII, so greedy text never ends by itself

    @property
    def preset(self):
        moe = synth.Moe(self.experts, self.used, self.expert_size)
        return synth.Preset(
            "qwen3moe", self.layers, self.width, self.expert_size, 4, 2, 32, len(TOKENS), self.context, 1e4, moe=moe
        )


def bf16_words(values):
    return (values.astype("<f4").view("<u4") >> 16).astype("<u2")


def lively_values(name, shape, rng):
    """Values that BF16 holds exactly, of a size at which every tensor, small or large, shows in the logits."""
    size = shape[::-1]
    if name.endswith("ssm_a"):
        values = -rng.uniform(0.05, 1.0, size)
    elif "norm" in name or name.endswith(("scale", "scale.weight", "rope_freqs.weight")):
        values = rng.uniform(0.5, 1.5, size)
    elif name.endswith("sinks.weight") or "token_embd" in name:
        values = rng.standard_normal(size)
    else:
        values = rng.standard_normal(size) * (0.3 if name.endswith(".bias") else shape[0] ** -0.5)
    return (bf16_words(values).astype("<u4") << 16).view("<f4")


def lively_weights(preset, seed=0):
    """Each tensor by its GGUF name, as an array with its rows last."""
    rng = np.random.default_rng(seed)
    return {name: lively_values(name, shape, rng) for name, shape in synth.model_shapes(preset)}


def weights_of(spec):
    weights = lively_weights(spec.preset, spec.seed)
    weights["output.weight"] *= 2
    if spec.printable:
        weights["output.weight"][[*range(32), *range(127, 256), END_OF_TEXT, IM_START, IM_END]] = 0
    return weights


def stored(values, kind):
    """The bytes of `values` as F32, F16, BF16 or Q8_0."""
    if kind == "Q8_0":
        blocks = values.reshape(-1, 32)
        scales = (np.abs(blocks).max(axis=1, keepdims=True) / 127).astype("<f2")
        codes = np.rint(blocks / np.where(scales, scales, 1)).clip(-127, 127).astype(np.int8)
        return np.hstack([scales.view(np.int8), codes]).tobytes()
    return (bf16_words(values) if kind == "BF16" else values.astype({"F32": "<f4", "F16": "<f2"}[kind])).tobytes()


def vocabulary(template=TEMPLATE):
    values = {
        "ggml.model": "gpt2",
        "ggml.pre": "qwen2",
        "ggml.tokens": TOKENS,
        "ggml.token_type": [synth.CONTROL if token in CONTROL else synth.NORMAL for token in TOKENS],
        "ggml.merges": [" ".join(pair) for pair in MERGES],
        "ggml.bos_token_id": END_OF_TEXT,
        "ggml.eos_token_id": IM_END,
        "ggml.add_bos_token": False,
        **({"chat_template": template} if template else {}),
    }
    return {f"tokenizer.{key}": synth.encode(value) for key, value in values.items()}


def write_weights(path, metadata, weights, quant="F32", split=1):
    """Writes arrays as a GGUF model, with the matrices in the type `quant`."""
    shapes = {name: values.shape[::-1] for name, values in weights.items()}
    tensors = [synth.Tensor(n, shape, "F32" if synth.stays_f32(n, shape) else quant) for n, shape in shapes.items()]
    return synth.write_parts(Path(path), metadata, tensors, lambda t: [stored(weights[t.name], t.type)], split)


def write_gguf(path, *, split=1, quant="BF16", **fields):
    spec = Spec(**fields)
    metadata = synth.model_metadata("tiny", spec.preset, quant, vocabulary(spec.template))
    return write_weights(path, metadata, weights_of(spec), quant, split)


CHECKPOINT_NAMES = {
    "token_embd": "model.embed_tokens",
    "output_norm": "model.norm",
    "output": "lm_head",
    "attn_norm": "input_layernorm",
    "ffn_norm": "post_attention_layernorm",
    "attn_output": "self_attn.o_proj",
    "ffn_gate_inp": "mlp.gate",
    **{f"attn_{part}": f"self_attn.{part}_proj" for part in "qkv"},
    **{f"attn_{part}_norm": f"self_attn.{part}_norm" for part in "qk"},
    **{f"ffn_{part}_exps": f"mlp.experts.{{}}.{part}_proj" for part in ("gate", "up", "down")},
}


def checkpoint_weights(spec):
    weights = {}
    for name, values in weights_of(spec).items():
        *layer, part, _ = name.split(".")
        pattern = (f"model.layers.{layer[1]}." if layer else "") + CHECKPOINT_NAMES[part] + ".weight"
        weights.update({pattern.format(i): one for i, one in enumerate(values if values.ndim == 3 else [values])})
    return weights


def write_safetensors(path, weights, kind="BF16"):
    header, data = {"__metadata__": {"format": "pt"}}, bytearray()
    for name, values in weights.items():
        start = len(data)
        data += stored(values, kind)
        header[name] = {"dtype": kind, "shape": values.shape, "data_offsets": [start, len(data)]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def config_of(spec):
    preset = spec.preset
    return {
        "architectures": ["Qwen3MoeForCausalLM"],
        "model_type": "qwen3_moe",
        "num_hidden_layers": spec.layers,
        "hidden_size": spec.width,
        "intermediate_size": spec.expert_size,
        "moe_intermediate_size": spec.expert_size,
        "num_experts": spec.experts,
        "num_experts_per_tok": spec.used,
        "norm_topk_prob": True,
        "num_attention_heads": preset.heads,
        "num_key_value_heads": preset.kv_heads,
        "head_dim": preset.head_dim,
        "max_position_embeddings": spec.context,
        "rope_theta": preset.rope_base,
        "rms_norm_eps": 1e-5,
        "hidden_act": "silu",
        "vocab_size": len(TOKENS),
        "tie_word_embeddings": False,
        "bos_token_id": END_OF_TEXT,
        "eos_token_id": IM_END,
        "torch_dtype": "bfloat16",
    }


def tokenizer_json():
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
    split = {"type": "Split", "pattern": {"Regex": SPLIT_PATTERN}, "behavior": "Isolated", "invert": False}
    return {
        "version": "1.0",
        "added_tokens": [{"id": TOKENS.index(text), "content": text, "special": True, **flags} for text in CONTROL],
        "normalizer": None,
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [split, byte_level]},
        "post_processor": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": {text: i for i, text in enumerate(TOKENS[:END_OF_TEXT])}, "merges": MERGES},
    }


def write_checkpoint(folder, *, shards=1, **fields):
    """Returns the folder."""
    spec, folder = Spec(**fields), Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    weights = checkpoint_weights(spec)
    files = [f"model-{i + 1:05}-of-{shards:05}.safetensors" for i in range(shards)]
    if shards == 1:
        files = ["model.safetensors"]
    homes = {name: files[i * shards // len(weights)] for i, name in enumerate(weights)}
    for file in files:
        write_safetensors(folder / file, {name: values for name, values in weights.items() if homes[name] == file})
    documents = {
        "config.json": config_of(spec),
        "generation_config.json": {"eos_token_id": [IM_END, END_OF_TEXT]},
        "tokenizer.json": tokenizer_json(),
        "tokenizer_config.json": {"eos_token": "<|im_end|>", "chat_template": spec.template or None},
    }
    if shards > 1:
        total = sum(2 * values.size for values in weights.values())
        documents["model.safetensors.index.json"] = {"metadata": {"total_size": total}, "weight_map": homes}
    for name, document in documents.items():
        (folder / name).write_text(json.dumps(document))
    return folder


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    (write_gguf if sys.argv[1].endswith(".gguf") else write_checkpoint)(sys.argv[1])
