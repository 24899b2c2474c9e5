"""Put a live run's events to the engine, and carry out what it rules."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from handrail import engine
from handrail.core import events, records
from handrail.core.paths import checked_glob
from handrail.core.policy import Policy
from handrail.core.rulings import Intervention, Ruling
from handrail.guards.limits import GAVE_UP
from handrail.store.runs import QUIET_STEPS
from handrail.supervisor.halted import Halted
from handrail.supervisor.journal import Journal

MAIN = "main"
_MOST_CONVERSATIONS = 500  # A long conversation's history takes about 130 KB.


@dataclass(slots=True)
class _Memory:
    """What is kept of one conversation."""

    state: engine.State = field(default_factory=engine.State)
    halt: Ruling | None = None
    quiet: int = 0
    """Steps since it last looped."""


class Referee:
    """Safe to call from any thread, and never waits for the disk."""

    def __init__(self, policy: Policy, journal: Journal, say: Callable[[str], None]) -> None:
        self.policy = policy
        self.journal = journal
        self.halt: Intervention | None = None
        self.on_halt: Callable[[], None] = lambda: None
        self._say = say
        self._lock = threading.RLock()
        self._memories: dict[str, _Memory] = {}

    def enact(self, ruling: Ruling, conversation: str = MAIN) -> Ruling:
        """Journal a ruling and carry out its halt. The budget and the clock use this too."""
        with self._lock:
            for intervention in ruling.interventions:
                if not self.halt:
                    self._carry_out(intervention, conversation)
        return ruling

    def halt_for(self, ruling: Ruling, conversation: str = MAIN) -> Halted:
        """Enact a halt, and give the exception. If two come at once, both name the first."""
        self.enact(ruling, conversation)
        return Halted(self.halt or ruling.interventions[0])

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

    def _judge(self, event: events.Event, conversation: str) -> Ruling:
        with self._lock:
            memory = self._memory(conversation)
            memory.state, ruling = engine.step(self.policy, memory.state, event)
            repeating = bool(memory.state.steps.looping)
            if isinstance(event, events.Finished):
                self._count_step(memory, conversation, looping=repeating)
            elif isinstance(event, events.Prompted) and ruling.loop:
                if not event.prompt.results:
                    self._count_step(memory, conversation, looping=ruling.loop.looping)
                elif repeating:  # A loop goes on between its alarms, and `status` must see that.
                    ruling = replace(ruling, loop=replace(ruling.loop, looping=True))
            return self.enact(ruling, conversation)

    def _count_step(self, memory: _Memory, conversation: str, *, looping: bool) -> None:
        memory.quiet = 0 if looping else memory.quiet + 1
        if memory.quiet == QUIET_STEPS:
            self.journal.alerts.clear("looping", about=conversation)

    def _carry_out(self, intervention: Intervention, conversation: str) -> None:
        journal, halts = self.journal, intervention.effect == "halt"
        finding = journal.clean(intervention.finding)
        if intervention.code != GAVE_UP:
            journal.intervened(intervention)
            if intervention.guard == "loop":
                journal.alerts.send("looping", finding, conversation)
            if halts:
                journal.alerts.send("halted", finding, conversation)
        if not self.policy.root:
            self._say(f"{journal.clean(conversation)}: {intervention.label}: {finding}")
        if halts:
            self._halt(intervention, conversation)

    def _halt(self, intervention: Intervention, conversation: str) -> None:
        """A run halts as a whole. A gateway serves strangers, so it halts one conversation."""
        self.journal.delivered(ruling := Ruling((intervention,)))
        if self.policy.root:
            self.halt = intervention
            self.on_halt()
        else:
            self._memory(conversation).halt = ruling

    def _halted(self, conversation: str) -> Ruling | None:
        if self.halt:
            return Ruling((self.halt,))
        with self._lock:
            return self._memory(conversation).halt

    def _memory(self, conversation: str) -> _Memory:
        """The conversation that has been silent for longest is the one forgotten."""
        memory = self._memories.pop(conversation, None) or _Memory()
        self._memories[conversation] = memory
        if len(self._memories) > _MOST_CONVERSATIONS:
            del self._memories[next(iter(self._memories))]
        return memory
