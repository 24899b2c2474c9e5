"""One message history in a library run: its model calls, its tool calls and their results."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, ParamSpec, TypeVar

from msgspec import Struct

from handrail.actions.repair import Repaired, Unrepairable
from handrail.config.places import state_folder
from handrail.core.calls import Call, Result
from handrail.core.errors import UsageError
from handrail.core.rulings import SILENCE, Ruling
from handrail.guards import replies
from handrail.store.originals import Originals
from handrail.supervisor.background import Background
from handrail.supervisor.batch import Batch
from handrail.supervisor.halted import Halted
from handrail.supervisor.metering import Meter, history_key, newest_prompt, unmetered
from handrail.supervisor.session import Session
from handrail.supervisor.shapes import Tools, as_text, read_call, read_reply, read_tools
from handrail.supervisor.trimming import MessageTrimmer, terms_for
from handrail.trim import wording
from handrail.trim.results import name_for
from handrail.wire.parts import Reply, parse_arguments

P = ParamSpec("P")
T = TypeVar("T")
Run = Callable[[str, Any], Any] | Mapping[str, Callable[..., Any]]
"""Runs a tool: one function of its name and arguments, or a function for each name."""


class Proposal(Struct, frozen=True):
    """A tool call, repaired if it needed that, and the ruling on it."""

    id: str
    name: str
    arguments: Any
    """A dictionary; the text itself for a tool that takes free text."""
    ruling: Ruling
    message: str = ""
    """If the call is not allowed, what to give the model as its result."""

    @property
    def allowed(self) -> bool:
        """Whether to run it. If so, the checkpoint before it is complete."""
        return self.ruling.allowed


class Conversation:
    """Each method that may wait has an async twin, whose name starts with `a`."""

    def __init__(
        self, name: str, tools: Tools | None, live: Callable[[], tuple[Session, Background]]
    ) -> None:
        self._name, self._live = name, live
        self._own_tools = tools is not None
        self._tools = None if tools is None else read_tools(tools)
        self._offered: object = None
        self._batch = Batch()
        self._cut_off: Call | None = None
        self._trimmer: MessageTrimmer | None = None

    @property
    def session(self) -> Session:
        """The live run, for joining another door to it, such as the gateway."""
        return self._live()[0]

    def ask(self, create: Callable[P, T], /, *args: P.args, **request: P.kwargs) -> T:
        """Make the model call `create(**request)` under the run's limits. Raises Halted."""
        meter, background = self._asking(create, request), self._live()[1]
        try:
            background.start(meter.reserve()).result()
            response = _finished(create(*args, **request), "aask")
        except BaseException as error:
            background.start(meter.settle(error)).result()
            raise
        background.start(meter.settle(self._heard(response))).result()
        return response

    async def aask(
        self, create: Callable[P, Awaitable[T]], /, *args: P.args, **request: P.kwargs
    ) -> T:
        """`ask` for an async client."""
        meter, background = self._asking(create, request), self._live()[1]
        try:
            await asyncio.wrap_future(background.start(meter.reserve()))
            response = await create(*args, **request)
        except BaseException as error:
            await asyncio.shield(asyncio.wrap_future(background.start(meter.settle(error))))
            raise
        settled = background.start(meter.settle(self._heard(response)))
        await asyncio.shield(asyncio.wrap_future(settled))
        return response

    def call(self, call: object, run: Run) -> str:
        """Propose a call, run it if it is allowed, and give the text for the model.

        An exception in the tool becomes a failed result. Raises Halted once the run is over.
        """
        proposal = self._going_on(self.propose(call))
        if not proposal.allowed:
            return proposal.message
        try:
            output = _finished(_run(run, proposal), "acall")
        except (Halted, UsageError):
            raise
        except Exception as error:
            return self.observe(proposal, error)
        return self.observe(proposal, output)

    async def acall(self, call: object, run: Run) -> str:
        """`call`, for tools that may be async."""
        proposal = self._going_on(await self.apropose(call))
        if not proposal.allowed:
            return proposal.message
        try:
            output = _run(run, proposal)
            output = await output if inspect.isawaitable(output) else output
        except (Halted, UsageError):
            raise
        except Exception as error:
            output = error
        return await self.aobserve(proposal, output)

    def propose(self, call: object, arguments: object = None) -> Proposal:
        """Rule on an SDK's tool call, or on a name and arguments. Run what comes back."""
        call, ruling = self._repaired(call, arguments)
        ruling = self.session.propose(call, self._name) if ruling.allowed else ruling
        if batch := self._refused(call, ruling):
            ruling += self.session.observe(batch, self._name)
        return Proposal(call.id, call.name, call.arguments, ruling, self._told(ruling))

    async def apropose(self, call: object, arguments: object = None) -> Proposal:
        """`propose`. It leaves the event loop only when the disk is needed."""
        call, ruling = self._repaired(call, arguments)
        ruling = await self.session.apropose(call, self._name) if ruling.allowed else ruling
        if batch := self._refused(call, ruling):
            ruling += await self.session.aobserve(batch, self._name)
        return Proposal(call.id, call.name, call.arguments, ruling, self._told(ruling))

    def observe(self, proposal: Proposal, output: object, *, failed: bool | None = None) -> str:
        """Take a call's output or exception. Gives its text, with anything that the guards add."""
        text, batch = self._took(proposal, output, failed)
        return self._told(self.session.observe(batch, self._name), text) if batch else text

    async def aobserve(
        self, proposal: Proposal, output: object, *, failed: bool | None = None
    ) -> str:
        """`observe`. It leaves the event loop only when the disk is needed."""
        text, batch = self._took(proposal, output, failed)
        return self._told(await self.session.aobserve(batch, self._name), text) if batch else text

    def trim(self, messages: Sequence[T], model: str = "", *, force: bool = False) -> list[T]:
        """A shorter copy of an OpenAI chat or Anthropic history. Pass the whole one each time.

        Only the bodies of results change. `force` masks old ones even if that costs more.
        """
        self._trimmer = self._trimmer or MessageTrimmer(self.session)
        return self._trimmer.trim(messages, model, force=force)

    def mask(self, result: str) -> str:
        """A placeholder for an old result, for your own compaction. A short one stays as it is."""
        if not (name := name_for(result)):
            return result
        saved = terms_for(self.session).save(name, result)
        return wording.masked(name) if saved else "[Old result hidden.]"

    def recall(self, name: str) -> str:
        """The result that a placeholder names, as `handrail recall` prints it."""
        return Originals(state_folder()).read(name).decode()

    def expect(self, calls: Sequence[object]) -> None:
        """These calls came in one reply, so judge their results together. `ask` does this."""
        self._batch.expect(len(calls))

    def _asking(self, create: Callable[..., object], request: dict[str, Any]) -> Meter:
        session = self.session
        if not isinstance(request.get("model"), str):
            raise UsageError("Give `ask` the model's name as `model=`, so that it can be priced.")
        if request.get("stream") is True:
            raise UsageError(
                "`ask` needs the whole reply. To stream, give it a function of your own that "
                "streams and then returns the final message."
            )
        ruling = session.prompted(newest_prompt(request), self._name)
        if session.halt:
            raise Halted(session.halt)
        history = request.get(key := history_key(request))
        if ruling.message and isinstance(history, list):
            history.append({"role": "user", "content": self._told(ruling)})
        if session.settings.trim and key == "messages" and isinstance(history, list):
            request[key] = self.trim(history, request["model"])
        elif session.settings.trim:
            session.notice("NOT_TRIMMED", "Only a list of `messages` can be trimmed.")
        offered = request.get("tools")
        if not self._own_tools and isinstance(offered, list | tuple) and offered != self._offered:
            self._tools, self._offered = read_tools(offered), offered[:]
        return Meter(session, self._name, create, request, ruling.loop)

    def _heard(self, response: object) -> Reply:
        reply = read_reply(response)
        self.session.replied(reply.text, len(reply.calls), self._name)
        self.expect(reply.calls)
        self._cut_off = reply.calls[-1] if reply.cut_off and reply.calls else None
        return reply

    def _repaired(self, given: object, arguments: object) -> tuple[Call, Ruling]:
        session = self.session
        if blind := unmetered(session):
            raise UsageError(blind)
        call, text = read_call(given, arguments)
        last = self._cut_off
        cut_off = last is not None and (call.name, call.arguments) == (last.name, last.arguments)
        outcome = self._tools and self._tools.repair(call.name, text, cut_off)
        if isinstance(outcome, Repaired):
            session.repaired(outcome.name, outcome.repairs)
            return Call(call.id, outcome.name, parse_arguments(outcome.arguments)), SILENCE
        if isinstance(outcome, Unrepairable):
            broken = replies.broken_call(session.steps, outcome.code, outcome.error)
            return call, session.enact(broken, self._name)
        return call, SILENCE

    def _refused(self, call: Call, ruling: Ruling) -> list[tuple[Call, Result]]:
        """A refusal is a result too, so that trying it again and again is a loop."""
        if ruling.allowed or ruling.halted:
            return []
        return self._batch.add(call, Result(ruling.interventions[-1].message, failed=True))

    def _took(
        self, proposal: Proposal, output: object, failed: bool | None
    ) -> tuple[str, list[tuple[Call, Result]]]:
        if not isinstance(proposal, Proposal):
            raise UsageError("`observe` takes what `propose` returned, and then the output.")
        if not proposal.allowed:
            return proposal.message, []
        if isinstance(output, BaseException):
            output = Result(f"{type(output).__name__}: {output}", failed=True)
        result = output if isinstance(output, Result) else Result(as_text(output), failed)
        call = Call(proposal.id, proposal.name, proposal.arguments)
        return result.text, self._batch.add(call, result)

    def _told(self, ruling: Ruling, text: str = "") -> str:
        if not (ruling.interventions and ruling.message):
            return text
        self.session.handed_over(ruling)
        message = self.session.journal.clean(ruling.message)
        return f"{text}\n\n{message}" if text else message

    def _going_on(self, proposal: Proposal) -> Proposal:
        if self.session.halt:
            raise Halted(self.session.halt)
        return proposal


def _run(run: Run, proposal: Proposal) -> Any:
    if callable(run):
        return run(proposal.name, proposal.arguments)
    tool, arguments = run[proposal.name], proposal.arguments
    return tool(arguments) if isinstance(arguments, str) else tool(**arguments)


def _finished(value: T, twin: str) -> T:
    if inspect.iscoroutine(value):
        value.close()
        raise UsageError(f"That function is async: use `await guard.{twin}(...)`.")
    return value
