"""gguf-inspect against the gguf package, ggml, llama.cpp's splitter and safetensors' own header."""

import ctypes
import json
import struct
from pathlib import Path

import gguf
import harness
import llama_cpp
import numpy as np
import pytest
import real_models
from header_files import tensor, write_gguf

VOCABULARIES = sorted((harness.SHARED / "vocab").glob("*.gguf"))


def described(model):
    return json.loads(harness.run("gguf-inspect", "--json", model).out)


def tensors_of(reader, part=0):
    return [
        {
            "name": t.name,
            "type": t.tensor_type.name,
            "shape": t.shape.tolist(),
            "part": part,
            "offset": t.data_offset,
            "bytes": t.n_bytes,
        }
        for t in reader.tensors
    ]


def assert_same_as_the_package(path):
    reader, model = gguf.GGUFReader(path), described(path)
    expected = {name: field.contents() for name, field in reader.fields.items() if not name.startswith("GGUF.")}
    assert list(model["metadata"]) == list(expected)
    assert [key for key in expected if model["metadata"][key] != expected[key]] == []
    assert model["tensors"] == tensors_of(reader)


@pytest.mark.parametrize("path", VOCABULARIES, ids=lambda path: path.stem)
def test_real_vocabularies(path):
    assert_same_as_the_package(path)


@pytest.mark.parametrize("quant", ["BF16", "Q8_0", "Q4_K_M"])
def test_granite(quant):
    assert_same_as_the_package(real_models.gguf("granite", quant))


def test_big_endian_as_the_package_writes_it(tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "m.gguf", "llama", endianess=gguf.GGUFEndian.BIG)
    writer.add_array("numbers", [1, -2, 3])
    writer.add_float32("real", 0.1)
    writer.add_tensor("a", np.ones((3, 5), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    assert_same_as_the_package(tmp_path / "m.gguf")


def test_a_model_split_by_llama_cpp(tmp_path):
    first = real_models.split(real_models.gguf("smollm", "Q4_K_M"), tmp_path)
    parts = sorted(tmp_path.glob("*.gguf"))
    expected = [t for i, part in enumerate(parts) for t in tensors_of(gguf.GGUFReader(part), i)]
    assert described(parts[-1])["tensors"] == expected
    assert harness.run("gguf-inspect", "--check", first).out.startswith("ok\t")
    assert int(harness.run("gguf-size", "--bytes", parts[1]).out) == sum(part.stat().st_size for part in parts)


def test_every_type_of_ggml(tmp_path):
    ggml = ctypes.CDLL(str(Path(llama_cpp.__file__).parent / "lib/libggml-base.so"))
    ggml.ggml_type_name.restype = ctypes.c_char_p
    numbers = [number for number in range(44) if ggml.ggml_blck_size(number)]
    sizes = [3 * ggml.ggml_row_size(number, ctypes.c_int64(512)) for number in numbers]
    tensors = [tensor(str(number), [512, 3], number, size=size) for number, size in zip(numbers, sizes, strict=True)]
    write_gguf(tmp_path / "m.gguf", [], tensors)
    found = described(tmp_path / "m.gguf")["tensors"]
    assert [t["type"] for t in found] == [ggml.ggml_type_name(number).decode().upper() for number in numbers]
    assert [t["bytes"] for t in found] == sizes


def test_a_checkpoint_and_its_conversion_are_one_model():
    folder = real_models.checkpoint("granite")
    with (folder / "model.safetensors").open("rb") as file:
        (length,) = struct.unpack("<Q", file.read(8))
        header = json.loads(file.read(length))
    model, converted = described(folder), described(real_models.gguf("granite", "BF16"))
    assert model["metadata"] == header.pop("__metadata__")
    assert {t["name"]: (t["type"], t["shape"], t["offset"]) for t in model["tensors"]} == {
        name: (t["dtype"], t["shape"], 8 + length + t["data_offsets"][0]) for name, t in header.items()
    }
    for key in ("architecture", "attention", "parameters", "active_parameters", "experts", "experts_used", "context"):
        assert model["summary"][key] == converted["summary"][key]
