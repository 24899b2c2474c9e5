import pytest

from handrail import engine
from handrail.core.events import Prompt, Prompted, Replied
from handrail.core.policy import Policy
from handrail.core.rulings import GIVE_UP

ENDINGS = ["Try a guard.", "Maybe use a default?", "Try an early return.", "Or a cast, then."] * 2


def context(lines):
    return "".join(f"line {n}: the build breaks in the parser\n" for n in range(lines))


def converse(prompts, replies=None, *, on_loop="halt", grows=False, results=0, calls=0):
    policy, state, rulings = Policy(on_loop=on_loop), engine.State(), []
    for n, text in enumerate(prompts):
        prompt = Prompt(messages=1 + 2 * n * grows, text=text, results=results)
        state, ruling = engine.step(policy, state, Prompted(step=0, number=n + 1, prompt=prompt))
        rulings.append(ruling)
        reply = replies[n] if replies else "I cannot see the cause."
        if reply is not None:
            state, _ = engine.step(policy, state, Replied(text=reply, calls=calls))
    return rulings


def repeats(rulings):
    return [ruling.loop.repeats for ruling in rulings]


@pytest.mark.parametrize("lines", [10, 40, 25_000])
@pytest.mark.parametrize(
    "form", ["{context}{ending}", "{ending}{context}", "{context}{ending}{context}"]
)
@pytest.mark.parametrize("grows", [False, True])
def test_four_reworded_prompts_are_a_loop(lines, form, grows):
    text = context(lines)
    rulings = converse([form.format(context=text, ending=e) for e in ENDINGS[:4]], grows=grows)
    assert repeats(rulings) == [0, 1, 2, 3]
    assert [ruling.loop.looping for ruling in rulings] == [False, False, False, True]
    assert rulings[3].loop.similarity >= 0.92
    assert rulings[3].message.endswith(GIVE_UP)


@pytest.mark.parametrize(
    ("on_loop", "effects"),
    [("off", []), ("warn", ["warn"]), ("halt", ["nudge", "nudge", "halt"])],
)
def test_escalation(on_loop, effects):
    rulings = converse([context(40) + ending for ending in ENDINGS[:6]], on_loop=on_loop)
    assert [found.effect for ruling in rulings for found in ruling.interventions] == effects
    assert rulings[-1].loop.looping


@pytest.mark.parametrize(
    "healthy",
    [
        {"replies": [f"{word} " * 9 for word in ["a", "bb", "ccc", "dddd", "eeeee", "ffffff"]]},
        {"replies": [f"{context(40)}{n} errors are left" for n in range(6)]},
        {"results": 1},
        {"calls": 1},
        {"replies": [None] * 6},
    ],
    ids=["new replies", "new figures", "tool results", "tool calls", "retries after errors"],
)
def test_progress_under_one_prompt_is_no_loop(healthy):
    assert max(repeats(converse([context(40)] * 6, **healthy))) <= 1


def test_fewer_failures_are_progress():
    assert repeats(converse([f"{context(400)}{n} failed" for n in (5, 4, 3, 2, 1)])) == [0] * 5


def test_a_conversation_that_moves_on_is_no_loop():
    prompts = [f"Now please translate chapter {n} into French." for n in range(60)]
    assert repeats(converse(prompts, grows=True)) == [0] * 60


def test_one_template_around_different_documents_is_no_loop():
    prompts = [
        context(20) + f"{word} " * 2000 + context(20) for word in ("ant", "bee", "cow", "dog")
    ]
    assert repeats(converse(prompts)) == [0] * 4
