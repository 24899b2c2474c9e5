"""What `handrail agent` and `handrail plan` share: their input, and the person at the terminal."""

import os
import sys
from typing import TYPE_CHECKING, Any, Literal, TextIO

import click

from handrail.cli.options import F
from handrail.core.errors import UsageError
from handrail.ui.terminal import plain, say

if TYPE_CHECKING:
    from handrail.agent.job import Agent


def model_options(function: F) -> F:
    """Add the task, the model and its context window."""
    window = click.option(
        "--context-window",
        type=click.IntRange(min=2000),
        metavar="TOKENS",
        help="For a model that Handrail does not know. Default: 32000.",
    )
    model = click.option(
        "--model",
        required=True,
        envvar="HANDRAIL_MODEL",
        metavar="openai:NAME|anthropic:NAME",
        help="For a local server, add --upstream.",
    )
    return click.argument("task", nargs=-1, required=True)(model(window(function)))


def build_agent(job: Literal["agent", "plan"], given: dict[str, Any], text_to: TextIO) -> "Agent":
    """Check the input and set up the agent. Trimming is on unless someone turned it off."""
    from handrail.agent.model import choose_model
    from handrail.config.places import project_root
    from handrail.config.settings import load_settings

    task = " ".join(given.pop("task")).encode(errors="replace").decode().strip()
    if not task:
        raise UsageError("The task is empty.")
    name, window, yes = given.pop("model"), given.pop("context_window"), given.pop("yes", False)
    settings = load_settings(root := project_root(), given)
    model = choose_model(name, settings.upstream)

    from handrail.agent.job import Agent
    from handrail.supervisor.library import Supervisor

    person = Terminal(text_to)
    options: Any = given | {"trim": settings.trim is not False}
    label = f"{model.provider}:{model.name}: {task[:2000]}"
    guard = Supervisor(root, say=person.say, label=label, job=job, **options)
    return Agent(guard, model, person, task, yes, window)


class Terminal:
    """The model's words go to `text_to`, and all else to stderr."""

    def __init__(self, text_to: TextIO) -> None:
        self.present = _can_answer()
        self._text_to = text_to
        self._mid_line = False

    def stream(self, text: str) -> None:
        if text:
            print(plain(text), end="", file=self._text_to, flush=True)
            self._mid_line = not text.endswith("\n")

    def end_line(self) -> None:
        """Finish the model's last line, if it did not."""
        if self._mid_line:
            self.stream("\n")

    def show(self, text: str) -> None:
        self.end_line()
        print(plain(text), file=sys.stderr, flush=True)

    def say(self, message: str) -> None:
        self.end_line()
        say(message)

    async def ask(self, prompt: str) -> str | None:
        """Waits on the event loop, so that a halt or the clock can end the question."""
        import asyncio
        import termios

        if not self.present:
            return None
        self.end_line()
        termios.tcflush(0, termios.TCIFLUSH)  # What was typed before the question is no answer.
        print(plain(prompt), end="", file=sys.stderr, flush=True)
        loop, typed = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(0, typed.set)
        try:
            await typed.wait()
        finally:
            loop.remove_reader(0)
        line = os.read(0, 1 << 16)
        if not line:
            self.show("")
        return line.decode(errors="replace").strip() if line else None


def _can_answer() -> bool:
    """A job in the background would be stopped if it read the terminal."""
    if not (os.isatty(0) and sys.stderr.isatty()):
        return False
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return True
