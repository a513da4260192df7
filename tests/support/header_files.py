"""Writes GGUF and safetensors files field by field, so that a test can make any of them wrong."""

import json
import math
import struct

VALUE_TYPES = "u8 i8 u16 i16 u32 i32 f32 bool string array u64 i64 f64".split()
CODES = dict(zip(VALUE_TYPES, "BbHhIif?--Qqd", strict=True))
F32, F16, Q8_0, Q4_K = 0, 1, 8, 12
BLOCKS = {F32: (1, 4), F16: (1, 2), Q8_0: (32, 34), Q4_K: (256, 144)}


def encode(kind, value, order="<"):
    """`kind` is a name in VALUE_TYPES, or a list of one kind for an array of it."""
    if isinstance(kind, list):
        head = struct.pack(order + "IQ", type_number(kind[0]), len(value))
        return head + b"".join(encode(kind[0], item, order) for item in value)
    if kind == "string":
        data = value.encode() if isinstance(value, str) else value
        return struct.pack(order + "Q", len(data)) + data
    return struct.pack(order + CODES[kind], value)


def type_number(kind):
    return VALUE_TYPES.index("array" if isinstance(kind, list) else kind)


def tensor(name, shape, kind=F32, offset=None, size=None):
    if size is None:
        size = math.prod(shape) // BLOCKS[kind][0] * BLOCKS[kind][1]
    return {"name": name, "shape": shape, "type": kind, "offset": offset, "size": size}


def write_gguf(path, keys=(), tensors=(), order="<", version=3, alignment=32):
    """`keys` are (name, kind, value). The data is a hole. Gives the offset of each tensor in the file."""
    keys = [*keys, *([("general.alignment", "u32", alignment)] if alignment != 32 else [])]
    out = [b"GGUF", struct.pack(order + "IQQ", version, len(tensors), len(keys))]
    for name, kind, value in keys:
        out += [encode("string", name, order), encode("u32", type_number(kind), order), encode(kind, value, order)]
    end, offsets = 0, []
    for t in tensors:
        offsets.append(end if t["offset"] is None else t["offset"])
        end = max(end, offsets[-1] + t["size"] + -t["size"] % alignment)
        out += [encode("string", t["name"], order), encode("u32", len(t["shape"]), order)]
        out += [struct.pack(f"{order}{len(t['shape'])}QIQ", *t["shape"], t["type"], offsets[-1])]
    header = b"".join(out)
    start = len(header) + -len(header) % alignment
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(header)
        file.truncate(start + end)
    return [start + offset for offset in offsets]


def write_split(stem, tensor_lists, keys=()):
    """One part for each list of tensors. Gives the paths."""
    count, total = len(tensor_lists), sum(map(len, tensor_lists))
    paths = [stem.with_name(f"{stem.name}-{i + 1:05}-of-{count:05}.gguf") for i in range(count)]
    for i, (path, tensors) in enumerate(zip(paths, tensor_lists, strict=True)):
        split = [("split.no", "u16", i), ("split.count", "u16", count), ("split.tensors.count", "i32", total)]
        write_gguf(path, [*(keys if i == 0 else ()), *split], tensors)
    return paths


def vocabulary(size, seed=""):
    """The keys of a byte-level BPE tokenizer, with strings about as long as real ones."""
    tokens = [f"{seed}{i:x}" + "xyzw"[: i % 5] for i in range(size)]
    return [
        ("tokenizer.ggml.model", "string", "gpt2"),
        ("tokenizer.ggml.tokens", ["string"], tokens),
        ("tokenizer.ggml.token_type", ["i32"], [1] * size),
        ("tokenizer.ggml.merges", ["string"], [f"{token[:2]} {token[2:]}" for token in tokens[256:]]),
        ("tokenizer.ggml.eos_token_id", "u32", 2),
    ]


def write_safetensors(path, tensors, metadata=None):
    """`tensors` maps a name to (dtype, shape, bytes). The data is a hole. Gives where it starts."""
    fields, end = {"__metadata__": metadata} if metadata else {}, 0
    for name, (dtype, shape, size) in tensors.items():
        fields[name] = {"dtype": dtype, "shape": shape, "data_offsets": [end, end + size]}
        end += size
    header = json.dumps(fields).encode()
    header += b" " * (-len(header) % 8)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        file.truncate(8 + len(header) + end)
    return 8 + len(header)
