"""Which results must not be quoted in a message, a report or an alert."""

import re
from collections.abc import Callable

from handrail.core.calls import Step
from handrail.core.redact import holds_credentials

_LONGEST_TEXT = 2000
_MOST_WORDS = 40
_WORD = re.compile(r"""[^\s"'`;&|<>()=,]+""")


def is_private(step: Step, is_ignored: Callable[[str], bool] = lambda path: False) -> bool:
    """Whether a call names an ignored file or one of credentials, which its output may quote."""
    subject = step.action.subject[:_LONGEST_TEXT]
    words = _WORD.findall(subject)[:_MOST_WORDS] if step.action.kind == "shell" else [subject]
    words += [write.path for write in step.action.writes[:_MOST_WORDS]]
    return any(holds_credentials(word) or is_ignored(word) for word in words)
