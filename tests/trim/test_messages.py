"""The policy, through the library's message lists."""

import copy
import json
import random
from pathlib import Path

import pytest

from handrail.core.settings import Settings
from handrail.core.usage import Price
from handrail.store.originals import Originals
from handrail.supervisor.lifetime import build_policy, open_session
from handrail.supervisor.trimming import MessageTrimmer
from tests.trim.texts import MASK, POINTER, assert_readable, listing, source, unique

PRICES = {
    "small": Price(input=1, output=1, cache_read=0.1, context_window=40_000),
    "cheap-reads": Price(input=1, output=1, cache_read=0.02),
    "no-cache-price": Price(input=1, output=1),
}


@pytest.fixture
def session():
    settings = Settings(prices=PRICES)
    with open_session(settings, build_policy(settings, None), job="library", say=str) as session:
        yield session


@pytest.fixture
def originals(environment):
    return Originals(Path(environment["HANDRAIL_HOME"]))


class Talk:
    def __init__(self, session, thinking=False):
        self.trimmer, self.thinking = MessageTrimmer(session), thinking
        self.messages, self.calls = [{"role": "user", "content": unique("task")}], 0

    def step(self, *texts, command="cat file", tool="bash", said="", **options):
        ids = [f"c{self.calls + n}" for n in range(len(texts))]
        self.calls += len(texts)
        if self.thinking:
            thought = {"type": "thinking", "thinking": "Hm.", "signature": "s"}
            uses = [{"type": "tool_use", "id": i, "name": tool, "input": {}} for i in ids]
            self.messages.append({"role": "assistant", "content": [thought, *uses]})
            blocks = [
                {"type": "tool_result", "tool_use_id": i, "content": text}
                for i, text in zip(ids, texts, strict=True)
            ]
            self.messages.append({"role": "user", "content": blocks})
        else:
            function = {"name": tool, "arguments": json.dumps({"command": command})}
            calls = [{"id": i, "type": "function", "function": function} for i in ids]
            self.messages.append({"role": "assistant", "content": said, "tool_calls": calls})
            self.messages += [
                {"role": "tool", "tool_call_id": i, "content": text}
                for i, text in zip(ids, texts, strict=True)
            ]
        return self.ask(**options)

    def ask(self, **options):
        self.sent = self.trimmer.trim(self.messages, **options)
        return list(bodies(self.sent).values())


def holders(messages):
    for message in messages:
        if message["role"] == "tool":
            yield message["tool_call_id"], message
        elif message["role"] == "user" and isinstance(message["content"], list):
            yield from ((b["tool_use_id"], b) for b in message["content"] if "tool_use_id" in b)


def bodies(messages):
    return {call: holder["content"] for call, holder in holders(messages)}


def masked(texts):
    return [n for n, text in enumerate(texts) if MASK.fullmatch(str(text))]


def test_a_repeat_points_back_and_a_new_text_does_not(session, originals):
    talk = Talk(session)
    talk.step(unique(1), command="cat one.py")
    talk.step(unique(2))
    first, second, third = talk.step(unique(1))
    assert (first, second) == (unique(1), unique(2))
    assert third.startswith("[Same as the result of c0 (bash cat one.py) above.")
    assert originals.read(POINTER.fullmatch(third)[2]).decode() == unique(1)


def test_output_that_the_host_wraps_in_json_is_compared_by_its_own_lines(session):
    talk, old = Talk(session), source("calc")
    talk.step(json.dumps({"output": "\n".join(old)}))
    shown = talk.step(json.dumps({"output": "\n".join([*old[:9], "an edit", *old[9:]])}))[-1]
    assert shown.split("\n")[1:] == ["@@ -9,1 +9,2 @@", f" {old[8]}\\n", "+an edit\\n"]
    talk.trimmer.trim(talk.messages[:1])
    assert talk.ask()[-1] == shown


def test_the_callers_messages_are_never_changed_and_a_retry_gives_the_same(session):
    talk = Talk(session)
    for n in range(30):
        talk.step(unique(n % 25))
    before, sent = copy.deepcopy(talk.messages), talk.sent
    assert masked(talk.ask())
    assert talk.sent == sent and talk.messages == before
    others = [[m for m in messages if m["role"] != "tool"] for messages in (sent, before)]
    assert others[0] == others[1] and list(bodies(sent)) == list(bodies(before))


def test_masks_come_in_rare_batches_and_spare_the_last_ten(session):
    talk, before, batches = Talk(session), [], 0
    for n in range(60):
        now = talk.step(unique(n))
        assert now[-10:] == [unique(k) for k in range(max(n - 9, 0), n + 1)]
        batches += now[:-1] != before
        before = now
    assert 2 <= batches <= 8 and len(masked(before)) >= 40
    assert session.journal.report(live=True).trimmed.tokens > 0


def test_a_batch_that_would_not_pay_waits_for_the_window_or_for_force(session):
    def talk(**options):
        talk = Talk(session)
        for n in range(20):
            texts = talk.step(unique(n, 30), said="Let me think. " * 450, **options)
        return talk, texts

    roomy, texts = talk()
    assert masked(texts) == []
    assert masked(roomy.ask(force=True)) == list(range(10))
    assert masked(talk(model="small")[1])


def test_cheaper_cache_reads_delay_masking_and_a_missing_price_does_not_hasten_it(session):
    def hidden(model):
        talk = Talk(session)
        return [masked(talk.step(unique(n), model=model)) for n in range(30)]

    assert hidden("")[-1] and hidden("no-cache-price") == hidden("")
    assert not hidden("cheap-reads")[-1]


def test_the_saving_is_net_of_the_cache_write(session):
    talk = Talk(session)
    while not masked(talk.step(unique(talk.calls))):
        assert session.journal.report(live=True).trimmed is None
    at_first = session.journal.report(live=True).trimmed.tokens
    assert at_first < -9 * len(unique(0)) / 4
    for _ in range(12):
        talk.step("ok")
    assert session.journal.report(live=True).trimmed.tokens >= 0


def test_a_cache_marker_inside_a_body_survives(session):
    talk, marker = Talk(session), {"cache_control": {"type": "ephemeral"}}
    talk.step(unique(0))
    [part] = talk.step([{"type": "text", "text": unique(0)} | marker])[-1]
    assert POINTER.fullmatch(part.pop("text")) and part == {"type": "text"} | marker


def test_results_that_the_model_has_not_seen_are_never_masked(session):
    texts = [unique(n) for n in range(25)]
    assert Talk(session).step(*texts, force=True) == texts


def test_what_must_stay_whole_does(session):
    talk = Talk(session)
    picture = [{"type": "text", "text": unique("p")}, {"type": "image_url", "image_url": {}}]
    talk.step(unique("answer"), tool="AskUserQuestion")
    talk.step(picture)
    talk.step(unique("plain"), tool="Task")
    recalled = talk.step(unique("plain"), command="handrail recall 0123456789abcdef")[-1]
    assert recalled == unique("plain")
    texts = talk.step(*map(unique, range(10)), force=True)
    assert masked(texts) == [2, 3]


def test_a_result_with_a_credential_is_sent_whole_and_never_written_down(session, environment):
    token = "ghp_" + "a1B2" * 9
    talk, secret = Talk(session), f"{unique('env')}\nGITHUB={token}"
    talk.step(secret, command=f"GH={token} printenv")
    talk.step(secret)
    talk.step(unique("env"))
    texts = talk.step(*map(unique, range(10)), force=True)
    assert texts[:2] == [secret, secret]
    for file in Path(environment["HANDRAIL_HOME"]).rglob("*"):
        assert not file.is_file() or token.encode() not in file.read_bytes()


def test_nothing_is_hidden_that_could_not_be_kept(session, environment):
    Path(environment["HANDRAIL_HOME"], "originals").write_text("not a folder")
    talk = Talk(session)
    talk.step(unique(0))
    assert talk.step(*[unique(0)] * 11, force=True) == [unique(0)] * 12
    assert "TRIM_CANNOT_SAVE" in str(session.journal.report(live=True).notices)


def test_a_history_that_was_trimmed_elsewhere_keeps_its_bases(session):
    talk = Talk(session)
    for n in [*range(11), 0]:
        talk.step(unique(n, 20), said="Let me think. " * 200)
    again = MessageTrimmer(session).trim(talk.sent, force=True)
    assert again == talk.sent and POINTER.match(again[-1]["content"])


def test_going_back_to_an_earlier_turn_gives_that_turn_as_it_was(session):
    talk = Talk(session)
    early = [talk.step(unique(n)) for n in range(30)][4]
    assert masked(talk.ask())
    del talk.messages[11:]
    assert talk.ask() == early


def test_sdk_objects_pass_through_and_their_thinking_counts(session):
    from anthropic.types import ThinkingBlock

    talk = Talk(session, thinking=True)
    for n in range(15):
        talk.step(unique(n, 20))
    for message in talk.messages[1::2]:
        message["content"][0] = ThinkingBlock(**message["content"][0])
    assert masked(talk.ask(force=True)) == [] and talk.trimmer.clearing() == {}
    assert talk.sent[1] is talk.messages[1]
    talk.step("ok", force=True, may_clear=True)
    [edit] = talk.trimmer.clearing()["extra_body"]["context_management"]["edits"]
    assert edit["keep"] == {"type": "tool_uses", "value": 10}


@pytest.mark.parametrize("thinking", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_no_diff_ever_points_at_what_is_masked_cleared_or_compacted(
    session, originals, seed, thinking
):
    chance, talk = random.Random(seed), Talk(session, thinking)
    files = [source(f"f{n}", chance.randrange(10, 60)) for n in range(5)]
    pointers = 0

    def result():
        if chance.random() < 0.4:
            return unique(chance.random(), chance.randrange(1, 80))
        lines = chance.choice(files)
        at = chance.randrange(len(lines))
        lines[at : at + chance.randrange(2)] = source(chance.random(), chance.randrange(3))
        return listing(lines)

    for _ in range(60):
        host, held = chance.random(), list(holders(talk.messages))
        turns = [n for n, m in enumerate(talk.messages) if m["role"] == "assistant"]
        if host < 0.08 and held:
            chance.choice(held)[1]["content"] = "[Cleared by the host]"
        elif host < 0.10 and turns:
            talk.messages[: chance.choice(turns)] = [{"role": "user", "content": "A summary."}]
        elif host < 0.12 and turns:
            del talk.messages[chance.choice(turns[-5:]) :]
        texts = [result() for _ in range(chance.choice([1, 1, 1, 3]))]
        talk.step(*texts, force=chance.random() < 0.1, may_clear=True)
        sent, true = bodies(talk.sent), bodies(talk.messages)
        if clearing := talk.trimmer.clearing():
            [edit] = clearing["extra_body"]["context_management"]["edits"]
            assert edit["keep"]["value"] >= 10
            sent = dict(list(sent.items())[-edit["keep"]["value"] :])
        assert_readable(sent, true)
        for call, text in sent.items():
            if hidden := MASK.fullmatch(text):
                assert not thinking and originals.read(hidden[2]).decode() == true[call]
        pointers += any(map(POINTER.match, sent.values()))
    assert pointers > 20
