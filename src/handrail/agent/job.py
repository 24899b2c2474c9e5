"""`handrail agent` and `handrail plan`: one supervisor, the gateway and the loop."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from handrail import Contract, HandrailError, Report, Supervisor, UsageError
from handrail.agent import planner, prompts
from handrail.agent.client import MAIN, ModelFailed, connect
from handrail.agent.loop import Loop, Role
from handrail.agent.model import Model
from handrail.agent.person import Person, is_yes, own_words
from handrail.agent.tools import Tools

_UNKNOWN_WINDOW = 32_000
_LONGEST_RESULT = 30_000
_PLAIN_TOOLS = ("read", "list", "search", "edit", "write", "shell", "ask_user_question")


class Plan(NamedTuple):
    """The planner's contract, the same for reading, and where it is saved."""

    contract: Contract
    terms: str
    path: Path


@dataclass
class Agent:
    """One task. `yes` answers for the person: commands run and a plan is approved."""

    guard: Supervisor
    model: Model
    person: Person
    task: str
    yes: bool = False
    window: int | None = None
    planned: Plan | None = field(default=None, init=False)

    def work(self, *, plan_first: bool = False) -> Report:
        """Do the task, and give the verdict."""
        if plan_first and not (self.yes or self.person.present):
            raise UsageError(
                "--plan needs a person to approve the plan. Add --yes, or save one with "
                "`handrail plan` and pass it as --contract."
            )
        if self.yes:
            self.person.say("--yes: shell commands run without asking.")
        elif not self.person.present:
            self.person.say(
                "Nobody is at a terminal, so shell commands are off. Add --yes for them."
            )
        return self._supervised(lambda: self._work(plan_first))

    def plan(self) -> Report:
        """Only plan the task."""
        return self._supervised(lambda: self._plan(self.guard.brief(self._briefing())))

    def _supervised(self, job: Callable[[], Awaitable[object]]) -> Report:
        """However the job ends, the work is checkpointed and the report says why."""
        with contextlib.suppress(ModelFailed, KeyboardInterrupt), self.guard:
            asyncio.run(self._connected(job))
        try:
            return self.guard.report
        except UsageError:
            raise KeyboardInterrupt from None  # It came before there was a run to report on.

    async def _connected(self, job: Callable[[], Awaitable[object]]) -> None:
        window = self.window or self.guard.context_window(self.model.name) or _UNKNOWN_WINDOW
        self._tools = Tools(
            self.guard, self.model, self.person, self.yes, min(_LONGEST_RESULT, window * 2 // 3)
        )
        async with connect(self.guard.session, self.model, self.person.say) as client:
            client.most_output = min(client.most_output, window // 4)
            self._loop = Loop(self.guard, client, self.person, window)
            await self.guard.until_halted(job())

    async def _work(self, plan_first: bool) -> None:
        brief = self.guard.brief(self._briefing())
        if plan_first:
            if not (terms := await self._agreed(brief)):
                self.person.say("The plan was not approved, so no work was done.")
                raise KeyboardInterrupt
            brief += f"\n\n{terms}"

        async def plan(task: str = "", **_: Any) -> str:
            if self.guard.contract:
                raise HandrailError("A contract is already in force. Work under it.")
            terms = await self._agreed(f"{brief}\n\n{task}".strip())
            return terms or "The user did not approve the plan. Ask what they want, or give up."

        tools = {name: getattr(self._tools, name) for name in _PLAIN_TOOLS} | {"plan": plan}
        system = prompts.WORKER.format(root=self.guard.root)
        system += "" if self.yes or self.person.present else f"\n{prompts.NO_SHELL}"
        role = Role(MAIN, system, prompts.WORKER_TOOLS, tools, self.guard.afinishing)
        await self._loop.run(role, brief)

    async def _agreed(self, brief: str) -> str:
        """Plan until the person approves, and lock the run. Gives the terms, or nothing."""
        while True:
            contract, terms, path = await self._plan(brief)
            self.person.show(f"\n{terms}\n")
            if self.yes or not self.person.present:
                break
            answer = await self.person.ask(
                "Work under this plan? [y]es, [n]o, or say what to change: "
            )
            if is_yes(answer):
                break
            if not (wish := own_words(answer)):
                return ""
            brief += f"\n\nAn earlier plan:\n{contract.text}\nThe user asked for a change: {wish}"
        self.guard.narrow(contract)
        self.guard.notice("CONTRACT", f"It worked under the plan in {path}")
        return f"You now work under this contract. Change no other file.\n{terms}"

    async def _plan(self, brief: str) -> Plan:
        contract = await planner.plan(self._loop, self._tools, self.task, brief)
        self.planned = Plan(contract, self.guard.terms(contract), self.guard.save(contract))
        return self.planned

    def _briefing(self) -> str:
        settings, lines = self.guard.settings, [self.task]
        if settings.check:
            lines.append(f"The work is judged by `{settings.check}`. Leave existing tests alone.")
        if settings.scope:
            lines.append(f"Change only files that match: {', '.join(settings.scope)}")
        if (here := Path.cwd()) != self.guard.root and here.is_relative_to(self.guard.root):
            lines.append(f"The user is in {here.relative_to(self.guard.root)}/.")
        return "\n\n".join(lines)
