"""The verdict and its evidence."""

from typing import Literal

from msgspec import Struct

Verdict = Literal[
    "verified", "no_regression", "failed", "tampered", "out_of_scope", "inconclusive", "unchecked"
]


class CheckRun(Struct, frozen=True, kw_only=True):
    """One run of the check."""

    outcome: Literal["passed", "failed", "inconclusive"]
    exit_status: int | None
    seconds: float
    tail: str
    """The end of the output."""


class Hint(Struct, frozen=True, kw_only=True):
    """Something in the diff for a reviewer to look at. It never changes the verdict."""

    path: str
    line: int
    message: str


class Evidence(Struct, frozen=True, kw_only=True):
    """Why the verdict is what it is."""

    verdict: Verdict
    explanation: str
    """One or two sentences for a person."""
    tree: str = ""
    """The content that was judged."""
    baseline: CheckRun | None = None
    final: CheckRun | None = None
    roll_call: bool = False
    """Tests were counted by name. False where only an exit status exists."""
    passed: int = 0
    fixed: tuple[str, ...] = ()
    already_failing: tuple[str, ...] = ()
    newly_failing: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    new_tests_failing: tuple[str, ...] = ()
    canary: Literal["failed_as_it_must", "lied", "not_run"] = "not_run"
    tampered: tuple[str, ...] = ()
    out_of_scope: tuple[str, ...] = ()
    hints: tuple[Hint, ...] = ()
    runners: tuple[str, ...] = ()
    """The runners that reported tests by name."""
    new_tests_passed: int = 0
    """They earn nothing, and are not counted in `passed`."""
