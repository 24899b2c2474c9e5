"""The rounds: plan from recipes, then from the model or agent; approve, prove and commit."""

import bisect
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from msgspec.structs import replace

from handrail.core.errors import HandrailError
from handrail.core.verdict import Evidence
from handrail.fix.drafts import Drafts
from handrail.fix.findings import Edits, Finding, Fix
from handrail.fix.ledger import Ledger
from handrail.fix.memory import FIXES_FOR_TRUST, Memory
from handrail.fix.person import Person
from handrail.fix.proof import Proof, Proved
from handrail.fix.recipes import Idle, Recipes
from handrail.fix.rules import Failed, Refused, check_paths, check_text
from handrail.fix.sarif import UNREADABLE_FILE
from handrail.fix.signals import Clock, uninterrupted
from handrail.fix.text import Edit, Source, fits
from handrail.fix.worktree import JudgeChanged, Worktree
from handrail.supervisor.session import Session
from handrail.workspace.diff import file_diffs

Auto = Literal["low", "all"] | None

# A model's drafts cost money, so Ctrl-C should lose few of them.
_MOST_DRAFTS = 20
_NO_FIXER = "No recipe has a fix for it. Add --fix-model, or an agent after `--`."
_NO_ROUND = "Its fix overlaps another, so it needs a later round."
_NOBODY = "Nobody was there to approve a fix."
_UNPROVEN = f"--auto low needs a recipe with {FIXES_FOR_TRUST} verified fixes and no failure."


class Fixer(Protocol):
    """A model or an agent."""

    name: str

    def edits(self, finding: Finding, clock: Clock) -> Edits:
        """One attempt, which changes something. Raises Refused or Failed, or Halted at a limit."""


@dataclass(kw_only=True)
class Loop:
    """Every fix in a batch is drafted against the same base, so any of them can be left out."""

    session: Session
    drafts: Drafts
    worktree: Worktree
    memory: Memory
    ledger: Ledger
    person: Person
    recipes: Recipes
    clock: Clock
    fixer: Fixer | None = None
    auto: Auto = None
    evidence: Evidence | None = None
    """The check's verdict on the last batch that was committed."""
    total: int = 0
    quitting: bool = False

    def run(self, proof: Proof) -> None:
        """Work until nothing is left to try, or the rounds are used up."""
        while self.ledger.open() and self.ledger.round < self.session.settings.fix.rounds:
            self.ledger.round += 1
            before = self.ledger.settled
            fixes, unanswered = self.plan()
            self._finish(self._approved(fixes), proof)
            self._ask_fixer({finding.id for finding in unanswered}, proof)
            if self.ledger.settled == before or self.quitting:
                return

    def plan(self, *, run_commands: bool = True) -> tuple[list[Fix], list[Finding]]:
        """Recipes' fixes that fit together, the likeliest first; and findings with no recipe."""
        fixes: dict[object, Fix] = {}
        unanswered = []
        for finding in self.ledger.open():
            self.doing("planning")
            if reason := self._obstacle(finding):
                self.ledger.pass_over([finding], reason)
            elif fix := self._from_recipes(finding, run_commands):
                key = (fix.source, *sorted(fix.edits.items()))
                twin = fixes.get(key)
                fixes[key] = replace(twin, findings=(*twin.findings, finding)) if twin else fix
            elif finding.id not in self.ledger.gave_up:
                unanswered.append(finding)
        self.ledger.postpone(unanswered if self.fixer is None else (), _NO_FIXER)
        ranked = sorted(fixes.values(), key=lambda fix: -self.memory.success_rate(fix.source))
        return self._compatible([fix for fix in ranked if self._admitted(fix)]), unanswered

    def preview(self) -> None:
        """The first round's plan. It runs no recipe's command, and asks no model."""
        fixes, unanswered = self.plan(run_commands=False)
        for fix in fixes:
            self._show(fix)
            self.ledger.postpone(fix.findings, f"Would try {fix.source}.")
        for finding in unanswered:
            commands = [
                f"`{each.command}`" for each in self.recipes.offered(finding) if each.command
            ]
            for source in (commands or ([self.fixer.name] if self.fixer else []))[:1]:
                self.ledger.postpone([finding], f"Would try {source}.")

    def _show(self, fix: Fix) -> None:
        drafts, clean = self.drafts, self.session.journal.clean
        diffs = list(file_diffs(drafts.workspace, drafts.base, drafts.tree([fix])))
        self.person.show([clean(finding.title) for finding in fix.findings], fix.source, diffs)

    def doing(self, what: str) -> None:
        """Move the progress bar."""
        told = f"Round {self.ledger.round}: {what}" if self.ledger.round else what.capitalize()
        self.person.progress(told, self.ledger.settled, self.total)

    def _obstacle(self, finding: Finding) -> str:
        if not finding.path:
            return "It names no file."
        if finding.rule == UNREADABLE_FILE:
            return "The scanner cannot read this file."
        if reason := self.worktree.obstacle(finding.path, "Its file"):
            return reason
        return "" if self.drafts.source(finding.path) else "The project has no such file."

    def _from_recipes(self, finding: Finding, run_commands: bool) -> Fix | None:
        offered = self.recipes.offered(finding)
        offered.sort(key=lambda recipe: -self.memory.success_rate(recipe.name))
        for recipe in offered:
            if recipe.command and not run_commands:
                break
            try:
                with self.clock.watched():
                    edits = self.recipes.edits(recipe, finding)
                return Fix((finding,), recipe.name, edits, recipe=True)
            except (Refused, Failed) as error:
                last = recipe is offered[-1] and self.fixer is None and not recipe.broad
                if isinstance(error, Idle) and not last:
                    continue
                self.ledger.give_up([finding], recipe.name, error, recipe=True)
                break
        return None

    def _admitted(self, fix: Fix) -> bool:
        try:
            for path in fix.edits:
                if obstacle := self.worktree.obstacle(path, path):
                    raise Refused(obstacle)
                check_text(fix, path, self.drafts.source(path) or Source(""))
        except (Refused, Failed) as error:
            self._give_up(fix, error)
            return False
        return True

    def _compatible(self, fixes: Sequence[Fix]) -> list[Fix]:
        """Of two fixes that overlap, the second waits for the next scan to offer it afresh."""
        taken: dict[str, list[Edit]] = defaultdict(list)
        batch = []
        for fix in fixes:
            own = [(taken[path], edit) for path, edits in fix.edits.items() for edit in edits]
            if all(fits(edit, others) for others, edit in own):
                for others, edit in own:
                    bisect.insort(others, edit)
                batch.append(fix)
            else:
                self.ledger.postpone(fix.findings, _NO_ROUND)
        return batch

    def _ask_fixer(self, ids: set[str], proof: Proof) -> None:
        """One finding of a file at a time, so that no answer is wasted on a clash."""
        while self.fixer and not self.quitting:
            waiting = [finding for finding in self.ledger.open() if finding.id in ids]
            wave = list({each.path: each for each in reversed(waiting)}.values())[::-1]
            if not wave:
                return
            batch: list[Fix] = []
            try:
                for finding in wave[:_MOST_DRAFTS]:
                    ids.remove(finding.id)
                    batch += self._approved(self._from_fixer(self.fixer, finding))
            except JudgeChanged:
                raise
            except HandrailError:
                self._finish(batch, proof)  # What has been paid for is still worth proving.
                raise
            self._finish(batch, proof)

    def _from_fixer(self, fixer: Fixer, finding: Finding) -> list[Fix]:
        if self.quitting:
            return []
        self.worktree.look()
        unattended = self.auto != "all" and not self.person.present
        if reason := _NOBODY if unattended else self._obstacle(finding):
            self.ledger.pass_over([finding], reason)
            return []
        self.doing(f"asking about {finding.place}")
        try:
            check_paths(self.drafts.policy, [self.drafts.target(finding.path)])
            edits = fixer.edits(finding, self.clock)
        except (Refused, Failed) as error:
            self.ledger.give_up([finding], fixer.name, error)
            return []
        return list(filter(self._admitted, [Fix((finding,), fixer.name, edits)]))

    def _approved(self, fixes: Sequence[Fix]) -> list[Fix]:
        """Approval comes before the check, because the check runs the fix's code."""
        approved = []
        for fix in fixes:
            trusted = self.auto == "low" and fix.recipe and self.memory.trusts(fix.source)
            if self.quitting:
                break
            if self.auto == "all" or trusted or self._person_approves(fix):
                approved.append(fix)
                self.ledger.postpone(fix.findings, "The run ended before its fix was verified.")
        return approved

    def _person_approves(self, fix: Fix) -> bool:
        if not self.person.present:
            self.ledger.pass_over(fix.findings, self._nobody(fix))
            return False
        self._show(fix)
        with self.clock.watched():
            answer = self.person.ask()
        if answer == "no":
            self.ledger.pass_over(fix.findings, "You declined its fix.")
        self.auto = "all" if answer == "all" else self.auto
        self.quitting = answer == "quit"
        return answer in ("yes", "all")

    def _nobody(self, fix: Fix) -> str:
        if self.auto == "low" and fix.recipe and not self.memory.broken_at:
            return f"{_NOBODY} {_UNPROVEN}"
        return _NOBODY

    def _finish(self, batch: list[Fix], proof: Proof) -> None:
        """Prove a batch, and commit the fixes that hold."""
        while batch:
            try:
                with self.clock.watched():
                    proved = proof.prove(batch, self.ledger.findings)
            except JudgeChanged as error:
                for fix in batch:
                    self._give_up(fix, error)
                raise
            for fix, fault in proved.failed.items():
                self._give_up(fix, (Refused if fault.startswith("PROTECTED") else Failed)(fault))
            clashed = set(batch) - {*proved.passed, *proved.failed}
            self.ledger.postpone((each for fix in clashed for each in fix.findings), _NO_ROUND)
            # A person may have edited one of the files while the check ran.
            batch = list(filter(self._admitted, proved.passed))
            if batch and batch == proved.passed:
                self._commit(proved, proof)
                return

    def _give_up(self, fix: Fix, error: Exception) -> None:
        self.ledger.give_up(fix.findings, fix.source, error, recipe=fix.recipe)

    def _commit(self, proved: Proved, proof: Proof) -> None:
        self.doing("committing")
        journal, fixes = self.session.journal, proved.passed
        commits = self.worktree.prepare(fixes, journal.clean)
        with uninterrupted():
            self.worktree.land(fixes, commits[-1], journal.run_id)
            self.ledger.landed(fixes, commits, proved.findings)
            self.evidence = proof.evidence
