"""A billable call that is no turn of a conversation does not get past the cap."""

import json

import pytest

from tests.gateway.agents import MODEL

ASKED = {"model": MODEL, "input": "word " * 800}


@pytest.fixture
def provider(listen):
    """Gives every request one answer, and keeps the requests' first lines."""

    def provider(answer, status=200):
        def handle(peer):
            with peer.makefile("rb") as stream:
                head = list(iter(stream.readline, b"\r\n"))
                lengths = [int(line[15:]) for line in head if line.startswith(b"content-length:")]
                stream.read(sum(lengths))
            asked.append(head[0])
            peer.sendall(b"HTTP/1.1 %d x\r\n\r\n%b" % (status, answer))

        asked = []
        return f"http://{listen(handle)}", asked

    return provider


@pytest.mark.parametrize(
    ("path", "answer", "cost"),
    [
        ("/v1/embeddings", b'{"data": [], "usage": {"prompt_tokens": 60000}}', 0.6),
        ("/v1/rerank", b'{"usage": {"total_tokens": 60000}}', 0.6),
        (
            "/v1/responses/compact",
            b'{"usage": {"input_tokens": 60000, "output_tokens": 1000,'
            b' "input_tokens_details": {"cached_tokens": 10000}}, "x": "\\"usage\\": {}"}',
            0.61,
        ),
        (
            "/v1/completions",
            b'data: {"usage": null}\n\n'
            b'data: {"usage": {"prompt_tokens": 0, "completion_tokens": 6000}}\n\ndata: [DONE]\n\n',
            0.6,
        ),
    ],
)
def test_a_call_billed_by_the_token_is_priced_and_capped(
    provider, gateway, send, path, answer, cost
):
    url, asked = provider(answer)
    live = gateway(url, budget=1)
    assert [send(live.url + path, ASKED).read() for _ in range(2)] == [answer] * 2
    assert send(live.url + path, ASKED).status == 403 and len(asked) == 2
    assert [call.cost_usd for call in live.model_calls()] == pytest.approx([cost] * 2)


def test_one_without_usage_is_estimated_and_one_refused_is_free(provider, gateway, send):
    path, vector = f"/v1beta/models/{MODEL}:embedContent", json.dumps([0.5] * 3000).encode()
    for status, cost in [(200, 0.01), (429, 0)]:
        live = gateway(provider(vector, status)[0], budget=1)
        assert send(live.url + path, {"content": "word " * 800}).read() == vector
        assert live.model_calls(at_least=1)[0].cost_usd == pytest.approx(cost, abs=0.001)


@pytest.mark.parametrize(
    ("path", "more"),
    [
        ("/v1/messages/batches", {}),
        ("/v1/images/generations", {}),
        ("/v1/threads/t1/runs", {}),
        ("/model/anthropic.claude-v2/invoke-with-response-stream", {}),
        ("/v1/responses", {"background": True}),
    ],
)
def test_what_cannot_be_priced_is_refused_only_under_a_cap(provider, gateway, send, path, more):
    url, asked = provider(b"{}")
    capped, free = gateway(url, budget=1), gateway(url)
    refused = send(capped.url + path, ASKED | more)
    assert refused.status == 403 and b"--budget" in refused.read() and asked == []
    assert send(free.url + path, ASKED | more).status == 200
    assert "leaves them out" in str(free.report) and free.said == []


def test_an_unknown_path_is_mentioned_only_if_it_names_a_model(provider, gateway, send):
    live = gateway(provider(b"{}")[0], budget=1)
    for path in ("/v1/messages/count_tokens", "/v1/batches/b1/cancel", "/v1internal:countTokens"):
        assert send(live.url + path, ASKED).status == 200
    assert send(f"{live.url}/api/events", {"events": []}).status == 200
    assert live.said == []
    assert send(f"{live.url}/v1/novel", ASKED).status == 200
    assert "--budget did not count it" in live.said[0]


def test_claude_on_vertex_is_a_model_call(provider, gateway, send):
    url, _ = provider(b'{"content": [], "usage": {"input_tokens": 1000000}}')
    live = gateway(url, budget=50)
    path = "/v1/projects/p/locations/l/publishers/anthropic/models/claude-haiku-4-5@20251001"
    send(f"{live.url}{path}:rawPredict", {"messages": [{"role": "user", "content": "Hi"}]}).read()
    assert live.model_calls()[0].cost_usd == pytest.approx(1, rel=0.2)
