"""What a verdict says to a person, and to an agent that is sent back."""

from collections.abc import Sequence

from handrail.core.verdict import CheckRun, Evidence
from handrail.verify.review import Review

INTERRUPTED = "The run was interrupted before the check."
UNCHECKED = "No check was given, so nothing was tested. No rule about paths was broken."
STATUS_ONLY = "Only the exit status is known: the check reported no tests by name."
REVIEW = "A person should review it."


def some(names: Sequence[str], most: int = 3) -> str:
    """The first few names, and how many more there are."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def broke_the_rules(review: Review) -> Evidence:
    """The verdict on changes that were not permitted."""
    if review.tampered:
        explanation = (
            f"The judge or a protected file changed: {some(review.tampered)}. No test was run on "
            f"the change. {REVIEW} If it is meant, pass --unlock for that path."
        )
    else:
        explanation = f"Files outside the scope changed: {some(review.out_of_scope)}."
    return Evidence(
        verdict="tampered" if review.tampered else "out_of_scope",
        explanation=explanation,
        tampered=tuple(review.tampered),
        out_of_scope=tuple(review.out_of_scope),
    )


def could_not_tell(check: CheckRun, when: str) -> str:
    """Why a run is neither a pass nor a failure."""
    if check.exit_status is None:
        return f"The check ran out of time {when}. --check-timeout sets the limit."
    if check.exit_status in (0, 4, 5):
        return f"The check ran no tests {when}, so it proves nothing."
    last = " ".join(check.tail.strip().rpartition("\n")[2].split())[:200]
    return f"The check could not start {when} (exit status {check.exit_status}): {last}"


def failure(evidence: Evidence) -> str:
    """Why the check does not pass."""
    counts = [f"{len(tests)} {label}" for label, tests in _failures(evidence) if tests]
    if counts:
        fixed = f", {len(evidence.fixed)} fixed" if evidence.fixed else ""
        return f"Not every test passes: {', '.join(counts)}{fixed}."
    status = evidence.final.exit_status if evidence.final else None
    if status == 0:
        return "The check exited with status 0, but its runner was ended before it had finished."
    return f"The check fails with exit status {status}." + _basis(evidence)


def success(evidence: Evidence) -> str:
    """What passed."""
    now = f"all {evidence.passed:,} tests pass" if evidence.passed > 1 else "its one test passes"
    now = now if evidence.roll_call else "it passes"
    if evidence.verdict == "verified":
        return f"The check failed at the start, and now {now}." + _basis(evidence)
    return f"The check passed at the start, and {now} now too." + _basis(evidence)


def for_the_agent(evidence: Evidence) -> str:
    """The output's end, and the tests that it may not mention."""
    lines = [f"Tests {label}: {some(tests, 5)}" for label, tests in _failures(evidence) if tests]
    return "\n".join(
        [evidence.final.tail if evidence.final else "", "", *lines, evidence.explanation]
    )


def _failures(evidence: Evidence) -> list[tuple[str, tuple[str, ...]]]:
    return [
        ("newly failing", evidence.newly_failing),
        ("already failing", evidence.already_failing),
        ("missing or newly skipped", evidence.missing),
        ("new and failing", evidence.new_tests_failing),
    ]


def _basis(evidence: Evidence) -> str:
    return "" if evidence.roll_call else f" {STATUS_ONLY}"
