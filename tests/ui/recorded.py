"""Runs with real checkpoints in a real store, whose journals are written here."""

import contextlib
import itertools

from handrail.core import records as r
from handrail.core.loops import LoopReading
from handrail.core.policy import Policy
from handrail.core.rulings import Intervention
from handrail.core.usage import Usage
from handrail.core.verdict import CheckRun, Evidence
from handrail.store.store import open_store
from handrail.workspace.workspace import Workspace

PASSED = CheckRun(outcome="passed", exit_status=0, seconds=0.4, tail="3 passed in 0.02s")
FAILED = CheckRun(outcome="failed", exit_status=1, seconds=0.4, tail="E   assert -1 == 5\n1 failed")


class Recorder:
    def __init__(self, project, store, workspace, run_id, started):
        self.project, self.store, self.workspace, self.id = project, store, workspace, run_id
        self.clock, self.numbers = itertools.count(1_790_000_000, 2), itertools.count()
        self.steps = 0
        self.saved, start = [], workspace.start()
        defaults = {"job": "run", "project": str(project.root), "check": "pytest -q"}
        store.start_run(run_id, r.RunStarted(at=next(self.clock), **defaults | started))
        self.keep(start)

    def add(self, kind, **fields):
        self.store.append(self.id, kind(at=next(self.clock), **fields))

    def call(self, cost=0.01, context=1000, status=200, model="scripted"):
        usage = context and Usage(input=context // 5, cache_read=context - context // 5, output=50)
        known = {"model": model, "status": status, "usage": usage, "cost_usd": cost}
        self.add(
            r.ModelCall,
            step=self.steps,
            conversation="main",
            seconds=1,
            loop=LoopReading(),
            **known,
        )

    def step(self, subject="src/calc.py", tool="Read", error=""):
        told = {"tool": tool, "subject": subject, "failed": bool(error), "excerpt": error}
        self.add(r.ToolCall, step=self.steps, conversation="main", **told)
        self.steps += 1

    def edit(self, files):
        self.project.write(files)
        self.step(next(iter(files)), "Edit")
        self.keep(self.workspace.checkpoint(f"after step {self.steps - 1}"))

    def keep(self, saved):
        if saved not in self.saved[-1:]:
            self.saved.append(saved)
            self.add(r.Checkpointed, step=self.steps, id=saved.id, name=saved.name, tree=saved.tree)

    def intervene(self, guard, code, effect, message="Stop.", delivered=True, **more):
        number = next(self.numbers)
        done = Intervention(
            guard=guard, code=code, step=self.steps, message=message, effect=effect, **more
        )
        self.add(r.Intervened, number=number, intervention=done)
        if delivered:
            self.add(r.Delivered, number=number)

    def end(self, verdict="verified", ended="exited", reason="The agent ended.", **evidence):
        self.keep(self.workspace.finish())
        usual = {"explanation": "Because.", "baseline": FAILED, "final": PASSED, "roll_call": True}
        self.add(
            r.RunEnded,
            ended=ended,
            reason=reason,
            evidence=Evidence(verdict=verdict, tree=self.saved[-1].tree, **usual | evidence),
            changes=tuple(self.workspace.changes(self.saved[0], self.saved[-1])),
        )


@contextlib.contextmanager
def recording(project, run_id="0102-120000-abc123", url=None, **started):
    policy = Policy(root=str(project.root), judged=True)
    with (
        open_store(project.home, url) as store,
        Workspace(policy, project.home, run_id) as workspace,
    ):
        yield Recorder(project, store, workspace, run_id, started)


def long_run(run, steps, edit_every):
    """A model call for each step, an edit now and then, and a few interventions."""
    for n in range(steps):
        run.call(context=20_000 + 131 * (n % 1200))
        if n % 250 == 249:
            run.intervene("loop", "LOOP", "nudge", "The same call, three times.", rule="repeat")
        if n % 400 == 399:
            run.intervene("scope", "OUT_OF_SCOPE", "refuse", paths=("docs/notes.md",))
        if n % edit_every == 0:
            lines = (f"value_{line} = {n if line == n % 37 else 0}\n" for line in range(40))
            run.edit({f"src/module_{n % 23}.py": "".join(lines)})
        else:
            run.step(f"pytest -q tests/test_module_{n}.py", "Bash", "1 failed" * (n % 9 == 0))
    run.end()
