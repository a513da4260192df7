"""What gguf-fetch prints opens in llama.cpp as it is."""

import llama_cpp
import pytest
import tiny_model
from store_rig import REPO, fetch, hub_starter

serve = pytest.fixture(hub_starter, name="serve")


def logits(path):
    model = llama_cpp.Llama(str(path), n_ctx=64, n_threads=1, logits_all=True, verbose=False)
    model.eval([72, 101, 108])
    return model.scores[:3].tolist()


@pytest.mark.parametrize("split", [1, 3])
@pytest.mark.parametrize("into_folder", [False, True])
def test_llama_cpp_opens_the_printed_path(tmp_path, serve, split, into_folder):
    (tmp_path / "hub" / REPO).mkdir(parents=True)
    original = tiny_model.write_gguf(tmp_path / "hub" / REPO / "m-Q4_K_M.gguf", split=split)[0]
    serve()
    (path,) = fetch(*["-o", tmp_path / "out"] * into_folder, REPO).paths
    assert logits(path) == logits(original)
