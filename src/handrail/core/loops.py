"""The loop guard's thresholds and its reading of one model call."""

from typing import Annotated

from msgspec import Meta, Struct


class LoopLimits(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The `[loops]` table of `handrail.toml`."""

    repeats: Annotated[int, Meta(ge=2)] = 3
    """How many like attempts make a loop."""
    window: Annotated[int, Meta(ge=2, le=1000)] = 20
    """How many steps are remembered. Parallel calls are one step."""
    rewording: Annotated[float, Meta(ge=0, le=1)] = 0.5
    """How alike two calls with the same error must be to count as one attempt."""
    polls: Annotated[int, Meta(ge=1)] = 20
    """How many polls may report no change."""
    wait_minutes: Annotated[float, Meta(ge=0)] = 120
    """How long polls that are a minute or more apart may go on, beyond `polls`."""
    similarity: Annotated[float, Meta(gt=0, le=1)] = 0.92
    """How alike two prompts, or two replies, must be to count as the same."""


class LoopReading(Struct, frozen=True):
    """How alike a conversation's latest prompts are."""

    repeats: int = 0
    similarity: float = 0.0
    looping: bool = False
