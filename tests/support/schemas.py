"""The `constrain` driver, and a small vocabulary whose tokens straddle the parts of JSON."""

import json

import harness
import vocabularies

PIECES = ['{"', '":', '",', '"}', '"]', '":"', '","', '":{"', "[]", "{}", "},{", "]}", ",\n  ", "true", "null", "fal",
          "10", "99", "000", "1,", "0}", ".5", "-1", "e+", "\\u", "\\ud83d", "\\ude00", "\\n", '\\"', "é", "日本", "😀",
          "name", "kind", 'a"', "  "]  # fmt: skip


def write_vocabulary(path):
    alphabet = vocabularies.byte_alphabet()
    plain = [*alphabet, *("".join(alphabet[byte] for byte in piece.encode()) for piece in PIECES)]
    tokens, kinds = [*plain, "<think>", "<|role|>", "<|im_end|>"], [1] * len(plain) + [4, 3, 3]
    fields = {"tokens": tokens, "token_type": kinds, "merges": ['{ "', '" :', "1 0"], "eos_token_id": len(tokens) - 1}
    return vocabularies.write_gguf(path, model="gpt2", pre="gpt-2", **fields)


def constrain(model, cases, *mode) -> list[dict]:
    output = harness.run("constrain", model, *(mode or ["accepts"]), stdin=json.dumps(cases)).stdout
    results = [json.loads(line) for line in output.splitlines()]
    assert len(results) == len(cases)
    return results
