"""A saved state of the project, and how two of them differ."""

from typing import Literal

from msgspec import Struct


class Checkpoint(Struct, frozen=True, kw_only=True):
    """A commit in the shadow repository."""

    id: str
    """What the user types after `handrail undo`."""
    tree: str
    """Equal for equal content."""
    name: str
    at: float


class Change(Struct, frozen=True):
    """One path that differs between two checkpoints."""

    path: str
    kind: Literal["added", "modified", "deleted"]
