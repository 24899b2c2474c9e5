"""Whether a result shows anything new. Comparing lines covers every tool's way of paging."""

from array import array
from zlib import crc32

_KEPT_BYTES = 1 << 16
"""Four for each line, so the last 16,384 lines are remembered."""
_READ = 1 << 16
_PROBES = 20


def remember(seen: bytes, text: str) -> tuple[bytes, bool]:
    """Add a text's lines to `seen`, and say whether over a tenth of them are new."""
    lines = text[:_READ].encode(errors="replace").splitlines()
    marks = array("I", set(map(crc32, lines))).tobytes()
    probes = range(0, min(len(marks), 4 * _PROBES), 4)
    spare = len(probes) // 10
    for at in probes:
        if marks[at : at + 4] not in seen:
            spare -= 1
            if spare < 0:
                return (seen + marks)[-_KEPT_BYTES:], True
    return seen, False
