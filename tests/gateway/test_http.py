"""The corners of HTTP, on both sides, with raw sockets."""

import base64
import contextlib
import gzip
import http.client
import json
import socket
import threading
import zlib
from urllib.parse import urlsplit

import pytest

from handrail.gateway.http import connection
from handrail.scripted import Reply
from tests.gateway.agents import MODEL

BODY = json.dumps({"model": MODEL, "messages": [{"role": "user", "content": "Hello"}]}).encode()
LENGTH = f"content-length: {len(BODY)}\r\n"
OK = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok"


class Caller:
    def __init__(self, stack, live):
        url = urlsplit(live.url)
        self.path = url.path
        self.socket = stack.enter_context(socket.create_connection((url.hostname, url.port), 60))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.stream = stack.enter_context(self.socket.makefile("rb"))

    def head(self, fields=LENGTH, line="POST {}/v1/messages HTTP/1.1"):
        return f"{line.format(self.path)}\r\nhost: x\r\n{fields}\r\n".encode()

    def answer(self):
        status = int(self.stream.readline().split()[1])
        headers = http.client.parse_headers(self.stream)
        return status, self.stream.read(int(headers.get("content-length", 0)))


@pytest.fixture
def caller(stack):
    return lambda live: Caller(stack, live)


def heads(peer):
    """Each request that comes on a connection. None of them has a body."""
    with contextlib.suppress(OSError), peer.makefile("rb") as stream:
        while line := stream.readline():
            yield b"".join([line, *iter(stream.readline, b"\r\n")])


def test_a_request_may_be_chunked_compressed_and_split_anywhere(scripted, gateway, caller):
    model = scripted()
    host, packed = caller(gateway(model)), gzip.compress(BODY)
    chunks = b"".join(b"%x;a=b\r\n%b\r\n" % (len(p), p) for p in (packed[:9], packed[9:]))
    head = host.head("transfer-encoding: chunked\r\ncontent-encoding: GZIP\r\n")
    for byte in head + chunks + b"0\r\nx-trailer: 1\r\n\r\n":
        host.socket.send(bytes([byte]))
    assert host.answer()[0] == 200
    assert model.turns[0].raw == BODY and "x-trailer" not in model.turns[0].headers


def test_pipelined_requests_are_answered_in_order(scripted, gateway, caller):
    host = caller(gateway(scripted([Reply("first", delay=0.05), "second"])))
    host.socket.sendall((host.head() + BODY) * 2)
    assert b"first" in host.answer()[1] and b"second" in host.answer()[1]


def test_a_body_is_invited_only_if_it_is_wanted(scripted, gateway, caller):
    host = caller(gateway(scripted()))
    host.socket.sendall(host.head(LENGTH + "expect: 100-continue\r\n"))
    assert host.answer()[0] == 100
    host.socket.sendall(BODY)
    assert host.answer()[0] == 200
    host.socket.sendall(host.head("content-length: 99999999999\r\nexpect: 100-continue\r\n"))
    assert host.answer()[0] == 413


def test_a_refusal_reaches_a_client_that_is_still_sending(scripted, gateway, send):
    assert send(f"{gateway(scripted()).base}/nowhere", bytes(30 << 20)).status == 404


def test_an_offer_of_http_2_is_declined_and_its_body_kept(scripted, gateway, caller):
    model = scripted()
    host = caller(gateway(model))
    offer = "connection: Upgrade, HTTP2-Settings\r\nupgrade: h2c\r\nhttp2-settings: AAEAAEAA\r\n"
    for _ in range(2):
        host.socket.sendall(host.head(LENGTH + offer) + BODY)
        assert host.answer()[0] == 200
    assert [turn.raw for turn in model.turns] == [BODY] * 2
    assert "http2-settings" not in model.turns[0].headers


def test_a_proxy_that_speaks_http_1_0_gets_a_stream_without_chunks(scripted, gateway, caller):
    host, body = caller(gateway(scripted())), BODY[:-1] + b', "stream": true}'
    line = "POST {}/v1/messages HTTP/1.0"
    host.socket.sendall(host.head(f"content-length: {len(body)}\r\n", line) + body)
    assert host.answer()[0] == 200
    events = host.stream.read()
    assert events.startswith(b"event: message_start") and events.endswith(b"}\n\n")


@pytest.mark.parametrize(
    ("fields", "line"),
    [
        ("", "not http"),
        ("", "CONNECT 127.0.0.1:1 HTTP/1.1"),
        ("content-length: 1\r\ntransfer-encoding: chunked\r\n", "POST {}/v1/a HTTP/1.1"),
        ("content-length: 1\r\ncontent-length: 2\r\n", "POST {}/v1/a HTTP/1.1"),
        ("x: a\ry: b\r\n", "GET {}/v1/a HTTP/1.1"),
    ],
)
def test_what_is_not_clear_http_goes_no_further(scripted, gateway, caller, fields, line):
    model = scripted()
    live = gateway(model)
    host = caller(live)
    host.socket.sendall(host.head(fields, line))
    assert host.answer()[0] == 400 and host.stream.read() == b""
    assert (model.requests, live.said) == ([], [])


def test_endless_headers_are_refused(scripted, gateway, caller, monkeypatch):
    monkeypatch.setattr(connection, "MOST_HEAD_BYTES", 1000)
    host = caller(gateway(scripted()))
    host.socket.sendall(b"GET / HTTP/1.1\r\nx: " + b"y" * 2000)
    assert host.answer()[0] == 400


@pytest.mark.parametrize(
    "answer",
    [
        b"HTTP/1.1 103 Early Hints\r\nlink: x\r\n\r\n" + OK,
        b"HTTP/1.0 200 OK\r\n\r\nok",
        b"HTTP/1.1 200\ncontent-length: 2\n\nok",
        b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n1 \r\no\r\n1\r\nk\r\n0\r\n\r\n",
        b"HTTP/1.1 200 OK\r\ncontent-encoding: deflate\r\n\r\n" + zlib.compress(b"ok"),
        b"HTTP/1.1 200 OK\r\nupgrade: h2\r\nconnection: upgrade\r\ncontent-length: 2\r\n\r\nok",
    ],
)
def test_each_way_to_frame_an_answer(listen, gateway, send, answer):
    live = gateway(f"http://{listen(lambda peer: next(heads(peer)) and peer.sendall(answer))}")
    assert send(f"{live.url}/v1/a", method="GET").read() == b"ok"


@pytest.mark.parametrize(
    "answer",
    [
        OK[:-1],
        b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n1\r\no\r\n",
        b"HTTP/1.1 200 OK\r\ncontent-encoding: gzip\r\n\r\n" + gzip.compress(b"ok", mtime=0)[:-4],
    ],
)
def test_an_answer_that_was_cut_short_never_reads_as_whole(listen, gateway, send, answer):
    live = gateway(f"http://{listen(lambda peer: next(heads(peer)) and peer.sendall(answer))}")
    with pytest.raises(http.client.IncompleteRead):
        send(f"{live.url}/v1/a", method="GET").read()


def test_a_connection_is_kept_and_only_a_safe_request_is_sent_twice(listen, gateway, send):
    seen = []

    def close_under_the_third(peer):
        for number, head in enumerate(heads(peer)):
            seen.append((head.split()[0].decode(), number))
            if number == 2:
                return
            peer.sendall(OK)

    live = gateway(f"http://{listen(close_under_the_third)}")
    methods = ["GET", "POST", "GET", "GET", "POST", "POST"]
    statuses = [send(f"{live.url}/v1/a", method=method).status for method in methods]
    assert statuses == [200, 200, 200, 200, 502, 200]
    assert seen == list(zip([*methods[:3], *methods[2:]], [0, 1, 2, 0, 1, 2, 0], strict=True))


def test_an_answer_to_nothing_is_not_given_to_the_next_request(listen, gateway, send):
    def one_too_many(peer):
        for _ in heads(peer):
            peer.sendall(OK + b"HTTP/1.1 408 Timeout\r\ncontent-length: 0\r\n\r\n")

    live = gateway(f"http://{listen(one_too_many)}")
    assert [send(f"{live.url}/v1/a").status for _ in range(3)] == [200] * 3


def test_a_slow_reader_holds_the_provider_back(listen, gateway, send):
    size, held = 200 << 20, threading.Event()

    def flood(peer):
        next(heads(peer))
        peer.sendall(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n" % size)
        peer.settimeout(0.3)
        left, block = size, bytes(1 << 20)
        while left:
            try:
                left -= peer.send(block[:left])
            except TimeoutError:
                held.set()

    response = send(f"{gateway(f'http://{listen(flood)}').url}/v1/files/1/content", method="GET")
    assert held.wait(60)
    assert sum(map(len, iter(lambda: response.read(1 << 20), b""))) == size


def test_each_login_in_a_url_goes_only_to_its_owner(listen, gateway, send, monkeypatch):
    seen = []

    def proxy(peer):
        seen.append(next(heads(peer)))
        peer.sendall(b"HTTP/1.1 407 No\r\ncontent-length: 0\r\n\r\n")

    monkeypatch.setenv("ALL_PROXY", f"http://me:p%40ss@{listen(proxy)}")
    assert send(f"{gateway('http://you:key@127.0.0.1:1/é').url}/v1/a").status == 407
    refused = send(f"{gateway('https://you:key@127.0.0.1:1').url}/v1/a")
    assert b"its proxy: it answered 407" in refused.read()
    mine, yours = base64.b64encode(b"me:p@ss"), base64.b64encode(b"you:key")
    assert seen[0].startswith(b"POST http://127.0.0.1:1/%C3%A9/v1/a ")
    assert all(b"proxy-authorization: Basic " + mine in head for head in seen)
    assert [b"\nauthorization: Basic " + yours in head for head in seen] == [True, False]


def test_a_proxy_of_another_kind_is_named_as_the_cause(gateway, send, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks5://127.0.0.1:1")
    assert b"its proxy is not an http" in send(f"{gateway('http://127.0.0.1:1').url}/v1/a").read()
