"""A bad network or a bad request loses nothing, and the report stays true."""

import contextlib
import json
import select
import socket
import ssl
import struct
import threading

import pytest
import trustme

from handrail.gateway import relay
from handrail.gateway.http import client
from handrail.scripted import Reply, call
from tests.gateway.agents import MODEL, Anthropic, Chat, Gemini, Responses

HELLO = {"model": MODEL, "messages": [{"role": "user", "content": "Hello"}]}
EVENTS = {"content-type": "text/event-stream"}


def bridge(peer, address):
    """In one thread, because a TLS socket cannot be read and written at once."""
    port = int(address.rpartition(":")[2])
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)) as onward:
        while True:
            source = select.select([peer, onward], [], [])[0][0]
            if not (data := source.recv(1 << 16)):
                return
            (onward if source is peer else peer).sendall(data)


@pytest.mark.parametrize("kind", [Anthropic, Chat, Responses])
def test_a_cut_stream_runs_no_call_and_is_charged(scripted, gateway, kind):
    reply = call(
        "bash",
        {"command": "x" * 4000 + "END"},
        text="Hi",
        chunk=500,
        before_event=lambda e: b"END" not in e,
    )
    live = gateway(scripted([reply]), budget=5)
    worker = kind(live.url, stream=True)
    with pytest.raises(Exception, match=r"(?i)connection|incomplete"):
        worker.run()
    [cut] = live.model_calls()
    assert cut.usage.estimated and cut.usage.output > 500 and cut.cost_usd > 0
    assert (worker.calls, worker.run().text) == ([], "Done.")


def test_a_stream_that_ends_without_its_ending_gives_no_call(scripted, gateway):
    part = {"functionCall": {"name": "bash", "args": {"command": "ls"}}}
    event = json.dumps({"candidates": [{"content": {"parts": [part]}}]})
    live = gateway(scripted([Reply(body=f"data: {event}\n\n".encode(), headers=EVENTS)]))
    with pytest.raises(Exception, match=r"(?i)connection|incomplete"):
        Gemini(live.url, stream=True).run()


def test_an_error_inside_a_stream_passes_unchanged(scripted, gateway, send):
    body = b'event: error\ndata: {"type": "error", "error": {"type": "overloaded_error"}}\n\n'
    live = gateway(scripted([Reply(body=body, headers=EVENTS)]))
    assert send(f"{live.url}/v1/messages", HELLO | {"stream": True}).read() == body


@pytest.mark.parametrize("kind", [Anthropic, Chat])
def test_a_rate_limit_while_asking_again_reaches_the_agent(scripted, gateway, kind):
    cut = call("bash", {"command": "rm"}, stop="length", text="Hi")
    live = gateway(scripted([cut, Reply("Slow down", status=429)]))
    with pytest.raises(Exception, match="Slow down"):
        kind(live.url, stream=True).run()
    assert live.codes == [("CUT_OFF", False)]


def test_a_client_that_leaves_frees_the_provider_and_the_budget(scripted, gateway, send):
    release = threading.Event()
    stalled = Reply(
        "earlylater", chunk=5, before_event=lambda e: b"later" not in e or release.wait(30)
    )
    live = gateway(scripted([stalled]), budget=0.5)
    with socket.create_connection(("127.0.0.1", int(live.url.split("/")[2][10:]))) as caller:
        body = json.dumps(HELLO | {"stream": True})
        path = live.url.split("/", 3)[3]
        head = (
            f"POST /{path}/v1/messages HTTP/1.1\r\nhost: x\r\ncontent-length: {len(body)}\r\n\r\n"
        )
        caller.sendall((head + body).encode())
        with caller.makefile("rb") as lines:
            assert any(b"early" in line for line in lines)
    [left] = live.model_calls(at_least=1)
    assert left.usage.input == 100 and left.usage.estimated
    assert send(f"{live.url}/v1/messages", HELLO).status == 200
    release.set()


def test_a_stalled_provider_is_given_up_on(scripted, gateway, send, monkeypatch):
    monkeypatch.setattr(client, "SILENCE_SECONDS", 0.05)
    live = gateway(scripted([Reply("Late", delay=60)]))
    response = send(f"{live.url}/v1/messages", HELLO)
    assert response.status == 502 and b"in time" in response.read()
    assert live.model_calls()[0].usage.estimated


def test_a_reset_is_worth_a_retry(listen, gateway, project, send):
    def reset(peer):
        peer.recv(1)
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        peer.close()

    live = gateway(f"http://{listen(reset)}", project)
    assert send(f"{live.url}/v1/messages", HELLO).status == 502
    assert [(call.status, call.cost_usd) for call in live.model_calls()] == [(502, 0)]


def test_a_provider_that_never_answered_is_one_message_and_no_retries(gateway, project, send):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        live = gateway(f"http://user:hunter2@{address}/?key=hunter2", project)
        for _ in range(2):
            response = send(f"{live.url}/v1/messages", HELLO)
            assert response.status == 403 and address in json.load(response)["error"]["message"]
    [said] = live.said
    assert "refused" in said and "--upstream" in said and "hunter2" not in said


@pytest.mark.parametrize("proxy", ["", "http", "https"])
def test_tls_is_verified_with_or_without_a_proxy(
    scripted, listen, gateway, send, monkeypatch, tmp_path, proxy
):
    authority, tunnels, connections, model = trustme.CA(), [], [], scripted(then="x" * 3_000_000)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)

    def secured(handle):
        def unwrap(peer):
            with contextlib.suppress(OSError), context.wrap_socket(peer, server_side=True) as inner:
                handle(inner)

        return unwrap

    def provider(peer):
        connections.append(peer)
        bridge(peer, model.url)

    def tunnel(peer):
        tunnels.append(peer.recv(1 << 16).split()[:2])
        peer.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        bridge(peer, address)

    address = listen(secured(provider))
    if proxy:
        way = listen(secured(tunnel) if proxy == "https" else tunnel)
        monkeypatch.setenv("HTTPS_PROXY", f"{proxy}://{way}")
    response = send(f"{gateway(f'https://{address}').url}/v1/messages", HELLO)
    assert response.status == 502 and b"certificate" in response.read()
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(tmp_path / "authority.pem"))
    live, large = gateway(f"https://{address}"), HELLO | {"system": "y" * 9_000_000}
    for _ in range(2):
        assert len(send(f"{live.url}/v1/messages", large).read()) > 3_000_000
    assert len(connections) == 1
    assert tunnels[-1:] == [[b"CONNECT", address.encode()]] * bool(proxy)


def test_an_http_proxy_is_used_unless_no_proxy_says_otherwise(scripted, gateway, send, monkeypatch):
    model, proxy = scripted(), scripted()
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    send(f"{gateway(model).url}/v1/messages", HELLO)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    send(f"{gateway(model).url}/v1/messages", HELLO)
    assert [request.path for request in proxy.requests] == [f"{model.url}/v1/messages"]
    assert len(model.requests) == 1


def test_lone_surrogates_are_served_and_guarded(scripted, gateway, project, send):
    stray = call("bash", {"command": "echo \ud83d > README.md"}, text="\udc00")
    model = scripted([stray])
    live = gateway(model, project, scope=("src/**",))
    used = {"type": "tool_use", "id": "1", "name": "bash", "input": {"command": "cat \ud83d"}}
    result = {"type": "tool_result", "tool_use_id": "1", "content": "\ud83d", "is_error": True}
    messages = [
        *HELLO["messages"],
        {"role": "assistant", "content": [used]},
        {"role": "user", "content": [result]},
    ]
    request = HELLO | {"messages": messages, "tools": [{"name": "bash"}], "stream": True}
    assert b"tool_use" not in send(f"{live.url}/v1/messages", request).read()
    assert model.turns[0].raw == json.dumps(request).encode()
    assert (live.codes, live.report.steps) == ([("OUT_OF_SCOPE", True)], 2)


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"[]",
        b'{"messages": [',
        b'{"messages": [7]}',
        b'{"messages": {}}',
        b'{"messages": [], "max_tokens": "many"}',
        b'{"messages": [{"role": "user", "content": "\xff"}]}',
        b'{"messages": [], "messages": [{"role": "user", "content": "unseen"}]}',
    ],
)
def test_a_request_that_cannot_be_read_is_not_forwarded(scripted, gateway, send, body):
    model = scripted()
    live = gateway(model)
    response = send(f"{live.url}/v1/messages", body)
    assert response.status == 400 and "cannot read" in json.load(response)["error"]["message"]
    assert (model.requests, live.said) == ([], [])


def test_a_reply_that_cannot_be_read_carries_no_call_through(scripted, gateway, send):
    model = scripted([Reply(body=b"<html>"), Reply(body=b'{"content": [{"type": "tool_use"}]}')])
    live = gateway(model)
    assert send(f"{live.url}/v1/messages", HELLO).read() == b"<html>"
    assert send(f"{live.url}/v1/messages", HELLO).status == 502


def test_a_stream_with_no_label_and_no_end_is_still_served(listen, gateway, send, monkeypatch):
    monkeypatch.setattr(relay, "LINGER_SECONDS", 0.01)
    events = b'data: {"choices": [{"delta": {}, "finish_reason": "stop"}]}\n\ndata: [DONE]\n\n'

    def linger(peer):
        peer.recv(1 << 16)
        peer.sendall(b"HTTP/1.1 200 OK\r\n\r\n" + events)
        while peer.recv(1 << 16):
            pass

    live = gateway(f"http://{listen(linger)}")
    assert send(f"{live.url}/v1/chat/completions", HELLO | {"stream": True}).read() == events


def test_a_server_may_number_its_calls_and_not_know_its_usage(scripted, gateway, send):
    used = {"id": 1, "function": {"name": "bash", "arguments": '{"command": "ls"}'}}
    message = {"role": "assistant", "tool_calls": [used]}
    usage = {"prompt_tokens": -1, "completion_tokens": -1, "total_tokens": 50}
    answer = json.dumps({"choices": [{"message": message}], "usage": usage}).encode()
    live = gateway(scripted(then=Reply(body=answer)))
    messages = HELLO["messages"]
    for _ in range(2):
        request = HELLO | {"messages": messages, "tools": [{"function": {"name": "bash"}}]}
        assert send(f"{live.url}/v1/chat/completions", request).read() == answer
        messages = [*messages, message, {"role": "tool", "tool_call_id": 1, "content": "a.py"}]
    assert (live.report.steps, live.said) == (1, [])
    assert [call.usage for call in live.model_calls()] == [None, None]
