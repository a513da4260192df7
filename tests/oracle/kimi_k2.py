#!/usr/bin/env python3
"""Two checks at Kimi K2's real width, too large for a routine run. Each exits 1 if it fails.

    kimi_k2.py full FOLDER   # 1T parameters in 8 parts on the loopback hub, run in 8G: 2 GB of disk, 9 GB of memory
    kimi_k2.py cut FOLDER    # 6 layers of 64 random experts in 3 parts, against llama.cpp: 6 GB of disk

The models are written under FOLDER and removed afterwards.
"""

import json
import resource
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))
import harness
import hub
import logits
import numpy as np
import synth_model as synth

KIMI = synth.PRESETS["kimi-k2"]
RAM, SLACK = 8 << 30, 100 << 20
GENERATED = 4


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


def check_cut(folder):
    path = synth.write_model(
        "kimi-k2", folder / "k2.gguf", quant="IQ2_XXS", layers=6, experts=64, fill="random", split=3
    )[0]
    tokens = logits.random_tokens(32, KIMI.vocab)
    theirs = logits.from_llama_cpp(path, tokens)
    for batch in (32, 1):
        ours = logits.from_engine(path, tokens, batch, timeout=3600)
        median, largest = (logits.distance(ours, theirs, share) for share in (0.5, 1))
        agreed = np.sum(ours.argmax(axis=1) == theirs.argmax(axis=1))
        print(f"batches of {batch}: relative error {median:.4f} at the median and {largest:.4f} at most;", end=" ")
        print(f"{agreed} of {len(tokens)} top tokens agree")
        # Both programs round activations to 8 bits, each in its own way, and that swaps experts that nearly tie.
        assert median < 0.05 and largest < 0.25


if __name__ == "__main__":
    checks = {"full": check_full, "cut": check_cut}
    if len(sys.argv) != 3 or sys.argv[1] not in checks:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory(dir=sys.argv[2]) as scratch:
        checks[sys.argv[1]](Path(scratch))
