"""Completions, in the shells themselves."""

import os
import pty
import re
import select
import shlex
import shutil
import subprocess
from pathlib import Path

import manual
import pytest
import tiny_model
from harness import BUILD, ROOT, run
from hub import Hub

COMPLETIONS = ROOT / "completions"
BASH_COMPLETION = Path("/usr/share/bash-completion/bash_completion")
# What is typed before the tab, and the last word after it.
CASES = {
    "moe-run --no-look": "--no-look-ahead",
    "moe-run -ctk q8": "q8_0",
    "moe-run --reasoning=of": "--reasoning=off",
    "moe-run -f pro": "prompt one.txt",
    "moe-run -p pro": "pro",
    "moe-run -m org/tw": "org/two:Q8_0",
    "gguf-size --completions z": "zsh",
    "gguf-size org/tw": "org/two:Q8_0",
    "gguf-inspect org/one:Q4": "org/one:Q4_K_M",
    "gguf-inspect org/one\\:Q8": "org/one:Q8_0",
    "gguf-inspect --json pro": "prompt one.txt",
    "gguf-fetch --remove org/one:Q8": "org/one:Q8_0",
}


@pytest.mark.parametrize("tool", manual.TOOLS)
@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_the_committed_files_are_current(tool, shell):
    printed = run(tool, "--completions", shell).out
    assert (COMPLETIONS / f"{tool}.{shell}").read_text() == printed, "run `make completions`"


@pytest.fixture(autouse=True)
def on_path(monkeypatch, private_home):
    monkeypatch.setenv("PATH", f"{BUILD / 'bin'}:{os.environ['PATH']}")
    monkeypatch.chdir(private_home)


def fill_cache(root):
    Path("prompt one.txt").touch()
    models = [("org/one", "Q4_K_M"), ("org/one", "Q8_0"), ("org/two", "Q8_0")]
    for seed, (repo, tag) in enumerate(models):
        (root / repo).mkdir(parents=True, exist_ok=True)
        tiny_model.write_gguf(root / repo / f"m-{tag}.gguf", seed=seed)
    with Hub(root) as hub:
        run("gguf-fetch", "--all", *map(":".join, models), env={"HF_ENDPOINT": hub.url})


def read_until(terminal, pattern):
    seen = ""
    while not (found := re.search(pattern, seen, re.S)):
        assert select.select([terminal], [], [], 60)[0], seen
        seen += os.read(terminal, 4096).decode(errors="replace")
    return found


def typed_into(command, setup):
    """Types each case and a tab, then puts a command before the line that prints its last word."""
    terminal, inner = pty.openpty()
    environment = {**os.environ, "TERM": "dumb"}
    with subprocess.Popen(
        command, stdin=inner, stdout=inner, stderr=inner, env=environment, start_new_session=True
    ) as shell:
        try:
            last = "last() { shift $(($# - 1)); printf '<%s>\\n' \"$1\"; }; PS1=rea'dy '"
            os.write(terminal, f"{setup}; {last}\n".encode())
            read_until(terminal, "ready ")
            words = {}
            for line in CASES:
                os.write(terminal, f"{line}\t\x01last \n".encode())
                words[line] = read_until(terminal, r"<([^<\n]*)>\r\n.*ready ")[1]
            return words
        finally:
            shell.kill()
            os.close(terminal)
            os.close(inner)


def sourcing(shell):
    return "; ".join(f"source {shlex.quote(str(path))}" for path in COMPLETIONS.glob(f"*.{shell}"))


@pytest.mark.skipif(not BASH_COMPLETION.exists(), reason="needs bash-completion")
def test_bash(tmp_path):
    fill_cache(tmp_path)
    assert typed_into(["bash", "--norc", "-i"], f"source {BASH_COMPLETION}; {sourcing('bash')}") == CASES


@pytest.mark.skipif(not shutil.which("zsh"), reason="needs zsh")
def test_zsh(tmp_path):
    """One tool's file is found in fpath, and the others are sourced."""
    fill_cache(tmp_path)
    Path("functions").mkdir()
    shutil.copy(COMPLETIONS / "moe-run.zsh", "functions/_moe-run")
    sources = "; ".join(line for line in sourcing("zsh").split("; ") if "moe-run.zsh" not in line)
    setup = f"bindkey -e; fpath=(~/functions $fpath); autoload compinit; compinit -uD; {sources}"
    assert typed_into(["zsh", "-fi"], setup) == CASES


@pytest.mark.skipif(not shutil.which("fish"), reason="needs fish")
def test_fish(tmp_path):
    """fish also offers what matches loosely, after the rest."""
    fill_cache(tmp_path)
    asks = "".join(f"; echo (complete -C {shlex.quote(line)})[1]" for line in CASES)
    result = subprocess.run(["fish", "--no-config", "-c", sourcing("fish") + asks], capture_output=True, text=True)
    offers = [line.split("\t")[0] for line in result.stdout.splitlines()]
    assert {line: offer or line.split()[-1] for line, offer in zip(CASES, offers, strict=True)} == CASES
    assert not result.stderr
