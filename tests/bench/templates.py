"""Times chat templates beside Jinja2, on a short chat and a long one.

usage: templates.py [TEMPLATE.jinja...]    (default: the real Granite model's)
"""

import json
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))

import chats
import real_models


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def compare(name, source, turns, repeat):
    turn = [{"role": role, "content": "Some words of a message. " * 20} for role in ("user", "assistant")]
    job = {"messages": turn * turns + turn[:1], "tools": chats.TOOLS}
    template = chats.compile_reference(source)
    variables = job | {"add_generation_prompt": True, "bos_token": chats.BOS, "eos_token": chats.EOS}
    assert chats.run_job(template=source, **job)["text"] == template.render(variables)

    def total(count):
        return min(seconds(lambda: chats.run_job(template=source, repeat=count, **job)) for _ in range(3))

    ours = (total(1 + repeat) - total(1)) / repeat
    theirs = min(seconds(lambda: template.render(variables)) for _ in range(5))
    print(f"{name}\t{2 * turns + 1} messages\t{ours * 1e3:.3f} ms\tJinja2 {theirs * 1e3:.3f} ms\t{theirs / ours:.1f}x")


def main():
    sources = {Path(path).stem: Path(path).read_text() for path in sys.argv[1:]}
    if not sources:
        config = real_models.checkpoint("granite") / "tokenizer_config.json"
        sources["granite"] = json.loads(config.read_text())["chat_template"]
    for name, source in sources.items():
        compare(name, source, turns=1, repeat=1000)
        compare(name, source, turns=200, repeat=30)


if __name__ == "__main__":
    main()
