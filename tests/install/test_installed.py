"""An installation, which .ci/check-install names by setting BUILD to its prefix."""

import gzip
import os
import shlex
import subprocess

import manual
import pytest
import tiny_model
from harness import BUILD as PREFIX
from harness import ROOT, run
from hub import Hub


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PKG_CONFIG_PATH", str(PREFIX / "lib/pkgconfig"))


def installed_page(name):
    (path,) = PREFIX.glob(f"share/man/man{name[-1]}/{name}*")
    return (gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes()).decode()


def build(compiler, source):
    flags = shlex.split(subprocess.check_output(["pkg-config", "--cflags", "--libs", "ggufkit"], text=True))
    subprocess.run([*compiler.split(), "-Wall", "-Werror", "-o", "example", source, *flags], check=True)


def test_pages_and_completions_are_there():
    for page in (ROOT / "man").iterdir():
        assert installed_page(page.name) == page.read_text()
    for tool in manual.TOOLS:
        for pattern in f"bash-completion/completions/{tool}", f"zsh/*/_{tool}", f"fish/*/{tool}.fish":
            assert len(list(PREFIX.glob(f"share/{pattern}"))) == 1


def test_the_main_job_and_the_manuals_program(tmp_path):
    (tmp_path / "example.c").write_text(manual.examples(installed_page("ggufkit.3"))[0])
    build("cc -std=c99 -pedantic -Wextra", "example.c")
    tiny_model.write_checkpoint(tmp_path / "hub/owner/tiny")
    with Hub(tmp_path / "hub") as hub:
        env = {**os.environ, "HF_ENDPOINT": hub.url}
        assert len(run("moe-run", "owner/tiny", "-p", "Why is the sky blue?", "-n", 20, env=env).out) >= 20
        described, reply = subprocess.check_output(["./example", "owner/tiny", "Hi"], env=env, text=True).splitlines()
    assert described.endswith(f" tensors in {(tmp_path / 'hub/owner/tiny/model.safetensors').stat().st_size} bytes")
    assert len(reply) >= 100 and reply.endswith("...")


def test_the_header_is_also_cxx(tmp_path):
    (tmp_path / "example.cc").write_text("#include <ggufkit.h>\nint main() { gk_model_close(nullptr); }\n")
    build("c++ -pedantic", "example.cc")
    subprocess.run(["./example"], check=True)
