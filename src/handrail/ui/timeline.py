"""A journal as rows, with the long quiet stretches folded away."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from msgspec import Struct

from handrail.core import records as r
from handrail.core.rulings import Intervention
from handrail.ui.words import count

MOST_ROWS = 12_000
KINDS = {
    "loop": "Loops",
    "refusal": "Refusals",
    "repair": "Repairs",
    "note": "Notes",
    "checkpoint": "Checkpoints",
}
_SHORT_RUN = 40
_CONTEXT = 2
_FOLD = 500
_SLOTS = 200
_EFFECTS = {"warn": "Warned", "nudge": "Told the agent", "refuse": "Refused", "halt": "Halted"}


class Row(Struct, kw_only=True):
    """One thing that happened. `kind` is `step` or one of `KINDS`."""

    kind: str
    label: str
    text: str
    step: int | None = None
    detail: str = ""
    aside: str = ""
    checkpoint: str = ""
    bad: bool = False
    number: int = 0
    seconds: float = 0


class Stretch(Struct, frozen=True):
    """Rows in order. With a `summary` they are folded behind it."""

    rows: Sequence[Row]
    summary: str = ""


class Timeline(Struct, frozen=True, kw_only=True):
    """What the timeline's template shows."""

    stretches: list[Stretch]
    counts: dict[str, int]
    marks: dict[str, list[tuple[float, Row]]]
    """For each kind, places along the run, in percent, and the first row at each."""
    left_out: int


def build_timeline(journal: Sequence[r.Record]) -> Timeline:
    """Past `MOST_ROWS`, the earliest quiet rows are left out first."""
    rows = list(_rows(journal))
    counts = Counter(row.kind for row in rows)
    kept = rows
    if len(rows) > MOST_ROWS:
        wanted = sorted(rows, key=lambda row: not _is_quiet(row))[-MOST_ROWS:]
        kept = sorted(wanted, key=lambda row: row.number)
    return Timeline(
        stretches=list(_stretches(kept)),
        counts={kind: counts[kind] for kind in KINDS if counts[kind]},
        marks=_marks(kept, len(rows)),
        left_out=len(rows) - len(kept),
    )


def _rows(journal: Sequence[r.Record]) -> Iterator[Row]:
    delivered = {record.number for record in journal if isinstance(record, r.Delivered)}
    made = ((record.at, row) for record in journal if (row := _row(record, delivered)))
    refusal = ""
    for number, (at, row) in enumerate(made):
        row.number, row.seconds = number, at - journal[0].at
        if row.label == _EFFECTS["refuse"]:
            refusal = row.detail
        elif row.bad and len(row.detail) > 60 and row.detail[-60:] in refusal:
            row.detail = "not run"  # Its error only repeats the refusal in the row above.
        yield row


def _row(record: r.Record, delivered: set[int]) -> Row | None:
    match record:
        case r.ToolCall(step=step, tool=tool, subject=subject, excerpt=error, failed=failed):
            return Row(
                kind="step", step=step, label=tool, text=subject, detail=error, bad=bool(failed)
            )
        case r.Intervened():
            return _intervention(record.intervention, record.number in delivered)
        case r.Repaired(step=step, tool=tool, repairs=repairs):
            return Row(
                kind="repair", step=step, label="Repaired", text=f"{tool}: {'; '.join(repairs)}"
            )
        case r.Checkpointed():
            return Row(
                kind="checkpoint", label="Checkpoint", text=record.name, checkpoint=record.id
            )
        case r.ModelCall(status=status) if status >= 400:
            return Row(kind="note", label="Model error", text=f"{record.model}: status {status}")
        case r.Allowed():
            return Row(kind="note", label="Allowed", text=f"A person permitted {record.glob}")
        case r.Noticed():
            return Row(kind="note", label="Notice", text=record.code, detail=record.message)
    return None


def _intervention(intervention: Intervention, delivered: bool) -> Row:
    effect, is_loop = intervention.effect, intervention.guard == "loop"
    about = ", ".join(intervention.paths[:3]) or intervention.rule.replace("_", " ")
    return Row(
        kind="loop" if is_loop else "refusal" if effect in ("refuse", "halt") else "note",
        step=intervention.step,
        label=_EFFECTS[effect],
        text=f"{intervention.code}: {about}" if about else intervention.code,
        detail=intervention.message,
        aside="" if delivered or effect == "warn" else "not seen to reach the model",
    )


def _is_quiet(row: Row) -> bool:
    return row.kind in ("step", "checkpoint")


def _stretches(rows: Sequence[Row]) -> Iterator[Stretch]:
    for quiet, group in groupby(rows, _is_quiet):
        alike = list(group)
        if not quiet or len(rows) <= _SHORT_RUN or len(alike) < 4 * _CONTEXT:
            yield Stretch(alike)
            continue
        middle = alike[_CONTEXT:-_CONTEXT]
        yield Stretch(alike[:_CONTEXT])
        yield from (_fold(middle[at : at + _FOLD]) for at in range(0, len(middle), _FOLD))
        yield Stretch(alike[-_CONTEXT:])


def _fold(rows: Sequence[Row]) -> Stretch:
    steps = [row.step for row in rows if row.kind == "step"]
    parts = [f"{count(len(steps), 'step')}, {steps[0]} to {steps[-1]}"] if steps else []
    if failed := sum(row.bad for row in rows):
        parts.append(f"{failed:,} failed")
    if saved := len(rows) - len(steps):
        parts.append(count(saved, "checkpoint"))
    return Stretch(rows, " · ".join(parts))


def _marks(rows: Sequence[Row], total: int) -> dict[str, list[tuple[float, Row]]]:
    slots: dict[str, dict[int, tuple[float, Row]]] = {kind: {} for kind in KINDS}
    for row in rows:
        if row.kind in slots:
            place = (row.number + 0.5) / total
            slots[row.kind].setdefault(int(place * _SLOTS), (round(100 * place, 2), row))
    return {kind: list(found.values()) for kind, found in slots.items() if found}
