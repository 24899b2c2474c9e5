"""Every call is priced from the provider's usage, and the cap holds."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from handrail.scripted import Reply, Usage
from tests.gateway.agents import MODEL, Anthropic, Chat

HELLO = {"model": MODEL, "messages": [{"role": "user", "content": "Hello"}]}


def test_cached_tokens_are_counted_once(agent, scripted, gateway):
    live = gateway(scripted([Reply("Hi", usage=Usage(input=1000, cache_read=5000, output=30))]))
    agent(live.url).run()
    [call] = live.model_calls()
    assert (call.usage.input, call.usage.cache_read, call.usage.output) == (1000, 5000, 30)
    assert call.cost_usd == pytest.approx(0.018) and not call.usage.estimated


@pytest.mark.parametrize("stream", [False, True])
def test_both_cache_lifetimes_are_priced(scripted, gateway, stream):
    usage = Usage(input=0, output=0, cache_write=1000, cache_write_1h=2000)
    live = gateway(scripted([Reply("Hi", usage=usage)]))
    Anthropic(live.url, stream).run()
    assert live.report.cost_usd == pytest.approx(0.08)


def test_the_cap_is_a_sticky_403_in_the_providers_shape(agent, scripted, gateway):
    model = scripted(then=Reply("Hi", usage=Usage(output=20_000)))
    live = gateway(model, budget=1)
    agent(live.url).run()
    for _ in range(2):
        with pytest.raises(Exception, match=r"403[\s\S]*\$1"):
            agent(live.url).run()
    assert len(model.turns) == 1


def test_parallel_streams_overshoot_by_at_most_one_reply(scripted, gateway, send):
    model = scripted(then=Reply("Hi", usage=Usage(input=10, output=4000), delay=0.02))
    live = gateway(model, budget=1)

    def ask(_):
        response = send(
            f"{live.url}/v1/chat/completions", HELLO | {"stream": True, "max_tokens": 4000}
        )
        response.read()
        return response.status

    with ThreadPoolExecutor(10) as pool:
        assert sorted(pool.map(ask, range(10))) == [200] * 3 + [403] * 7
    assert len(model.turns) == 3


def test_a_client_that_asked_for_usage_gets_it(scripted, gateway, send):
    model = scripted()
    request = HELLO | {"stream": True, "stream_options": {"include_usage": True}}
    assert b'"prompt_tokens"' in send(f"{gateway(model).url}/v1/chat/completions", request).read()
    assert model.turns[0].raw == json.dumps(request).encode()


def test_a_server_that_rejects_stream_options_is_asked_without_them(scripted, gateway):
    def strict(request):
        return (
            Reply("Unknown: stream_options", status=400)
            if "stream_options" in request.body
            else "Hi"
        )

    model = scripted(strict)
    live = gateway(model, budget=5)
    assert [Chat(live.url, stream=True).run().text for _ in range(2)] == ["Hi", "Hi"]
    assert len(model.turns) == 3 and live.model_calls()[-1].usage.estimated


def test_a_subscription_is_marked(scripted, gateway, send):
    live = gateway(scripted())
    for beta in ("claude-code-20250219", "claude-code-20250219,oauth-2025-04-20"):
        send(
            f"{live.url}/v1/messages", HELLO, {"authorization": "Bearer x", "anthropic-beta": beta}
        )
    assert [call.subscription for call in live.model_calls()] == [False, True]
