"""Whoever started the agent. All text that reaches them may be the model's own."""

from typing import Protocol


class Person(Protocol):
    """The command line supplies one."""

    present: bool
    """Somebody is at a terminal, and can answer."""

    def stream(self, text: str) -> None:
        """Show a piece of the model's reply."""

    def end_line(self) -> None:
        """The reply is over."""

    def show(self, text: str) -> None:
        """Show whole lines of progress."""

    def say(self, message: str) -> None:
        """Show one of Handrail's own messages."""

    async def ask(self, prompt: str) -> str | None:
        """One line of input. None, at once, if nobody is there."""


def is_yes(answer: str | None) -> bool:
    """Only a plain yes is one."""
    return (answer or "").strip().lower() in ("y", "yes")


def own_words(answer: str | None) -> str:
    """What a person said in place of a plain no."""
    words = (answer or "").strip()
    return "" if words.lower() in ("n", "no") else words
