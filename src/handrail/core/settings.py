"""Every option, after flags, variables and `handrail.toml` have been merged."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from handrail.core.loops import LoopLimits
from handrail.core.policy import OnLoop
from handrail.core.usage import Price

Positive = Annotated[int, Meta(gt=0)]


class FixSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The `[fix]` table."""

    scan: str | None = None
    model: str | None = None
    rounds: Positive = 5
    recipes: dict[str, Annotated[str, Meta(pattern=r"\S")]] = {}
    """A command for each rule, or for each pattern of rules such as `UP*`."""


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Each field is a key of `handrail.toml`, and the simple ones are flags and variables too."""

    check: str | None = None
    check_timeout: float = 1800
    after_edit: str | None = None
    scope: tuple[str, ...] = ()
    protect: tuple[str, ...] = ()
    unlock: tuple[str, ...] = ()
    contract: str | None = None
    budget: Annotated[float, Meta(ge=0, le=1e9)] | None = None
    budget_name: str | None = None
    budget_period: Literal["day", "month", "total"] = "day"
    max_calls: Positive | None = None
    timeout: float | None = None
    on_loop: OnLoop | None = None
    """None leaves the choice to the job."""
    trim: bool | None = None
    """None leaves the choice to the job."""
    trim_keep: Positive = 10
    upstream: str | None = None
    store: str | None = None
    alert: tuple[str, ...] = ()
    """Webhook or apprise URLs."""
    alert_command: str | None = None
    quota_mb: Positive = 2048
    keep_days: Positive = 30
    loops: LoopLimits = LoopLimits()
    prices: dict[str, Price] = {}
    fix: FixSettings = FixSettings()
