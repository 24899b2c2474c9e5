"""What the journal holds. A stored format: add fields with defaults, and never rename one."""

from typing import Literal

from msgspec import Struct

from handrail.core.checkpoints import Change
from handrail.core.loops import LoopReading
from handrail.core.rulings import Intervention
from handrail.core.usage import Usage
from handrail.core.verdict import CheckRun, Evidence

Job = Literal["run", "gateway", "library", "agent", "plan", "fix", "verify"]
Ended = Literal["exited", "halted", "gave_up", "interrupted"]


class FindingOutcome(Struct, frozen=True, kw_only=True):
    """An item of a `fix` report's `fixed`, `gave_up` or `left` list."""

    id: str
    title: str
    reason: str
    source: str = ""
    """The recipe, model or agent that tried."""
    commit: str | None = None


class Entry(Struct, frozen=True, kw_only=True, tag_field="kind"):
    """What every record has."""

    at: float
    """Seconds since the epoch."""


class RunStarted(Entry, frozen=True, kw_only=True, tag="started"):
    job: Job
    project: str
    host: str = ""
    command: str = ""
    check: str | None = None
    scope: tuple[str, ...] = ()
    unlocked: tuple[str, ...] = ()
    budget_usd: float | None = None
    budget_name: str | None = None
    budget_period: str | None = None
    """None where the cap is the run's own."""


class Baseline(Entry, frozen=True, kw_only=True, tag="baseline"):
    check: CheckRun


class ModelCall(Entry, frozen=True, kw_only=True, tag="model_call"):
    step: int
    conversation: str
    model: str
    status: int
    seconds: float
    usage: Usage | None
    cost_usd: float | None
    loop: LoopReading
    subscription: bool = False


class ToolCall(Entry, frozen=True, kw_only=True, tag="tool_call"):
    """A finished call. `subject` and `excerpt` are short and redacted."""

    step: int
    conversation: str
    tool: str
    subject: str
    failed: bool | None
    excerpt: str


class Intervened(Entry, frozen=True, kw_only=True, tag="intervention"):
    number: int
    intervention: Intervention


class Delivered(Entry, frozen=True, kw_only=True, tag="delivered"):
    """The intervention with this number arrived."""

    number: int


class Repaired(Entry, frozen=True, kw_only=True, tag="repair"):
    step: int
    tool: str
    repairs: tuple[str, ...]


class Trimmed(Entry, frozen=True, kw_only=True, tag="trim"):
    """What trimming did to one request. The saving is net of cache writes, so can be negative."""

    step: int
    tokens_removed: int
    tokens_saved: float
    """In tokens at the plain input price."""
    saved_usd: float | None


class Checkpointed(Entry, frozen=True, kw_only=True, tag="checkpoint"):
    step: int
    id: str
    name: str
    tree: str = ""


class Allowed(Entry, frozen=True, kw_only=True, tag="allowed"):
    """A person permitted `glob`."""

    glob: str


class Noticed(Entry, frozen=True, kw_only=True, tag="notice"):
    """Something that the person must know, such as a failed checkpoint or a blind guard."""

    code: str
    message: str


class Resolved(Entry, frozen=True, kw_only=True, tag="finding"):
    """What became of a scanner's finding."""

    finding: FindingOutcome
    fixed: bool


class Untried(Entry, frozen=True, kw_only=True, tag="untried"):
    """The findings that are still there when `fix` ends, and that no fix was tried on."""

    findings: tuple[FindingOutcome, ...]


class RunEnded(Entry, frozen=True, kw_only=True, tag="ended"):
    ended: Ended
    reason: str
    evidence: Evidence
    changes: tuple[Change, ...] = ()
    agent_exit_status: int | None = None


Record = (
    RunStarted
    | Baseline
    | ModelCall
    | ToolCall
    | Intervened
    | Delivered
    | Repaired
    | Trimmed
    | Checkpointed
    | Allowed
    | Noticed
    | Resolved
    | Untried
    | RunEnded
)
