"""What `fix` needs from whoever is watching."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Literal, Protocol

from handrail.workspace.diff import FileDiff

Answer = Literal["yes", "no", "all", "quit"]


class Person(Protocol):
    """Texts have had their secrets removed, but are not yet safe for a terminal."""

    @property
    def present(self) -> bool:
        """False once it is known that no question will be answered."""

    def say(self, message: str) -> None:
        """One line."""

    def progress(self, doing: str, settled: int, total: int) -> None:
        """How far the run is."""

    def show(self, titles: Sequence[str], source: str, diffs: Sequence[FileDiff]) -> None:
        """A proposed fix."""

    def ask(self) -> Answer:
        """Whether to go ahead with the fix that was shown last."""

    def paused(self) -> AbstractContextManager[None]:
        """Leave the terminal to someone else."""
