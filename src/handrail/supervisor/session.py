"""A live run. Every door hands its events to one session, and delivers the ruling it gets back."""

import asyncio
import threading
import time
from collections.abc import Callable, Sequence
from typing import Literal, TypeVar

from msgspec.structs import replace

from handrail import engine
from handrail.actions.describe import describe
from handrail.core import events, records
from handrail.core.calls import Action, Call, Result, Step
from handrail.core.paths import checked_glob
from handrail.core.policy import Policy
from handrail.core.rulings import SILENCE, Intervention, Ruling
from handrail.core.settings import Settings
from handrail.core.verdict import CheckRun
from handrail.guards import limits
from handrail.process.command import run_command
from handrail.supervisor.journal import Journal
from handrail.supervisor.project import Project
from handrail.supervisor.spend import Spend

Duty = Literal["opening", "calls", "results", "finishing"]
V = TypeVar("V")
MAIN = "main"
_MOST_REMEMBERED = 500  # A long conversation's history takes about 130 KB.


class Session:
    """Safe to call from any thread.

    `propose`, `observe` and `finishing` may wait for the disk or a command, and each has an
    async twin. Everything else returns at once and may be called on an event loop.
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
        self.settings = settings
        self.policy = policy
        self.journal = journal
        self.unattended = unattended
        self.spend = Spend(settings, journal, shared=not policy.root)
        self.project: Project | None = None
        self.baseline: CheckRun | None = None
        self.hooked: set[Duty] = set()
        """Duties that the host's hooks have proved they do. The gateway does the rest."""
        self.halt: Intervention | None = None
        self.on_halt: Callable[[], None] = lambda: None
        self.on_step: Callable[[Step], None] = lambda step: None
        self.model_calls = 0
        self._say = say
        self._lock = threading.Lock()
        self._states: dict[str, engine.State] = {}
        self._halts: dict[str, Ruling] = {}
        self._pending: dict[str, tuple[int, Call, Action]] = {}
        self._proposed = self._finished = 0
        self._once: set[str] = set()

    @property
    def steps(self) -> int:
        """How many tool calls have been seen, through either door."""
        return max(self._proposed, self._finished)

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
        return self._propose(call, describe(call, cwd or self.policy.root), conversation)

    async def apropose(
        self, call: Call, conversation: str = MAIN, cwd: str | None = None
    ) -> Ruling:
        """`propose`, leaving the event loop only when the disk is needed."""
        action = describe(call, cwd or self.policy.root)
        if self.project and action.may_write:
            return await asyncio.to_thread(self._propose, call, action, conversation)
        return self._propose(call, action, conversation)

    def observe(self, batch: Sequence[tuple[Call, Result]], conversation: str = MAIN) -> Ruling:
        """Take one reply's results, refused calls included. With none, only look at the disk."""
        return self._observe(self._steps(batch, conversation), conversation)

    async def aobserve(
        self, batch: Sequence[tuple[Call, Result]], conversation: str = MAIN
    ) -> Ruling:
        """`observe`, leaving the event loop only when the disk is needed."""
        steps = self._steps(batch, conversation)
        if self.project and _may_have_written(steps):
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
        return await asyncio.to_thread(self.finishing, conversation)

    def handed_over(self, ruling: Ruling) -> None:
        """A door gave a ruling to the host. That counts as delivery only if we see no traffic.

        Otherwise the proof is `journal.sent`: the text in a request that the provider took.
        """
        if ruling.interventions and not self.model_calls:
            self.journal.delivered(ruling)

    def enact(self, ruling: Ruling, conversation: str = MAIN) -> Ruling:
        """Journal a ruling and carry out its halt. The budget and the clock use this too."""
        for intervention in ruling.interventions:
            if self.halt:
                break
            if intervention.code != limits.GAVE_UP:
                self.journal.intervened(intervention)
            if intervention.guard == "loop":
                message = self.journal.clean(intervention.message)
                self.journal.alerts.send("looping", message, about=conversation)
            if not self.policy.root:
                told = f"{conversation}: {intervention.label}: {intervention.message}"
                self._say(self.journal.clean(told))
            if intervention.effect == "halt":
                self._halt(intervention, conversation)
        return ruling

    def allow(self, glob: str) -> None:
        """A person permits `glob` from now on."""
        glob = checked_glob(glob, self.policy.root)
        with self._lock:
            self.policy = replace(self.policy, allowed=(*self.policy.allowed, glob))
        self.journal.add(records.Allowed(at=time.time(), glob=glob))

    def notice(self, code: str, message: str) -> None:
        """Tell the person at once, and again in the report. Once for each code."""
        if self.journal.notice(code, message):
            self._say(self.journal.clean(message))

    def _propose(self, call: Call, action: Action, conversation: str) -> Ruling:
        if halted := self._halted(conversation):
            return halted
        with self._lock:
            index = self.steps
            self._proposed = index + 1
            _remember(self._pending, call.id, (index, call, action))
        targets = self.project.targets(action) if self.project and action.writes else ()
        event = events.Proposed(step=index, action=action, targets=targets)
        ruling = self._judge(event, conversation)
        if self.project and action.may_write and ruling.allowed:
            self.project.checkpoint(f"before step {index}: {call.name}", index, targets)
        return ruling

    def _steps(self, batch: Sequence[tuple[Call, Result]], conversation: str) -> list[Step]:
        steps = []
        for call, result in batch:
            with self._lock:
                index, proposed, action = self._pending.pop(call.id, (self._finished, None, None))
                self._finished += 1
            if action is None or proposed != call:
                action = describe(call, self.policy.root)
            steps.append(Step(index, call, action, result))
            self.journal.add(self._tool_call(steps[-1], conversation))
            self.on_step(steps[-1])
        return steps

    def _tool_call(self, step: Step, conversation: str) -> records.ToolCall:
        """Output can quote any file, so only an error's last line is kept."""
        error = step.result.text[-2000:].strip().rpartition("\n")[2] if step.result.failed else ""
        return records.ToolCall(
            at=time.time(),
            step=step.index,
            conversation=conversation,
            tool=step.call.name,
            subject=self.journal.clean(step.action.subject[:2000].partition("\n")[0])[:200],
            failed=step.result.failed,
            excerpt=self.journal.clean(error)[:200],
        )

    def _observe(self, steps: Sequence[Step], conversation: str) -> Ruling:
        if halted := self._halted(conversation):
            return halted
        ruling = SILENCE
        index = steps[-1].index if steps else self.steps
        changed = self.project.look(index) if self.project and _may_have_written(steps) else None
        if changed:
            ruling += self._judge(changed, conversation) + self._after_edit(conversation)
        if steps:
            tree = self.project.latest.tree if self.project else None
            event = events.Finished(steps=tuple(steps), tree=tree, at=time.monotonic())
            ruling += self._judge(event, conversation)
        if changed and not ruling.interventions:
            self.journal.alerts.clear("looping", about=conversation)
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

    def _judge(self, event: events.Event, conversation: str) -> Ruling:
        with self._lock:
            state = self._states.pop(conversation, None) or engine.State()
            state, ruling = engine.step(self.policy, state, event)
            _remember(self._states, conversation, state)
        return self.enact(ruling, conversation) if ruling.interventions else ruling

    def _halt(self, intervention: Intervention, conversation: str) -> None:
        """A run halts as a whole. A gateway serves strangers, so it halts one conversation."""
        if intervention.code != limits.GAVE_UP:
            message = self.journal.clean(intervention.message)
            self.journal.alerts.send("halted", message, about=conversation)
        self.journal.delivered(Ruling((intervention,)))
        if self.policy.root:
            self.halt = intervention
            self.on_halt()
        else:
            with self._lock:
                _remember(self._halts, conversation, Ruling((intervention,)))

    def _halted(self, conversation: str) -> Ruling | None:
        return Ruling((self.halt,)) if self.halt else self._halts.get(conversation)

    def _first_time(self, what: str) -> bool:
        with self._lock:
            first = what not in self._once
            self._once.add(what)
        return first


def _may_have_written(steps: Sequence[Step]) -> bool:
    return not steps or any(step.action.may_write for step in steps)


def _remember(memory: dict[str, V], key: str, value: V) -> None:
    memory[key] = value
    if len(memory) > _MOST_REMEMBERED:
        del memory[next(iter(memory))]
