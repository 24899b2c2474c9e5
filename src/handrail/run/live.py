"""The time while the agent runs: the doors are open, and a halt, the clock or a signal ends it."""

import asyncio
import contextlib
import os
import shutil
import signal
import sysconfig
import time
from collections.abc import Callable, Iterator, Mapping

from handrail.gateway.server import serve
from handrail.guards import limits
from handrail.hooks.door import HookDoor
from handrail.hooks.wiring import Wiring
from handrail.process.keeper import RUN_VARIABLE
from handrail.process.tree import process_tree
from handrail.supervisor.control import control_socket
from handrail.supervisor.session import Session

# After a halt every call is refused, so the host may have a moment to show why and leave.
_GRACE_SECONDS = 0.5
_DOUBLE_PRESS_SECONDS = 2.0
_OUR_CREDENTIALS = ("HANDRAIL_STORE", "HANDRAIL_ALERT", "HANDRAIL_ALERT_COMMAND")


async def supervise(session: Session, wiring: Wiring, stdout: int | None = None) -> int | None:
    """Run the agent to its end. Gives its exit status, or None if a person interrupted it."""
    loop = asyncio.get_running_loop()
    stop = asyncio.Event()
    interrupts = _Interrupts(stop.set, patient=not session.unattended)
    door = HookDoor(session, wiring)

    def halted() -> None:
        loop.call_soon_threadsafe(loop.call_later, _GRACE_SECONDS, stop.set)

    def timed_out(seconds: float) -> None:
        session.enact(limits.timed_out(session.steps, seconds))
        stop.set()

    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(interrupts.handled())
        gateway = await stack.enter_async_context(
            serve(session, wiring.upstreams, hook=door.answer)
        )
        control = await stack.enter_async_context(control_socket(session))
        launch = stack.enter_context(wiring.launch(gateway.url, gateway.hook_url))
        session.on_halt = halted
        env = agent_environment(launch.env, control)
        pulse = session.project.workspace.pulse if session.project else None
        async with process_tree(launch.argv, env, stdout=stdout, pulse=pulse) as exited:
            exited.add_done_callback(lambda _: stop.set())
            if limit := session.settings.timeout:
                stack.callback(loop.call_later(limit, timed_out, limit).cancel)
            await stop.wait()
    session.on_halt = lambda: None
    door.close()
    if not (session.model_calls or session.hooked):
        session.journal.notice(
            "BLIND",
            "No model traffic or hooks came from the agent, so refusals, loop detection, "
            "per-step checkpoints and the budget were blind. The verdict comes from the disk.",
        )
    elif not session.model_calls:
        session.journal.notice(
            "BLIND",
            "No model traffic came through the gateway, so the budget, --max-calls, repair and "
            "trimming were blind.",
        )
    interrupted = not session.halt and interrupts.ended_the_run(exited.result())
    return None if interrupted else exited.result()


class _Interrupts:
    """Ctrl-C ends an unattended run. An interactive agent gets to handle the first one itself."""

    def __init__(self, stop: Callable[[], None], *, patient: bool) -> None:
        self._stop = stop
        self._patient = patient
        self._stopped = False
        self._pressed = float("-inf")

    @contextlib.contextmanager
    def handled(self) -> Iterator[None]:
        loop = asyncio.get_running_loop()
        numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        before = {number: signal.getsignal(number) for number in numbers}
        for number, handler in before.items():
            if (number, handler) != (signal.SIGHUP, signal.SIG_IGN):  # As under `nohup`.
                loop.add_signal_handler(number, self._received, number)
        try:
            yield
        finally:
            for number, handler in before.items():
                loop.remove_signal_handler(number)
                signal.signal(number, handler)

    def ended_the_run(self, status: int) -> bool:
        return self._stopped or self._just_pressed() or status == 128 + signal.SIGINT

    def _just_pressed(self) -> bool:
        return time.monotonic() - self._pressed < _DOUBLE_PRESS_SECONDS

    def _received(self, number: int) -> None:
        if number == signal.SIGINT and self._patient and not self._just_pressed():
            self._pressed = time.monotonic()
        else:
            self._stopped = True
            self._stop()


def agent_environment(env: Mapping[str, str], control: str) -> dict[str, str]:
    """`env` without our credentials, and with what the `handrail` commands that we offer need."""
    path = env.get("PATH", os.defpath)
    if not shutil.which("handrail", path=path):
        path = os.pathsep.join([path, sysconfig.get_path("scripts")])
    theirs = {name: value for name, value in env.items() if name not in _OUR_CREDENTIALS}
    return {**theirs, RUN_VARIABLE: control, "PATH": path}
