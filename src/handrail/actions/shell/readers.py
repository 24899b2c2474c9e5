"""Commands that are known to leave the disk alone, and the text that the simplest ones print."""

import re
from collections.abc import Sequence

from handrail.actions.shell.options import split
from handrail.actions.shell.words import UNKNOWN, unescaped

_ALWAYS = """
    : [ basename cat cksum cmp column comm cut date df diff dirname du echo egrep exit expand expr
    false fgrep fold free grep head hexdump hostname id jq ls lsof md5sum more nl nproc od paste
    pgrep printenv printf ps pwd readlink realpath rev seq set sha1sum sha256sum shasum stat
    strings tac tail test tr true type uname uptime wc whereis which whoami zcat
"""
READERS = frozenset(_ALWAYS.split())
_UNLESS = {
    "find": r"-(?:delete|exec|ok|fprint|fls)",
    "fd": r"-\w*[xX]|--exec",
    "rg": r"--pre\b|--hostname-bin",
    "sort": r"-\w*o|--o|--compress",
    "tree": r"-\w*[oR]",
    "file": r"-\w*C|--compile",
    "base64": r"-\w*o|--o",
}
_GIT = re.compile(
    r"status|diff|log|show|blame|grep|shortlog|describe|cat-file|merge-base|check-ignore"
    r"|ls-(?:files|tree)|rev-(?:parse|list)|branch|remote"
)
_SED_ADDRESS = r"(?:\d+|\$|/(?>[^/\\]|\\.)*+/)"
_SED_PRINTS = re.compile(
    rf"(?>\s*+(?:{_SED_ADDRESS}(?:,\+?{_SED_ADDRESS})?)?\s*+!?"
    r"(?:[pdq=l]|s/(?>[^/\\]|\\.)*+/(?>[^/\\]|\\.)*+/[gpI\d]*+)\s*+(?:;|\Z))++"
)


def only_reads(name: str, words: Sequence[str]) -> bool:
    """Whether a program, given these arguments, certainly writes no file."""
    if name in READERS:
        return True
    if any(word.startswith(UNKNOWN) for word in words):
        return False
    if name in _UNLESS:
        return not any(re.match(_UNLESS[name], word) for word in words)
    if name == "git":
        command = split(words, "C", in_order=True)
        writes = command.has("c") or any(word.startswith(("--output", "-O")) for word in words)
        return not writes and bool(command.operands and _GIT.fullmatch(command.operands[0]))
    if name == "sed":
        found = split(words)
        plain = found.options.keys() <= set("nEre") and words.count("-e") <= 1
        return plain and bool(found.operands and _SED_PRINTS.fullmatch(found.operands[0]))
    if name == "awk":
        return not any(re.search(rf"[>|@{UNKNOWN}]|system|^-[^Fv]", word) for word in words)
    return name == "uniq" and len(split(words).operands) < 2


def printed(name: str, words: Sequence[str], stdin: str) -> str:
    """What a command prints, where its own text says."""
    if name in (":", "true"):
        return ""
    if name == "tee" or (name == "cat" and list(words) in ([], ["-"])):
        return stdin
    if name == "echo":
        flags = words[0] if words and re.fullmatch("-[ne]+", words[0]) else ""
        text = " ".join(words[bool(flags) :]) + ("" if "n" in flags else "\n")
        return unescaped(text) if "e" in flags else text
    if name == "printf" and words:
        return _formatted(unescaped(words[0]), words[1:])
    return UNKNOWN


def _formatted(template: str, values: Sequence[str]) -> str:
    before, slot, after = template.partition("%s")
    if "%" in before + after or len(template) * len(values) > 1 << 20:
        return UNKNOWN
    return "".join(before + value + after for value in values or [""]) if slot else template
