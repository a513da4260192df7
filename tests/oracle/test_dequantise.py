"""Random blocks of each weight type unpack to exactly the values that the gguf package and llama.cpp give."""

import ctypes
from pathlib import Path

import gguf
import harness
import make_grids
import numpy as np
import pytest

ISAS = ["baseline", "neon", "avx2", "avx512"]  # one that the CPU lacks gives the next below it
PACKAGE_TYPES = (
    "F32 F16 BF16 Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K TQ1_0 TQ2_0 MXFP4 NVFP4 "
    "IQ1_S IQ1_M IQ2_XXS IQ2_XS IQ2_S IQ3_XXS IQ3_S IQ4_NL IQ4_XS"
).split()
BLOCKS = 4000


def random_blocks(number: int, block_bytes: int) -> np.ndarray:
    return np.random.default_rng(number).integers(0, 256, (BLOCKS, block_bytes), dtype=np.uint8)


def assert_unpacks_to(number: int, blocks: np.ndarray, expected: np.ndarray) -> None:
    assert np.isfinite(expected).mean() > 0.9
    for isa in ISAS:
        result = harness.run("dequantise", number, stdin=blocks.tobytes(), env={"GGUFKIT_ISA": isa})
        np.testing.assert_array_equal(np.frombuffer(result.stdout, np.float32), expected.ravel(), err_msg=isa)


@pytest.mark.parametrize("name", PACKAGE_TYPES)
def test_equals_the_gguf_package(name: str) -> None:
    kind = gguf.GGMLQuantizationType[name]
    blocks = random_blocks(kind.value, gguf.GGML_QUANT_SIZES[kind][1])
    with np.errstate(all="ignore"):
        expected = gguf.quants.dequantize(blocks, kind)
    assert_unpacks_to(kind.value, blocks, expected)


@pytest.mark.parametrize(("name", "number", "block_values"), [("q1_0", 41, 128), ("q2_0", 42, 64)])
def test_types_that_the_package_lacks_equal_llama_cpp(name: str, number: int, block_values: int) -> None:
    import llama_cpp

    library = ctypes.CDLL(str(next((Path(llama_cpp.__file__).parent / "lib").glob("libggml-base.*"))))
    blocks = random_blocks(number, 18)
    expected = np.empty(BLOCKS * block_values, np.float32)
    library[f"dequantize_row_{name}"](blocks.ctypes, expected.ctypes, ctypes.c_int64(expected.size))
    assert_unpacks_to(number, blocks, expected)


def test_the_committed_grids_are_the_generated_ones() -> None:
    assert (harness.ROOT / "lib/kernel/grids.c").read_text() == make_grids.source()
