"""vram-estimate against llama.cpp's own allocation. GGUFKIT_WHOLE_GRID=1 runs every case, not a seeded sample."""

import itertools
import os
import random
import subprocess

import harness
import llama_memory
import pytest
import synth_model as synth
from estimates import estimate, flags, run, write_shape

WHOLE = bool(os.environ.get("GGUFKIT_WHOLE_GRID"))
CONTEXTS = [512 << shift for shift in range(9)]
TOOLS = harness.DEV_CACHE / "conda/bin"


def fit_params(*words):
    """Weights and context on the host, in whole MiB, rounded down."""
    command = [TOOLS / "llama-fit-params", *map(str, words), "--fit-print", "on", "-dev", "none"]
    return list(map(int, subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()[-3:-1]))


def assert_compute_is_near(ours, theirs, slack):
    """CUDA keeps some tensors apart to fuse their operations, and a simulated card does not, so ours may be larger."""
    print("compute", round(ours), round(theirs))
    assert theirs * 0.85 - slack <= ours <= theirs * 1.5 + 2 * slack


def compare(path, placement, settings, measure):
    """Checks weights and context in every place, and gives both figures for each card's compute buffer."""
    words = flags(**placement, **settings)
    try:
        theirs = measure(**settings)
    except llama_memory.Aborted:
        assert path.stem != "cut"
        print("llama.cpp aborts, so this is checked on 8 layers:", path.stem, *words)
        path = write_shape(path.with_name("cut.gguf"), path.stem, layers=8)
        with llama_memory.loaded(path, **placement) as measure_cut:
            return compare(path, placement, settings, measure_cut)
    if theirs is None:
        run(path, *words, status=2)
        return []
    ours = estimate(path, *words)
    cards = {f"CUDA{i}": card for i, card in enumerate(ours["cards"])}
    for place, figures in {"host": ours["host_breakdown"], **cards}.items():
        for part in ("weights", "context"):
            assert figures[f"{part}_mib"] == pytest.approx(theirs[place, part], abs=1), (place, part, str(words))
    return [(card["compute_mib"], theirs[place, "compute"]) for place, card in cards.items()]


@pytest.mark.parametrize("name", synth.PRESETS)
def test_every_context_and_cache_type(tmp_path, name):
    path = write_shape(tmp_path / f"{name}.gguf", name)
    grid = list(itertools.product(CONTEXTS, llama_memory.TYPES))
    with llama_memory.loaded(path) as measure:
        for ctx, kind in grid if WHOLE else random.Random(name).sample(grid, 4):
            for ours, theirs in compare(path, {}, {"ctx": ctx, "ctk": kind, "ctv": kind}, measure):
                assert_compute_is_near(ours, theirs, 64)


@pytest.mark.parametrize(
    "name", ["llama-3.2-1b", "gemma-3-4b", "deepseek-v2-lite-legacy", "glm-4.7-flash", "qwen3.5-9b"]
)
def test_rotation_matrices_count_as_compute(tmp_path, name):
    path, quantised = write_shape(tmp_path / "m.gguf", name), {"ctk": "q8_0", "ctv": "q8_0"}
    with llama_memory.loaded(path) as measure:
        theirs = [measure(**quantised, rotate=rotate)["CUDA0", "context"] for rotate in (False, True)]
    ours = [estimate(path, *flags(ngl=0, **cache))["host_breakdown"]["compute_mib"] for cache in ({}, quantised)]
    assert theirs[1] > theirs[0] and ours[1] - ours[0] == pytest.approx(theirs[1] - theirs[0], abs=0.25)


@pytest.mark.parametrize("name", synth.PRESETS if WHOLE else random.Random(0).sample(list(synth.PRESETS), 6))
def test_llama_fit_params_agrees(tmp_path, name):
    (path,) = synth.write_model(name, tmp_path / "m.gguf")
    kind = "f16" if name == "granite-3.1-1b-a400m" else "q8_0"  # it aborts on that shape with a quantised cache
    words = ["-m", path, "-c", 32768, "-ctk", kind, "-ctv", kind]
    ours = estimate(*words, "-ngl", 0)["host_breakdown"]
    assert fit_params(*words) == pytest.approx([ours["weights_mib"], ours["context_mib"]], abs=1.25)


def random_case(dice, preset):
    placement = {
        "ngl": dice.choice([999, 999, preset.layers, preset.layers + 1, dice.randrange(preset.layers)]),
        "split": dice.choice([(1,), (1,), (1, 1), (3, 1), (0.2, 0.5, 0.3), (1, 0, 2)]),
        "n_cpu_moe": dice.choice([0, dice.randrange(preset.layers), preset.layers]) if preset.moe else 0,
        "overrides": dice.choice([(), (), [(r"blk\.[2-5]\.ffn_.*", "CUDA0"), (r"ffn_down|^output", "CPU")]]),
    }
    fa = dice.random() < 0.7
    settings = {
        "ctx": dice.choice([300, 1000, 5000, 20000, 33333]),
        "ctk": dice.choice(["f16", "q8_0"]),
        "ctv": dice.choice(["f16", "q4_0"]) if fa else "f16",
        "fa": fa,
        "ub": dice.choice([128, 512, 1024]),
        "np": dice.choice([1, 1, 3, 4]),
        "kvu": dice.random() < 0.5,
        "swa_full": dice.random() < 0.2,
        "kv_offload": dice.random() < 0.9,
    }
    return placement, settings


@pytest.mark.parametrize("name", synth.PRESETS)
def test_placements(tmp_path, name):
    path, dice = write_shape(tmp_path / f"{name}.gguf", name), random.Random(name)
    for _ in range(8 if WHOLE else 2):
        placement, settings = random_case(dice, synth.PRESETS[name])
        with llama_memory.loaded(path, **placement) as measure:
            for ours, theirs in compare(path, placement, settings, measure):
                assert_compute_is_near(ours, theirs, 128)


@pytest.mark.parametrize(
    "extra", [[], ["--fit", "2G,1500M", "-np", "2", "--swa-full", "-ctk", "q8_0", "-ot", "attn_q=CPU"]]
)
def test_llama_cpp_takes_the_args(tmp_path, extra):
    (path,) = synth.write_model("olmoe-1b-7b", tmp_path / "m.gguf")
    words, ours = run("--args", "-c", 1000, *extra, path).out.split(), estimate("-c", 1000, *extra, path)
    context = ours["breakdown"]["context_mib"] + ours["host_breakdown"]["context_mib"]
    assert fit_params("-m", path, *words)[1] == pytest.approx(context, abs=1.25)


def test_llama_server_takes_every_flag(tmp_path):
    path = write_shape(tmp_path / "m.gguf", "olmoe-1b-7b")
    words = run("--args", path, "-np", "auto", "-nkvo", "-cmoe", "-md", path).out.split()
    for unknown, accepted in [([], True), (["--no-such-flag"], False)]:
        result = subprocess.run([TOOLS / "llama-server", *words, *unknown, "--version"], capture_output=True, text=True)
        assert (result.returncode == 0) == accepted, result.stderr
