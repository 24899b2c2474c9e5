"""Keep credentials out of whatever is stored or shown."""

import re

_SECRET = re.compile(r"\bsk-[\w-]{16,}")


def redact(text: str) -> str:
    """Replace anything shaped like a secret."""
    return _SECRET.sub("[redacted]", text)
