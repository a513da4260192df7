#!/usr/bin/env python3
"""Tokenizing beside llama.cpp, and the cost of a schema's masks.

usage: tokenizer.py [GGUF...]    (by default, Granite's vocabulary)
"""

import json
import random
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))

import harness
import real_models
import schemas
import vocabularies
from llama_vocab import LlamaVocab

SIZE = 1_000_000
PERSON = {
    "name": {"type": "string", "maxLength": 80},
    "age": {"type": "integer", "minimum": 0},
    "bio": {"type": "string"},
}


def texts() -> dict[str, bytes]:
    sources = b"".join(path.read_bytes() for path in sorted(harness.ROOT.glob("lib/*/*.[ch]")))
    letters = bytes(random.Random(0).choices(b"etaoinshrdlucmfwyp", k=SIZE))
    return {
        "mixed": vocabularies.mixed_text(SIZE, 5, invalid=True),
        "C source": sources[:SIZE],
        "2 KB": sources[:2000],
        "no spaces, 1/8": letters[: SIZE // 8],
        "no spaces": letters,
    }


def peer_seconds(peer: LlamaVocab, text: bytes) -> float:
    ids = peer.room_for(text)
    start = time.perf_counter()
    peer.encode_into(ids, text)
    return time.perf_counter() - start


def compare(path: Path, samples: dict[str, bytes]) -> None:
    stdin = vocabularies.records(samples.values())
    runs = [harness.run("tokenize", path, "time", stdin=stdin).out.splitlines() for _ in range(2)]
    best = [[min(float(run[row].split()[i]) for run in runs) for i in range(3)] for row in range(len(samples))]
    start = time.perf_counter()
    with LlamaVocab(path) as peer:
        loading = time.perf_counter() - start
        print(f"{path.name}: {peer.count} tokens")
        print(
            f"  ready in {(best[0][0] + best[0][1]) * 1e3:.1f} ms; llama.cpp, header included, {loading * 1e3:.0f} ms"
        )
        for (name, text), (_, _, ours) in zip(samples.items(), best, strict=True):
            theirs = min(peer_seconds(peer, text) for _ in range(2))
            rates = [len(text) / seconds / 1e6 for seconds in (ours, theirs)]
            print(f"  {name:15} {rates[0]:6.1f} MB/s   llama.cpp {rates[1]:5.2f} MB/s   {theirs / ours:5.1f}x")


def time_masks(path: Path) -> None:
    person = {"name": "Ada King, Countess of Lovelace", "age": 36, "bio": "She wrote notes on the engine. " * 4}
    case = {"schema": {"type": "array", "items": {"properties": PERSON}}, "texts": [json.dumps([person] * 2)]}
    (result,) = schemas.constrain(path, [case], "time")
    first, *masks = (seconds * 1e3 for seconds in result["seconds"])
    print(
        f"  first schema {first:.0f} ms; a mask {statistics.median(masks):.3f} ms median, {max(masks):.2f} ms at most"
    )


def main() -> None:
    samples = texts()
    for path in list(map(Path, sys.argv[1:])) or [real_models.gguf("granite", "Q8_0")]:
        compare(path, samples)
        time_masks(path)


if __name__ == "__main__":
    main()
