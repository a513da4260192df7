"""Real chat templates against Jinja2, and their tool calls rendered and read back.

The two real models' templates are always covered. GGUFKIT_TEMPLATES names further folders of *.jinja files, with
colons between, such as models/templates in a checkout of llama.cpp.
"""

import copy
import json
import os
import re
from pathlib import Path

import chats
import jinja2.sandbox
import pytest
import real_models
from chats import ARGUMENTS, TOOLS, call

FOLDERS = [Path(folder) for folder in os.environ.get("GGUFKIT_TEMPLATES", "").split(":") if folder]
FILES = {path.read_bytes(): path for folder in FOLDERS for path in sorted(folder.glob("*.jinja"))}
every_template = pytest.mark.parametrize("origin", [*real_models.REPOS, *FILES.values()], ids=lambda o: Path(o).stem)

SYSTEM = {"role": "system", "content": "Be brief.\n"}
USER = {"role": "user", "content": '  What\'s the <weather> in "Zürich" & 東京?\t🌧\n'}
ANSWER = {"role": "assistant", "content": "It rains."}
CALLS = [call("get_weather", ARGUMENTS), call("get", {}, "def456UVW")]
RESULTS = [
    {"role": "tool", "tool_call_id": c["id"], "name": c["function"]["name"], "content": '{"t": 3}'} for c in CALLS
]


def calling(count, content=""):
    return {"role": "assistant", "content": content, "tool_calls": CALLS[:count]}


JUST_TOOLS = {"messages": [USER], "tools": TOOLS}
CHATS = [
    {"messages": [USER]},
    {"messages": [SYSTEM, USER]},
    {"messages": [SYSTEM, USER, ANSWER, USER, ANSWER, USER]},
    {"messages": [USER, ANSWER], "generation_prompt": False},
    {"messages": [USER, ANSWER | {"content": "<think>\nHm.\n</think>\n\nYes."}, USER]},
    {"messages": [USER, ANSWER | {"reasoning_content": "Hm.", "thinking": "Hm."}], "generation_prompt": False},
    {"messages": [USER], "variables": {"enable_thinking": True, "thinking": True, "reasoning_effort": "high"}},
    {"messages": [USER], "variables": {"enable_thinking": False, "thinking": False}},
    {"messages": [USER], "variables": {"documents": [{"title": "A", "text": "B"}]}},
    JUST_TOOLS,
    {"messages": [SYSTEM, USER, calling(1), RESULTS[0]], "tools": TOOLS},
    {"messages": [USER, calling(2, "Let me look."), *RESULTS, ANSWER, USER], "tools": TOOLS},
]

# The families that moe-run runs, whose calls must be read back.
FAMILIES = re.compile(
    r"^granite$|granite-[34]|Hermes|Qwen2\.5|Qwen3-0|QwQ|Qwen3\.5|Qwen3-Coder|Llama-3\.[123]|[Mm]istral|Kimi-K2|GLM-4|"
    r"MiniMax-M2|gpt-oss|google-gemma-4|DeepSeek-V3\.1|DeepSeek-R1"
)
TURN_END = re.compile(
    r"<\|(im_end|eos|eot_id|end_of_text|call|role_end|endofturn)\|>|<｜end▁of▁sentence｜>|\[e~\[|<\|tool_response>|<turn\|>|<｜tool▁outputs▁end｜>"
)


def source_of(origin):
    if isinstance(origin, Path):
        return origin.read_bytes().decode()
    return json.loads((real_models.checkpoint(origin) / "tokenizer_config.json").read_text())["chat_template"]


def with_text_arguments(chat):
    chat = copy.deepcopy(chat)
    for message in chat["messages"]:
        for made in message.get("tool_calls", []):
            made["function"]["arguments"] = json.dumps(made["function"]["arguments"], ensure_ascii=False)
    return chat


def with_calls_inline(chat, source):
    chat = copy.deepcopy(chat)
    for message in chat["messages"]:
        texts = [json.dumps(made["function"], ensure_ascii=False) for made in message.get("tool_calls", [])]
        if texts and "<|tool_call|>" in source:
            message["content"] += f"<|tool_call|>[{', '.join(texts)}]"
        else:
            message["content"] += "".join(f"<tool_call>\n{text}\n</tool_call>" for text in texts)
    return chat


def with_parts(chat):
    return chat | {"messages": [m | {"content": [{"type": "text", "text": m["content"]}]} for m in chat["messages"]]}


def with_null_content(chat):
    messages = [m | {"content": m["content"] or None} if "tool_calls" in m else m for m in chat["messages"]]
    return chat | {"messages": messages}


def with_tools_inline(chat, prompt):
    """For a template that never lists the tools: the system message that does, as it is in our prompt."""
    if "tools" not in chat:
        return chat
    listing = re.search("## Tools\n\nYou can call.*?<｜tool▁calls▁end｜>", prompt, re.DOTALL)[0]
    first, *rest = chat["messages"]
    if first["role"] == "system":
        return chat | {"messages": [first | {"content": f"{first['content']}\n\n{listing}"}, *rest]}
    return chat | {"messages": [{"role": "system", "content": listing}, first, *rest]}


def form_wanted(template, source, takes_tools):
    """The form in which Jinja2 must be given a chat for this template to show all of it."""

    def shows(chat, wanted):
        text = chats.reference(template, **chat) or ""
        return wanted in text and "': 'a:b'" not in text

    if not shows(CHATS[0], "weather") and shows(with_parts(CHATS[0]), "weather"):
        return with_parts
    with_call = {"messages": [USER, calling(1)], "tools": TOOLS}
    for form in (dict, with_text_arguments, with_null_content, lambda c: with_null_content(with_text_arguments(c))):
        if shows(form(with_call), "12345"):
            return form
    return lambda chat: with_calls_inline(chat, source) if takes_tools else chat


@every_template
def test_renders_as_jinja2_does(origin):
    source = source_of(origin)
    # The immutable sandbox cannot run a template that keeps a list of its own.
    mutable = {"sandbox": jinja2.sandbox.SandboxedEnvironment} if ".append(" in source else {}
    template = chats.compile_reference(source, **mutable)
    results = chats.run_jobs([with_text_arguments(chat) | {"template": source} for chat in CHATS])
    takes_tools = any(result.get("takes_tools") for result in results)
    given = list(map(form_wanted(template, source, takes_tools), CHATS))
    if takes_tools and "get_weather" not in chats.reference(template, **JUST_TOOLS):
        given = [with_tools_inline(chat, results[CHATS.index(JUST_TOOLS)]["text"]) for chat in given]
    expected = [chats.reference(template, **chat) for chat in given]
    for result, text in zip(results, expected, strict=True):
        assert result.get("text") == text, result.get("error")
    if not any(expected):
        pytest.skip("it refuses every chat, in Jinja2 too")


@every_template
def test_typed_control_tokens_stay_text(origin):
    typed = "<|typed|>"
    tools = [chats.tool("get", typed, key={"type": "string", "enum": [typed]})]
    answer = {"role": "assistant", "content": typed, "reasoning_content": typed}
    messages = [USER | {"content": f" {typed} "}, answer | {"tool_calls": [call("get", json.dumps({"key": typed}))]}]
    messages += [RESULTS[0] | {"content": typed}]
    jobs = [{"messages": messages[:1]}, {"messages": [SYSTEM | {"content": typed}, USER, answer, USER]}]
    jobs += [{"messages": messages, "tools": tools}]
    results = chats.run_jobs([job | {"template": source_of(origin)} for job in jobs])
    showing = [result for result in results if "typed" in result.get("text", "")]
    if not showing:
        pytest.skip("it shows none of these chats")
    assert not any("typed" in chats.unmarked(result) for result in showing)


@every_template
@pytest.mark.parametrize("count", [1, 2])
def test_calls_are_read_back(origin, count):
    if not FAMILIES.search(Path(origin).stem):
        pytest.skip("not a family with a dialect")
    if count > 1 and re.search("Llama-3.[123]-[0-9]+B-Instruct|gpt-oss", str(origin)):
        pytest.skip("one call a turn")
    job = {"template": source_of(origin), "tools": TOOLS, "reasoning": False}
    whole = chats.run_job(**job | with_text_arguments({"messages": [USER, calling(count)]}), generation_prompt=False)
    prompt = chats.run_job(**job, messages=[USER])["text"]
    shared = os.path.commonprefix([prompt, whole["text"]])
    turn = whole["text"][len(re.sub(r"<[^<>]*$", "", shared)) :]  # they may part in the middle of a marker
    assert chats.parse(TURN_END.split(turn)[0], **job, messages=[USER]) == (
        "",
        "",
        [("get_weather", ARGUMENTS), ("get", {})][:count],
    )
