"""What the agent's tools do, and when they ask first. The guards have already had their say."""

import os
import re
from pathlib import Path
from typing import Any

from handrail import HandrailError, Result, Supervisor
from handrail.agent import files, questions, shell
from handrail.agent.model import Model
from handrail.agent.person import Person, is_yes, own_words
from handrail.agent.prompts import NO_SHELL

_RECALL = re.compile(r"\s*handrail recall (\w+)\s*")
_GREP = ("git", "-c", "core.quotePath=off", "grep", "--no-index", "--exclude-standard", "-nIP")
_SHELL_SECONDS = 300
_SEARCH_SECONDS = 60


class Tools:
    """`most` bounds a result, in characters. A tool fails by raising."""

    def __init__(self, guard: Supervisor, model: Model, person: Person, yes: bool, most: int):
        self._guard, self._person, self._yes, self._most = guard, person, yes, most
        self._env = shell.environment(model, guard.control)

    async def read(self, path: str, offset: int = 1, limit: int = 0, **_: Any) -> str:
        if recalled := self._recalled(path):
            return recalled
        place = await self._place("read", path)
        return files.read(place, max(int(offset), 1), int(limit) or None, self._most)

    async def list(self, path: str = ".", depth: int = 2, **_: Any) -> str:
        levels = min(max(int(depth), 1), 50)
        return files.listing(await self._place("list", path), levels, self._most)

    async def search(self, pattern: str, path: str = ".", glob: str = "", **_: Any) -> Result:
        place = await self._place("search", path)
        place.stat()
        if ".." in glob.split("/"):
            raise HandrailError("`glob` cannot hold `..`. Give the folder as `path`.")
        folder = self._guard.root if place.is_relative_to(self._guard.root) else place.parent
        within = os.path.relpath(place, folder)
        wanted = f":(literal){within}"
        if glob and place.is_dir():
            wanted = f":(glob){os.path.normpath(os.path.join(within, '**', glob.lstrip('/')))}"
        argv = [*_GREP, "--no-color", "-e", pattern, "--", wanted]
        status, found = await shell.run(argv, folder, self._env, _SEARCH_SECONDS, self._most)
        if status == 1 and not found:
            return Result("[No matches.]", failed=False)
        return shell.result_of(status, found, _SEARCH_SECONDS)

    async def edit(
        self, path: str, old_string: str, new_string: str, replace_all: bool = False, **_: Any
    ) -> str:
        return files.edit(await self._place("edit", path), old_string, new_string, replace_all)

    async def write(self, path: str, content: str, **_: Any) -> str:
        return files.write(await self._place("write", path), content)

    async def shell(self, command: str, timeout: int = 0, **_: Any) -> Result | str:
        if recalled := self._recalled(command):
            return recalled
        if not self._yes:
            answer = await self._person.ask("Run it? [y]es, [n]o, [a]lways, or say why not: ")
            self._yes = (answer or "").strip().lower() in ("a", "always")
            if not (self._yes or is_yes(answer)):
                raise HandrailError(NO_SHELL if answer is None else _declined(answer))
        seconds, root = timeout or _SHELL_SECONDS, self._guard.root
        done = await shell.run(shell.in_shell(command), root, self._env, seconds, self._most)
        return shell.result_of(*done, seconds)

    async def ask_user_question(self, **arguments: Any) -> str:
        return await questions.ask(self._person, arguments["questions"])

    def _recalled(self, text: str) -> str:
        """Trimming names this command, so it must work where there is no shell."""
        found = _RECALL.fullmatch(text)
        return self._guard.recall(found[1]) if found else ""

    async def _place(self, verb: str, path: str) -> Path:
        """Outside the project, only what a person has named or now permits."""
        place = Path(os.path.realpath(self._guard.root / os.path.expanduser(path)))
        if self._guard.permits(place):
            return place
        answer = await self._person.ask(f"Let it {verb} {place}, outside the project? [y/N] ")
        if is_yes(answer):
            return place
        raise HandrailError(
            f"{path} is outside the project. "
            + ("Nobody is here to permit that." if answer is None else _declined(answer))
        )


def _declined(answer: str) -> str:
    words = own_words(answer)
    return "The user said no" + (f": {words}" if words else ". Find another way, or call give_up.")
