"""Sparse models of real shapes, and vram-estimate's answers about them."""

import json
from dataclasses import replace

import harness
import synth_model as synth

PARTS = ("weights", "context", "compute")


def write_shape(path, preset, quant=None, vocabulary=None, **changes):
    """A preset, by name or as it stands, with no vocabulary unless one is given: llama.cpp loads that far sooner."""
    shape = replace(synth.PRESETS.get(preset) if isinstance(preset, str) else preset, **changes)
    quant = quant or shape.quant
    bare = {"tokenizer.ggml.model": synth.encode("none"), f"{shape.arch}.vocab_size": synth.encode(shape.vocab)}
    metadata = synth.model_metadata(path.stem, shape, quant, vocabulary or bare)
    path.parent.mkdir(parents=True, exist_ok=True)
    synth.write_file(path, metadata, synth.plan_tensors(shape, quant), lambda _: ())
    return path


def run(*args, **options):
    return harness.run("vram-estimate", *args, **options)


def estimate(*args, **options):
    return json.loads(run("--json", *args, **options).out)


def flags(ngl=999, split=(1,), n_cpu_moe=0, overrides=(), fa=True, kv_offload=True, **rest):
    """The command line for llama_memory's keyword arguments."""
    words = ["-ngl", ngl, "-ts", ",".join(map(str, split)), "-ncmoe", n_cpu_moe, "-fa", "on" if fa else "off"]
    words += [] if kv_offload else ["-nkvo"]
    for pattern, place in overrides:
        words += ["-ot", f"{pattern}={place}"]
    for name, value in rest.items():
        flag = {"ctx": "-c", "swa_full": "--swa-full"}.get(name, f"-{name}")
        words += [flag] * value if isinstance(value, bool) else [flag, value]
    return words
