"""See through commands that only run another command."""

import re
from collections.abc import Sequence

from handrail.actions.shell.options import split
from handrail.actions.shell.words import UNKNOWN

SHELLS = frozenset({"sh", "bash", "zsh", "dash", "ksh", "ash"})
INTERPRETER = re.compile(r"python[\d.]*|node|ruby|php|deno|bun")

# Each wrapper's options that take a value.
_WRAPPERS = {
    "builtin": "",
    "busybox": "",
    "caffeinate": "t w",
    "command": "",
    "doas": "u",
    "env": "u C S unset chdir",
    "exec": "a",
    "gtimeout": "s k signal kill-after",
    "ionice": "c n",
    "nice": "n adjustment",
    "nohup": "",
    "setsid": "",
    "stdbuf": "i o e",
    "sudo": "u g p D user group chdir",
    "time": "f o format output",
    "timeout": "s k signal kill-after",
    "uvx": "from with p python",
    "xargs": "I n P L d E s a",
}
_RUNNERS = ("uv", "poetry", "pipenv", "pdm", "pipx", "hatch")
_QUIET = ("builtin", "command", "env", "nice", "stdbuf", "timeout", "xargs")
_SYSTEM = ("", "/bin", "/usr/bin", "/usr/local/bin", "/opt/homebrew/bin")
_PYTHON = re.compile(r"python[\d.]*")


def program(word: str) -> str:
    """A command's name. A project's own `./rm` is not the `rm` that we know."""
    folder, _, name = word.rpartition("/")
    trusted = folder in _SYSTEM or name == "handrail" or _PYTHON.fullmatch(name)
    return name if trusted else word


def unwrapped(words: Sequence[str]) -> tuple[list[str], str | None, bool] | None:
    """The inner command, the folder that it runs in, and whether the wrapper itself may write."""
    name = program(words[0])
    if _PYTHON.fullmatch(name) and "handrail" in words:
        found = split(words[1:], "m c W X", in_order=True)
        if found.value("m") == "handrail":
            return list(words[words.index("handrail") :]), None, False
    if name in _RUNNERS and words[1:2] == ["run"]:
        found = split(words[2:], "with directory project p python extra group", in_order=True)
        return found.operands, found.value("directory"), True
    if name not in _WRAPPERS:
        return None
    found = split(words[1:], _WRAPPERS[name], in_order=True)
    inner = found.operands[name.endswith("timeout") :]
    if name == "command" and found.has("v", "V"):
        return [], None, False
    if name == "env" and found.has("S"):
        return [UNKNOWN], None, True
    if name == "xargs":
        slot = found.value("I") or "{}"
        inner = [*(word.replace(slot, UNKNOWN) for word in inner or ["echo"]), UNKNOWN]
    start = next((at for at, word in enumerate(inner) if not re.match(r"\w+=", word)), len(inner))
    folder = found.value("C", "D", "chdir") if name in ("env", "sudo") else None
    return inner[start:], folder, name not in _QUIET


def inner_script(name: str, words: Sequence[str], stdin: str) -> str | None:
    """The script that a shell or `eval` is given to run."""
    if name == "eval":
        return " ".join(words)
    if name not in SHELLS:
        return None
    found = split(words, "o O rcfile", in_order=True)
    if found.has("n"):
        return ""
    if found.has("c"):
        return found.operands[0] if found.operands else ""
    return stdin if not found.operands or found.has("s") else None
