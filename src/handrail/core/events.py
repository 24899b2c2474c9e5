"""What happened, as the engine hears of it."""

from typing import Literal

from msgspec import Struct

from handrail.core.calls import Action, Step, Target


class Prompt(Struct, frozen=True, kw_only=True):
    """The newest part of a model request."""

    messages: int
    """How many messages the request holds."""
    text: str
    """What the user's side said since the model last spoke, tool results aside."""
    results: int = 0
    """How many tool results arrived since the model last spoke."""


class Prompted(Struct, frozen=True, kw_only=True):
    """The host is about to call the model."""

    step: int
    number: int
    """Counts the run's model calls from 1."""
    prompt: Prompt


class Replied(Struct, frozen=True, kw_only=True):
    """The model answered the conversation's last prompt."""

    text: str
    calls: int


class UserSpoke(Struct, frozen=True):
    """A person gave a new instruction, so earlier attempts no longer count."""


class Proposed(Struct, frozen=True, kw_only=True):
    """A tool call is about to run."""

    step: int
    action: Action
    targets: tuple[Target, ...] = ()


class Finished(Struct, frozen=True, kw_only=True):
    """One reply's tool calls have their results. Parallel calls come together."""

    steps: tuple[Step, ...]
    tree: str | None = None
    """Identifies the project's content afterwards. None where no disk is watched."""
    at: float | None = None
    """Seconds on any steady clock. None where a log has no times."""
    private: frozenset[int] = frozenset()
    """The steps whose results must not be quoted."""


class Changed(Struct, frozen=True, kw_only=True):
    """Paths that changed on disk since the last look and differ from the start."""

    step: int
    targets: tuple[Target, ...]
    start: str
    """The checkpoint that holds their originals."""


class Sensed(Struct, frozen=True, kw_only=True):
    """One of the user's commands failed."""

    step: int
    sensor: Literal["baseline", "after_edit", "done"]
    command: str
    tail: str


Event = Prompted | Replied | UserSpoke | Proposed | Finished | Changed | Sensed
