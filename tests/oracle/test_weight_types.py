"""A model in each weight type, quantised by llama.cpp, against llama.cpp's logits and an exact run of its weights."""

import ctypes
from pathlib import Path

import gguf_cases
import llama_cpp
import logits
import numpy as np
import pytest
import synth_model as synth

# Every type that llama.cpp stores weights in, by its number.
TYPES = [0, 1, 2, 3, 6, 7, 8, 10, 11, 12, 13, 14, 16, 17, 18, 19, 20, 21, 22, 23, 29, 30, 34, 35, 39, 40, 41, 42]
TOKENS = logits.random_tokens(48, gguf_cases.VOCAB_SIZE)
# All experts are used, so that rounding cannot change which.
MOE = gguf_cases.case("qwen3moe", layers=1, embd=256, head_dim=64, moe=synth.Moe(2, 2, 256))
OLDER_LATENT = gguf_cases.latent(
    synth.Mla(256, 256, 64, 16, 64, legacy=True), {}, synth.Moe(2, 2, 256, 256), layers=1, embd=256
)


class Traits(ctypes.Structure):
    _fields_ = [
        ("name", ctypes.c_char_p),
        ("block_values", ctypes.c_int64),
        ("interleave", ctypes.c_int64),
        ("block_bytes", ctypes.c_size_t),
        ("quantised", ctypes.c_bool),
        ("to_float", ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)),
    ]


GGML = ctypes.CDLL(str(Path(llama_cpp.__file__).parent / "lib/libggml-base.so"))
GGML.ggml_get_type_traits.restype = ctypes.POINTER(Traits)
GGML.ggml_quantize_chunk.argtypes = [ctypes.c_int, *[ctypes.c_void_p] * 2, *[ctypes.c_int64] * 3, ctypes.c_void_p]
NAMES = {GGML.ggml_get_type_traits(number).contents.name.decode().upper(): number for number in TYPES}


def quantise(values, number):
    """Returns the blocks, and the values that they stand for."""
    traits, cols = GGML.ggml_get_type_traits(number).contents, values.shape[-1]
    blocks = np.zeros((values.size // traits.block_values, traits.block_bytes), np.uint8)
    importance, exact = np.ones(cols, np.float32), values.copy()
    rows = values.size // cols
    GGML.ggml_quantize_chunk(number, values.ctypes.data, blocks.ctypes.data, 0, rows, cols, importance.ctypes.data)
    if traits.to_float:
        traits.to_float(blocks.ctypes.data, exact.ctypes.data, exact.size)
    return blocks, exact


def check_type(case, name, folder, monkeypatch):
    traits = GGML.ggml_get_type_traits(NAMES[name]).contents
    monkeypatch.setitem(synth.TYPES, name, synth.TensorType(NAMES[name], traits.block_values, traits.block_bytes))
    weights, blocks = case.weights(), {}
    for tensor, values in weights.items():
        if not synth.stays_f32(tensor, values.shape):
            blocks[tensor], weights[tensor] = quantise(values, NAMES[name])

    def write(path):
        tensors = [synth.Tensor(t, values.shape[::-1], name if t in blocks else "F32") for t, values in weights.items()]
        data = weights | blocks
        return synth.write_parts(path, case.metadata(), tensors, lambda t: [data[t.name].tobytes()])[0]

    path = write(folder / "quantised.gguf")
    exact = logits.from_llama_cpp(case.write(folder / "exact.gguf", weights), TOKENS)
    theirs = logits.from_llama_cpp(path, TOKENS)
    allowed = max(1.25 * logits.distance(theirs, exact), 0.002)
    assert allowed < 0.05
    for batch in (512, 5, 1):
        ours = logits.from_engine(path, TOKENS, batch)
        assert logits.distance(ours, exact) < allowed
        assert logits.distance(ours, theirs) < 2 * allowed

    if traits.quantised:  # one misread byte in each block would show
        for data in blocks.values():
            data[:, traits.block_bytes // 2 + 1] ^= 0x55
        assert logits.distance(logits.from_engine(write(path), TOKENS), exact) > allowed


@pytest.mark.parametrize("name", NAMES)
def test_type(name, tmp_path, monkeypatch):
    check_type(MOE, name, tmp_path, monkeypatch)


@pytest.mark.parametrize("name", ["Q8_0", "Q4_K", "IQ4_XS"])
def test_type_in_a_matrix_that_is_used_transposed(name, tmp_path, monkeypatch):
    check_type(OLDER_LATENT, name, tmp_path, monkeypatch)
