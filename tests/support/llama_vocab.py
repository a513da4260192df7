"""llama.cpp's tokenizer, through its C interface."""

import ctypes

import llama_cpp

SILENT = llama_cpp.llama_log_callback(lambda level, text, user: None)


class LlamaVocab:
    def __init__(self, path):
        llama_cpp.llama_log_set(SILENT, None)
        params = llama_cpp.llama_model_default_params()
        params.vocab_only = True
        self.model = llama_cpp.llama_model_load_from_file(str(path).encode(), params)
        assert self.model, f"llama.cpp cannot load {path}"
        self.vocab = llama_cpp.llama_model_get_vocab(self.model)
        self.count = llama_cpp.llama_vocab_n_tokens(self.vocab)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        llama_cpp.llama_model_free(self.model)

    def encode_into(self, ids, text: bytes, control=True, frame=False) -> int:
        return llama_cpp.llama_tokenize(self.vocab, text, len(text), ids, len(ids), frame, control)

    def encode(self, text: bytes, **options) -> list[int]:
        ids = self.room_for(text)
        return ids[: self.encode_into(ids, text, **options)]

    @staticmethod
    def room_for(text: bytes):
        return (llama_cpp.llama_token * (3 * len(text) + 8))()

    def piece(self, token: int, control: bool) -> bytes:
        room = ctypes.create_string_buffer(1024)
        size = llama_cpp.llama_token_to_piece(self.vocab, token, room, len(room), 0, control)
        return room.raw[:size]

    def ends(self) -> list[int]:
        return [token for token in range(self.count) if llama_cpp.llama_vocab_is_eog(self.vocab, token)]

    def added(self) -> list[str]:
        """The texts of control and user-defined tokens."""
        kinds = llama_cpp.LLAMA_TOKEN_ATTR_CONTROL | llama_cpp.LLAMA_TOKEN_ATTR_USER_DEFINED
        tokens = (t for t in range(self.count) if llama_cpp.llama_vocab_get_attr(self.vocab, t) & kinds)
        return [llama_cpp.llama_vocab_get_text(self.vocab, token).decode() for token in tokens]
