"""llama.cpp's own quantisers and their inverses, from the llama_cpp package. Types go by their numbers in GGUF."""

import ctypes
from pathlib import Path

import llama_cpp
import numpy as np


class Traits(ctypes.Structure):
    _fields_ = [
        ("name", ctypes.c_char_p),
        ("block_values", ctypes.c_int64),
        ("interleave", ctypes.c_int64),
        ("block_bytes", ctypes.c_size_t),
        ("quantised", ctypes.c_bool),
        ("to_float", ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)),
    ]


LIBRARY = ctypes.CDLL(str(Path(llama_cpp.__file__).parent / "lib/libggml-base.so"))
LIBRARY.ggml_get_type_traits.restype = ctypes.POINTER(Traits)
LIBRARY.ggml_quantize_chunk.argtypes = [ctypes.c_int, *[ctypes.c_void_p] * 2, *[ctypes.c_int64] * 3, ctypes.c_void_p]


def traits_of(number):
    return LIBRARY.ggml_get_type_traits(number).contents


def quantise(values, number):
    """A row of bytes for each block."""
    traits, cols = traits_of(number), values.shape[-1]
    blocks = np.zeros((values.size // traits.block_values, traits.block_bytes), np.uint8)
    importance, rows = np.ones(cols, np.float32), values.size // cols
    LIBRARY.ggml_quantize_chunk(number, values.ctypes.data, blocks.ctypes.data, 0, rows, cols, importance.ctypes.data)
    return blocks


def dequantise(blocks, number):
    """The values that the blocks stand for, with the same leading dimensions."""
    traits = traits_of(number)
    if not traits.to_float:
        return blocks.view(np.float32)
    values = np.empty(blocks.nbytes // traits.block_bytes * traits.block_values, np.float32)
    traits.to_float(blocks.ctypes.data, values.ctypes.data, values.size)
    return values.reshape(*blocks.shape[:-1], -1)
