"""Times llama.cpp through llama-cpp-python, on random tokens, and prints one JSON object."""

import argparse
import json
import random
import time

import llama_cpp as ll

WARM_UP_TOKENS = 16


def decode(context: ll.llama_context_p, vocabulary: int, places: list[tuple[int, int]], outputs: int) -> None:
    """Evaluates a random token at each (position, sequence). The last `outputs` of them get logits."""
    batch = ll.llama_batch_init(len(places), 0, 1)
    batch.n_tokens = len(places)
    for i, (position, sequence) in enumerate(places):
        batch.token[i], batch.pos[i], batch.n_seq_id[i] = random.randrange(vocabulary), position, 1
        batch.seq_id[i][0], batch.logits[i] = sequence, i >= len(places) - outputs
    status = ll.llama_decode(context, batch)
    ll.llama_synchronize(context)
    ll.llama_batch_free(batch)
    if status:
        raise SystemExit(f"llama_decode returned {status}")


def load(args: argparse.Namespace) -> tuple[ll.llama_context_p, int]:
    """A context, and the size of the vocabulary."""
    ll.llama_backend_init()
    loading = ll.llama_model_default_params()
    loading.use_extra_bufts = not args.no_repack
    model = ll.llama_model_load_from_file(args.model.encode(), loading)
    if not model:
        raise SystemExit(f"llama.cpp cannot load {args.model}")
    setup = ll.llama_context_default_params()
    setup.n_ctx = (args.prompt + args.generate + 256) * args.sequences
    setup.n_batch, setup.n_seq_max = max(args.prompt, 512), args.sequences
    setup.n_threads = setup.n_threads_batch = args.threads
    setup.flash_attn_type = int(not args.no_flash)
    context, vocabulary = ll.llama_init_from_model(model, setup), ll.llama_model_get_vocab(model)
    if not context or not vocabulary:
        raise SystemExit(f"llama.cpp cannot run {args.model}")
    return context, ll.llama_vocab_n_tokens(vocabulary)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    for name in ("prompt", "generate", "sequences", "threads"):
        parser.add_argument(name, type=int)
    parser.add_argument("--no-flash", action="store_true")
    parser.add_argument("--no-repack", action="store_true")
    parser.add_argument(
        "--start", action="store_true", help="give the seconds from loading to the first and last token"
    )
    args = parser.parse_args()
    random.seed(1)
    silence = ll.llama_log_callback(lambda *_: None)
    ll.llama_log_set(silence, None)

    start = time.perf_counter()
    context, vocabulary = load(args)
    if not args.start:
        decode(context, vocabulary, [(i, 0) for i in range(WARM_UP_TOKENS)], 1)
        memory = ll.llama_get_memory(context)
        assert memory
        ll.llama_memory_clear(memory, False)
        start = time.perf_counter()
    for sequence in range(args.sequences):
        decode(context, vocabulary, [(i, sequence) for i in range(args.prompt)], 1)
    middle = time.perf_counter()
    for step in range(args.generate):
        decode(context, vocabulary, [(args.prompt + step, s) for s in range(args.sequences)], args.sequences)
    end = time.perf_counter()
    if args.start:
        print(json.dumps({"first": middle - start, "last": end - start}))
    else:
        prompt, generated = args.prompt * args.sequences, args.generate * args.sequences
        print(json.dumps({"prompt": prompt / (middle - start), "generation": generated / (end - middle)}))


if __name__ == "__main__":
    main()
