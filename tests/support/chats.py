"""Sample chats, Jinja2 as the transformers package sets it up, and the `chat` driver."""

import copy
import json
import random
import re
from datetime import datetime

import harness
import jinja2
import jinja2.ext
import jinja2.sandbox

NOW = 1_772_366_400
BOS, EOS = "<|bos|>", "<|eos|>"
HELLO = [{"role": "user", "content": "Hello"}]


def tool(name, description, **properties):
    described = {key: {**schema, "description": f"The {key}"} for key, schema in properties.items()}
    parameters = {"type": "object", "properties": described, "required": list(properties)[:1]}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


TOOLS = [
    tool(
        "get_weather",
        'Tells the "weather" <today> in 東京 & elsewhere',
        city={"type": "string"},
        zip={"type": "string"},
        days={"type": "integer"},
        ratio={"type": "number"},
        metric={"type": "boolean"},
        unit={"type": "string", "enum": ["C", "F"]},
        hours={"type": "array", "items": {"type": "integer"}},
        place={"type": "object", "properties": {"name": {"type": "string", "description": "Its name"}}},
    ),
    tool("get", "Takes nothing"),
]
ARGUMENTS = {
    "city": ' São "Paulo"\n\\ <b>{x}</b>, it\'s 🌧',
    "zip": "12345",
    "days": -3,
    "ratio": 0.1,
    "metric": True,
    "hours": [1, 2],
    "place": {"name": "a:b"},
}


def call(name, arguments, id="abc123XYZ"):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


class Generation(jinja2.ext.Extension):
    tags = frozenset(["generation"])

    def parse(self, parser):
        line = next(parser.stream).lineno
        body = parser.parse_statements(["name:endgeneration"], drop_needle=True)
        return jinja2.nodes.CallBlock(self.call_method("_body"), [], [], body).set_lineno(line)

    def _body(self, caller):
        return caller()


def _raise_exception(message):
    raise jinja2.TemplateError(message)


def _tojson(value, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


def compile_reference(source, sandbox=jinja2.sandbox.ImmutableSandboxedEnvironment):
    environment = sandbox(trim_blocks=True, lstrip_blocks=True, extensions=[Generation, jinja2.ext.loopcontrols])
    environment.filters["tojson"] = _tojson
    environment.globals.update(raise_exception=_raise_exception, strftime_now=datetime.fromtimestamp(NOW).strftime)
    return environment.from_string(source)


def reference(template, messages=HELLO, tools=None, generation_prompt=True, variables=None):
    """What Jinja2 renders for a job, or None if it fails."""
    given = {"messages": messages, "tools": tools, "documents": None, "add_generation_prompt": generation_prompt}
    given |= {"bos_token": BOS, "eos_token": EOS, **(variables or {})}
    try:
        return (compile_reference(template) if isinstance(template, str) else template).render(copy.deepcopy(given))
    except Exception:
        return None


def run_jobs(jobs):
    defaults = {"messages": HELLO, "bos": BOS, "eos": EOS, "now": NOW}
    lines = harness.run("chat", stdin="".join(json.dumps(defaults | job) + "\n" for job in jobs)).stdout.splitlines()
    assert len(lines) == len(jobs)
    return [json.loads(line) for line in lines]


def run_job(**job):
    return run_jobs([job])[0]


def unmarked(result):
    """The prompt, with a dot in place of each byte that came from the caller."""
    text = bytearray(result["text"].encode())
    for start, end in result["literal"]:
        text[start:end] = b"." * (end - start)
    return text.decode()


CONTROL = re.compile(rb"(<\|[^<>\s]*>|<\w+\|>|\[/?[A-Z_]{4,}\]|\[e~\[|<\xef\xbd\x9c[^<>]*>)")


def cuts(text):
    """Ways to feed a reply: whole, byte by byte, and at random with what looks like a control token flagged."""
    data = text.encode() if isinstance(text, str) else text
    ways = [[(data, False)], [(data[i : i + 1], False) for i in range(len(data))]]
    for seed in range(4):
        rng, pieces = random.Random(seed), []
        for index, stretch in enumerate(CONTROL.split(data)):
            while stretch:
                size = len(stretch) if index % 2 else rng.randint(1, 2 + 4 * seed)
                pieces.append((stretch[:size], index % 2 == 1))
                stretch = stretch[size:]
        ways.append(pieces)
    return [[[piece.hex(), control] for piece, control in way] for way in ways]


def joined(reply):
    """(content, reasoning, [(name, arguments)])"""
    parts = reply["parts"]
    texts = ["".join(part["text"] for part in parts if part["kind"] == kind) for kind in ("content", "reasoning")]
    return (*texts, [(part["name"], json.loads(part["text"])) for part in parts if part["kind"] == "call"])


def parse(text, **job):
    """Parses a reply, and checks that every way of cutting it gives the same."""
    first, *others = map(joined, run_job(replies=cuts(text), **job)["replies"])
    assert all(other == first for other in others), (first, others)
    return first
