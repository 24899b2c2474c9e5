"""What a run permits. Frozen at the start; only a person widens it."""

from typing import Literal

from msgspec import Struct

from handrail.core.loops import LoopLimits

OnLoop = Literal["off", "warn", "nudge", "halt"]


class Policy(Struct, frozen=True, kw_only=True):
    """Globs are relative to `root`, unless they are absolute."""

    root: str = ""
    """The project's real, absolute path. Empty where there is no project."""
    scope: tuple[str, ...] = ()
    """Where the agent may write. Empty means that there is no scope lock."""
    contract: tuple[str, ...] | None = None
    """A contract's files. A write must match these as well as `scope`."""
    protect: tuple[str, ...] = ()
    """Protected on top of the judge, with or without a check."""
    unlock: tuple[str, ...] = ()
    """Freed from protection, though not from the scope."""
    allowed: tuple[str, ...] = ()
    """Permitted by a person during the run: in scope and unlocked."""
    judged: bool = False
    """There is a check, so the judge is protected."""
    new_tests: bool = True
    """New test files, and edits that only add tests, are allowed."""
    first_lockfiles: bool = False
    """An install may leave a lockfile where there was none. A branch under review may not."""
    exempt: tuple[str, ...] = ()
    """Absolute globs outside the project that scope leaves alone: temporary folders, plans."""
    sealed: tuple[str, ...] = ()
    """Absolute globs that nothing unlocks: Handrail's state and the host's hook settings."""
    host_writes: tuple[str, ...] = ()
    """Absolute globs that the host rewrites by itself. Only a call that names one is judged."""
    on_loop: OnLoop = "halt"
    loops: LoopLimits = LoopLimits()
    max_calls: int | None = None
