"""What is done about a loop that goes on: nudge, nudge harder, halt."""

from handrail.core.policy import Policy
from handrail.core.rulings import GIVE_UP, SILENCE, Effect, Intervention, Ruling

LOOP = "LOOP"
_HALT_AT = 3
_REMIND_EVERY = 5


def escalate(
    policy: Policy, *, strike: int, step: int, rule: str, evidence: str, advice: str
) -> Ruling:
    """The ruling on a loop's `strike`-th alarm, counted from 1, within what `on_loop` permits."""
    effect: Effect
    if policy.on_loop == "off" or (policy.on_loop == "warn" and strike > 1):
        return SILENCE
    if policy.on_loop == "warn":
        effect, message = "warn", evidence
    elif policy.on_loop == "halt" and strike >= _HALT_AT:
        effect, message = "halt", f"{evidence} Two nudges changed nothing, so the run is halted."
    elif strike == 1:
        effect, message = "nudge", f"{evidence} {advice} {GIVE_UP}"
    elif strike == 2 or strike % _REMIND_EVERY == 0:
        threat = " Once more and the run is halted." if policy.on_loop == "halt" else ""
        effect = "nudge"
        message = f"You are still in a loop. {evidence} Stop.{threat} {advice} {GIVE_UP}"
    else:
        return SILENCE
    found = Intervention(
        guard="loop", code=LOOP, step=step, message=message, effect=effect, rule=rule
    )
    return Ruling((found,))
