"""Replies that cannot be passed on as they are: a broken call, or a call written as text."""

import re
from collections.abc import Collection, Sequence

from handrail.core.calls import Call
from handrail.core.rulings import SILENCE, Intervention, Ruling

_HAND_IN = re.compile(r"""\s*echo\s+["']?COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT""")
_SUMMARY = re.compile(
    r"(?i)summar(?:y of|i[sz]e|i[sz]ing) (?:the|this|our) (?:\w+ ){0,2}(?:conversation|session)"
)
_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`", re.DOTALL)
_TAGGED_CALL = re.compile(
    r"""^[ \t]*(?:<tool_call>\s{0,9}(?:\{\s{0,9}"name":\s?"|<function=)?|<function=|<invoke\ name="
    |\[TOOL_CALLS\]\s?(?:\[\{"name":\s?")?)([\w.-]+)""",
    re.MULTILINE | re.VERBOSE,
)


def broken_call(step: int, code: str, error: str) -> Ruling:
    """Refuse a call that could not be repaired."""
    broken = Intervention(guard="repair", code=code, step=step, message=error, effect="refuse")
    return Ruling((broken,))


def hands_in(calls: Sequence[Call]) -> bool:
    """mini-swe-agent says that it is done with a command, never with text."""
    if len(calls) != 1 or isinstance(calls[0].arguments, str):
        return False
    command = calls[0].arguments.get("command")
    return isinstance(command, str) and _HAND_IN.match(command) is not None


def asks_for_summary(prompt: str) -> bool:
    """The reply to such a prompt ends without a call, and is no claim to be done."""
    return _SUMMARY.search(prompt) is not None


def call_as_text(step: int, text: str, tools: Collection[str]) -> Ruling:
    """Nudge a reply that has, outside code, a call to a declared tool in a model's own markup."""
    names = (found[1] for found in _TAGGED_CALL.finditer(_CODE.sub("", text)))
    if (name := next((name for name in names if name in tools), None)) is None:
        return SILENCE
    message = (
        f"Your call to `{name}` came as plain text, so nothing ran. "
        "Make it again as a real tool call."
    )
    nudge = Intervention(
        guard="repair", code="CALL_AS_TEXT", step=step, message=message, effect="nudge"
    )
    return Ruling((nudge,))
