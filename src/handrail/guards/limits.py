"""The plain ways a run ends early: too many calls, too much time, or the agent's own choice."""

from handrail.core.events import Prompted, Proposed
from handrail.core.policy import Policy
from handrail.core.rulings import SILENCE, Intervention, Ruling

GAVE_UP = "GAVE_UP"


def prompted(policy: Policy, event: Prompted) -> Ruling:
    """Halt at the first model call past `--max-calls`."""
    if policy.max_calls is None or event.number <= policy.max_calls:
        return SILENCE
    return _halt(
        "MAX_CALLS", event.step, f"The run used all {policy.max_calls} of its model calls."
    )


def timed_out(step: int, seconds: float) -> Ruling:
    """Halt because `--timeout` has passed."""
    return _halt("TIMEOUT", step, f"The run reached its time limit of {seconds:g} s.")


def gave_up(event: Proposed) -> Ruling:
    """End the run when giving up is proposed, because a sandbox may not let the call run."""
    reason = event.action.give_up
    return SILENCE if reason is None else _halt(GAVE_UP, event.step, reason or "No reason given.")


def _halt(code: str, step: int, message: str) -> Ruling:
    halt = Intervention(guard="limits", code=code, step=step, message=message, effect="halt")
    return Ruling((halt,))
