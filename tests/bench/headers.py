"""gguf-inspect and gguf-size beside ggml, gguf-dump, hf-mem and curl. Run it with the oracles' Python.

usage: headers.py [local] [remote]
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))

import harness
from header_files import Q8_0, tensor, vocabulary, write_gguf, write_safetensors, write_split
from hub import Hub, Link

RTT = 0.05
INSPECT, SIZE = harness.program("gguf-inspect"), harness.program("gguf-size")
KEYS = [("general.architecture", "string", "llama"), *vocabulary(151936)]
GGML_PROGRAM = """
#include <stdbool.h>
struct params { bool no_alloc; void *context; };
void *gguf_init_from_file(const char *, struct params);
int main(int argc, char **argv) { return !gguf_init_from_file(argv[1], (struct params){true, 0}); }
"""
# hf-mem has the Hub's address built in, so its requests are turned to the stand-in.
HF_MEM = """
import os, httpx2
from hf_mem.cli import main
build = httpx2.AsyncClient.build_request
httpx2.AsyncClient.build_request = lambda self, method, url, **rest: build(
    self, method, str(url).replace("https://huggingface.co", os.environ["HF_ENDPOINT"]), **rest)
main()
"""


def seconds(command, runs, before=lambda: None):
    """The median time of a command."""
    times = []
    for _ in range(runs):
        before()
        start = time.perf_counter()
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def tensors(part, count):
    return [tensor(f"blk.{part}.weight{i}", [2048, 64], Q8_0) for i in range(count)]


def local(folder):
    model, peer = folder / "m.gguf", folder / "ggml"
    write_gguf(model, KEYS, tensors(0, 579))
    libraries = Path(find_spec("llama_cpp").origin).parent / "lib"
    link = [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lggml-base"]
    subprocess.run(["cc", "-O2", "-xc", "-", "-o", peer, *link], input=GGML_PROGRAM, text=True, check=True)
    ours, ggml = seconds([INSPECT, "--summary", model], 31), seconds([peer, model], 31)
    print(f"summary, 151,936 tokens: {ours * 1e3:.1f} ms; gguf_init_from_file {ggml * 1e3:.1f} ms: {ggml / ours:.1f}x")
    # A child's peak starts at its parent's size, so a small program must do the measuring.
    peak = subprocess.run(["time", "-f%M", INSPECT, "--summary", model], capture_output=True, check=True)
    print(f"  peak memory {int(peak.stderr) / 1024:.1f} MiB")
    ours = seconds([INSPECT, "--json", model], 11)
    dump = seconds([Path(sys.executable).with_name("gguf-dump"), "--json", "--json-array", model], 1)
    print(f"whole header as JSON: {ours * 1e3:.1f} ms; gguf-dump {dump * 1e3:.0f} ms: {dump / ours:.0f}x")


def write_repositories(root):
    parts = write_split(root / "o/split/m-Q8_0", [tensors(part, 130) for part in range(8)], KEYS)
    for i in range(200):
        write_gguf(root / f"o/many/m{i}.gguf", [], tensors(0, 1))
    weight_map = {}
    for i in range(8):
        name, shard = f"model-{i + 1:05}-of-00008.safetensors", [f"layers.{i}.w{j}.weight" for j in range(400)]
        write_safetensors(root / "o/shards" / name, dict.fromkeys(shard, ("BF16", [64, 64], 8192)))
        weight_map |= dict.fromkeys(shard, name)
    (root / "o/shards/model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    (root / "o/shards/config.json").write_text('{"model_type": "llama"}')
    return parts


def remote(folder):
    parts, cache = write_repositories(folder), folder / "cache"
    hub = Hub(folder, Link(rtt_ms=RTT * 1e3))
    os.environ.update(HF_ENDPOINT=hub.url, GGUFKIT_CACHE=str(cache), HF_HOME=str(folder / "hf"))

    def measure(label, command, cold=True, ours=None):
        def before():
            hub.stats.clear()
            if cold:
                shutil.rmtree(cache, ignore_errors=True)

        taken = seconds(command, 3, before)
        requests = hub.stats["hub_requests"] + hub.stats["cdn_requests"]
        cost = f"{taken / RTT:.1f} round trips' time, {requests} requests, {hub.stats['bytes']:,} bytes"
        print(
            f"    {label}: {taken * 1e3:.0f} ms: {taken / ours:.1f}x"
            if ours
            else f"  {label}: {taken * 1e3:.0f} ms, {cost}"
        )
        return taken

    print(f"at {RTT * 1e3:.0f} ms a round trip, and 2 more for each new connection:")
    urls = [f"{hub.url}/o/split/resolve/main/{part.name}" for part in parts]
    curl = ["curl", "--fail", "--no-progress-meter"]
    ours = measure("size of 8 parts", [SIZE, urls[2]])
    measure("curl, part by part", [*curl, "--head", *urls], ours=ours)
    ours = measure("sizes of 200 files", [SIZE, "o/many"])
    measure("curl, the listing alone", [*curl, f"{hub.url}/api/models/o/many/tree/main"], ours=ours)
    described = json.loads(harness.run("gguf-inspect", "--json", parts[0]).out)
    headers = sum(part["header_bytes"] for part in described["parts"])
    measure(f"headers of 8 parts, which are {headers:,} bytes", [INSPECT, "o/split"])
    measure("the same again", [INSPECT, "o/split"], cold=False)
    measure("the same offline", [INSPECT, "--offline", "o/split"], cold=False)
    ours = measure("headers of 8 safetensors shards", [INSPECT, "o/shards"])
    measure("hf-mem", [sys.executable, "-c", HF_MEM, "--model-id", "o/shards"], ours=ours)


if __name__ == "__main__":
    for section in (local, remote):
        if section.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as scratch:
                section(Path(scratch))
