"""The loop guard's thresholds and its reading of one model call."""

from msgspec import Struct


class LoopLimits(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The `[loops]` table of `handrail.toml`."""

    repeats: int = 3
    window: int = 20


class LoopReading(Struct, frozen=True):
    """How alike a conversation's latest prompts are."""

    repeats: int = 0
    similarity: float = 0.0
    looping: bool = False
