"""Fixes that need no model: the one in the SARIF, and commands from `[fix.recipes]`."""

import hashlib
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase

from msgspec import Struct

from handrail.fix.drafts import Drafts
from handrail.fix.findings import Edits, Finding
from handrail.fix.rules import Failed, Refused, check_paths
from handrail.fix.sarif import it_said
from handrail.fix.text import applied, collide

_PLACEHOLDER = re.compile(r"""(?<!\$)\{(path|file|line|rule|message)\}|\\.|["']""", re.S)


class Idle(Failed):
    """A recipe changed nothing, so another source may still try."""


class Recipe(Struct, frozen=True):
    """Memory goes by `name`, so a command that is edited starts with no history."""

    name: str
    command: str = ""
    broad: bool = False
    """It is mapped to a pattern, so it need not have a fix for every rule that matches."""


class Recipes:
    """Works out what a recipe would change, in the base tree."""

    def __init__(self, drafts: Drafts, commands: Mapping[str, str]) -> None:
        self._drafts, self._commands = drafts, commands
        self._ran: dict[object, Edits | Refused | Failed] = {}
        self._base = drafts.base

    def offered(self, finding: Finding) -> list[Recipe]:
        """A person's own command comes first, and an exact rule before a pattern."""
        rule, commands = finding.rule, self._commands
        keys = [key for key in commands if fnmatchcase(rule.lower(), key.lower())]
        keys.sort(key=lambda key: "*" in key)
        recipes = [
            Recipe(f"command:{key}:{_digest(commands[key])}", commands[key], "*" in key)
            for key in ([rule] if rule in commands else keys[:1])
        ]
        return recipes + ([Recipe(f"sarif:{finding.tool}:{rule}")] if finding.fix else [])

    def edits(self, recipe: Recipe, finding: Finding) -> Edits:
        """Never empty. Raises Refused or Failed."""
        return self._run(recipe.command, finding) if recipe.command else self._carried(finding)

    def _carried(self, finding: Finding) -> Edits:
        drafts = self._drafts
        check_paths(drafts.policy, [drafts.target(path) for path in finding.fix])
        for path, edits in finding.fix.items():
            if edits[0].start < 0 or collide(edits):
                raise Failed(f"The scanner's fix does not fit the text of {path}.")
        changes = {
            path: edits
            for path, edits in finding.fix.items()
            if applied(drafts.text(path), edits) != drafts.text(path)
        }
        if not changes:
            raise Idle("The scanner's fix changes nothing.")
        return changes

    def _run(self, template: str, finding: Finding) -> Edits:
        """A command that names only the path runs once for all of a file's findings."""
        command, variables = shell_command(template), finding_variables(finding)
        used = tuple(item for item in variables.items() if item[0] in command)
        key = (command, used or tuple(variables.items()))  # A script may read them by itself.
        if self._base != self._drafts.base:
            self._base, self._ran = self._drafts.base, {}
        if key not in self._ran:
            try:
                self._ran[key] = self._changes(command, variables)
            except (Refused, Failed) as error:
                self._ran[key] = error
        if isinstance(outcome := self._ran[key], Exception):
            raise outcome
        return outcome

    def _changes(self, command: str, variables: Mapping[str, str]) -> Edits:
        """Fixers exit with an error when findings remain, so that alone is no failure."""
        done = self._drafts.run(command, self._base, variables)
        edits = self._drafts.edits_to(self._drafts.written(self._base))
        if done.status is None or not 0 <= done.status < 126:
            status = "ran out of time" if done.status is None else f"exited with {done.status}"
            raise Failed(f"The recipe {status}.{it_said(done.tail(2), 200)}")
        if not edits:
            raise Idle(f"The recipe changed nothing.{it_said(done.tail(2), 200)}")
        return edits


def finding_variables(finding: Finding) -> dict[str, str]:
    """How a recipe or an agent learns of the finding."""
    path = f"./{finding.path}" if finding.path.startswith("-") else finding.path
    values = {"PATH": path, "LINE": finding.line, "RULE": finding.rule, "MESSAGE": finding.message}
    return {f"HANDRAIL_FINDING_{name}": str(value) for name, value in values.items()}


def shell_command(template: str) -> str:
    """Placeholders become variables, so a scanner's text is never part of the shell's code."""
    quote = ""

    def filled(found: re.Match[str]) -> str:
        nonlocal quote
        if not found[1]:
            if found[0] in ("'", '"') and quote in ("", found[0]):
                quote = "" if quote else found[0]
            return found[0]
        name = "PATH" if found[1] == "file" else found[1].upper()
        return f'{quote}"${{HANDRAIL_FINDING_{name}}}"{quote}'

    return _PLACEHOLDER.sub(filled, template)


def _digest(command: str) -> str:
    return hashlib.sha256(command.encode()).hexdigest()[:8]
