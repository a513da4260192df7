import os

import harness  # noqa: F401  (reads HOME before a test replaces it)
import pytest


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    """No test sees the user's caches, tokens or proxies, and none reaches the Hub unless it names it."""
    home = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        foreign = name.startswith(("HF_", "HUGGING", "AWS_", "XDG_", "LLAMA_", "OLLAMA_", "GGUFKIT_CACHE"))
        if foreign or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("GGUFKIT_CACHE", str(home / "cache"))
    monkeypatch.setenv("HF_ENDPOINT", "http://127.0.0.1:1")
    return home
