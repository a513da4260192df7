"""A model in each weight type, quantised by llama.cpp, against llama.cpp's logits and an exact run of its weights."""

import ggml
import gguf_cases
import logits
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
NAMES = {ggml.traits_of(number).name.decode().upper(): number for number in TYPES}


def check_type(case, name, folder, monkeypatch):
    traits = ggml.traits_of(NAMES[name])
    monkeypatch.setitem(synth.TYPES, name, synth.TensorType(NAMES[name], traits.block_values, traits.block_bytes))
    weights, blocks = case.weights(), {}
    for tensor, values in weights.items():
        if not synth.stays_f32(tensor, values.shape):
            blocks[tensor] = ggml.quantise(values, NAMES[name])
            weights[tensor] = ggml.dequantise(blocks[tensor], NAMES[name]).reshape(values.shape)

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
