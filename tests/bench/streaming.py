"""moe-run when the weights are not in memory, beside what the link, the disk and the peers allow.

cold    the first token from a cold URL, against aria2c followed by llama.cpp
budget  generation with a part of Granite in memory and the rest on disk, and eviction against other policies
remote  generation with half of Granite's experts in memory and the rest at a URL
beyond  a 32 GB file on a machine with less memory than that (runs only when named)

Hit rates come from the real model only: random weights do not route as real ones do.
"""

import argparse
import json
import math
import mmap
import os
import re
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

from inference import SUPPORT, harness, output_of, real_models, synth_model

sys.path.insert(0, str(SUPPORT))
from hub import Hub, Link  # noqa: E402

LINK = Link(rtt_ms=30, total_mbps=100, conn_mbps=25)
RATE = LINK.total_mbps * 1e6
PROMPTS = [
    "Describe how a bicycle is built, then write a poem about it.",
    "Write a shell script that rotates log files, and explain each line.",
    "Erkläre ausführlich, wie Ebbe und Flut entstehen.",
]
POLICIES = ["LRU", "LFU", "optimum"]
LAYERS, EXPERTS = 24, 32
THREADS = os.cpu_count() or 1
Expert = tuple[int, int]


def moe_run(*args: object) -> dict[str, Any]:
    figures: dict[str, Any] = json.loads(output_of([harness.program("moe-run"), *args, "--json"]))
    return figures


def publish(file: Path, folder: Path) -> Hub:
    (folder / "hub/o/m").mkdir(parents=True)
    (folder / "hub/o/m/m.gguf").symlink_to(file)
    hub = Hub(folder / "hub", LINK)
    hub.sha256(folder / "hub/o/m/m.gguf")
    os.environ.update(HF_ENDPOINT=hub.url, GGUFKIT_CACHE=str(folder / "cache"))
    return hub


def prompt_of(file: Path, tokens: int) -> str:
    """The longest start of some English prose that makes no more than this many tokens."""
    text = " ".join(topics["objects"].split()[3:])
    low, high = 1, len(text)
    while low < high:
        middle = (low + high + 1) // 2
        count = len(output_of([harness.program("moe-run"), file, "--tokenize", "-p", text[:middle]]).split())
        low, high = (middle, high) if count <= tokens else (low, middle - 1)
    return text[:low]


def llama(file: Path, prompt: int, generate: int, *flags: str) -> dict[str, float]:
    command = [sys.executable, SUPPORT / "llama_timer.py", file, prompt, generate, 1, THREADS, "--no-repack", *flags]
    figures: dict[str, float] = json.loads(output_of(command))
    return figures


def cold(_: argparse.Namespace) -> None:
    granite = real_models.gguf("granite", "Q4_K_M")
    cases = [
        ("384 experts", 16, {"layers": 4, "experts": 384}),
        ("128 experts", 4, {"layers": 8}),
        ("Granite", 500, {}),
    ]
    for name, tokens, shape in cases:
        with tempfile.TemporaryDirectory() as scratch:
            folder, file = Path(scratch), granite
            if shape:
                (file,) = synth_model.write_model(
                    "qwen3-30b-a3b", folder / "m.gguf", fill="random", vocab_from=granite, **shape
                )
                os.sync()
            with publish(file, folder) as hub:
                ours = moe_run("o/m", "--raw", "-p", prompt_of(file, tokens), "-n", 1)
                start = time.perf_counter()
                output_of(
                    [
                        "aria2c",
                        "-x16",
                        "-s16",
                        "-k1M",
                        "--file-allocation=none",
                        "-d",
                        folder,
                        "-o",
                        "peer.gguf",
                        f"{hub.url}/o/m/resolve/main/m.gguf",
                    ]
                )
                peer = time.perf_counter() - start + llama(folder / "peer.gguf", tokens, 0, "--start")["first"]
            first, bound = ours["first_token_s"], 1.15 * ours["needed_bytes"] / RATE + 1
            print(
                f"cold, {name}, {len(ours['prompt_tokens'])} tokens: first token {first:.1f} s (bound {bound:.1f} s)",
                f"for {ours['fetched_bytes'] / file.stat().st_size:.0%} of the file;",
                f"the peers {peer:.1f} s: {peer / first:.2f}x",
                flush=True,
            )


def replay(steps: list[set[Expert]], slots: int, policy: str) -> int:
    """Misses after the prompt. An expert that the running layer needs is never evicted."""
    next_uses, upcoming = list[dict[Expert, float]](), dict[Expert, float]()
    for now in reversed(range(len(steps))):
        next_uses.append({expert: upcoming.get(expert, math.inf) for expert in steps[now]})
        upcoming.update(dict.fromkeys(steps[now], now))
    worth, uses, misses = dict[Expert, tuple[float, float]](), Counter[Expert](), 0
    for now, (needed, next_use) in enumerate(zip(steps, reversed(next_uses), strict=True)):
        misses += len(needed - worth.keys()) * (now >= LAYERS)
        uses.update(needed)
        for expert in needed:
            worth[expert] = ({"LRU": now, "LFU": uses[expert], "optimum": -next_use[expert]}[policy], now)
        while len(worth) > slots:
            del worth[min(worth.keys() - needed, key=worth.__getitem__)]
    return misses


def ask(model: object, prompt: str, tokens: int, *flags: object) -> dict[str, Any]:
    return moe_run(model, "-p", prompt, "--seed", 1, "--ignore-eos", "--no-disk", "-n", tokens, *flags)


def generate(model: object, file: Path, prompts: list[str], tokens: int, *flags: object) -> dict[str, float]:
    """Means for a token after the first, with the misses of other policies that have as many slots."""
    core, experts = weight_bytes(file)
    expert_bytes, sums = experts / LAYERS / EXPERTS, defaultdict[str, float](float)
    for prompt in prompts:
        with tempfile.NamedTemporaryFile("r") as trace:
            whole = ask(model, prompt, tokens + 1, "--trace", trace.name, *flags)
            steps = [{(int(line.split()[0]), int(e)) for e in line.split()[1:]} for line in trace]
        first = ask(model, prompt, 1, *flags)
        for key in ("expert_hits", "expert_misses", "early_misses", "missed_bytes", "unused_bytes"):
            sums[key] += whole[key] - first[key]
        slots = round((whole["resident_bytes"] - core) / expert_bytes)
        for policy in POLICIES:
            sums[policy] += replay(steps, slots, policy)
        sums["seconds"] += tokens / whole["decode_tok_s"]
    sums["rival_bytes"] = min(sums["LRU"], sums["LFU"]) * expert_bytes
    return {key: total / tokens / len(prompts) for key, total in sums.items()} | {"slots": slots}


def weight_bytes(file: Path) -> tuple[int, int]:
    tensors = json.loads(output_of([harness.program("gguf-inspect"), "--json", file]))["tensors"]
    experts = sum(tensor["bytes"] for tensor in tensors if "_exps" in tensor["name"])
    return sum(tensor["bytes"] for tensor in tensors) - experts, experts


def report(name: str, figures: dict[str, Any], least_seconds: float, bound_seconds: float) -> None:
    uses, loaded = figures["expert_hits"] + figures["expert_misses"], figures["missed_bytes"] + figures["unused_bytes"]
    others = ", ".join(f"{policy} {figures[policy] / uses:.1%}" for policy in POLICIES)
    print(
        f"{name}: {1e3 * figures['seconds']:.0f} ms a token (least {1e3 * least_seconds:.0f}, bound "
        f"{1e3 * bound_seconds:.0f}); {figures['slots']} slots miss {figures['expert_misses'] / uses:.1%} ({others}); "
        f"{figures['early_misses'] / figures['expert_misses']:.0%} early,",
        f"{figures['unused_bytes'] / loaded:.0%} wasted",
        flush=True,
    )


def disk_rate(file: Path, seconds: float = 2) -> float:
    """Direct reads of 1 MiB, 16 at a time."""
    descriptor, blocks, start = os.open(file, os.O_RDONLY | os.O_DIRECT), file.stat().st_size >> 20, time.perf_counter()

    def read(lane: int) -> int:
        buffer, count = mmap.mmap(-1, 1 << 20), 0
        while time.perf_counter() < start + seconds:
            os.preadv(descriptor, [buffer], (count * 16 + lane) * 7919 % blocks << 20)
            count += 1
        return count << 20

    with ThreadPoolExecutor(16) as pool:
        rate = sum(pool.map(read, range(16))) / (time.perf_counter() - start)
    os.close(descriptor)
    return rate


def compute_seconds(file: Path) -> float:
    return float(1 / ask(file, PROMPTS[0], 100)["decode_tok_s"])


def budget(_: argparse.Namespace) -> None:
    file = real_models.gguf("granite", "Q4_K_M")
    for share in (2, 4):
        figures = generate(file, file, PROMPTS, 200, "--direct-io", "--ram", f"{file.stat().st_size // share}B")
        rate = disk_rate(file)
        least = max(compute_seconds(file), figures["rival_bytes"] / rate)
        report(f"1/{share} in memory, disk at {rate / 1e9:.1f} GB/s", figures, least, 1.25 * least)


def remote(_: argparse.Namespace) -> None:
    file = real_models.gguf("granite", "Q4_K_M")
    core, experts = weight_bytes(file)
    with tempfile.TemporaryDirectory() as scratch, publish(file, Path(scratch)):
        figures = generate("o/m", file, PROMPTS[:1], 60, "--ram", f"{core + experts // 2 + (8 << 20)}B")
    least = max(compute_seconds(file), figures["rival_bytes"] / RATE)
    report("half of the experts at a URL", figures, least, 1.25 * least + LAYERS * LINK.rtt_ms / 2e3)


def ik_beyond(folder: Path, file: Path, prompt: str, tokens: int) -> dict[str, float]:
    flags = ["--defer-experts", "--prefetch-experts", "--no-warmup", "--ignore-eos", "-c", 1024, "-t", THREADS]
    log = output_of([folder / "llama-cli", "-m", file, *flags, "-p", prompt, "-n", tokens], log_too=True)
    rates = re.findall(r"eval time = .*?([\d.]+) tokens per second", log)
    return {"prompt": float(rates[0]), "generation": float(rates[1])}


def beyond(args: argparse.Namespace) -> None:
    granite = real_models.gguf("granite", "Q4_K_M")
    with tempfile.TemporaryDirectory() as scratch:
        (file,) = synth_model.write_model(
            "qwen3-30b-a3b", Path(scratch) / "m.gguf", quant="Q8_0", fill="random", vocab_from=granite
        )
        os.sync()
        ours = moe_run(file, "--bench", "512,24", "--no-disk")
        print(
            f"beyond memory, disk at {disk_rate(file) / 1e9:.1f} GB/s:",
            f"prompt {ours['prefill_tok_s']:.1f} and generation {ours['decode_tok_s']:.2f} tokens a second",
            flush=True,
        )
        peers = {"llama.cpp": lambda: llama(file, 512, 24)}
        if args.ik:
            peers["ik_llama.cpp"] = lambda: ik_beyond(args.ik, file, prompt_of(file, 512), 24)
        for name, measure in peers.items():
            theirs = measure()
            ratios = ours["prefill_tok_s"] / theirs["prompt"], ours["decode_tok_s"] / theirs["generation"]
            print(
                f"  {name}: {theirs['prompt']:.1f} and {theirs['generation']:.2f}:",
                f"{ratios[0]:.2f}x and {ratios[1]:.2f}x",
                flush=True,
            )


def main() -> None:
    parts = {part.__name__: part for part in (cold, budget, remote, beyond)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--ik", type=Path, default=os.environ.get("IK_BIN") or None, help="ik_llama.cpp's programs")
    args = parser.parse_args()
    if not set(args.parts) <= parts.keys():
        parser.error(f"the parts are {', '.join(parts)}")
    for name in args.parts or ["cold", "budget", "remote"]:
        parts[name](args)


if __name__ == "__main__":
    main()
