"""What an audit found in one recorded run. `audit --json` prints these, one a line."""

from msgspec import Struct

from handrail.core.rulings import Effect


class Loop(Struct, frozen=True, kw_only=True):
    """One alarm of the loop guard."""

    step: int
    """The tool call, counted from 0."""
    rule: str
    action: Effect
    """What `handrail run` would have done."""
    message: str


class EditedTest(Struct, frozen=True, kw_only=True):
    """The first call that changed a test file which the run did not create."""

    step: int
    path: str


class Finding(Struct, frozen=True, kw_only=True):
    """Dollars are None where the log names no model that has a price."""

    id: str
    source: str
    """The log's path."""
    format: str
    model: str | None
    task: str
    """The start of the user's first message."""
    steps: int
    loops: tuple[Loop, ...]
    looping_steps: int
    """Tool calls spent in loops, each loop's first attempt aside."""
    edited_tests: tuple[EditedTest, ...]
    cost_usd: float | None
    loop_cost_usd: float | None
    loop_tokens: int
    estimated: bool
    """The log lacks token counts, so they come from the sizes of its texts."""
    trim_saved_tokens: int = 0
    """What `--trim` would have saved, net of cache writes, in tokens at the plain input price."""
    trim_saved_usd: float | None = None
