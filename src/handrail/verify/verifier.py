"""The verdict on a run, from the disk alone."""

import os
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Self

from msgspec import Struct
from msgspec.structs import replace

from handrail.core.checkpoints import Checkpoint
from handrail.core.errors import HandrailError, UsageError
from handrail.core.policy import Policy
from handrail.core.redact import redact, secrets_in
from handrail.core.settings import Settings
from handrail.core.verdict import CheckRun, Evidence
from handrail.verify import wording
from handrail.verify.hints import data_hints, expectations, find_hints
from handrail.verify.review import Review, review_changes
from handrail.workspace.workspace import Workspace

if TYPE_CHECKING:
    from handrail.verify.trial import Trial

_TESTS = ("fixed", "already_failing", "newly_failing", "missing", "new_tests_failing")
_MOST_HINTS = 50
_MOST_FILES_READ = 200


class Regressions(Struct, frozen=True):
    """A run of the check, beside the one at the start."""

    check: CheckRun
    tests: tuple[str, ...]
    """They passed at the start, and now fail or are missing."""
    roll_call: bool
    worse: bool
    """Some test regressed, or the check as a whole no longer passes."""


class Verifier:
    """Call `baseline` before the agent starts: it also fixes the check's surroundings."""

    def __init__(
        self, workspace: Workspace, start: Checkpoint, settings: Settings, state_folder: Path
    ) -> None:
        self._workspace, self._start = workspace, start
        self._settings, self._state_folder = settings, state_folder
        self._trial: Trial | None = None
        self._lock = threading.RLock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._trial:
            self._trial.close()

    def baseline(self) -> CheckRun | None:
        """The check on the project as it was at the start. None if there is no check."""
        with self._lock:
            return self._opened().baseline.check if self._settings.check else None

    def probe(self, policy: Policy, checkpoint: Checkpoint) -> CheckRun | None:
        """The check as the verdict would see it now; None if that is neither a pass nor a failure.

        A pass is remembered, so the verdict on the same tree and surroundings runs nothing again.
        """
        try:
            evidence = self.verdict(policy, checkpoint)
        except (OSError, HandrailError):
            return None  # This is only advice. The verdict will meet the same fault, and report it.
        if evidence.final and evidence.verdict == "failed":
            return replace(evidence.final, outcome="failed", tail=wording.for_the_agent(evidence))
        return evidence.final if evidence.verdict in ("verified", "no_regression") else None

    def verdict(self, policy: Policy, end: Checkpoint, run_check: bool = True) -> Evidence:
        """Judge `end`. If it breaks a rule about paths, no test is run."""
        check = self._settings.check
        review = review_changes(self._workspace, policy, self._start, end)
        if review.tampered or review.out_of_scope:
            evidence = wording.broke_the_rules(review)
        elif not run_check:
            evidence = Evidence(verdict="inconclusive", explanation=wording.INTERRUPTED)
        elif not check:
            evidence = Evidence(verdict="unchecked", explanation=wording.UNCHECKED)
        else:
            with self._lock:
                evidence = self._opened().judge(policy, end, review)
            evidence = self._look_again(policy, end) or evidence
        baseline = evidence.baseline or (self._trial and self._trial.baseline.check)
        evidence = replace(evidence, tree=end.tree, baseline=baseline)
        evidence = self._with_hints(evidence, end, review)
        return replace(evidence, **{name: _redacted(getattr(evidence, name)) for name in _TESTS})

    def regressions(self, checkpoint: Checkpoint) -> Regressions:
        """Run the check once on `checkpoint` as it is: no path rule, no canary."""
        with self._lock:
            check, tests, roll_call = self._opened().regressions(checkpoint)
            was_passing = self._opened().baseline.check.outcome == "passed"
        worse = bool(tests) or (was_passing and check.outcome != "passed")
        return Regressions(check, _redacted(tests), roll_call, worse)

    def _opened(self) -> "Trial":
        from handrail.verify.trial import Trial

        if not self._settings.check:
            raise UsageError("There is no check. Give one with --check.")
        if self._trial is None:
            self._trial = Trial(self._workspace, self._start, self._settings, self._state_folder)
        return self._trial

    def _look_again(self, policy: Policy, end: Checkpoint) -> Evidence | None:
        """The check, or something that the agent left running, may have changed the project."""
        now = self._workspace.checkpoint("after the check", wait=False)
        later = review_changes(self._workspace, policy, end, now)
        return wording.broke_the_rules(later) if later.tampered else None

    def _with_hints(self, evidence: Evidence, end: Checkpoint, review: Review) -> Evidence:
        if not review.source:
            return evidence
        read = self._workspace.read
        tests = self._trial.telling_files(evidence.fixed) if self._trial else []
        texts = [read(self._start, path) or b"" for path in tests[:_MOST_FILES_READ]]
        expected = expectations(texts)
        hints = [
            hint
            for path in review.source
            if not path.endswith((".md", ".rst", ".txt", ".json", ".csv", ".svg", ".min.js"))
            for hint in find_hints(
                path, read(self._start, path) or b"", read(end, path) or b"", expected
            )
        ]
        hints += data_hints(review.source, texts)
        return replace(evidence, hints=tuple(hints[:_MOST_HINTS]))


def _redacted(tests: Iterable[str]) -> tuple[str, ...]:
    """A parametrised test is named after its values, and one of them may be a credential."""
    secrets = secrets_in(os.environ)
    return tuple(redact(name, secrets) for name in tests)
