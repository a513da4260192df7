"""Token ids against llama.cpp's expected ones, llama.cpp itself, and the tokenizers and tiktoken packages."""

import base64
import json
import random
import re
import urllib.request

import pytest
import real_models
import tiktoken
import tokenizers
import vocabularies
from harness import ROOT
from llama_vocab import LlamaVocab
from vocabularies import encode, mixed_text

REAL = vocabularies.real_vocabularies()
# Every name in the table of pre-tokenizers, so that a new one cannot go untested.
NAMES = " ".join(re.findall(r'^    \{" ([^"]+) ",', (ROOT / "lib/model/vocab_splits.c").read_text(), re.M)).split()
CONTRACTIONS = "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD, SPACES = r"[^\r\n\p{L}\p{N}]?", r"\s*[\r\n]+|\s+(?!\S)|\s+"


def assert_same(ours, theirs):
    """Shows only the first difference: pytest's own diff of long lists takes minutes."""
    for index, (a, b) in enumerate(zip(ours, theirs, strict=True)):
        if a != (b := list(b)):
            at = next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))
            window = slice(max(at - 3, 0), at + 6)
            pytest.fail(f"text {index}, token {at}: {a[window]} != {b[window]}")


def samples(size, **options):
    """One long text, and many short ones for what happens at the edges."""
    return [mixed_text(size, 0, **options), b"", *(mixed_text(1 + seed % 40, seed, **options) for seed in range(200))]


@pytest.mark.parametrize("name", [name for name, path in REAL.items() if path.with_suffix(".gguf.out").exists()])
def test_expected_ids(name):
    separator = b"\n__ggml_vocab_test__\n"
    texts = REAL[name].with_suffix(".gguf.inp").read_bytes().removesuffix(separator).split(separator)
    expected = [list(map(int, line.split())) for line in REAL[name].with_suffix(".gguf.out").read_text().splitlines()]
    assert len(texts) > 40
    assert_same(encode(REAL[name], texts), expected)


@pytest.mark.parametrize("name", [*REAL, *real_models.REPOS])
def test_real_vocabulary_equals_llama_cpp(name):
    path = REAL.get(name) or real_models.gguf(name, "Q8_0")
    with LlamaVocab(path) as peer:
        texts = [mixed_text(1_000_000, 1, invalid=True), *samples(20_000, invalid=True, extra=peer.added())]
        texts += [bytes(random.Random(0).choices(letters, k=9000)) for letters in (b"etaoinshr", b"-=", b"a", b" ")]
        assert_same(encode(path, texts), map(peer.encode, texts))
        assert encode(path, ["Hi"], "frame") == [peer.encode(b"Hi", frame=True)]
        assert vocabularies.describe(path)["ends"] == peer.ends()
        for token, piece in enumerate(vocabularies.pieces(path)):
            theirs = [peer.piece(token, True), peer.piece(token, False)]
            assert piece == theirs or b"[UNK_BYTE_" in theirs[0], token


@pytest.fixture(scope="module")
def unsplit():
    alphabet = vocabularies.byte_alphabet()
    return vocabularies.train_bpe([alphabet[byte] for byte in mixed_text(60_000, 99)], alphabet)


@pytest.fixture(scope="module")
def spaced():
    text = mixed_text(60_000, 99).decode().replace(" ", "▁").replace("\0", "")  # llama.cpp ends a token at a NUL
    return vocabularies.train_bpe(text, ["<unk>", *(f"<0x{byte:02X}>" for byte in range(256)), *sorted(set(text))])


def test_the_table_of_names_was_read():
    assert {"qwen2", "kimi-k2", "gpt-4o", "deepseek-llm", "gemma4"} <= set(NAMES)


@pytest.mark.parametrize("name", NAMES)
def test_named_pre_tokenizer_equals_llama_cpp(name, unsplit, spaced, tmp_path):
    model = spaced if name == "gemma4" else unsplit
    tokens = sorted(model["vocab"], key=model["vocab"].get)
    # Without the last merges, some tokens can be had only as whole words.
    merges = [" ".join(pair) for pair in model["merges"][:-300] if name != "gemma4" or "\n" not in "".join(pair)]
    fields = {"model": "gpt2", "pre": name, "tokens": tokens, "merges": merges, "bos_token_id": 5}
    path = vocabularies.write_gguf(tmp_path / "v.gguf", **fields)
    texts = samples(60_000, invalid=True)
    with LlamaVocab(path) as peer:
        assert_same(encode(path, texts), map(peer.encode, texts))
        assert encode(path, ["Hi"], "frame") == [peer.encode(b"Hi", frame=True)]


def assert_equals_package(folder, size):
    peer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
    added = json.loads((folder / "tokenizer.json").read_text())["added_tokens"]
    texts = samples(size, extra=[token["content"] for token in added])
    assert_same(encode(folder, texts), (peer.encode(text.decode(), add_special_tokens=False).ids for text in texts))
    assert encode(folder, ["Hi"], "frame") == [list(peer.encode("Hi").ids)]


@pytest.mark.parametrize("name", real_models.REPOS)
def test_real_checkpoint_equals_package(name):
    assert_equals_package(real_models.checkpoint(name), 1_000_000)
    ours, converted = (vocabularies.describe(m) for m in (real_models.checkpoint(name), real_models.gguf(name, "Q8_0")))
    assert all(ours[key] == converted[key] for key in ("bos", "eos", "add_bos", "ends", "template"))


def test_gpt2_equals_package(tmp_path):
    url = "https://huggingface.co/openai-community/gpt2/resolve/main/tokenizer.json"
    path = real_models.MODELS / "gpt2-tokenizer.json"
    text = real_models.made(path, lambda partial: urllib.request.urlretrieve(url, partial)).read_text()
    assert_equals_package(vocabularies.write_checkpoint(tmp_path, {"tokenizer.json": text}), 300_000)


def cased_words(but=""):
    upper, lower = rf"[\p{{Lu}}\p{{Lt}}\p{{Lm}}\p{{Lo}}\p{{M}}{but}]", rf"[\p{{Ll}}\p{{Lm}}\p{{Lo}}\p{{M}}{but}]"
    return f"{LEAD}{upper}*{lower}+{CONTRACTIONS}?|{LEAD}{upper}+{lower}*{CONTRACTIONS}?"


def split(pattern, behavior="Isolated", invert=False, kind="Regex"):
    return {"type": "Split", "pattern": {kind: pattern}, "behavior": behavior, "invert": invert}


def byte_level(*steps, use_regex=False, prefix=False):
    last = {"type": "ByteLevel", "add_prefix_space": prefix, "trim_offsets": True, "use_regex": use_regex}
    return {"type": "Sequence", "pretokenizers": [*(split(s) if isinstance(s, str) else s for s in steps), last]}


def metaspace(scheme, split):
    return {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": split}


GPT4 = rf"{CONTRACTIONS}|{LEAD}\p{{L}}+|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{SPACES}"
ESCAPE = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
FALCON = [{"type": "Punctuation", "behavior": "Contiguous"}, {"type": "Digits", "individual_digits": False}]
FALLBACK = {"byte_fallback": True, "unk_token": "<unk>", "fuse_unk": True}
# The normalizer, the pre-tokenizer, and the model's options. Those with an unknown token use SentencePiece's spelling.
PIPELINES = {
    "qwen": ({"type": "NFC"}, byte_level(GPT4), {}),
    "llama3": (None, byte_level(GPT4), {"ignore_merges": True}),
    "gpt-oss": (None, byte_level(rf"{cased_words()}|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{SPACES}"), {}),
    "deepseek": (None, byte_level(r"\p{N}{1,3}", "[一-龥぀-ヿ]+", r"\s+$", r"\s?\p{L}+"), {}),
    "scripts": (None, byte_level(r"\p{Han}+|\u0041", r"(?=\d)"), {}),
    "removed": (None, byte_level(split(r"\S+", "Removed", invert=True)), {}),
    "falcon": (None, byte_level(*FALCON, use_regex=True), {}),
    "prefix": (None, byte_level(use_regex=True, prefix=True), {}),
    "llama2": ({"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"}, ESCAPE]}, None, FALLBACK),
    "mistral": (None, metaspace("first", False), FALLBACK),
    "gemma": (ESCAPE, split(" ", "MergedWithPrevious", kind="String"), FALLBACK),
    "fused": (None, metaspace("always", True), {"unk_token": "<unk>", "fuse_unk": True}),
    "unknown": (None, metaspace("never", True), {"unk_token": "<unk>"}),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_pipeline_equals_package(name, unsplit, spaced, tmp_path):
    normalizer, pre_tokenizer, options = PIPELINES[name]
    model = spaced if "unk_token" in options else unsplit
    first = len(model["vocab"])
    plain = {"special": True, **dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)}
    added = {"<|a|>": {}, "<R>": {"rstrip": True}, "<L>": {"lstrip": True}, "<|a|>b": {}, "<think>": {"special": False}}
    before, after = ({"SpecialToken": {"id": text, "type_id": 0}} for text in ("<|a|>", "<R>"))
    text = {"Sequence": {"id": "A", "type_id": 0}}
    description = {
        "version": "1.0",
        "added_tokens": [{**plain, **added[text], "content": text, "id": i} for i, text in enumerate(added, first)],
        "normalizer": normalizer,
        "pre_tokenizer": pre_tokenizer,
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [before, text, after],
            "pair": [text, {"Sequence": {"id": "B", "type_id": 1}}],
            "special_tokens": {text: {"id": text, "ids": [i], "tokens": [text]} for i, text in enumerate(added, first)},
        },
        "model": {"type": "BPE", "vocab": model["vocab"], "merges": model["merges"][:-300], **options},
    }
    assert_equals_package(vocabularies.write_checkpoint(tmp_path, {"tokenizer.json": description}), 60_000)
    resaved = tokenizers.Tokenizer.from_str(json.dumps(description)).to_str()  # in the format's newest version
    assert_equals_package(vocabularies.write_checkpoint(tmp_path, {"tokenizer.json": resaved}), 20_000)


def test_kimi_equals_tiktoken(unsplit, tmp_path):
    to_byte = {character: byte for byte, character in enumerate(vocabularies.byte_alphabet())}
    ranks = {bytes(map(to_byte.get, text)): rank for text, rank in unsplit["vocab"].items()}
    special = {"[BOS]": len(ranks), "[EOS]": len(ranks) + 1, "<|im_end|>": len(ranks) + 2, "<think>": len(ranks) + 9}
    words = cased_words(r"&&[^\p{Han}]")
    pattern = rf"[\p{{Han}}]+|{words}|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{SPACES}"
    peer = tiktoken.Encoding("kimi", pat_str=pattern, mergeable_ranks=ranks, special_tokens=special)
    config = {
        "tokenizer_class": "TikTokenTokenizer",
        "added_tokens_decoder": {id: {"content": text, "special": text != "<think>"} for text, id in special.items()},
        "eos_token": "[EOS]",
    }
    lines = "".join(f"{base64.b64encode(token).decode()} {rank}\r\n" for token, rank in ranks.items())
    folder = vocabularies.write_checkpoint(tmp_path, {"tiktoken.model": lines, "tokenizer_config.json": config})
    texts = samples(300_000, extra=list(special))
    assert_same(encode(folder, texts), (peer.encode(text.decode(), allowed_special="all") for text in texts))
    assert [piece for piece, _ in vocabularies.pieces(folder)[: len(ranks)]] == sorted(ranks, key=ranks.get)
    assert vocabularies.describe(folder)["ends"] == [special["[EOS]"], special["<|im_end|>"]]
