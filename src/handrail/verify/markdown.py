"""A verdict as Markdown, for a CI job's summary. Everything from the branch goes in code blocks."""

import re
from collections.abc import Sequence

from handrail.core.report import Report

_MOST_LINES = 50


def job_summary(report: Report) -> str:
    """The verdict, then each kind of evidence that there is."""
    evidence = report.evidence
    failed = evidence.final and evidence.final.outcome != "passed"
    sections = {
        "Protected files that changed": evidence.tampered,
        "Outside the scope": evidence.out_of_scope,
        "Newly failing": evidence.newly_failing,
        "Already failing": evidence.already_failing,
        "Missing or newly skipped": evidence.missing,
        "New tests that fail": evidence.new_tests_failing,
        "Fixed": evidence.fixed,
        "For the reviewer": [f"{h.path}:{h.line} {h.message}" for h in evidence.hints],
        "Unlocked": report.unlocked,
        "Changed files": report.changed_files,
    }
    facts = [
        *re.split(r"(?<=\.) (?=[A-Z])", evidence.explanation),
        "",
        f"Check: {report.check or 'none'}",
        f"Canary: {evidence.canary.replace('_', ' ')}",
        f"Tree: {evidence.tree}",
    ]
    blocks = [f"## Handrail: {report.verdict.replace('_', ' ')}", _block(facts)]
    for title, lines in sections.items():
        blocks += [f"### {title} ({len(lines):,})", _block(lines)] if lines else []
    if evidence.final and failed:
        blocks += ["### The end of the check's output", _block(evidence.final.tail.splitlines())]
    return "\n\n".join(blocks) + "\n"


def _block(lines: Sequence[str]) -> str:
    rest = [f"and {len(lines) - _MOST_LINES:,} more"] if len(lines) > _MOST_LINES else []
    text = "\n".join([*(line[:500] for line in lines[:_MOST_LINES]), *rest])
    text = re.sub(r"\x1b\[[0-9;]*m", "", text)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"
