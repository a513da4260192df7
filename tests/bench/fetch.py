"""gguf-fetch beside hf download, aria2c and curl, and the store's queue beside the link and the disk, on loopback.

usage: fetch.py [--mib SIZE] [--alone] [shaped] [nginx] [queue] [disk]        Run it with the oracles' Python.
"""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))

import harness
from hub import Hub, Link
from store_rig import MIB, REPO, SOON, nginx, reads, script, sha256, write_noise

CHECKSUM = ["openssl", "dgst", "-sha256"]
SHAPED = Link(rtt_ms=30, total_mbps=100, conn_mbps=25)


def empty(folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()


def seconds(work, *commands, runs=1):
    """The best time of the commands, one after the other, in an empty folder."""
    times = []
    for _ in range(runs):
        empty(work)
        start = time.perf_counter()
        for command in commands:
            subprocess.run(command, cwd=work, capture_output=True, check=True)
        times.append(time.perf_counter() - start)
    return min(times)


def peers(hub, model):
    url = f"{hub.url}/{REPO}/resolve/main/{model.name}"
    return {
        "hf download": [Path(sys.executable).with_name("hf"), "download", REPO, model.name, "--local-dir", "."],
        "aria2c -x16": ["aria2c", "-x16", "-s16", "-k1M", "--file-allocation=none", "-o", model.name, url],
        "curl": ["curl", "-fsL", "-o", model.name, url],
    }


def fetch_seconds(model, work, runs=1):
    # A child's peak starts at its parent's size, so a small program must do the measuring.
    took = seconds(work, ["time", "-f%M", "-o", "peak", harness.program("gguf-fetch"), REPO], runs=runs)
    assert sha256(next(work.glob("cache/v1/whole/*"))) == sha256(model)
    rate, peak = model.stat().st_size / took / 1e6, int((work / "peak").read_text()) / 1024
    print(f"  gguf-fetch: {took:.2f} s, {rate:.1f} MB/s, checked and synced, in {peak:.0f} MiB")
    return took


def start_hub(model, link):
    hub = Hub(model.parents[2], link)
    hub.sha256(model)
    os.environ["HF_ENDPOINT"] = hub.url
    return hub


def shaped(model, work, alone):
    print("100 MB/s, 25 MB/s a connection, 30 ms")
    with start_hub(model, SHAPED) as hub:
        ours = fetch_seconds(model, work)
        print(f"  {model.stat().st_size / 100e6 / ours:.1%} of the link, start-up included")
        for name, command in () if alone else peers(hub, model).items():
            theirs = seconds(work, command)
            print(f"  {name}, unchecked: {theirs:.2f} s: {theirs / ours:.2f}x")


def unshaped(model, work, alone):
    print("nginx, unshaped, behind the hub's redirect; best of 3")
    with start_hub(model, Link()) as hub, nginx(hub.root, work.parent) as url:
        hub.cdn = url
        ours = fetch_seconds(model, work, runs=3)
        copy = ["dd", f"if={model}", "of=copy", "bs=4M", "conv=fsync"]
        for name, command in {"SHA-256": [*CHECKSUM, model], "writing and syncing": copy}.items():
            floor = seconds(work, command, runs=3)
            print(f"  {name} alone: {floor:.2f} s; gguf-fetch takes {ours / floor:.2f} times that")
        for name, command in () if alone else peers(hub, model).items():
            checked = seconds(work, command, [*CHECKSUM, model.name], runs=3)
            synced = seconds(work, command, [*CHECKSUM, model.name], ["sync", model.name], runs=3)
            print(f"  {name}, then SHA-256: {checked:.2f} s: {checked / ours:.2f}x", end="; ")
            print(f"then sync: {synced:.2f} s: {synced / ours:.2f}x")


def scattered(size, length, total):
    places = random.Random(1).sample(range(size // length - 1), min(total, size // 2) // length)
    return [(77 + length * place, length) for place in places]


def timed_reads(reference, lines):
    before, after = script(reference, None, "stats", *lines, "stats").values
    return after["now"] - before["now"], after


def queue(model, work, _):
    print("scattered reads from a cold URL, all queued at once, on the shaped link")
    for length in (300_000, 2_000_000, 20_000_000):
        empty(work)
        ranges = scattered(model.stat().st_size, length, 200 * MIB)
        with start_hub(model, SHAPED):
            took, stats = timed_reads(REPO, reads(ranges, SOON))
        asked = len(ranges) * length
        rate, excess = asked / took / 1e6, stats["fetched"] / asked
        print(f"  {length / 1e6} MB each: {rate:.1f} MB/s, fetching {excess:.3f} times as much")


def disk(model, work, _):
    print("scattered direct reads of a local file, 64 MB queued at a time")
    size = model.stat().st_size
    dd = ["dd", f"if={model}", "of=/dev/null", "iflag=direct"]
    for block in ("1M", "32M"):
        print(f"  dd, in order, {block} at a time: {size / seconds(work, [*dd, f'bs={block}'], runs=2) / 1e9:.2f} GB/s")
    for length in (300_000, 2_000_000, 20_000_000):
        ranges, depth, lines = scattered(size, length, size) * 4, 64_000_000 // length, []
        for i, (offset, _) in enumerate(ranges):
            lines += [f"finish {i % depth}"] * (i >= depth) + [f"start {i % depth} {SOON} 1 {offset} {length}"]
        took, stats = timed_reads(model, [*lines, *(f"finish {i}" for i in range(depth))])
        print(f"  {length / 1e6} MB each: {stats['disk'] / took / 1e9:.2f} GB/s")


def main():
    parts = {"shaped": shaped, "nginx": unshaped, "queue": queue, "disk": disk}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, default=784, help="the size of the file")
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        model, work = write_noise(Path(name, "hub", REPO, "m-Q4_K_M.gguf"), args.mib * MIB), Path(name, "work")
        with open(model, "rb") as file:
            os.fsync(file.fileno())
        os.environ.update(GGUFKIT_CACHE=f"{work}/cache", HF_HOME=f"{work}/hf", HF_HUB_DISABLE_XET="1")
        os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_UPDATE_CHECK="1", no_proxy="*")
        os.environ.pop("HF_TOKEN", None)
        for part in args.parts or parts:
            parts[part](model, work, args.alone)


if __name__ == "__main__":
    main()
