"""Show a command without the text that it writes, which may be anyone's secret."""

import re
from collections.abc import Collection, Sequence

from handrail.actions.shell.wrappers import INTERPRETER, SHELLS, program

HIDDEN = "..."

_TAKES_TEXT = frozenset({"echo", "printf", "sed", "gsed", "perl", "awk", "gawk", "jq", "yq", "sd"})
_TAKES_CODE = ("eval", "apply_patch", "ex", "vim")
_PLAIN = re.compile(r"[\w@+:,./-]*")


def private_words(words: Sequence[str], files: Collection[str]) -> list[int]:
    """The positions of the words that may be a file's content. `files` are safe to show."""
    for at, word in enumerate(words[:16]):
        name = program(word)
        rest = range(at + 1, len(words))
        if name in _TAKES_TEXT:
            return [i for i in rest if not _is_flag(words[i]) and words[i] not in files]
        takes_code = name in SHELLS or name in _TAKES_CODE or INTERPRETER.fullmatch(name)
        if takes_code and words[at + 1 : at + 2] != ["-m"]:
            return [i for i in rest if not _PLAIN.fullmatch(words[i])]
    return [i for i, word in enumerate(words) if "\n" in word or re.match(r"\w+=", word)]


def _is_flag(word: str) -> bool:
    return len(word) <= 4 and word.startswith("-")


def masked(source: bytes, spans: Sequence[tuple[int, int, str]]) -> str:
    """`source` with each span replaced. A span inside another goes with it."""
    parts, at = [], 0
    for start, end, shown in sorted(spans, key=lambda span: (span[0], -span[1])):
        if start >= at:
            parts += [source[at:start].decode(errors="replace"), shown]
            at = end
    text = "".join([*parts, source[at:].decode(errors="replace")])
    return re.sub(r"\.\.\.(?: \.\.\.)+", HIDDEN, text)
