"""vram-estimate beside public CUDA measurements and oobabooga's formula, and its speed.

usage: vram.py [rows] [local] [remote]

`rows` reads ../shared/vram/public.jsonl. A row gives a file's size but not its mix of types, so a total takes its
weights from the row; the oracle tests check weights. Context, compute and overhead are estimated.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))

import harness
import synth_model as synth
from estimates import estimate, run, write_shape
from hub import Hub, Link

P = synth.PRESETS


def gemma4(layers, width, ff, heads, kv_heads, full_kv_heads, window, shared=0, side=0):
    keys = {
        "attention.sliding_window": window,
        "attention.head_count_kv": [kv_heads if (i + 1) % 6 else full_kv_heads for i in range(layers)],
        "attention.key_length_swa": 256,
        "attention.value_length_swa": 256,
        "attention.shared_kv_layers": shared,
        "embedding_length_per_layer_input": side,
    }
    return synth.Preset("gemma4", layers, width, ff, heads, kv_heads, 512, 262144, 131072, 1e6, tied=True, keys=keys)


GRANITE = synth.Preset("granite", 40, 4096, 12800, 32, 8, 128, 100352, 131072, 1e7)
SHAPES = {
    "Llama-3.2-1B": P["llama-3.2-1b"],
    "Qwen3-8B": replace(P["qwen3-4b"], embd=4096, ff=12288, tied=False),
    "Qwen3.5-4B": replace(P["qwen3.5-9b"], embd=2560, ff=9216, tied=True),
    "q9": P["qwen3.5-9b"],
    "Qwen3.8-27B": replace(P["qwen3.5-27b"], draft_layers=1),
    "Qwen3.6-35B-A3B": P["qwen3.5-35b-a3b"],
    "q35a3": replace(P["qwen3.5-35b-a3b"], draft_layers=1),
    "GLM-4.7-Flash": P["glm-4.7-flash"],
    "gptoss": P["gpt-oss-20b"],
    "granite8b": GRANITE,
    "granite30b": replace(GRANITE, layers=64, ff=32768),
    "Gemma-4-12B": gemma4(48, 3840, 15360, 16, 8, 1, 1024),
    "Gemma-4-E4B": gemma4(42, 2560, 10240, 8, 2, 2, 512, shared=18, side=256),
}
SHAPES |= {"gem12": SHAPES["Gemma-4-12B"], "gemma-4-E4B": SHAPES["Gemma-4-E4B"]}
JUNE_2026_BUILD = 9450


def is_recent(row):
    if "date" in row:
        return row["date"] >= "2026-06" and "Q" not in row["date"]
    return row.get("build", "")[1:].isdigit() and int(row["build"][1:]) >= JUNE_2026_BUILD


def model_for(row, folder):
    """In the largest mix that is no larger than the row's file, and padded to that file's size."""
    shape, size = SHAPES[row["model"]], row.get("file_bytes")
    path = folder / f"{row['model']}.gguf"
    if not size:
        return write_shape(path, shape)
    sizes = {mix: sum(tensor.size for tensor in synth.plan_tensors(shape, mix)) for mix in synth.MIXES}
    write_shape(path, shape, max((mix for mix in sizes if sizes[mix] < size), key=sizes.get))
    os.truncate(path, max(size, path.stat().st_size))
    return path


def flags_of(row):
    words = ["-c", row["ctx"], "-ub", row["ubatch"], "-b", row.get("batch", max(row["ubatch"], 2048))]
    words += ["-ctk", row.get("ctk", "f16"), "-ctv", row.get("ctv", "f16"), "-ncmoe", row.get("n_cpu_moe", 0)]
    words += ["-ngl", row.get("ngl", "all"), "-fa", "on" if row.get("flash_attn", True) else "off"]
    words += ["-np", row.get("n_seq", "auto"), "-ts", ",".join("1" * row.get("n_gpu", 1))]
    return words + ["-kvu"] * row.get("kv_unified", False) + ["-cmoe"] * row.get("cpu_moe", False)


def summarise(name, errors):
    sizes = [abs(error) for error in errors]
    print(f"{name:18} {len(errors):3} rows, median {statistics.median(sizes):6.0f} MiB, worst {max(sizes):6.0f} MiB")


def rows(folder):
    source = harness.SHARED / "vram/public.jsonl"
    if not source.exists():
        print(f"rows: skipped, as there is no {source}")
        return
    recent = [row for row in map(json.loads, source.read_text().splitlines()) if is_recent(row)]
    errors = {name: [] for name in ("context", "compute", "total", "safe", "formula", "formula, safe")}
    print(f"{'model':16} {'ctx':>6} {'ub':>4} cache cards compute error  total error margin formula's error")
    for row in recent:
        if row["model"] not in SHAPES:
            print(f"{row['model']}: left out, as its shape is not known")
            continue
        words = [model_for(row, folder), *flags_of(row)]
        ours = estimate(*words)
        parts = ours["breakdown"]
        errors["compute"].append(parts["compute_mib"] - row["compute_mib"])
        line = f"{row['model']:16} {row['ctx']:6} {row['ubatch']:4} {row.get('ctk', 'f16'):5} {row['n_gpu']:5}"
        line += f" {row['compute_mib']:7.0f} {errors['compute'][-1]:+5.0f}"
        if "total_mib" in row:
            theirs, total = estimate("--formula", "oobabooga", *words), row["total_mib"]
            weights = row["model_mib"] - parts["weights_mib"]
            errors["context"].append(parts["context_mib"] - row["context_mib"])
            errors["total"].append(ours["gpu_mib"] + weights - total)
            errors["safe"].append(ours["safe_mib"] + weights - total)
            errors["formula"].append(theirs["gpu_mib"] - total)
            errors["formula, safe"].append(theirs["safe_mib"] - total)
            line += f" {total:6} {errors['total'][-1]:+5.0f} {errors['safe'][-1]:+6.0f} {errors['formula'][-1]:+7.0f}"
        print(line)
    for name in ("context", "compute", "total", "formula"):
        summarise(name, errors[name])
    for name in ("safe", "formula, safe"):
        covered = sum(margin >= 0 for margin in errors[name])
        print(f"{name:18} covers {covered} of {len(errors[name])}, median margin {statistics.median(errors[name]):.0f}")


def best_time(command, runs=7, before=lambda: None):
    times = []
    for _ in range(runs):
        before()
        start = time.perf_counter()
        subprocess.run(list(map(str, command)), check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return min(times)


def local(folder):
    tool, peer = harness.program("vram-estimate"), harness.DEV_CACHE / "conda/bin/llama-fit-params"
    for name, cards in [("llama-3.1-8b", "6G"), ("qwen3-30b-a3b", "12G"), ("kimi-k2", "24G,12G")]:
        (path,) = synth.write_model(name, folder / f"{name}.gguf")
        theirs = best_time([peer, "-m", path, "--fit-print", "on", "-dev", "none", "-c", 8192], runs=3)
        for job, words in [("estimate", []), (f"--fit {cards}", ["--fit", cards, "--ram", "1T"])]:
            ours = best_time([tool, path, *words])
            print(f"{name:14} {job:14} {ours * 1e3:5.1f} ms, the peer {theirs * 1e3:4.0f} ms: {theirs / ours:.0f}x")


def remote(folder):
    vocabulary = synth.synthetic_vocabulary(P["qwen3-30b-a3b"].vocab)
    for i in range(25):
        path = folder / f"hub/o/r/m-Q{i % 5 + 2}_K_{['XS', 'S', 'M', 'L', 'XL'][i // 5]}.gguf"
        write_shape(path, "qwen3-30b-a3b", list(synth.MIXES)[i % 8], vocabulary)
    with Hub(folder / "hub", Link(rtt_ms=50)) as hub:
        os.environ |= {"HF_ENDPOINT": hub.url, "GGUFKIT_CACHE": str(folder / "cache")}
        listed = harness.run("gguf-size", "o/r").out
        for job, operand in [("a repository", "o/r"), ("a piped list", "-")]:
            shutil.rmtree(folder / "cache", ignore_errors=True)
            hub.stats.clear()
            start = time.perf_counter()
            lines = run("--fit", "24G", "--ram", "64G", operand, stdin=listed).out.splitlines()
            took, fetched = time.perf_counter() - start, hub.stats["bytes"] / 1e6
            print(f"{job}: {len(lines)} quantisations in {took:.2f} s at 50 ms a round trip, {fetched:.1f} MB fetched")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for job in (rows, local, remote):
            if job.__name__ in sys.argv[1:] or len(sys.argv) == 1:
                job(Path(scratch))
