#!/usr/bin/env python3
"""Two checks at Kimi K2's real width, too large for a routine run. Each exits 1 if it fails.

    kimi_k2.py full FOLDER   # 1T parameters in 8 parts on the loopback hub, run in 8G: 2 GB of disk, 9 GB of memory
    kimi_k2.py cut FOLDER    # 6 layers of 64 random experts in 3 parts, against llama.cpp: 6 GB of disk

The models are written under FOLDER and removed afterwards.
"""

import json
import math
import resource
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))
import ggml
import gguf
import harness
import hub
import logits
import numpy as np
import synth_model as synth

KIMI = synth.PRESETS["kimi-k2"]
RAM, SLACK = 8 << 30, 100 << 20
GENERATED = 4
CUT_LAYERS = 6


def check_full(folder):
    """The large matrices are holes. Embeddings and routers are random, so tokens choose different experts."""
    repo = folder / "test/kimi-k2"
    repo.mkdir(parents=True)
    parts = synth.write_model("kimi-k2", repo / "kimi-k2-IQ2_XXS.gguf", quant="IQ2_XXS", fill="routing", split=8)
    trace = folder / "trace"
    with hub.Hub(folder) as origin:
        options = ["--ram", f"{RAM}B", "--no-disk", "--raw", "-p", "a", "-n", GENERATED, "--temp", 0, "--trace", trace]
        env = {"HF_ENDPOINT": origin.url, "GGUFKIT_CACHE": folder / "cache"}
        result = harness.run("moe-run", "test/kimi-k2:IQ2_XXS", *options, "--json", env=env, timeout=3600)
    report, peak = json.loads(result.out), resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss << 10
    choices = [(layer, e) for layer, *experts in map(str.split, trace.read_text().splitlines()) for e in experts]
    layers = KIMI.layers - KIMI.moe.dense_lead
    print(f"{sum(part.stat().st_size for part in parts) / 1e9:.0f} GB in {len(parts)} parts")
    print(f"{len(report['prompt_tokens'])} prompt tokens, then {report['tokens']}")
    print(f"{len(choices)} choices of {len(set(choices))} different experts, out of {layers * KIMI.moe.experts}")
    print(f"fetched {report['fetched_bytes'] / 1e9:.2f} GB; peak resident memory {peak / 2**30:.2f} GiB")
    assert len(report["tokens"]) == GENERATED and len(set(choices)) > 2 * layers * KIMI.moe.used
    assert peak <= RAM + SLACK and not (folder / "cache").exists()


class ExactRun:
    """Kimi K2 in floats throughout. Written out as F32, even the cut model would take 70 GB."""

    def __init__(self, parts):
        self.tensors = {tensor.name: tensor for part in parts for tensor in gguf.GGUFReader(part).tensors}
        self.scope = ""

    def weight(self, name, index=slice(None)):
        tensor = self.tensors[self.scope + (name if "." in name else f"{name}.weight")]
        return ggml.dequantise(np.ascontiguousarray(tensor.data[index]), int(tensor.tensor_type))

    def norm(self, name, x):
        return x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + 1e-5) * self.weight(name)

    def linear(self, name, x, index=slice(None)):
        return x @ self.weight(name, index).T

    def mlp(self, suffix, x, index=slice(None)):
        gate, up = (self.linear(f"ffn_{part}{suffix}", x, index) for part in ("gate", "up"))
        return self.linear(f"ffn_down{suffix}", gate / (1 + np.exp(-gate)) * up, index)

    @staticmethod
    def turn(x):
        pairs = np.arange(32)
        first, last = 32 * np.log(4096 / (np.array([32, 1]) * 2 * np.pi)) / np.log(KIMI.rope_base)
        slowed = np.clip((pairs - np.floor(first)) / (np.ceil(last) - np.floor(first)), 0, 1)
        angles = np.outer(np.arange(len(x)), KIMI.rope_base ** (-pairs / 32) * (1 - slowed + slowed / 32))
        return (x.copy().view(np.complex64) * np.exp(1j * angles).astype(np.complex64)[:, None]).view(np.float32)

    def attention(self, x):
        count = len(x)
        q = self.linear("attn_q_b", self.norm("attn_q_a_norm", self.linear("attn_q_a", x))).reshape(count, 64, 192)
        compressed = self.linear("attn_kv_a_mqa", x)
        latent = self.norm("attn_kv_a_norm", compressed[:, :512])
        keys = np.einsum("tr,hrd->thd", latent, self.weight("attn_k_b"))
        values = np.einsum("tr,hdr->thd", latent, self.weight("attn_v_b"))
        scores = np.einsum("thd,shd->hts", q[..., :128], keys)
        scores += np.einsum("thd,sd->hts", self.turn(q[..., 128:]), self.turn(compressed[:, None, 512:])[:, 0])
        shares = np.tril(np.exp(scores * ((1 + 0.1 * math.log(32)) ** 2 / math.sqrt(192))))
        mixed = np.einsum("hts,shd->thd", shares / shares.sum(axis=-1, keepdims=True), values)
        return self.linear("attn_output", mixed.reshape(count, -1))

    def experts(self, x):
        scores = 1 / (1 + np.exp(-self.linear("ffn_gate_inp", x)))
        ranks = scores + self.weight("exp_probs_b.bias")
        scores *= ranks >= np.sort(ranks, axis=1)[:, -KIMI.moe.used, None]
        scores *= 2.827 / scores.sum(axis=1, keepdims=True)
        total = self.mlp("_shexp", x)
        for expert in np.flatnonzero(scores.any(axis=0)):
            rows = scores[:, expert] > 0
            total[rows] += scores[rows, expert, None] * self.mlp("_exps", x[rows], expert)
        return total

    def logits(self, tokens):
        x = self.weight("token_embd", tokens)
        for layer in range(CUT_LAYERS):
            self.scope = f"blk.{layer}."
            x = x + self.attention(self.norm("attn_norm", x))
            normed = self.norm("ffn_norm", x)
            x = x + (self.experts(normed) if layer else self.mlp("", normed))
        self.scope = ""
        x = self.norm("output_norm", x)
        return np.hstack([self.linear("output", x, slice(row, row + 8192)) for row in range(0, KIMI.vocab, 8192)])


def compare(title, rows, reference):
    """The lower quartile of the positions' errors, which is that of rounding alone, and their mean."""
    errors = logits.errors(rows, reference)
    quartile, agreed = np.quantile(errors, 0.25), np.sum(rows.argmax(axis=1) == reference.argmax(axis=1))
    print(f"{title}: quartile {quartile:.4f}, mean {errors.mean():.4f}; {agreed} of {len(rows)} top tokens", flush=True)
    return np.array([quartile, errors.mean()])


def check_cut(folder):
    """Both programs round activations, each in its own way. At about half of the positions that swaps two experts that
    nearly tie, and the error is then ten times as large. So the yardstick is llama.cpp's own error."""
    options = {"quant": "IQ2_XXS", "layers": CUT_LAYERS, "experts": 64, "fill": "random", "split": 3}
    parts = synth.write_model("kimi-k2", folder / "k2.gguf", **options)
    tokens = logits.random_tokens(64, KIMI.vocab)
    exact, theirs = ExactRun(parts).logits(tokens), logits.from_llama_cpp(parts[0], tokens)
    yardstick, ratios = compare("llama.cpp against exact", theirs, exact), []
    assert yardstick[0] < 0.05, "even where no expert is swapped, the exact run is not llama.cpp's model"
    for batch in (len(tokens), 1):
        ours = logits.from_engine(parts[0], tokens, batch, timeout=3600)
        ratios.append(compare(f"batches of {batch} against exact", ours, exact) / yardstick)
        ratios.append(compare(f"batches of {batch} against llama.cpp", ours, theirs) / yardstick / math.sqrt(2))
    assert np.max(ratios) < 1.25, ratios


if __name__ == "__main__":
    checks = {"full": check_full, "cut": check_cut}
    if len(sys.argv) != 3 or sys.argv[1] not in checks:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory(dir=sys.argv[2]) as scratch:
        checks[sys.argv[1]](Path(scratch))
