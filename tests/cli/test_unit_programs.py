"""Runs each C program in tests/unit."""

import subprocess

import pytest
from harness import BUILD, ROOT


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "tests/unit").glob("*.c")))
def test_unit(name, tmp_path):
    result = subprocess.run([BUILD / "unit" / name], capture_output=True, cwd=tmp_path, timeout=900)
    assert result.returncode == 0, (result.stdout + result.stderr).decode(errors="replace")
