"""OpenAI's own client against moe-run --serve, on the real Granite."""

import json
from typing import Literal

import openai
import pydantic
import pytest
import real_models
from harness import run
from serving import Server, user

KEY = "test-key"
GREEDY = {"model": "granite", "temperature": 0}


class Weather(pydantic.BaseModel):
    """Gets the current weather in a city."""

    city: str


TOOLS = [
    {
        "type": "function",
        "function": {"name": "get_weather", "description": Weather.__doc__, "parameters": Weather.model_json_schema()},
    }
]


@pytest.fixture(scope="module")
def model():
    return real_models.gguf("granite", "Q4_K_M")


@pytest.fixture(scope="module")
def client(model):
    with Server(f"granite={model}", "--no-disk", "-c", 2048, env={"GGUFKIT_API_KEY": KEY}, threads=0) as server:
        yield openai.OpenAI(base_url=f"{server.url}/v1", api_key=KEY, max_retries=0)


def test_chat_is_the_command_line_whole_and_streamed(client, model):
    question = "Why is the sky blue?"
    expected = json.loads(run("moe-run", model, "-p", question, "-n", 24, "--temp", 0, "--json").out)
    answer = client.chat.completions.create(messages=user(question), max_tokens=24, **GREEDY)
    assert answer.choices[0].message.content == expected["text"]
    assert (answer.usage.prompt_tokens, answer.usage.completion_tokens) == (len(expected["prompt_tokens"]), 24)
    with client.chat.completions.stream(
        messages=user(question), max_completion_tokens=24, logprobs=True, top_logprobs=2, **GREEDY
    ) as stream:
        assert "".join(event.delta for event in stream if event.type == "content.delta") == expected["text"]
        assert len(stream.current_completion_snapshot.choices[0].logprobs.content) == 24
    assert [each.id for each in client.models.list()] == ["granite"]


def test_a_text_completion(client):
    choice = client.completions.create(prompt="1, 2, 3, 4,", stop=" 7", max_tokens=16, logprobs=1, **GREEDY).choices[0]
    assert (choice.text, choice.finish_reason) == (" 5, 6,", "stop")
    assert choice.logprobs.text_offset[:3] == [0, 1, 2]


def test_a_tool_call_round_trip(client):
    messages, fields = user("What is the weather in Paris right now?"), {"tools": TOOLS, "max_tokens": 64, **GREEDY}
    first = client.chat.completions.create(messages=messages, **fields)
    [call] = first.choices[0].message.tool_calls
    assert (first.choices[0].finish_reason, call.function.name) == ("tool_calls", "get_weather")
    assert json.loads(call.function.arguments) == {"city": "Paris"}
    with client.chat.completions.stream(messages=messages, **fields) as stream:
        [streamed] = stream.get_final_completion().choices[0].message.tool_calls
    assert (streamed.function.name, streamed.function.arguments) == (call.function.name, call.function.arguments)

    result = {"role": "tool", "tool_call_id": call.id, "content": '{"celsius": 23, "sky": "sunny"}'}
    second = client.chat.completions.create(messages=[*messages, first.choices[0].message, result], **fields)
    assert "23" in second.choices[0].message.content
    assert second.usage.prompt_tokens_details.cached_tokens >= first.usage.prompt_tokens


def test_a_forced_strict_call(client):
    tools = [openai.pydantic_function_tool(Weather)]
    answer = client.chat.completions.parse(
        messages=user("I am in Oslo."), tools=tools, tool_choice="required", max_tokens=64, **GREEDY
    )
    assert answer.choices[0].message.tool_calls[0].function.parsed_arguments == Weather(city="Oslo")


def test_a_schema(client):
    class Capital(pydantic.BaseModel):
        city: str
        continent: Literal["Asia", "Europe", "Africa"]

    answer = client.chat.completions.parse(
        messages=user("What is the capital of Japan?"), response_format=Capital, max_tokens=64, **GREEDY
    )
    assert answer.choices[0].message.parsed == Capital(city="Tokyo", continent="Asia")


def test_errors(client):
    fields = {"messages": user("Hi"), **GREEDY}
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").chat.completions.create(**fields)
    for change, kind, code in [
        ({"model": "gpt-4o"}, openai.NotFoundError, "model_not_found"),
        ({"top_p": 2}, openai.BadRequestError, "invalid_value"),
        ({"modalities": ["audio"]}, openai.BadRequestError, "unsupported_value"),
        ({"messages": user("1 " * 2048), "stream": True}, openai.BadRequestError, "context_length_exceeded"),
    ]:
        with pytest.raises(kind) as caught:
            client.chat.completions.create(**fields | change)
        assert caught.value.code == code
