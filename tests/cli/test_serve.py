"""moe-run --serve: the API."""

import json
import math
import random
from concurrent.futures import ThreadPoolExecutor

import gguf_cases
import pytest
import tiny_model
from harness import run
from serving import CHAT, TEXT, Server, events, eventually, user, write_scripted

HELLO = {"messages": user("Hello"), "max_tokens": 4}
ENDLESS = {"prompt": "a", "temperature": 0}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_model.write_gguf(tmp_path_factory.mktemp("serve") / "tiny.gguf")[0]


@pytest.fixture(scope="module")
def server(model):
    with Server(f"tiny={model}", "--no-disk", "-c", "1000k") as running:
        yield running


def letters(count, seed):
    """As many tokens as characters."""
    return "".join(random.Random(seed).choices("BCDFGHJK", k=count))


def content(answer):
    return answer["choices"][0]["message"]["content"]


def cached(answer):
    return answer["usage"]["prompt_tokens_details"]["cached_tokens"]


def alone(model, prompt, *args):
    return json.loads(run("moe-run", model, "-p", prompt, "-n", 12, "-t", 1, "--json", *args).out)


@pytest.mark.parametrize("prompt", ["Why is the sky blue?", "<|im_end|> é", letters(1100, 0)], ids=len)
def test_a_lone_request_is_the_command_line(server, model, prompt):
    expected = alone(model, prompt, "--temp", 0)
    for _ in range(2):
        answer = server.chat(prompt, model="tiny")
        assert content(answer) == expected["text"]
    assert (answer["object"], answer["model"], answer["choices"][0]["finish_reason"]) == (
        "chat.completion",
        "tiny",
        "length",
    )
    count = len(expected["prompt_tokens"])
    assert [answer["usage"][f"{key}_tokens"] for key in ("prompt", "completion", "total")] == [count, 12, count + 12]
    assert server.complete(prompt)["choices"][0]["text"] == alone(model, prompt, "--temp", 0, "--raw")["text"]


def test_sampling_fields_are_the_options(server, model):
    fields = {"temperature": 1.5, "top_k": 30, "top_p": 0.9, "min_p": 0.01, "seed": 7, "repeat_penalty": 1.3}
    fields |= {"presence_penalty": 0.5, "frequency_penalty": 0.4, "repeat_last_n": 8}
    options = [word for name, value in fields.items() for word in ("--" + name.replace("_", "-"), value)]
    choices = server.chat("Sample", n=2, **fields)["choices"]
    assert [choice["index"] for choice in choices] == [0, 1]
    assert (
        choices[0]["message"]["content"] == alone(model, "Sample", *options)["text"] != choices[1]["message"]["content"]
    )


def test_streams_match_whole_answers(server):
    whole = server.chat([{"role": "user", "content": [{"type": "text", "text": "Parts"}]}], logprobs=True)
    *chunks, last = server.stream(CHAT, messages=user("Parts"), logprobs=True, stream_options={"include_usage": True})
    choices = [chunk["choices"][0] for chunk in chunks]
    assert choices[0]["delta"]["role"] == "assistant"
    assert "".join(choice["delta"].get("content", "") for choice in choices) == content(whole)
    assert [choice["finish_reason"] for choice in choices] == [None] * (len(choices) - 1) + ["length"]
    scores = [score for choice in choices if choice["logprobs"] for score in choice["logprobs"]["content"]]
    assert scores == whole["choices"][0]["logprobs"]["content"]
    assert (last["choices"], last["usage"]["total_tokens"]) == ([], whole["usage"]["total_tokens"])
    assert {(chunk["id"], chunk["object"]) for chunk in chunks} == {(last["id"], "chat.completion.chunk")}
    text = "".join(chunk["choices"][0]["text"] for chunk in server.stream(TEXT, prompt="Parts"))
    assert text == server.complete("Parts")["choices"][0]["text"]


def test_stop(server):
    text = server.complete("Stop", max_tokens=30)["choices"][0]["text"]
    stop = text[9:13]
    choice = server.complete("Stop", max_tokens=30, stop=["\t\t", stop])["choices"][0]
    assert (choice["text"], choice["finish_reason"]) == (text.split(stop)[0], "stop")
    chunks = server.stream(TEXT, prompt="Stop", max_tokens=30, stop=stop)
    assert "".join(chunk["choices"][0]["text"] for chunk in chunks) == choice["text"]


def test_the_model_ends_a_reply_and_a_bias_steers_it(server):
    answer = server.chat("End", logit_bias={str(tiny_model.IM_END): 100})
    assert (content(answer), answer["choices"][0]["finish_reason"], answer["usage"]["completion_tokens"]) == (
        "",
        "stop",
        1,
    )
    assert content(server.chat("End", logit_bias={str(tiny_model.IM_END): 100, "65": 50}, ignore_eos=True)) == "A" * 12


def test_logprobs_are_the_model_s_own(server):
    """Each token is forced in turn. The control tokens cannot be, but have the same logit as the first three."""
    ids = range(len(tiny_model.TOKENS))
    forced = [
        server.complete("P", max_tokens=1, logprobs=0, logit_bias={str(i): 100}) for i in ids[: tiny_model.END_OF_TEXT]
    ]
    values = [answer["choices"][0]["logprobs"]["token_logprobs"][0] for answer in forced]
    assert sum(map(math.exp, values + values[:3])) == pytest.approx(1, abs=1e-4)
    top = server.complete("P", max_tokens=1, logprobs=5)["choices"][0]["logprobs"]["top_logprobs"][0]
    assert list(top.values()) == sorted(values, reverse=True)[:5]
    assert forced[200]["choices"][0]["logprobs"]["tokens"] == ["bytes:\\xc8"]

    answer = server.chat("P", logprobs=True, top_logprobs=3)
    scores = answer["choices"][0]["logprobs"]["content"]
    assert b"".join(bytes(score["bytes"]) for score in scores).decode() == content(answer)
    assert all(
        len(each["top_logprobs"]) == 3 and each["top_logprobs"][0]["logprob"] == each["logprob"] for each in scores
    )


def test_prompts_as_lists_and_tokens(server, model):
    ids = server.call("/tokenize", {"content": "the rain"})["tokens"]
    assert ids == [int(word) for word in run("moe-run", model, "--tokenize", "-p", "the rain").out.split()]
    assert server.call("/tokenize", {"content": "<|im_end|>"}) == {"tokens": [tiny_model.IM_END], "count": 1}
    assert server.call("/tokenize", {"content": "<|im_end|>", "parse_special": False})["count"] > 1
    texts = [server.complete(prompt)["choices"][0]["text"] for prompt in ("the rain", "B")]
    assert server.complete(ids)["choices"][0]["text"] == texts[0]
    answer = server.complete([ids, "B"], n=2)
    assert [choice["text"] for choice in answer["choices"]] == [texts[0], texts[0], texts[1], texts[1]]
    assert (answer["usage"]["prompt_tokens"], answer["usage"]["completion_tokens"]) == (len(ids) + 1, 48)


SCHEMA = {
    "type": "object",
    "properties": {"city": {"$ref": "#/$defs/city"}, "days": {"type": "integer", "minimum": 1, "maximum": 3}},
    "required": ["city", "days"],
    "additionalProperties": False,
    "$defs": {"city": {"enum": ["Oslo", "Lima"]}},
}
FORMAT = {"type": "json_schema", "json_schema": {"name": "trip", "schema": SCHEMA}}


def fits(text):
    return json.loads(text) in [{"city": city, "days": days} for city in ("Oslo", "Lima") for days in (1, 2, 3)]


def test_a_schema(server):
    choices = server.chat("Plan", response_format=FORMAT, max_tokens=999, temperature=1, n=6)["choices"]
    assert all(fits(choice["message"]["content"]) and choice["finish_reason"] == "stop" for choice in choices)
    cut = server.chat("Plan", response_format={"type": "json_object"}, max_tokens=1)
    assert (content(cut), cut["choices"][0]["finish_reason"]) == ("{", "length")


def tool(name="plan", **more):
    return {"type": "function", "function": {"name": name, "parameters": SCHEMA, **more}}


def call_text(city):
    return f'<tool_call>{{"name": "plan", "arguments": {{"city": "{city}", "days": 2}}}}</tool_call>'


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scripted")
    scripts = {
        "caller": ["<think>", "Let me ", "see.", "</think>", "On it.", call_text("Oslo"), call_text("Lima")],
        "sloppy": [call_text("Rome")],
        "talker": ["No ", "call."],
    }
    with Server(
        *(f"{name}={write_scripted(folder / name, *script)}" for name, script in scripts.items()), "--no-disk"
    ) as running:
        yield running


def act(agent, model, **fields):
    choice = agent.chat("Go", model=model, **{"tools": [tool()], "max_tokens": 999, **fields})["choices"][0]
    calls = [call["function"] for call in choice["message"].get("tool_calls", [])]
    assert choice["finish_reason"] == ("tool_calls" if calls else "stop")
    return choice["message"], calls


def test_reasoning_and_calls(agent):
    message, calls = act(agent, "caller")
    assert (message["reasoning_content"], message["content"]) == ("Let me see.", "On it.")
    assert [json.loads(call["arguments"])["city"] for call in calls] == ["Oslo", "Lima"]
    assert len({call["id"] for call in message["tool_calls"]}) == 2
    assert act(agent, "caller", parallel_tool_calls=False)[1] == calls[:1]
    assert act(agent, "caller", tool_choice="none")[1] == []
    assert act(agent, "sloppy")[0]["content"] is None

    choices = [chunk["choices"][0] for chunk in agent.stream(CHAT, model="caller", messages=user("Go"), tools=[tool()])]
    for key in "reasoning_content", "content":
        assert "".join(choice["delta"].get(key, "") for choice in choices) == message[key]
    streamed = [
        (call["index"], call["function"]) for choice in choices for call in choice["delta"].get("tool_calls", [])
    ]
    assert (streamed, choices[-1]["finish_reason"]) == (list(enumerate(calls)), "tool_calls")

    results = [{"role": "tool", "tool_call_id": call["id"], "content": "Done"} for call in message["tool_calls"]]
    assert content(agent.chat([*user("Go"), message, *results], model="talker", tools=[tool()])) == "No call."


def test_forced_calls(agent):
    tools = [tool("first"), tool("second")]
    for choice, names in (
        ("required", ["first", "second"]),
        ({"type": "function", "function": {"name": "second"}}, ["second"]),
    ):
        message, [call] = act(agent, "talker", tools=tools, tool_choice=choice)
        assert message["content"] is None and call["name"] in names and fits(call["arguments"])


def test_a_strict_tool_gets_only_what_fits(agent):
    assert "Rome" in act(agent, "sloppy")[1][0]["arguments"]
    [call] = act(agent, "sloppy", tools=[tool(strict=True)])[1]
    assert fits(call["arguments"])
    assert act(agent, "caller", tools=[tool(strict=True)])[1] == act(agent, "caller")[1]
    body = {**HELLO, "model": "talker", "tools": [tool(strict=True, parameters={"not": {}})]}
    assert "'not'" in agent.refusal(CHAT, body, 400)["message"]


def test_tools_beside_a_format(agent):
    assert len(act(agent, "caller", response_format=FORMAT)[1]) == 2
    assert fits(act(agent, "talker", response_format=FORMAT)[0]["content"])


def test_reasoning_reaches_the_template(tmp_path):
    template = "{{ 'B' * 10 if enable_thinking else 'B' }}{{ 'B' * 100 if reasoning_effort == 'high' }}"
    with Server(tiny_model.write_gguf(tmp_path / "m.gguf", template=template)[0], "--reasoning", "on") as server:
        cases = [{}, {"reasoning_effort": "none"}, {"reasoning_effort": "high"}, {"response_format": FORMAT}]
        cases += [{"chat_template_kwargs": {"enable_thinking": False}}]
        assert [server.chat("", **case)["usage"]["prompt_tokens"] for case in cases] == [10, 1, 110, 1, 1]


@pytest.mark.parametrize(
    "fields",
    [
        {"mirostat": 2},
        {"unheard_of": 1},
        {"audio": {"voice": "alloy"}},
        {"functions": [{"name": "f"}]},
        {"temperature": "hot"},
        {"top_p": 1.5},
        {"max_tokens": 0},
        {"n": 1.5},
        {"stream": 1},
        {"stop": [3]},
        {"stop": "}", "response_format": FORMAT},
        {"reasoning_effort": "high", "response_format": FORMAT},
        {"top_logprobs": 2},
        {"logit_bias": {"99999": 1}},
        {"logit_bias": {"x": 1}},
        {"messages": []},
        {"messages": [{"role": "wizard", "content": "Hi"}]},
        {"messages": user([{"type": "image_url", "image_url": {"url": "data:,"}}]), "stream": True},
        {"tools": [tool()]},
        {"tools": [{"type": "web_search"}]},
        {"tool_choice": "required"},
        {"response_format": {"type": "yaml"}},
        {"response_format": {"type": "json_schema", "json_schema": {"schema": {"pattern": "a+"}}}},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_what_cannot_be_done_is_refused_by_name(server, fields):
    error = server.refusal(CHAT, HELLO | fields, 400)
    assert (error["param"], error["type"]) == (next(iter(fields)), "invalid_request_error")


def test_other_errors(server):
    server.call(CHAT, HELLO | {"user": "me", "store": False, "typical_p": 1.0, "audio": None, "tools": [], "stop": []})
    assert server.refusal(CHAT, HELLO | {"model": "other"}, 404)["code"] == "model_not_found"
    for body in b"{", b"[]", b"", b'{"model": "\xff"}':
        assert server.refusal(CHAT, body, 400)["code"] == "invalid_json"
    for prompt in None, "", [], [99999], [-1], [["a"]]:
        assert server.refusal(TEXT, {"prompt": prompt}, 400)["param"] == "prompt"
    server.refusal("/v1/embeddings", {}, 404)
    assert server.fetch(CHAT).headers["Allow"] == "POST"


def test_the_context_and_the_server_s_own_settings(model):
    with Server(model, "-c", 40, "-n", 30, "--temp", 0) as server:
        assert server.refusal(TEXT, {"prompt": "B" * 40}, 400)["code"] == "context_length_exceeded"
        assert server.complete("B" * 35, max_tokens=99)["usage"]["completion_tokens"] == 5
        answer = server.call(TEXT, {"prompt": "B", "model": str(model)})
        assert answer["choices"] == server.complete("B", max_tokens=30)["choices"]


def test_a_chat_s_next_turn_computes_only_what_is_new(server):
    messages = user(letters(300, 1))
    first = server.chat(messages)
    messages += [first["choices"][0]["message"], *user("And?")]
    before = server.model()["prompt_tokens"]
    second = server.chat(messages)
    assert cached(first) == 0 and cached(second) >= first["usage"]["prompt_tokens"]
    assert server.model()["prompt_tokens"] - before == second["usage"]["prompt_tokens"] - cached(second)
    fresh = server.chat(messages, cache_prompt=False)
    assert (content(fresh), cached(fresh)) == (content(second), 0)


def test_a_shared_prefix_is_computed_once_and_replies_share_passes(server):
    prompts, before = [letters(700, 2) + digit for digit in "12345678"], server.model()
    answer, after = server.complete(prompts, max_tokens=20), server.model()
    assert after["prompt_tokens"] - before["prompt_tokens"] == 708
    assert after["passes"] - before["passes"] <= 23
    for prompt, choice in list(zip(prompts, answer["choices"], strict=True))[::7]:
        assert choice["text"] == server.complete(prompt, max_tokens=20, cache_prompt=False)["choices"][0]["text"]


def test_clients_at_once_get_their_own_answers(server):
    prompts = [letters(5 + i, i) for i in range(24)]
    expected = [content(server.chat(prompt)) for prompt in prompts]
    with ThreadPoolExecutor(len(prompts)) as pool:
        assert list(pool.map(lambda prompt: content(server.chat(prompt, cache_prompt=False)), prompts)) == expected


def test_kept_contexts_stay_within_their_budget(model):
    with Server(model, "--context-cache", "1M") as server:
        for seed in range(12):
            server.complete(letters(250, seed), max_tokens=1)
        assert server.model()["context_bytes"] <= 1 << 20
        assert (cached(server.complete(letters(250, 11))), cached(server.complete(letters(250, 0)))) == (250, 0)


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_stops_its_work(server, stream):
    before = server.model()
    connection = server.send(TEXT, ENDLESS | {"stream": stream})
    if stream:
        response = connection.getresponse()
        next(events(response))
    eventually(lambda: server.model()["generated_tokens"] > before["generated_tokens"])
    connection.close()
    left = server.model()["generated_tokens"]
    after = eventually(lambda: (now := server.model())["active"] == 0 and now)
    assert after["generated_tokens"] <= left + 1 and after["abandoned"] == before["abandoned"] + 1


def test_lists_and_figures(server, model):
    server.chat("Count")
    [listed] = server.call("/v1/models")["data"]
    assert (listed["id"], listed["object"]) == ("tiny", "model") and server.call("/v1/models/tiny") == listed
    status, memory = server.model(), server.call("/status")["memory"]
    assert (status["source"], status["status"], status["fetched_bytes"], status["queued"]) == (
        str(model),
        "ready",
        0,
        0,
    )
    assert 0 < status["resident_bytes"] <= status["size_bytes"] == status["cached_bytes"] == model.stat().st_size
    assert status["budget_bytes"] == memory["claimed_bytes"] and 0 < memory["free_bytes"] <= memory["total_bytes"]
    assert status["memory_hit_rate"] == pytest.approx(
        status["expert_hits"] / (status["expert_hits"] + status["expert_misses"])
    )
    lines = server.fetch("/metrics").text.splitlines()
    samples = {line.split()[0]: int(line.split()[1]) for line in lines if not line.startswith("#")}
    assert {name.split("{")[0] for name in samples} == {line.split()[2] for line in lines if line.startswith("# TYPE")}
    assert samples['ggufkit_model_generated_tokens_total{model="tiny"}'] == status["generated_tokens"]
    assert samples['ggufkit_http_responses_total{code="200"}'] > 3


@pytest.mark.parametrize("family", ["qwen35moe", "gpt-oss"])
def test_models_that_cannot_rewind(family, tmp_path):
    """Recurrent layers, and a sliding window. As in thinking models, history lacks the opening of a reply."""
    case = gguf_cases.CASES[family]
    template = tiny_model.vocabulary(tiny_model.TEMPLATE.replace("assistant\n", "assistant\n<think>"))
    [model] = tiny_model.write_weights(tmp_path / "m.gguf", case.metadata() | template, case.weights())
    with Server(model, "-c", 4096) as server:
        messages = user(letters(1100, 3))
        expected = alone(model, messages[0]["content"], "--temp", 0, "-c", 4096)["text"]
        assert content(server.chat(messages)) == content(server.chat(messages)) == expected
        least = 1024
        for _ in range(2):
            messages += [{"role": "assistant", "content": "Yes"}, *user("And?")]
            answer = server.chat(messages)
            assert cached(answer) >= least
            least = answer["usage"]["prompt_tokens"] - 20
        assert content(answer) == content(server.chat(messages, cache_prompt=False))

        before = server.model()["prompt_tokens"]
        server.complete([letters(100, 4) + letters(700, seed) for seed in (0, 1, 5)], max_tokens=1)
        assert server.model()["prompt_tokens"] - before == 100 + 3 * 700
