"""Tool calls, their results and their meaning, the same from every door."""

from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Struct


class Call(Struct, frozen=True):
    """A tool call as the model made it. Free text, or JSON that does not parse, stays a string."""

    id: str
    name: str
    arguments: Mapping[str, Any] | str


class Result(Struct, frozen=True):
    """What a call returned. `failed` is None when the host does not say."""

    text: str
    failed: bool | None = None


class Write(Struct, frozen=True, kw_only=True):
    """A change that a call is predicted to make, before the disk is consulted."""

    path: str
    """Joined to the call's folder, with links and `..` unresolved. May start with `~`."""
    kind: Literal["content", "entry", "delete"] = "content"
    """`content` writes through a link; `entry` replaces the name itself, as `mv` does."""
    recursive: bool = False
    """For a folder, everything below it changes too."""
    pattern: bool = False
    """`path` is a shell pattern, to be expanded."""
    sources: tuple[str, ...] = ()
    """What `cp` or `mv` puts here; if `path` is a folder, they land inside it."""
    change: "TextChange | None" = None
    revision: str | None = None
    """Git checks the file out of this commit; out of the index if it is empty."""


class Hunk(Struct, frozen=True, kw_only=True):
    """Whole lines, without their endings, that a patch replaces."""

    old: tuple[str, ...]
    new: tuple[str, ...]
    line: int | None = None
    """How many lines come before it, if the patch says."""
    after: str = ""
    """A line somewhere above it."""
    at_end: bool = False


class TextChange(Struct, frozen=True, kw_only=True):
    """How a file's text changes, where the call spells it out."""

    text: str | None = None
    """The whole new text, or with `append` the text added at the end."""
    append: bool = False
    replacements: tuple[tuple[str, str], ...] = ()
    every: bool = False
    """Each replacement applies to every match, not only the first."""
    hunks: tuple[Hunk, ...] = ()


class Action(Struct, frozen=True, kw_only=True):
    """What a call means."""

    kind: Literal["read", "edit", "shell", "other"]
    may_write: bool
    """False only when the call is known to leave the disk alone."""
    writes: tuple[Write, ...] = ()
    subject: str = ""
    """The command or the path that the call is about. Text being written is left out."""
    fingerprint: str = ""
    """A digest that is equal for calls that differ only in key order or in a description."""
    give_up: str | None = None
    """The reason, when the call is `handrail give-up`."""
    moved_to: str = ""
    """The folder that a script leaves its shell in, if that is known and is not where it began."""


class Target(Struct, frozen=True, kw_only=True):
    """A path that a call would change or that did change, with what the disk says of it."""

    path: str
    """Links and `..` resolved. Relative with `/` inside the project; absolute outside it."""
    existed: bool
    """It was there when the run started."""
    ignored: bool = False
    """The ignore rules, as they stood at the start, leave it out."""
    only_adds_tests: bool = False
    """A test file whose tests from the start all stay as they were."""
    deleted: bool = False
    """A call would remove it. Removing what was not there at the start only tidies up."""
    restored: bool = False
    """A call would put it back as it was at the start."""


class Step(Struct, frozen=True):
    """One finished tool call. `index` counts a run's tool calls from 0."""

    index: int
    call: Call
    action: Action
    result: Result
