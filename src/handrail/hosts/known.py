"""Tell which host a command starts."""

import itertools
import re
from collections.abc import Sequence

from handrail.hosts import claude, codex, gemini, mini, opencode, qwen, unknown
from handrail.hosts.host import Host

HOSTS = {module.HOST.name: module.HOST for module in (claude, codex, gemini, qwen, opencode, mini)}

_LAUNCHERS = {"npx", "bunx", "pnpx", "pnpm", "yarn", "node", "bun", "uv", "uvx", "pipx"}
_WRAPPERS = {"nice", "nohup", "time", "timeout", "caffeinate"}
_PASSED_OVER = re.compile(r"-.*|[\d.]+[smhd]?|dlx|exec|run|tool|x", re.DOTALL)
_NAMES_A_PACKAGE = ("-p", "--package", "--from", "--spec", "--with")


def split_assignments(argv: Sequence[str]) -> tuple[dict[str, str], Sequence[str]]:
    """Take `env NAME=value` off a command. Left on, it would undo our variables."""
    words = list(itertools.takewhile(re.compile(r"\w+=").match, argv[1:]))
    rest = argv[1 + len(words) :]
    if argv[0].rpartition("/")[2] != "env" or not rest or rest[0].startswith("-"):
        return {}, argv
    return dict(word.split("=", 1) for word in words), rest


def recognise(argv: Sequence[str]) -> tuple[Host, int]:
    """The host, and how many words of the command name it."""
    for index, word in enumerate(argv):
        if index and (_PASSED_OVER.fullmatch(word) or argv[index - 1] in _NAMES_A_PACKAGE):
            continue
        if host := next((host for host in HOSTS.values() if _names(word, host)), None):
            return host, index + 1
        if word.rpartition("/")[2] not in _LAUNCHERS | _WRAPPERS:
            break
    return unknown.HOST, 1


def _names(word: str, host: Host) -> bool:
    unversioned = re.sub(r"(?<=\w)(@|==)[^/]*$", "", word)
    program = re.sub(r"\.(exe|js)$", "", unversioned.rpartition("/")[2])
    installed = f"node_modules/{host.package}/" in word
    return host.package in (unversioned, program) or program == host.name or installed
