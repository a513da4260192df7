"""The two real models: downloaded and converted on first use, and kept in the development cache.

Conversion needs the oracles that tests/oracle/install.sh sets up.
"""

import subprocess
import sys
import urllib.request
from pathlib import Path

from harness import DEV_CACHE

REPOS = {"granite": "ibm-granite/granite-3.1-1b-a400m-instruct", "smollm": "HuggingFaceTB/SmolLM2-135M-Instruct"}
FILES = (
    "config.json generation_config.json tokenizer.json tokenizer_config.json special_tokens_map.json model.safetensors"
)
MODELS = DEV_CACHE / "models"
LLAMA_TOOLS = DEV_CACHE / "conda/bin"


def made(path: Path, make) -> Path:
    """Calls make(temporary path) unless `path` exists, so that an interrupted run leaves nothing half made."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f"partial-{path.name}")
        make(partial)
        partial.rename(path)
    return path


def _run(*command) -> None:
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stderr[-2000:]


def checkpoint(name: str) -> Path:
    """The folder of "granite" or "smollm"."""
    for file in FILES.split():
        url = f"https://huggingface.co/{REPOS[name]}/resolve/main/{file}"
        made(MODELS / name / file, lambda path, url=url: urllib.request.urlretrieve(url, path))
    return MODELS / name


def requantised(source: Path, quant: str, target: Path) -> Path:
    return made(target, lambda path: _run(LLAMA_TOOLS / "llama-quantize", "--allow-requantize", source, path, quant))


def gguf(name: str, quant: str) -> Path:
    """A conversion to BF16, or to any type that llama-quantize knows."""
    target = MODELS / f"{name}-{quant}.gguf"
    if target.exists():
        return target
    if quant != "BF16":
        return requantised(gguf(name, "BF16"), quant, target)
    converter = Path(__file__).with_name("hf_to_gguf.py")
    return made(target, lambda path: _run(sys.executable, converter, checkpoint(name), path))


def split(source: Path, folder: Path) -> Path:
    """Splits a file with llama.cpp's own tool, and returns the first part."""
    folder.mkdir(parents=True, exist_ok=True)
    _run(LLAMA_TOOLS / "llama-gguf-split", "--split-max-tensors", 100, source, folder / source.stem)
    return sorted(folder.glob(f"{source.stem}-*.gguf"))[0]
