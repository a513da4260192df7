"""Each family's logits from a safetensors checkpoint, against those of the transformers package."""

import json
import shutil
import subprocess

import checkpoint_cases
import harness
import logits
import numpy as np
import pytest
from checkpoint_cases import CASES, TOKENS

# The engine's cache is F16.
TOLERANCE = 0.001


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoints")
    subprocess.run([harness.DEV_CACHE / "torch/bin/python", checkpoint_cases.__file__, folder], check=True)
    return folder


@pytest.mark.parametrize("layout, batch", [("published", 512), ("published", 1), ("saved", 13)])
@pytest.mark.parametrize("name", CASES)
def test_logits_match(cases, name, layout, batch):
    rows = logits.from_engine(cases / name / layout, TOKENS, batch)
    assert logits.distance(rows, np.load(cases / name / "logits.npy")) < TOLERANCE


@pytest.mark.parametrize("name", CASES)
def test_each_feature_is_needed_to_match(cases, name, tmp_path):
    folder = shutil.copytree(cases / name / "published", tmp_path / "changed")
    assert CASES[name].features
    for feature in CASES[name].features:
        (folder / "config.json").write_text(json.dumps(CASES[name].config(without=feature)))
        rows = logits.from_engine(folder, TOKENS)
        assert logits.distance(rows, np.load(cases / name / "logits.npy")) > TOLERANCE, feature
