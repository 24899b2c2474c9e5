"""A live run. Every door hands its events to one session, and delivers the ruling it gets back."""

import asyncio
import os
import time
from collections.abc import Callable, Sequence
from typing import Literal

from handrail import engine
from handrail.actions.describe import describe
from handrail.core import events, records
from handrail.core.calls import Action, Call, Result, Step
from handrail.core.policy import Policy
from handrail.core.rulings import SILENCE, Ruling
from handrail.core.settings import Settings
from handrail.core.verdict import CheckRun
from handrail.guards.discretion import is_private
from handrail.process.command import commands_ended_on_leaving, run_command
from handrail.supervisor.journal import Journal
from handrail.supervisor.project import Project
from handrail.supervisor.referee import MAIN as MAIN
from handrail.supervisor.referee import Referee
from handrail.supervisor.spend import Spend
from handrail.supervisor.steps import Steps, record_of

Duty = Literal["opening", "calls", "results", "finishing"]


class Session(Referee):
    """Safe to call from any thread.

    `propose`, `observe` and `finishing` may wait for the disk or a command, and each has an
    async twin, whose cancellation ends that command. Everything else returns at once and may be
    called on an event loop.
    """

    def __init__(
        self,
        settings: Settings,
        policy: Policy,
        journal: Journal,
        *,
        unattended: bool,
        say: Callable[[str], None],
    ) -> None:
        super().__init__(policy, journal, say)
        self.settings = settings
        self.unattended = unattended
        self.cwd = policy.root
        """Where a call's relative paths start, unless its door says."""
        self.interpret: Callable[[Call], Action] = lambda call: describe(call, self.cwd)
        """What a call means when its door does not say where it runs."""
        self.spend = Spend(settings, journal, shared=not policy.root)
        self.project: Project | None = None
        self.baseline: CheckRun | None = None
        self.hooked: set[Duty] = set()
        """Duties that the host's hooks have proved they do. The gateway does the rest."""
        self.on_step: Callable[[Step], None] = lambda step: None
        self.model_calls = 0
        self._steps = Steps()
        self._once: set[str] = set()

    @property
    def steps(self) -> int:
        """How many tool calls have been seen, through either door."""
        return self._steps.count

    def opening(self) -> Ruling:
        """The failing baseline, for the first caller. It is the task, not an intervention."""
        failing = self.baseline and self.baseline.outcome == "failed"
        if not (self.baseline and failing and self._first_time("baseline")):
            return SILENCE
        event = self._sensed("baseline", self.settings.check or "", self.baseline.tail)
        return engine.step(self.policy, engine.State(), event)[1]

    def prompted(self, prompt: events.Prompt, conversation: str = MAIN) -> Ruling:
        """Rule on a model call. Unless the ruling allows it, the provider is not called."""
        if halted := self._halted(conversation):
            return halted
        with self._lock:
            self.model_calls += 1
            event = events.Prompted(step=self.steps, number=self.model_calls, prompt=prompt)
        return self._judge(event, conversation)

    def replied(self, text: str, calls: int, conversation: str = MAIN) -> None:
        """The model answered."""
        self._judge(events.Replied(text=text, calls=calls), conversation)

    def user_spoke(self, conversation: str = MAIN) -> None:
        """A person gave a new instruction."""
        self._judge(events.UserSpoke(), conversation)
        self.journal.alerts.clear("looping", about=conversation)

    def repaired(self, tool: str, repairs: Sequence[str]) -> None:
        """Count a call that was repaired before it is proposed."""
        cleaned = tuple(map(self.journal.clean, repairs))
        self.journal.add(
            records.Repaired(at=time.time(), step=self.steps, tool=tool, repairs=cleaned)
        )

    def propose(self, call: Call, conversation: str = MAIN, cwd: str | None = None) -> Ruling:
        """Rule on a tool call. If it is allowed and may write, the checkpoint is complete."""
        return self._propose(call, self._meaning(call, cwd), conversation)

    async def apropose(
        self, call: Call, conversation: str = MAIN, cwd: str | None = None
    ) -> Ruling:
        """`propose`, leaving the event loop only when the disk is needed."""
        action = self._meaning(call, cwd)
        if self.project and action.may_write:
            return await asyncio.to_thread(self._propose, call, action, conversation)
        return self._propose(call, action, conversation)

    def observe(self, batch: Sequence[tuple[Call, Result]], conversation: str = MAIN) -> Ruling:
        """Take one reply's results, refused calls included. With none, only look at the disk."""
        return self._observe(self._paired(batch), conversation)

    async def aobserve(
        self, batch: Sequence[tuple[Call, Result]], conversation: str = MAIN
    ) -> Ruling:
        """`observe`, leaving the event loop only when the disk is needed."""
        steps = self._paired(batch)
        if self.project and _may_have_written(steps):
            with commands_ended_on_leaving():
                return await asyncio.to_thread(self._observe, steps, conversation)
        return self._observe(steps, conversation)

    @property
    def may_send_back(self) -> bool:
        """Whether `finishing` could still have something to say."""
        wanted = self.unattended and self.project and self.settings.check
        return bool(wanted and not self.halt and "done" not in self._once)

    def finishing(self, conversation: str = MAIN) -> Ruling:
        """The agent says that it is done. A ruling with a message sends it back; that is once."""
        if not (self.project and self.may_send_back):
            return SILENCE
        now = self.project.checkpoint("when the agent stopped", self.steps)
        check = self.project.verifier.probe(self.policy, now)
        if check is None or check.outcome != "failed" or not self._first_time("done"):
            return SILENCE
        event = self._sensed("done", self.settings.check or "", check.tail)
        return self._judge(event, conversation)

    async def afinishing(self, conversation: str = MAIN) -> Ruling:
        """`finishing`, off the event loop."""
        if not self.may_send_back:
            return SILENCE
        with commands_ended_on_leaving():
            return await asyncio.to_thread(self.finishing, conversation)

    def handed_over(self, ruling: Ruling) -> None:
        """A door gave a ruling to the host. That counts as delivery only if we see no traffic.

        Otherwise the proof is `journal.sent`: the text in a request that the provider took.
        """
        if ruling.interventions and not self.model_calls:
            self.journal.delivered(ruling)

    def _meaning(self, call: Call, cwd: str | None) -> Action:
        return describe(call, cwd) if cwd else self.interpret(call)

    def _propose(self, call: Call, action: Action, conversation: str) -> Ruling:
        if halted := self._halted(conversation):
            return halted
        index = self._steps.propose(call, action)
        targets = self.project.targets(action) if self.project and action.writes else ()
        event = events.Proposed(step=index, action=action, targets=targets)
        ruling = self._judge(event, conversation)
        if self.project and action.may_write and ruling.allowed:
            self.project.checkpoint(f"before step {index}: {call.name}", index, targets)
        return ruling

    def _paired(self, batch: Sequence[tuple[Call, Result]]) -> list[Step]:
        return [self._steps.finish(call, result, self.cwd) for call, result in batch]

    def _journal_steps(self, steps: Sequence[Step], conversation: str) -> frozenset[int]:
        """Gives the numbers of those whose results must not be quoted."""
        private = frozenset(step.index for step in steps if is_private(step, self._is_ignored))
        for step in steps:
            hidden = step.index in private
            self.journal.add(record_of(step, conversation, hidden, self.journal.clean))
            self.on_step(step)
        return private

    def _is_ignored(self, word: str) -> bool:
        return bool(self.project and self.project.is_ignored_file(os.path.join(self.cwd, word)))

    def _observe(self, steps: Sequence[Step], conversation: str) -> Ruling:
        private = self._journal_steps(steps, conversation)
        if halted := self._halted(conversation):
            return halted
        ruling = SILENCE
        index = steps[-1].index if steps else self.steps
        changed = self.project.look(index) if self.project and _may_have_written(steps) else None
        if changed:
            ruling += self._judge(changed, conversation) + self._after_edit(conversation)
        if steps:
            tree = self.project.latest.tree if self.project else None
            event = events.Finished(
                steps=tuple(steps), tree=tree, private=private, at=time.monotonic()
            )
            ruling += self._judge(event, conversation)
        return ruling

    def _after_edit(self, conversation: str) -> Ruling:
        command = self.settings.after_edit
        if not command:
            return SILENCE
        limit = self.settings.check_timeout
        done = run_command(command, cwd=self.policy.root, timeout=limit, merge=True, keep=1 << 16)
        if done.status == 0:
            return SILENCE
        if done.status in (None, 126, 127):
            self.notice("AFTER_EDIT_BROKEN", f"--after-edit did not run to its end: {done.tail(3)}")
            return SILENCE
        return self._judge(self._sensed("after_edit", command, done.tail()), conversation)

    def _sensed(
        self, sensor: Literal["baseline", "after_edit", "done"], command: str, tail: str
    ) -> events.Sensed:
        step = max(self.steps - 1, 0)
        return events.Sensed(step=step, sensor=sensor, command=command, tail=tail)

    def _first_time(self, what: str) -> bool:
        with self._lock:
            first = what not in self._once
            self._once.add(what)
        return first


def _may_have_written(steps: Sequence[Step]) -> bool:
    return not steps or any(step.action.may_write for step in steps)
