"""Play a recorded run through the engine, as a live run would have, and deliver nothing."""

from collections.abc import Iterator

from handrail import engine
from handrail.actions.describe import describe
from handrail.audit.cost import spent
from handrail.audit.edited_tests import edited_tests
from handrail.audit.findings import Finding, Loop
from handrail.audit.recording import Recording, Turn
from handrail.audit.savings import trim_saving
from handrail.core import events
from handrail.core.calls import Step
from handrail.core.policy import Policy
from handrail.core.redact import redact
from handrail.guards.discretion import is_private
from handrail.pricing import Prices


def audit(recording: Recording, source: str, policy: Policy, prices: Prices, keep: int) -> Finding:
    """What the guards make of one run, and what trimming to the last `keep` results saves."""
    state = engine.State()
    steps: list[Step] = []
    loops: list[Loop] = []
    looping_steps: set[int] = set()
    looping_turns: set[int] = set()
    turn_of: dict[int, int] = {}
    for number, event in replayed(recording):
        state, ruling = engine.step(policy, state, event)
        if isinstance(event, events.Finished):
            steps += event.steps
            turn_of.update((step.index, number) for step in event.steps)
            looping_steps.update(state.steps.looping)
        elif ruling.loop and ruling.loop.looping and policy.on_loop != "off":
            looping_turns.update(range(number - policy.loops.repeats + 1, number + 1))
        for found in ruling.interventions:
            halted_before = found.effect == "halt" and loops and loops[-1].action == "halt"
            if found.guard == "loop" and not halted_before:
                message = redact(found.message)
                loops.append(
                    Loop(step=found.step, rule=found.rule, action=found.effect, message=message)
                )
    cost = spent(recording, looping_turns | {turn_of[step] for step in looping_steps}, prices)
    saved_tokens, saved_usd = trim_saving(recording, keep, prices)
    models = [turn.model for turn in recording.turns if turn.model] or [recording.model]
    return Finding(
        id=recording.id,
        source=source,
        format=recording.format,
        model=models[-1] or None,
        task=_task(recording),
        steps=sum(len(turn.calls) for turn in recording.turns),
        loops=tuple(loops),
        looping_steps=len(looping_steps),
        edited_tests=edited_tests(recording, steps),
        cost_usd=cost.usd,
        loop_cost_usd=cost.loop_usd,
        loop_tokens=cost.loop_tokens,
        estimated=cost.estimated,
        trim_saved_tokens=saved_tokens,
        trim_saved_usd=saved_usd,
    )


def _task(recording: Recording) -> str:
    """Hosts put their own context in front of the user's words, in tags."""
    said = next((turn.said for turn in recording.turns if turn.by_person), "")
    _, tag, after = said.rpartition("context>")
    words = after if tag and after.strip() else said
    return " ".join(redact(words[:2000]).split())[:120]


def replayed(recording: Recording) -> Iterator[tuple[int, events.Event]]:
    """The events that a live run would have heard, each with the number of its turn."""
    index, messages, last = 0, 0, Turn()
    for number, turn in enumerate(recording.turns):
        if turn.by_person:
            yield number, events.UserSpoke()
        messages += 2
        prompt = events.Prompt(messages=messages, text=turn.said, results=len(last.results))
        yield number, events.Prompted(step=index, number=number + 1, prompt=prompt)
        yield number, events.Replied(text=turn.text, calls=len(turn.calls))
        steps = tuple(
            Step(index + position, call, describe(call, recording.root), turn.results[position])
            for position, call in enumerate(turn.calls)
            if position in turn.results
        )
        if steps:
            private = frozenset(step.index for step in steps if is_private(step))
            yield number, events.Finished(steps=steps, at=turn.at, private=private)
        index, last = index + len(turn.calls), turn
