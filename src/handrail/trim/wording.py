"""What the model reads in place of a result."""

import re
from collections.abc import Iterable

from handrail.core.calls import Call

_RECALL = "handrail recall"
_REPEAT, _NEAR_REPEAT = "[Same as the result of", "[As the result of"
_INSTRUCTIONS = re.compile(r"(?i)^ask|question|user_input|skill")
_TARGETS = r"(?i)(?:command|cmd|path|file|filename|pattern|query|url)$"
_LONGEST_SUBJECT = 48


def must_stay_whole(call: Call | None) -> bool:
    """The agent asked for an original, and shortening it again would leave it no way to read it."""
    return bool(call and call.name == "recall") or any(_RECALL in text for text in _texts(call))


def points_back(text: str) -> bool:
    """Whether a text is one of our references or diffs."""
    return text.startswith((_REPEAT, _NEAR_REPEAT))


def instructs(call: Call | None) -> bool:
    """A person's answer or a loaded skill tells the agent what to do, however old it is."""
    return bool(call and _INSTRUCTIONS.search(call.name))


def subject(call: Call | None) -> str:
    """A call's tool and target, since not every model sees call ids. Never a file's content."""
    firsts = (text.strip().partition("\n")[0] for text in _texts(call, _TARGETS))
    return " ".join((call.name if call else "", *firsts)).strip()


def label(call: Call | None, subject: str) -> str:
    """Names an earlier call."""
    if len(subject) > _LONGEST_SUBJECT:
        half = _LONGEST_SUBJECT // 2
        subject = f"{subject[:half]}..{subject[-half:]}"
    return f"{call.id} ({subject})" if call and call.id else f"({subject})"


def repeat(base: str, name: str) -> str:
    """For a result that is exactly an earlier one."""
    return f"{_REPEAT} {base} above. In full: `{_RECALL} {name}`]"


def near_repeat(base: str, name: str, escaped: bool) -> str:
    """The line above a diff."""
    lines = " (each \\n ends a line)" if escaped else ""
    return f"{_NEAR_REPEAT} {base} above, with this diff{lines}. In full: `{_RECALL} {name}`]"


def masked(name: str) -> str:
    """For an old result."""
    return f"[Old result hidden. Run `{_RECALL} {name}`, or read its source again]"


def cleared(results: Iterable[tuple[str, str]]) -> str:
    """The provider's own placeholder cannot name an original, so a note lists them."""
    lines = (f"{name} {call}" for call, name in results)
    return "\n".join((f"[Old results were cleared. To see one, run `{_RECALL} ID`.]", *lines))


def _texts(call: Call | None, names: str = "") -> list[str]:
    """The arguments that are text, and whose name matches `names`."""
    if call is None or isinstance(call.arguments, str):
        return [str(call.arguments)] if call else []
    values = (value for name, value in call.arguments.items() if re.search(names, name))
    texts = (" ".join(map(str, value)) if isinstance(value, list) else value for value in values)
    return [text for text in texts if isinstance(text, str)]
