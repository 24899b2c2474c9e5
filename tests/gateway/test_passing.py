"""What Handrail has no reason to change arrives as it was sent."""

import gzip
import json
import sys
import threading

import pytest

from handrail.gateway import outlet
from handrail.gateway.upstream import join
from handrail.scripted import Reply, call
from tests.gateway.agents import MODEL, Anthropic, Chat, Gemini, Responses

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

HELLO = {"model": MODEL, "messages": [{"role": "user", "content": "Hello"}]}
STREAMS = {
    "/v1/messages": HELLO | {"stream": True},
    "/v1/chat/completions": HELLO | {"stream": True, "stream_options": {"include_usage": True}},
    "/v1/responses": {"model": MODEL, "input": "Hello", "stream": True},
    f"/v1beta/models/{MODEL}:streamGenerateContent?alt=sse": {
        "contents": [{"parts": [{"text": "Hello"}]}]
    },
}


def test_a_healthy_conversation_passes_byte_for_byte(agent, scripted, gateway, project):
    script = [call("bash", {"command": "ls"}, text="Héllo 😀", thinking="hm", chunk=1), "Bye"]
    direct, behind = scripted(script), scripted(script)
    live = gateway(behind, project, scope=("src/**",))
    plain, guarded = agent(direct.url).run(), agent(live.url).run()
    assert (guarded.calls, guarded.text, live.codes, live.said) == (plain.calls, plain.text, [], [])
    for one, other in zip(direct.turns, behind.turns, strict=True):
        assert other.raw.replace(b',"stream_options":{"include_usage":true}', b"") == one.raw
        assert other.path == one.path


@pytest.mark.parametrize("path", STREAMS)
def test_a_stream_comes_back_byte_for_byte(scripted, gateway, send, path):
    sent = []
    live = gateway(scripted([call("bash", {"command": "ls"}, text="Hi", before_event=sent.append)]))
    assert send(live.url + path, STREAMS[path]).read() == b"".join(sent)


@pytest.mark.parametrize("path", STREAMS)
def test_text_arrives_while_the_model_is_still_writing(scripted, gateway, send, path):
    seen = threading.Event()
    reply = Reply("earlylater", chunk=5, before_event=lambda e: b"later" not in e or seen.wait(30))
    response = send(gateway(scripted([reply])).url + path, STREAMS[path])
    assert any(b"early" in line for line in response)
    seen.set()
    assert b"later" in response.read()


@pytest.mark.parametrize("kind", [Anthropic, Chat, Responses, Gemini])
def test_keep_alives_fill_the_wait_and_change_nothing(
    scripted, gateway, project, monkeypatch, kind
):
    monkeypatch.setattr(outlet, "KEEP_ALIVE_SECONDS", 0.005)
    beats, write = threading.Semaphore(0), outlet.Outlet.write

    def counted(self, data):
        write(self, data)
        if data and len(model.turns) == 2:
            beats.release()

    def second(_):
        assert all(beats.acquire(timeout=30) for _ in range(3))
        return call("bash", {"command": "ls"})

    monkeypatch.setattr(outlet.Outlet, "write", counted)
    model = scripted([call("bash", {"command": "rm README.md"}), second])
    worker = kind(gateway(model, project, scope=("src/**",)).url, stream=True).run()
    assert (worker.calls, worker.text) == ([("bash", {"command": "ls"})], "Done.")


def test_headers_fields_and_credentials_pass_and_none_is_added(scripted, gateway, send):
    model = scripted(then=Reply("Hi", headers={"x-new": "1", "set-cookie": "who=first"}))
    live = gateway(model.url.replace("127.0.0.1", "localhost"))
    headers = {"authorization": "Bearer mine", "anthropic-beta": "new-2099", "x-unknown": "é"}
    body = json.dumps(HELLO | {"unknown": [1.0]}, indent=1).encode()
    sent = {name: value.encode() for name, value in headers.items()}
    assert send(f"{live.url}/v1/messages?beta=true&a=%2F", body, sent).headers["x-new"] == "1"
    send(f"{live.url}/v1/messages", body)
    first, second = model.requests
    assert (first.raw, first.path) == (body, "/v1/messages?beta=true&a=%2F")
    assert {name: first.headers[name].encode("latin-1") for name in sent} == sent
    assert second.headers.keys() == {"host", "content-length", "accept-encoding"}


@pytest.mark.parametrize("status", [307, 400, 429, 529])
def test_the_providers_errors_pass_unchanged_and_cost_nothing(scripted, gateway, send, status):
    headers = {"retry-after": "7", "location": "/elsewhere"}
    live = gateway(scripted([Reply(body=b"Its  own words", status=status, headers=headers)]))
    response = send(f"{live.url}/v1/messages", HELLO | {"stream": True})
    assert (response.status, response.read()) == (status, b"Its  own words")
    assert response.headers["retry-after"] == "7"
    assert [(call.status, call.cost_usd) for call in live.model_calls()] == [(status, 0)]


def test_other_paths_pass_and_are_not_model_calls(scripted, gateway, send):
    model = scripted()
    live = gateway(f"{model.url}/v1", budget=0)
    assert "input_tokens" in json.load(send(f"{live.url}/v1/messages/count_tokens", HELLO))
    for method, path in [("GET", "/v1/responses?x=1"), ("HEAD", "/v1/a"), ("DELETE", "/v1/b%20c")]:
        assert send(live.url + path, method=method).status == 404
        assert (model.requests[-1].method, model.requests[-1].path) == (method, path)
    assert live.model_calls() == []


@pytest.mark.parametrize(("name", "codec"), [("gzip", gzip), ("zstd", zstd)])
def test_compressed_bodies_are_read(scripted, gateway, send, name, codec):
    answer = json.dumps({"content": [], "usage": {"input_tokens": 7}}).encode()
    encoding = {"content-encoding": name}
    model = scripted([Reply(body=codec.compress(answer), headers=encoding)])
    live, body = gateway(model), json.dumps(HELLO).encode()
    assert send(f"{live.url}/v1/messages", codec.compress(body), encoding).read() == answer
    assert model.turns[0].raw == body and "content-encoding" not in model.turns[0].headers
    assert live.model_calls()[0].usage.input == 7
    assert send(f"{live.url}/v1/messages", body, encoding).status == 400


def test_only_the_secret_url_answers(scripted, gateway, send):
    async def hook(body):
        return body[::-1]

    model = scripted()
    live = gateway(model, hook=hook)
    assert send(live.hook_url, b"abc").read() == b"cba"
    assert send(f"{live.base}/hook", b"abc").status == 404
    root = live.base.rpartition("/")[0]
    for url in (f"{root}/wrong/hook", f"{root}/p/v1/messages", f"{live.base}/other/v1/messages"):
        assert send(url, HELLO).status == 404
    upgrade = {"upgrade": "websocket", "connection": "upgrade"}
    assert send(f"{live.url}/v1/responses", headers=upgrade, method="GET").status == 426
    assert model.requests == []


def test_a_google_login_is_guarded_inside_its_envelope(scripted, gateway, project, send):
    def wrapped(part):
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        event = json.dumps({"response": {"candidates": [candidate]}, "traceId": "t"})
        return Reply(
            body=f"data: {event}\r\n\r\n".encode(), headers={"content-type": "text/event-stream"}
        )

    stray = {"functionCall": {"name": "bash", "args": {"command": "rm README.md"}}}
    model = scripted([wrapped(stray), wrapped({"text": "Sorry."})])
    live = gateway(model, project, scope=("src/**",))
    inner = {"contents": [{"role": "user", "parts": [{"text": "Go"}]}]}
    inner["tools"] = [{"functionDeclarations": [{"name": "bash"}]}]
    url = f"{live.url}/v1internal:streamGenerateContent?alt=sse"
    answer = send(url, {"model": MODEL, "request": inner, "project": "p"}).read()
    assert b"Sorry." in answer and b"functionCall" not in answer
    assert b"OUT_OF_SCOPE" in model.turns[1].raw and model.turns[1].body["project"] == "p"
    assert {(call.model, call.subscription) for call in live.model_calls()} == {(MODEL, True)}


@pytest.mark.parametrize(
    ("base", "rest", "joined"),
    [
        ("", "/v1/messages", "/v1/messages"),
        ("/v1/", "/v1/messages?beta=true", "/v1/messages?beta=true"),
        ("/v1", "/chat/completions", "/v1/chat/completions"),
        ("/v1", "/v1beta/models", "/v1beta/models"),
        ("/v1", "/v1internal:generateContent", "/v1internal:generateContent"),
        ("/api", "/v1/responses", "/api/v1/responses"),
        ("/api/v1", "/v1/responses", "/api/v1/responses"),
        ("/api/paas/v4", "/v1/chat/completions", "/api/paas/v4/chat/completions"),
        ("/v1beta/openai/", "/v1/chat/completions", "/v1beta/openai/chat/completions"),
        ("/backend-api/codex", "/v1/responses", "/backend-api/codex/responses"),
        ("/v1/account/anthropic", "/v1/messages", "/v1/account/anthropic/v1/messages"),
        ("/openai/deployments/m?v=1", "/v1/responses?a", "/openai/deployments/m/responses?a&v=1"),
    ],
)
def test_base_urls_with_and_without_a_version(base, rest, joined):
    assert join(f"https://example.com{base}", rest) == f"https://example.com{joined}"
