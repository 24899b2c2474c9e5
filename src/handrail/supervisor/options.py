"""The keywords that `handrail.Supervisor` takes."""

import os
from collections.abc import Sequence
from typing import Any, Literal, TypedDict

from handrail.core.policy import OnLoop


class Options(TypedDict, total=False):
    """The command line's options, and the other keys of `handrail.toml`."""

    check: str | None
    check_timeout: str | float
    after_edit: str | None
    scope: str | Sequence[str]
    protect: str | Sequence[str]
    unlock: str | Sequence[str]
    contract: str | os.PathLike[str] | None
    budget: float | str | None
    budget_name: str | None
    budget_period: Literal["day", "month", "total"]
    max_calls: int | None
    timeout: str | float | None
    on_loop: OnLoop | None
    trim: bool | None
    trim_keep: int
    store: str | None
    alert: str | Sequence[str]
    alert_command: str | None
    loops: dict[str, Any]
    prices: dict[str, dict[str, float]]
