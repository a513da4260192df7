"""Texts to tokenize, small vocabularies, and the `tokenize` driver."""

import json
import os
import random
import struct
from collections import Counter
from pathlib import Path

import harness
import synth_model

PHRASES = [
    "The quick brown fox doesn't jump; THEY'RE sure we'LL see it's Bob'S.",
    "for (size_t i = 0; i < n_items; i++) {\n\tsum += parseHTTPHeader(&x[i]) / 3.14159e-7;\r\n}",
    "def main():\n    return {'a': [1, 22, 333, 4444, 1234567]}  # https://example.org/a?b=c&d=~e`f|g$^",
    "Größere Übungen, déjà vu, señor, İstanbul, ǅungla, cafe\u0301 A\u030angstro\u0308m ſ 'ſ ª º µ",
    "Съешь же ещё этих мягких булок. Γειά σου Κόσμε! Բարեւ և գ, გამარჯობა",
    "今天天气很好，我们去公园吧。「人々」〇 ２０２４年！ひらがなとカタカナ、ｱｲｳ 안녕하세요 𠀀𠮷",
    "مرحبا بالعالم ١٢٣ שלום नमस्ते दुनिया १२३ สวัสดีครับ កម្ពុជា",
    "👩‍👩‍👧 🚀✨ 🇯🇵 ❤️ ½ ² Ⅷ 𝐀𝑏 ∑ → € © ‘quoted’ “twice” … — ▁ ▁▁x",
    "a\u00a0b\u2003c\u3000d\u0085e\u180ef\u200bg\u2028h\x0b\x0c\x1c\x00\x04\x7f\ue000\ufffd\ufeff",
    "<b>bold</b> <table> </div> ===== ----- ///\n/ \n\n\n     \t\t \r\r\n",
]
GLUE = [" "] * 12 + ["", "", "", "\n", "\n\n", "  ", " \n", "\t", "    ", ", ", "'", "\r\n"]
BAD_UTF8 = [b"\xff", b"\x80", b"\xc3", b"\xe2\x82", b"\xf0\x9f\x98", b"\xc0\xaf", b"\xed\xa0\x80", b"\xf4\x90\x80\x80"]
# Blocks that every Unicode version in use has filled alike.
BLOCKS = [(0x21, 0x7E), (0x61, 0x7A), (0xA1, 0x52F), (0x2010, 0x205E), (0x3041, 0x30FF), (0x4E00, 0x9FA5),
          (0xAC00, 0xD7A3), (0x1F600, 0x1F64F)]  # fmt: skip


def mixed_text(size: int, seed: int, invalid: bool = False, extra=()) -> bytes:
    """Scraps of many scripts, code, emoji and random characters, with `extra` strings among them."""
    rng, text = random.Random(seed), bytearray()
    while len(text) < size:
        roll = rng.random()
        if roll < 0.75:
            phrase = rng.choice(PHRASES)
            start = rng.randrange(len(phrase))
            text += phrase[start : start + rng.randint(1, 24)].encode()
        elif roll < 0.93:
            block = rng.choice(BLOCKS)
            text += "".join(chr(rng.randint(*block)) for _ in range(rng.randint(1, 8))).encode()
        elif roll < 0.96 and extra:
            text += rng.choice(extra).encode()
        elif invalid:
            text += rng.choice(BAD_UTF8)
        text += rng.choice(GLUE).encode()
    return bytes(text)


def records(texts) -> bytes:
    """Each text is a string, bytes, or a pair of that and the user's byte ranges."""
    out = []
    for item in texts:
        text, spans = item if isinstance(item, tuple) else (item, [])
        text = text.encode() if isinstance(text, str) else text
        out += [" ".join(map(str, [len(text), *(edge for span in spans for edge in span)])).encode(), b"\n", text]
    return b"".join(out)


def encode(model, texts, mode="encode") -> list[list[int]]:
    lines = harness.run("tokenize", model, mode, stdin=records(texts)).out.splitlines()
    assert len(lines) == len(texts)
    return [list(map(int, line.split())) for line in lines]


def describe(model) -> dict:
    return json.loads(harness.run("tokenize", model, "describe").out)


def pieces(model) -> list[list[bytes]]:
    """Each token's bytes, with control tokens and without."""
    lines = harness.run("tokenize", model, "pieces").out.splitlines()
    return [list(map(bytes.fromhex, line.split(","))) for line in lines]


def real_vocabularies() -> dict[str, Path]:
    """llama.cpp's tokenizer-only files, from the shared folder and from $GGUFKIT_VOCABS, by their short names."""
    folders = [harness.SHARED / "vocab", *map(Path, os.environ.get("GGUFKIT_VOCABS", "").split(":"))]
    found = {path.stem.removeprefix("ggml-vocab-"): path for f in folders for path in f.glob("ggml-vocab-*.gguf")}
    return {name: found[name] for name in sorted(found) if "bert" not in name}


def byte_alphabet() -> list[str]:
    """GPT-2's character for each byte."""
    printable = {*range(0x21, 0x7F), *range(0xA1, 0x100)} - {0xAD}
    spare = iter(range(0x100, 0x200))
    return [chr(byte if byte in printable else next(spare)) for byte in range(256)]


def train_bpe(symbols, alphabet, rounds=30) -> dict:
    """A vocabulary and merges, learnt with no pre-tokenizer: they cross every boundary, so a wrong split shows."""
    symbols, merges, vocab = list(symbols), [], {text: token for token, text in enumerate(alphabet)}
    for _ in range(rounds):
        chosen = set()
        for (left, right), _ in Counter(zip(symbols, symbols[1:], strict=False)).most_common(400):
            if left + right not in vocab and len(chosen) < 150 and len(left + right) <= 24:
                vocab[left + right] = len(vocab)
                merges.append([left, right])
                chosen.add((left, right))
        joined = []
        for symbol in symbols:
            joined.append(joined.pop() + symbol if joined and (joined[-1], symbol) in chosen else symbol)
        symbols = joined
    return {"vocab": vocab, "merges": merges}


def write_gguf(path: Path, other=None, **fields) -> Path:
    """A file of only `tokenizer.ggml.FIELD` keys and `other` ones. A field of None is left out."""
    values = {"general.architecture": "llama", **{f"tokenizer.ggml.{k}": v for k, v in fields.items()}, **(other or {})}
    metadata = {key: synth_model.encode(value) for key, value in values.items() if value is not None}
    path.write_bytes(synth_model.pack_header(metadata, []))
    return path


def write_checkpoint(folder: Path, files: dict) -> Path:
    """A checkpoint of one tiny tensor, with these files beside it; what is not text is written as JSON."""
    folder.mkdir(exist_ok=True)
    header = json.dumps({"x": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}}).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + bytes(4))
    for name, content in {"config.json": {"model_type": "llama"}, **files}.items():
        (folder / name).write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    return folder
