"""A page for a job's results: a headline, a few figures and tables."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from handrail.ui.advice import Tone
from handrail.ui.html import render


class Table(Struct, frozen=True):
    """Numbers are set to the right. Text between backticks is set as code."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str | int | float]]
    empty: str = "None."


class Results(Struct, frozen=True, kw_only=True):
    """What a job found."""

    job: str
    headline: str
    tone: Tone = "neutral"
    summary: str = ""
    facts: Mapping[str, str] = {}
    tables: Sequence[Table] = ()


def results_page(results: Results, *, served: bool = False) -> str:
    """The results as one self-contained page."""
    return render("results.html", served=served, results=results)
