"""write_seeds.py FOLDER: writes first inputs for each fuzzer, from the tests' own cases, into FOLDER/NAME/."""

import base64
import json
import sys
import tempfile
from pathlib import Path

import chats
import gguf_cases
import header_files
import numpy as np
import store_rig
import test_grammar
import test_jinja
import test_references
import test_reply
import test_serve
import tiny_model


def header_of(path):
    """A GGUF file as far as the end of its last tensor's description, and a little more."""
    data = path.read_bytes()
    return data[: max(data.rfind(name, 0, 1 << 16) for name in (b".weight", b".bias", b"ssm_a")) + 96]


def model(scratch):
    for case in gguf_cases.CASES.values():
        case.write(scratch / "m.gguf")
        yield header_of(scratch / "m.gguf")


def header(scratch):
    keys = [
        ("text", "string", "é"),
        ("number", "u64", 7),
        ("list", ["string"], ["a", ""]),
        ("deep", [["i8"]], [[1], []]),
    ]
    for order in "<>":
        header_files.write_gguf(scratch / "m.gguf", keys, [header_files.tensor("t", [4, 2])], order)
        yield (scratch / "m.gguf").read_bytes()
    tiny_model.write_safetensors(scratch / "m.safetensors", {"a": np.ones((2, 3)), "b": np.ones(1)})
    yield (scratch / "m.safetensors").read_bytes()


def cache_map(_):
    return [bytes([action, 1, 0]) + b"\xff" * 8 for action in range(5)]


def seek_table(_):
    return [store_rig.seekable_zstd(b"abc" * 100, 64, checksums) for checksums in (False, True)]


def source(_):
    yield from (form for forms in test_references.FORMS.values() for form in forms)
    yield "o/r:Q4_K_M\nm-Q4_K_M-00001-of-00002.gguf\nm-Q4_K_M-00002-of-00002.gguf\nmmproj-F16.gguf\nconfig.json"
    yield 'HTTP/1.1 206 OK\nContent-Range: bytes 0-9/100\nETag: "a"\nLink: <next>; rel="next"\nRetry-After: 1'
    yield "<ListBucketResult><Key>a&amp;b&#65;</Key></ListBucketResult>"
    layer = {"mediaType": "application/vnd.ollama.image.model", "digest": "sha256:" + "a" * 64, "size": 1}
    yield json.dumps({"layers": [layer]})
    part = {"kind": "hub", "name": "m.gguf", "address": "hf://o/r@c/m.gguf", "size": 1, "sha256": "a" * 64}
    yield json.dumps({"reference": "o/r", "revision": "c", "parts": [{**part, "identity": "a" * 64}]})


def template(_):
    yield tiny_model.TEMPLATE
    yield from test_jinja.STATEMENTS
    yield from (test_reply.job(dialect)["template"] for dialect in test_reply.DIALECTS)
    yield from (f"{{{{ {line} }}}}" for line in test_jinja.EXPRESSIONS)


def reply(_):
    turn = {"role": "assistant", "tool_calls": [chats.call("get_weather", chats.ARGUMENTS)]}
    for dialect in test_reply.DIALECTS:
        text = test_reply.job(dialect)["template"]
        written = chats.compile_reference(text).render(messages=[turn])
        yield f"{text}\0<think>Hm</think>Yes. {written} STOP"


def request(_):
    chat = {"messages": chats.HELLO, "logprobs": True, "top_logprobs": 2, "stream_options": {"include_usage": True}}
    tools = {"tools": [test_serve.tool(strict=True)], "tool_choice": test_serve.tool()}
    yield json.dumps(chat | tools | {"response_format": test_serve.FORMAT})
    yield json.dumps(chat | {"reasoning_effort": "low", "chat_template_kwargs": {"enable_thinking": False}})
    yield json.dumps({"prompt": ["a", [1]], "n": 2, "stop": ["b"], "logit_bias": {"1": -2.5}, "seed": 1, "echo": False})


def schema(_):
    return [json.dumps(example[0]) for example in test_grammar.EXAMPLES]


def tokenizer(_):
    text = "\0<|im_start|>It's 42 é\n\n a"
    yield json.dumps(tiny_model.tokenizer_json(), ensure_ascii=False, separators=(",", ":")) + text
    pieces = [bytes([byte]) for byte in range(256)] + [b"It", b" a"]
    yield "".join(f"{base64.b64encode(piece).decode()} {rank}\n" for rank, piece in enumerate(pieces)) + text


def main():
    with tempfile.TemporaryDirectory() as scratch:
        for seeds in cache_map, header, model, reply, request, schema, seek_table, source, template, tokenizer:
            folder = Path(sys.argv[1], seeds.__name__)
            folder.mkdir(parents=True)
            for number, seed in enumerate(seeds(Path(scratch))):
                (folder / str(number)).write_bytes(seed.encode() if isinstance(seed, str) else seed)


if __name__ == "__main__":
    main()
