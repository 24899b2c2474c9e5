import random
import subprocess
import sys
from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot

from handrail import pricing
from handrail.core.usage import Price, Usage
from handrail.pricing import Prices

WHEN = datetime(2026, 11, 1, 12, tzinfo=UTC)


def as_the_library_counts(usage):
    return genai_prices.Usage(
        input_tokens=usage.context,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write + usage.cache_write_1h,
        cache_write_1h_tokens=usage.cache_write_1h,
        output_tokens=usage.output,
        web_searches=usage.web_searches,
    )


def test_every_listed_model_costs_what_the_library_says(monkeypatch):
    chance, compared = random.Random(1), 0
    for provider in get_snapshot().providers:
        for model in provider.models:
            monkeypatch.setattr(pricing, "_find_listed", lambda *_, model=model: model)
            lists_1h = bool(model.get_prices(WHEN).cache_write_1h_mtok)
            for tier in ("", "flex", "fast") if model.price_variants else ("",):
                size = chance.choice([100, 70_000, 300_000])
                usage = Usage(
                    input=chance.randrange(size),
                    cache_read=chance.randrange(size),
                    cache_write=chance.randrange(size),
                    cache_write_1h=chance.randrange(size) * lists_1h,
                    output=chance.randrange(9000),
                    web_searches=chance.randrange(3),
                    service_tier=tier,
                )
                ours = Prices().cost("any", usage, at=WHEN.timestamp())
                if ours is not None:
                    theirs = model.calc_price(
                        as_the_library_counts(usage),
                        provider,
                        genai_request_timestamp=WHEN,
                        price_context={"service_tier": tier, "speed": tier},
                    )
                    assert ours == pytest.approx(float(theirs.total_price)), (provider.id, model.id)
                    compared += 1
    assert compared > 1000


def test_each_kind_of_token_is_charged_once_at_its_own_rate():
    def million(kind):
        return Prices().cost("claude-sonnet-4-5", Usage(**{kind: 1000}), at=WHEN.timestamp()) * 1000

    kinds = ("input", "cache_read", "cache_write", "cache_write_1h", "output")
    assert [million(kind) for kind in kinds] == pytest.approx([3, 0.3, 3.75, 6, 15])


def test_cached_tokens_count_towards_a_tier():
    rates = Prices().rates("gemini-2.5-pro", at=WHEN.timestamp())
    assert rates.cost(Usage(input=100_000, cache_read=100_000)) == 0.1375
    assert rates.cost(Usage(input=100_000, cache_read=100_001)) == pytest.approx(0.275, abs=1e-6)


@pytest.mark.parametrize(
    ("spelling", "plain"),
    [
        ("Claude-Sonnet-4-5-20250929", "claude-sonnet-4-5"),
        ("claude-sonnet-4-5[1m]", "claude-sonnet-4-5"),
        ("anthropic/claude-sonnet-4-5", "claude-sonnet-4-5"),
        ("openai:gpt-5", "gpt-5"),
        ("my-router/openai/gpt-5", "gpt-5"),
        ("models/gemini-2.5-pro", "gemini-2.5-pro"),
    ],
)
def test_names_as_hosts_send_them(spelling, plain):
    prices = Prices()
    assert prices.rates(spelling, "http://127.0.0.1:1/v1") == prices.rates(plain) is not None


def test_a_reseller_s_own_price_is_used():
    usage, url = Usage(input=1000, output=1000), "https://api.groq.com/openai/v1"
    model = "llama-3.3-70b-versatile"
    theirs = genai_prices.calc_price(as_the_library_counts(usage), model, provider_id="groq")
    assert Prices().cost(model, usage, url) == pytest.approx(float(theirs.total_price))


@pytest.mark.parametrize("model", ["", "my-local-model", "x/" * 50_000, "\ud83d\0"], ids=range(4))
def test_an_unknown_price_is_none(model):
    assert Prices().cost(model, Usage(input=5)) is None
    assert Prices().context_window(model) is None


def test_the_user_s_price_wins_and_may_be_zero():
    prices = Prices({"GPT-5": Price(input=2, output=4), "local": Price(input=0, output=0)})
    usage = Usage(input=10**6, cache_read=10**6, cache_write_1h=10**6, output=10**6)
    assert prices.cost("gpt-5-2025-08-07", usage) == 2 + 2 + 4 + 4
    assert prices.cost("local", usage) == 0
    assert not prices.is_own("gpt-5-mini")
    assert prices.context_window("gpt-5") == Prices().context_window("gpt-5") > 100_000


def test_the_user_s_price_loads_no_table():
    code = (
        "import sys; from handrail.pricing import *; import handrail.supervisor.spend;"
        "assert Prices({'m': Price(input=1, output=1)}).cost('m', Usage(input=10**6)) == 1;"
        "assert 'genai_prices' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_local_model_does_not_get_its_hosted_namesake_s_price():
    prices = Prices()
    assert prices.rates("deepseek-r1:7b") is None and prices.rates("deepseek-r1")
    assert prices.rates("us.anthropic.claude-sonnet-4-20250514-v1:0")
