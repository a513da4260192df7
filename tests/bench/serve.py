"""moe-run --serve on Granite Q4_K_M, beside --bench and llama.cpp's batched decoding. Run it with the oracles' Python.

Clients stream over loopback. As in the other two, each has a prompt of its own of random tokens, and the clock runs
while all of them generate. The whole time, prompts included, is given too. Figures are medians over the rounds.

Those two go on with random tokens, so the ratios are for a server that samples all tokens alike. With its default
sampling it writes text, which spreads over more experts in each pass, and that has a row of its own.
"""

import argparse
import json
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from threading import Barrier

SUPPORT = Path(__file__).parents[1] / "support"
sys.path.insert(0, str(SUPPORT))

import harness  # noqa: E402
import real_models  # noqa: E402
from serving import CHAT, TEXT, Server, events, user  # noqa: E402

PROMPT, GENERATE, CHAT_TOKENS = 64, 64, 2000
SAME_PASS = 0.005  # seconds between the chunks of one pass, at most
EVENLY = {"temperature": 100, "top_k": 0, "top_p": 1, "min_p": 0}
WORDS = "time year people way day man thing world life hand part child eye place work week case point number"


def over_http(server: Server, clients: int, sampling: dict[str, int]) -> tuple[float, float]:
    """Generated tokens a second: once every client has its first, and from the start."""
    barrier = Barrier(clients)

    def client(_: int) -> tuple[float, list[tuple[float, bytes]]]:
        body = {"prompt": random.choices(range(100, 49000), k=PROMPT), "max_tokens": GENERATE + 1, "stream": True}
        barrier.wait()
        start = time.perf_counter()
        response = server.send(TEXT, body | sampling | {"ignore_eos": True}).getresponse()
        return start, [(time.perf_counter(), line) for line in response if line.startswith(b"data:")]

    before = server.model()["generated_tokens"]
    with ThreadPoolExecutor(clients) as pool:
        starts, streams = zip(*pool.map(client, range(clients)), strict=True)
    total = server.model()["generated_tokens"] - before
    assert total == clients * (GENERATE + 1) and all(lines[-1][1] == b"data: [DONE]\n" for lines in streams)
    all_begun, end = max(lines[0][0] for lines in streams), max(lines[-1][0] for lines in streams)
    # Each chunk is a token. Clients that got into an earlier pass have more than one by then.
    ahead = sum(at <= all_begun + SAME_PASS for lines in streams for at, _ in lines)
    return (total - ahead) / (end - all_begun), total / (end - min(starts))


def offline(prefill: float, decode: float) -> tuple[float, float]:
    return decode, (GENERATE + 1) / (PROMPT / prefill + GENERATE / decode)


def own_bench(model: Path, clients: int, threads: int) -> tuple[float, float]:
    shape = f"{PROMPT},{GENERATE},{clients}"
    found = json.loads(harness.run("moe-run", model, "-t", threads, "--bench", shape, "--json").out)
    return offline(found["prefill_tok_s"], found["decode_tok_s"])


def llama(model: Path, clients: int, threads: int, *flags: str) -> tuple[float, float]:
    command = [sys.executable, SUPPORT / "llama_timer.py", model, PROMPT, GENERATE, clients, threads, *flags]
    found = json.loads(subprocess.check_output(list(map(str, command))))
    return offline(found["prompt"], found["generation"])


def turn(server: Server, messages: list[dict[str, str]]) -> tuple[float, int]:
    """Seconds to the first text, and the tokens of the prompt. The reply joins the messages."""
    body = {"messages": messages, "max_tokens": 16, "stream": True, "stream_options": {"include_usage": True}}
    start, seconds, text, tokens = time.perf_counter(), 0.0, "", 0
    for chunk in events(server.send(CHAT, body).getresponse()):
        if isinstance(chunk, dict) and chunk["choices"]:
            text += chunk["choices"][0]["delta"].get("content", "")
            seconds = seconds or bool(text) * (time.perf_counter() - start)
        elif isinstance(chunk, dict):
            tokens = chunk["usage"]["prompt_tokens"]
    messages.append({"role": "assistant", "content": text})
    return seconds, tokens


def two_turns(server: Server) -> tuple[float, float, int]:
    messages = user("Sum this up: " + " ".join(random.choices(WORDS.split(), k=CHAT_TOKENS - 70)))
    first, tokens = turn(server, messages)
    return first, turn(server, messages + user("Now in one word."))[0], tokens


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--no-peer", action="store_true", help="leave out llama.cpp")
    args = parser.parse_args()
    model = real_models.gguf("granite", "Q4_K_M")
    with Server(model, threads=0) as server:
        threads = server.model()["threads"]
        server.complete(random.choices(range(100, 49000), k=512), max_tokens=4)
        runs = {
            "--serve": lambda: over_http(server, args.clients, EVENLY),
            "--serve, writing text": lambda: over_http(server, args.clients, {}),
            "--bench": lambda: own_bench(model, args.clients, threads),
        }
        if not args.no_peer:
            runs["llama.cpp"] = lambda: llama(model, args.clients, threads)
            runs["llama.cpp, no flash"] = lambda: llama(model, args.clients, threads, "--no-flash")
        rounds = [{name: run() for name, run in runs.items()} for _ in range(args.rounds)]
        turns = [two_turns(server) for _ in range(args.rounds)]

    print(f"{f'tokens a second, {args.clients} clients':28}{'generating':>12}{'ratio':>8}{'in all':>12}{'ratio':>8}")
    for name in runs:
        cells = [
            f"{median(each[name][i] for each in rounds):12.1f}"
            f"{median(each['--serve'][i] / each[name][i] for each in rounds):8.2f}"
            for i in (0, 1)
        ]
        print(f"{name:28}{''.join(cells)}")
    first, second, tokens = map(median, zip(*turns, strict=True))
    print(
        f"a chat of {tokens:.0f} tokens starts in {first:.2f} s, its next turn in {second:.3f} s: {first / second:.0f}x"
    )


if __name__ == "__main__":
    main()
