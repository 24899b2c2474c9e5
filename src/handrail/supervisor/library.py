"""`handrail.Supervisor`: every guard, around an agent loop of your own."""

import asyncio
import contextlib
import os
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from types import TracebackType
from typing import Any, Self, TypeVar, Unpack

from msgspec.structs import replace

from handrail.config.contract import checked_contract, find_contract, read_contract
from handrail.config.places import project_root
from handrail.config.settings import load_settings
from handrail.core.contract import Contract
from handrail.core.errors import UsageError
from handrail.core.paths import matches
from handrail.core.records import Job
from handrail.core.report import Report
from handrail.guards import limits
from handrail.supervisor import contracts
from handrail.supervisor.background import Background
from handrail.supervisor.control import control_socket
from handrail.supervisor.conversation import Conversation
from handrail.supervisor.halted import Halted
from handrail.supervisor.lifetime import build_policy, conclude, open_session, take_baseline
from handrail.supervisor.metering import unmetered
from handrail.supervisor.options import Options
from handrail.supervisor.session import MAIN, Session
from handrail.supervisor.shapes import Tools

T = TypeVar("T")


class Supervisor(Conversation):
    """One run, as a `with` or `async with` block.

    Entering saves the project and runs the check. Leaving judges the disk and sets `report`, even
    if the block raised. Options override `HANDRAIL_*` variables and `handrail.toml`.
    """

    def __init__(
        self,
        root: str | os.PathLike[str] | None = None,
        *,
        tools: Tools | None = None,
        say: Callable[[str], None] | None = None,
        label: str = "",
        job: Job = "library",
        **options: Unpack[Options],
    ) -> None:
        """`say` hears what a person should know at once. `label` names the run in its report."""
        super().__init__(MAIN, tools, self._parts)
        self.root = project_root() if root is None else Path(root).expanduser().resolve()
        if not self.root.is_dir():
            raise UsageError(f"The project {self.root} is not a folder.")
        if job == "library" and dict(options).get("upstream"):
            raise UsageError("`upstream` does not apply here: give your client its `base_url`.")
        given = {k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in options.items()}
        self.settings = load_settings(self.root, given)
        self.contract: Contract | None = None
        """The contract in force, if any."""
        self.control = ""
        """The socket on which `handrail allow` and `handrail give-up` reach the run."""
        self._say, self._label, self._job = say or _log, label, job
        self._open: tuple[Session, Background] | None = None
        self._stack: contextlib.ExitStack | None = None
        self._report: Report | None = None

    def __enter__(self) -> Self:
        if self._stack:
            raise UsageError("A Supervisor is one run. Make another for the next.")
        settings, policy = self.settings, build_policy(self.settings, self.root)
        if self._job == "plan":  # It changes nothing, so the check has nothing to judge.
            settings = replace(settings, check=None)
        if settings.contract is not None:
            self.contract = read_contract(find_contract(settings.contract, self.root), self.root)
        with contextlib.ExitStack() as stack:
            session = stack.enter_context(
                open_session(settings, policy, job=self._job, say=self._say, command=self._label)
            )
            try:
                take_baseline(session)
            except KeyboardInterrupt:
                self._report = conclude(session, interrupted=True)
                raise
            self._doors = stack.enter_context(contextlib.ExitStack())
            background = self._doors.enter_context(Background())
            self.control = background.hold(control_socket(session))
            if settings.timeout:
                background.start(_clock(session, settings.timeout))
            self._open, self._stack = (session, background), stack.pop_all()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> bool | None:
        session = self.session
        ours = _is_halt(error, session)
        status = 1 if isinstance(error, Exception) and not ours else None
        if isinstance(error, SystemExit):
            status = error.code if isinstance(error.code, int) else int(error.code is not None)
        stopped = isinstance(error, KeyboardInterrupt | asyncio.CancelledError)
        with self._stack or contextlib.nullcontext():
            try:
                self._doors.close()
                if status and isinstance(error, Exception):
                    cause = session.journal.clean(str(error) or type(error).__name__)
                    session.journal.notice("AGENT_FAILED", f"The agent failed: {cause[:800]}")
                elif self._job == "library" and not stopped and (blind := unmetered(session)):
                    session.notice("BLIND", blind)
                self._report = conclude(session, interrupted=stopped, agent_exit_status=status)
            finally:
                self._open = None
        return ours

    async def __aenter__(self) -> Self:
        opening = asyncio.ensure_future(asyncio.to_thread(self.__enter__))
        try:
            await asyncio.shield(opening)
        except asyncio.CancelledError as error:
            await opening
            await asyncio.to_thread(self.__exit__, type(error), error, None)
            raise
        self._deadline = await asyncio.timeout(self.settings.timeout).__aenter__()
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> bool | None:
        try:
            await self._deadline.__aexit__(kind, error, traceback)
        except TimeoutError:
            error = _time_out(self.session)
        return await asyncio.shield(asyncio.to_thread(self.__exit__, kind, error, traceback))

    @property
    def report(self) -> Report:
        """The verdict and all that happened. Inside the block, the run so far."""
        return self._report or self.session.journal.report(live=True)

    @property
    def halted(self) -> bool:
        """Whether a guard, a limit or the agent's giving up has ended the run."""
        if self._report:
            return self._report.ended in ("halted", "gave_up")
        return self.session.halt is not None

    def brief(self, task: str) -> str:
        """The task, with the contract and, the first time, the check's failing output."""
        if self.contract:
            task += f"\n\nWork under this contract. Change no other file.\n{self.contract.text}"
        return self._told(self.session.opening(), task)

    def finishing(self) -> str:
        """The model says that it is done. Text comes back once, if the check fails: send it."""
        return self._told(self.session.finishing())

    async def afinishing(self) -> str:
        """`finishing`, off the event loop."""
        return self._told(await self.session.afinishing())

    def subagent(self, name: str, tools: Tools | None = None) -> Conversation:
        """Another conversation in this run, with its own tools and its own memory of loops."""
        return Conversation(name, tools, self._parts)

    def user_spoke(self) -> None:
        """A person gave a new instruction, so earlier attempts no longer count as a loop."""
        self.session.user_spoke()

    def allow(self, glob: str) -> None:
        """Permit more paths from now on. This is a person's decision: never make it a tool."""
        self.session.allow(glob)

    def permits(self, path: str | os.PathLike[str]) -> bool:
        """Whether a real path is in the project, or one outside it that a person has named."""
        named = (*self.session.policy.scope, *self.session.policy.allowed)
        return Path(path).is_relative_to(self.root) or matches(named, os.fspath(path))

    def notice(self, code: str, message: str) -> None:
        """Add a notice to the report, once for each code."""
        self.session.journal.notice(code, message)

    def context_window(self, model: str) -> int | None:
        """How many tokens a model can hold, if that is known."""
        return self.session.spend.prices.context_window(model)

    async def until_halted(self, work: Awaitable[T]) -> T:
        """Await `work`. Any halt, such as `handrail give-up`, cancels it and raises Halted."""
        session, loop = self.session, asyncio.get_running_loop()
        working, before = asyncio.ensure_future(work), session.on_halt

        def stop() -> None:
            loop.call_soon_threadsafe(working.cancel)

        session.on_halt = stop
        if session.halt:
            working.cancel()
        try:
            return await working
        except (asyncio.CancelledError, Halted):
            if session.halt is None:
                raise
            raise Halted(session.halt) from None
        finally:
            session.on_halt = before

    def draft(self, fields: Mapping[str, Any]) -> Contract:
        """A contract from its JSON form, not yet in force. Raises UsageError with the fault."""
        contract = checked_contract(fields, self.root)
        return replace(contract, task=self.session.journal.clean(contract.task))

    def terms(self, contract: Contract) -> str:
        """A contract for reading, with a note for each of its files that stays locked."""
        return contracts.terms(contract, self.session.policy)

    def save(self, contract: Contract) -> Path:
        """Keep a contract in Handrail's state folder, for as long as this run is kept."""
        return contracts.keep(contract, self.session.journal.run_id)

    def narrow(self, contract: Contract) -> None:
        """Lock the rest of the run to a contract. What has already changed may stay changed."""
        contracts.lock(self.session, contract)
        self.contract = contract

    def _parts(self) -> tuple[Session, Background]:
        if self._open is None:
            raise UsageError("Use a Supervisor inside its `with` block; read `report` after it.")
        return self._open


async def _clock(session: Session, seconds: float) -> None:
    await asyncio.sleep(seconds)
    _time_out(session)


def _time_out(session: Session) -> Halted:
    return session.halt_for(limits.timed_out(session.steps, session.settings.timeout or 0))


def _is_halt(error: BaseException | None, session: Session) -> bool:
    """Whether an exception is only this run's own halt, and not that of a run around it."""
    if isinstance(error, BaseExceptionGroup):
        return all(_is_halt(inner, session) for inner in error.exceptions)
    return isinstance(error, Halted) and error.intervention is session.halt


def _log(message: str) -> None:
    import logging

    logging.getLogger("handrail").warning("handrail: %s", message)
