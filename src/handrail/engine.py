"""The one pure function that judges events, whichever door they came through."""

from typing import assert_never

from msgspec import Struct

from handrail.core import events
from handrail.core.policy import Policy
from handrail.core.rulings import Ruling
from handrail.guards import limits, loops, prompts, sensors, writes


class State(Struct, frozen=True):
    """What the guards remember of one conversation."""

    steps: loops.History = loops.History()
    requests: prompts.History = prompts.History()


def step(policy: Policy, state: State, event: events.Event) -> tuple[State, Ruling]:
    """Judge one event in one conversation."""
    match event:
        case events.Prompted():
            requests, ruling = prompts.prompted(policy, state.requests, event)
            return State(state.steps, requests), ruling + limits.prompted(policy, event)
        case events.Replied():
            return State(state.steps, prompts.replied(state.requests, event)), Ruling()
        case events.UserSpoke():
            return State(requests=state.requests), Ruling()
        case events.Proposed():
            return state, limits.gave_up(event) + writes.proposed(policy, event)
        case events.Finished():
            steps, ruling = loops.finished(policy, state.steps, event)
            return State(steps, state.requests), ruling
        case events.Changed():
            return state, writes.changed(policy, event)
        case events.Sensed():
            return state, sensors.sensed(event)
        case _:
            assert_never(event)
