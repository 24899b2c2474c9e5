"""`handrail gateway`, as a process."""

import gzip
import json
import resource
import signal
import socket
import sys

import pytest

from handrail.gateway.standalone import default_upstream
from handrail.scripted import Reply, Usage
from handrail.wire.dialects import dialect_of
from tests.gateway.agents import MODEL, Anthropic

HELLO = {"model": MODEL, "messages": [{"role": "user", "content": "Hello"}]}


@pytest.fixture
def start(project, stack):
    project.write({"handrail.toml": f"[prices.{MODEL}]\ninput = 10\noutput = 100\n"})

    def start(model, *arguments, **options):
        process = project.start(
            "gateway", "--port", 0, "--upstream", model.url, *arguments, **options
        )
        stack.enter_context(process)
        stack.callback(process.kill)
        return process, process.stdout.readline().strip()

    return start


def test_the_days_cap_outlives_the_process(scripted, start, project, send):
    model = scripted(then=Reply("Hi", usage=Usage(output=20_000)))
    process, url = start(model, "--budget", 1)
    assert Anthropic(url, stream=True).run().text == "Hi"
    process.send_signal(signal.SIGINT)
    assert process.wait() == 0
    _, url = start(model, "--budget", 1)
    assert send(f"{url}/v1/messages", HELLO).status == 403
    assert len(model.requests) == 1


def test_web_pages_are_refused_and_programs_are_not(scripted, start, send):
    model = scripted()
    _, url = start(model)
    port = url.rpartition(":")[2]
    pages = [
        {"origin": "https://example.com"},
        {"origin": "null"},
        {"sec-fetch-site": "same-origin"},
        {"host": f"example.com:{port}"},
        {"host": f"localhost.example.com:{port}"},
    ]
    assert {send(f"{url}/v1/messages", HELLO, headers).status for headers in pages} == {403}
    assert model.requests == []
    programs = [
        {"sec-fetch-mode": "cors"},
        {"host": f"localhost:{port}"},
        {"host": f"[::1]:{port}"},
    ]
    assert {send(f"{url}/v1/messages", HELLO, headers).status for headers in programs} == {200}


def test_a_token_is_checked_and_goes_no_further(scripted, start, send):
    model = scripted()
    _, url = start(model, env={"HANDRAIL_TOKEN": "open-sesame"})
    assert send(f"{url}/v1/messages", HELLO).status == 401
    assert send(f"{url}/wrong/v1/messages", HELLO, {"x-handrail-token": "wrong"}).status == 401
    assert send(f"{url}/open-sesame/v1/messages", HELLO, {"host": "fleet.example"}).status == 200
    assert send(f"{url}/v1/messages", HELLO, {"x-handrail-token": "open-sesame"}).status == 200
    assert [request.path for request in model.requests] == ["/v1/messages"] * 2
    assert "sesame" not in str([request.headers for request in model.requests])


def test_bad_usage_gets_one_message(project):
    exposed = project.handrail("gateway", "--host", "0.0.0.0", "--port", 0)
    assert exposed.returncode == 2 and "HANDRAIL_TOKEN" in exposed.stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy = project.handrail("gateway", "--port", taken.getsockname()[1])
    assert busy.returncode == 2 and "--port" in busy.stderr and "Traceback" not in busy.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="sets another process's memory limit")
def test_limits_hold_under_a_memory_cap(scripted, start, send):
    model = scripted()
    process, url = start(model)
    url += "/v1/messages"
    resource.prlimit(process.pid, resource.RLIMIT_DATA, (400 << 20, 400 << 20))

    def nested(depth):
        return b'{"messages": [{"role": "user", "x": %b}]}' % (b"[" * depth + b"]" * depth)

    bomb = gzip.compress(bytes(8 << 20)) * 128
    assert send(url, b"{", {"content-length": str(5 << 30)}).status == 413
    assert send(url, bomb, {"content-encoding": "gzip"}).status == 413
    for depth in (201, 5_000_000):
        response = send(url, nested(depth))
        assert response.status == 400 and "200 levels" in json.load(response)["error"]["message"]
    assert model.requests == []
    assert send(url, nested(190)).status == 200
    large = {"messages": [{"role": "user", "content": "x" * (30 << 20)}]}
    assert send(url, HELLO | large).status == 200


@pytest.mark.parametrize(
    ("path", "headers", "provider"),
    [
        ("/v1/messages", {}, "api.anthropic.com"),
        ("/v1/models", {"anthropic-version": "1"}, "api.anthropic.com"),
        ("/v1/models", {}, "api.openai.com"),
        ("/chat/completions", {}, "api.openai.com/v1"),
        ("/v1/responses", {"chatgpt-account-id": "1"}, "chatgpt.com"),
        ("/v1/models/m:generateContent", {}, "generativelanguage.googleapis.com"),
        ("/v1internal:loadCodeAssist", {}, "cloudcode-pa.googleapis.com"),
    ],
)
def test_each_dialect_has_its_default_provider(path, headers, provider):
    assert default_upstream(path, headers, dialect_of(path)).startswith(f"https://{provider}")
