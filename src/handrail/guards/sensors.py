"""What the agent hears when one of the user's commands fails. A pass says nothing."""

from handrail.core.events import Sensed
from handrail.core.rulings import GIVE_UP, Intervention, Ruling

BASELINE = "BASELINE"

_OPENINGS = {
    "baseline": (BASELINE, "Before you start: the check `{}` fails."),
    "after_edit": ("AFTER_EDIT", "After your edit, `{}` fails."),
    "done": ("NOT_DONE", "The work is not done: the check `{}` fails."),
}


def sensed(event: Sensed) -> Ruling:
    """Give the tail of the output and the three steps."""
    code, opening = _OPENINGS[event.sensor]
    message = (
        f"{opening.format(event.command)} Its output ends:\n\n{event.tail.strip()}\n\n"
        f"1. Read the error.\n2. Fix the root cause.\n3. Run `{event.command}` again.\n{GIVE_UP}"
    )
    nudge = Intervention(
        guard="sensor", code=code, step=event.step, message=message, effect="nudge"
    )
    return Ruling((nudge,))
