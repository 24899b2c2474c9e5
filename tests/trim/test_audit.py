import json

from tests.trim.texts import unique


def run(name, texts, model):
    messages = [{"role": "user", "content": "Fix it."}]
    for n, text in enumerate(texts):
        function = {"name": "bash", "arguments": json.dumps({"command": f"cat {n}"})}
        messages.append({"role": "assistant", "tool_calls": [{"id": str(n), "function": function}]})
        messages.append({"role": "tool", "tool_call_id": str(n), "content": text})
    messages.append({"role": "assistant", "content": "Done."})
    return json.dumps({"id": name, "model": model, "messages": messages})


def test_audit_says_what_trimming_would_have_saved_and_keeps_nothing(project):
    runs = [
        run("repeat", [unique(0), unique(0)], "mine"),
        run("short", [unique(0), unique(1)], "mine"),
        run("long", map(unique, range(60)), ""),
    ]
    prices = "[prices.mine]\ninput = 100\noutput = 1\n"
    project.write({"runs.jsonl": "\n".join(runs), "handrail.toml": prices})
    printed = project.handrail("audit", "runs.jsonl", "--json").stdout
    repeat, short, long = map(json.loads, printed.splitlines())
    whole = 1.25 * len(unique(0)) / 4
    assert whole - 40 < repeat["trim_saved_tokens"] < whole
    assert round(repeat["trim_saved_usd"] * 1e4) == repeat["trim_saved_tokens"]
    assert (short["trim_saved_tokens"], short["trim_saved_usd"]) == (0, 0)
    assert long["trim_saved_tokens"] > 0 and long["trim_saved_usd"] is None
    assert "--trim would have saved: ~$" in project.handrail("audit", "runs.jsonl").stdout
    assert not (project.home / "originals").exists()
