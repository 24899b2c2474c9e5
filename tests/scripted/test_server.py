import json
import urllib.error
import urllib.request

import anthropic
import openai
import pytest

from handrail.scripted import Reply, ScriptedModel, ToolCall, Usage, call

ARGUMENTS = {"path": "src/a.py", "content": "é" * 60}
FULL = Reply(
    "I will write the file, which takes a few pieces.",
    calls=[ToolCall("write", ARGUMENTS), ToolCall("list")],
    thinking="Let me think about this for a while.",
    usage=Usage(input=10, output=5, cache_read=7),
)
ASK = [{"role": "user", "content": "go"}]
streamed_or_not = pytest.mark.parametrize("streamed", [False, True])


def post(model, path, body):
    with urllib.request.urlopen(model.url + path, json.dumps(body).encode()) as response:
        return response.read()


@streamed_or_not
def test_anthropic_sdk_reads_a_reply(streamed):
    with ScriptedModel([FULL]) as model:
        messages = anthropic.Anthropic(base_url=model.url, api_key="dummy").messages
        if streamed:
            with messages.stream(model="m", max_tokens=9, messages=ASK) as stream:
                message = stream.get_final_message()
        else:
            message = messages.create(model="m", max_tokens=9, messages=ASK)
    thinking, text, write, listing = message.content
    assert (thinking.thinking, text.text) == (FULL.thinking, FULL.text)
    assert (write.input, listing.input, message.stop_reason) == (ARGUMENTS, {}, "tool_use")
    assert (message.usage.input_tokens, message.usage.output_tokens) == (10, 5)
    assert model.requests[0].headers["anthropic-version"]


@streamed_or_not
def test_openai_sdk_reads_a_chat_reply(streamed):
    with ScriptedModel([FULL]) as model:
        chat = openai.OpenAI(base_url=f"{model.url}/v1", api_key="dummy").chat.completions
        if streamed:
            with chat.stream(model="m", messages=ASK, stream_options={"include_usage": True}) as s:
                completion = s.get_final_completion()
        else:
            completion = chat.create(model="m", messages=ASK)
    message = completion.choices[0].message
    assert message.content == FULL.text
    assert [json.loads(c.function.arguments) for c in message.tool_calls] == [ARGUMENTS, {}]
    assert completion.usage.prompt_tokens == 17


@streamed_or_not
def test_openai_sdk_reads_a_response(streamed):
    calls = [ToolCall("write", '{"cut'), ToolCall("exec", "run()", custom=True)]
    with ScriptedModel([Reply("Hello", calls, thinking="Hm")]) as model:
        responses = openai.OpenAI(base_url=f"{model.url}/v1", api_key="dummy").responses
        if streamed:
            with responses.stream(model="m", input="go") as stream:
                response = stream.get_final_response()
        else:
            response = responses.create(model="m", input="go")
    reasoning, _, function, custom = response.output
    assert (reasoning.summary[0].text, response.output_text) == ("Hm", "Hello")
    assert (function.arguments, custom.input) == ('{"cut', "run()")


def test_gemini_streams_what_it_would_send_whole():
    with ScriptedModel(then=FULL) as model:
        whole = json.loads(post(model, "/v1beta/models/g:generateContent", {}))
        lines = post(model, "/v1beta/models/g:streamGenerateContent?alt=sse", {}).split(b"\n\n")
    chunks = [json.loads(line.removeprefix(b"data: ")) for line in lines if line]
    parts = [part for chunk in chunks for part in chunk["candidates"][0]["content"]["parts"]]
    assert "".join(part.get("text", "") for part in parts) == FULL.thinking + FULL.text
    assert parts[-2]["functionCall"]["args"] == ARGUMENTS
    assert chunks[-1]["usageMetadata"] == whole["usageMetadata"]
    assert whole["modelVersion"] == "g"


def test_side_calls_and_unknown_paths_leave_the_script_alone():
    with ScriptedModel([call("a")], side="A title") as model:
        assert b"A title" in post(model, "/v1/messages", {"messages": ASK})
        with pytest.raises(urllib.error.HTTPError, match="404"):
            post(model, "/v1/files", {})
        assert b"tool_use" in post(model, "/v1/messages", {"tools": [{"name": "a"}]})
        assert b"Done." in post(model, "/v1/messages", {"tools": [{"name": "a"}]})
    assert (len(model.requests), len(model.turns)) == (4, 2)


def test_an_error_has_the_providers_shape():
    with ScriptedModel([Reply("No entry", status=403)]) as model:
        client = anthropic.Anthropic(base_url=model.url, api_key="dummy")
        with pytest.raises(anthropic.PermissionDeniedError, match="No entry"):
            client.messages.create(model="m", max_tokens=9, messages=ASK)


def test_a_stream_can_die():
    dying = Reply("Hello", before_event=lambda event: b"message_delta" not in event)
    with ScriptedModel([dying]) as model, pytest.raises(Exception, match="IncompleteRead"):
        post(model, "/v1/messages", {"stream": True})


def test_a_failing_script_is_raised_at_the_end():
    with (
        pytest.raises(ZeroDivisionError),
        ScriptedModel(lambda request: 1 / 0) as model,
        pytest.raises(urllib.error.HTTPError, match="400"),
    ):
        post(model, "/v1/messages", {})
