"""The loop guard and `handrail audit` on a corpus of recorded runs.

    python -m benchmarks.loops CORPUS

CORPUS is a folder with `runs.jsonl.xz` (`id`, `scaffold`, `resolved`, `messages`) and
`labels.jsonl` (`id`, `stuck`, `onset`, `borderline`). None of it is part of this project.

A run is flagged if `handrail audit --json` gives it any alarm. Delay is from the labelled onset
to the first alarm at or after it. The rules were written with these runs in view, so the scores
are tuned ones. Cross-validation holds out one scaffold at a time and picks the thresholds on the
others: it tests the thresholds, not the choice of rules.

Each disguise replays the labelled runs with other tools or other wrapping around the results
(`benchmarks.disguises`), and counts the runs that are flagged, or left alone, as before.

Cost per step is the CPU time of `engine.step` on a finished call. Flatness in a run's length
compares the same 2,000 steps early and late in one run of 20,000.
"""

import itertools
import json
import lzma
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from msgspec.structs import replace

from benchmarks.disguises import disguises
from benchmarks.measure import row, side_by_side
from handrail import engine
from handrail.actions.describe import describe
from handrail.audit.logs import Log
from handrail.audit.replay import replayed
from handrail.core.calls import Call, Result, Step
from handrail.core.events import Finished, Prompt, Prompted, Replied
from handrail.core.loops import LoopLimits
from handrail.core.policy import Policy

GRID = [
    LoopLimits(repeats=repeats, window=window, rewording=rewording)
    for repeats, window, rewording in itertools.product((3, 2, 4), (20, 10), (0.5, 0.3, 0.7))
]


def audited(*logs):
    """The findings, the seconds and the peak megabytes of the real command."""
    with tempfile.TemporaryDirectory() as home:
        start = time.perf_counter()
        command = [sys.executable, "-m", "handrail", "audit", "--json", *logs]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, cwd=home, env={"HOME": home})
        findings = [json.loads(line) for line in process.stdout]
        peak = os.wait4(process.pid, 0)[2].ru_maxrss / (2**20 if sys.platform == "darwin" else 1024)
    return {f["id"]: f["loops"] for f in findings}, time.perf_counter() - start, peak


def scores(flagged, labels):
    """Precision, recall and F1, and the counts behind them."""
    stuck = {run for run in labels if labels[run]["stuck"]}
    flagged = flagged & labels.keys()
    hits = len(flagged & stuck)
    counts = f"{hits} of {len(stuck)} loops caught; false alarms: {len(flagged) - hits}"
    both = len(flagged) + len(stuck)
    return hits / (len(flagged) or 1), hits / (len(stuck) or 1), 2 * hits / (both or 1), counts


def accuracy(alarms, runs, labels):
    flagged = {run for run in alarms if alarms[run]}
    precision, recall, f1, counts = scores(flagged, labels)
    row("Loops: F1, tuned", f1, "", at_least=0.85, detail=counts)
    row("Loops: precision, tuned", precision, "", at_least=0.9)
    row("Loops: recall, tuned", recall, "")
    clear = {run: label for run, label in labels.items() if not label["borderline"]}
    *_, f1, counts = scores(flagged, clear)
    row("Loops: F1 without borderline labels, tuned", f1, "", detail=counts)
    stuck = {run for run in labels if labels[run]["stuck"]}
    resolved = {run for run in runs if runs[run]["resolved"]}
    noisy, healthy = len((resolved - stuck) & flagged), len(resolved - stuck)
    row(
        "Resolved runs flagged",
        100 * noisy / healthy,
        "%",
        at_most=2,
        detail=f"{noisy} of {healthy}",
    )
    halted = sum(any(alarm["action"] == "halt" for alarm in alarms[run]) for run in resolved)
    row("Resolved runs halted", halted, "", at_most=0)
    late = ([alarm["step"] - labels[run]["onset"] for alarm in alarms[run]] for run in stuck)
    delays = [min(d for d in each if d >= 0) for each in late if max(each, default=-1) >= 0]
    row("Median delay after onset", statistics.median(delays), " steps", at_most=2)


def timed(events, policy):
    """Whether there was an alarm, and the milliseconds that each finished step took."""
    state, alarm, times = engine.State(), False, []
    for event in events:
        start = time.thread_time()
        state, ruling = engine.step(policy, state, event)
        if isinstance(event, Finished):
            times.append(1000 * (time.thread_time() - start))
        alarm |= any(found.guard == "loop" for found in ruling.interventions)
    return alarm, times


def cross_validation(events, runs, labels):
    flagged = [{run for run in labels if timed(events[run], Policy(loops=g))[0]} for g in GRID]
    pooled = set()
    for scaffold in sorted({runs[run]["scaffold"] for run in labels}):
        held = {run: labels[run] for run in labels if runs[run]["scaffold"] == scaffold}
        rest = {run: labels[run] for run in labels.keys() - held.keys()}
        best = max(flagged, key=lambda found, rest=rest: scores(found, rest)[2])
        pooled |= best & held.keys()
        *_, f1, counts = scores(best, held)
        row(f"Loops: F1 on {scaffold}, thresholds from the others", f1, "", detail=counts)
    *_, f1, counts = scores(pooled, labels)
    row("Loops: F1, thresholds cross-validated by scaffold", f1, "", at_least=0.85, detail=counts)


def disguised(events, disguise):
    def other(step):
        call = step.call
        name, arguments, text = disguise(step.index, call.name, call.arguments, step.result.text)
        call = Call(call.id, name, arguments)
        return Step(step.index, call, describe(call, ""), Result(text))

    return [
        replace(event, steps=tuple(map(other, event.steps)))
        if isinstance(event, Finished)
        else event
        for event in events
    ]


def other_hosts(events, labels):
    plain = {run for run in labels if timed(events[run], Policy())[0]}
    for name in disguises():
        runs = ((run, disguised(events[run], disguises()[name])) for run in labels)
        flagged = {run for run, played in runs if timed(played, Policy())[0]}
        same = f"{len(labels) - len(flagged ^ plain)} of {len(labels)} runs judged as before"
        row(f"Loops: F1 with {name}, tuned", scores(flagged, labels)[2], "", detail=same)


def cost(events):
    times = [taken for run in events.values() for taken in timed(run, Policy())[1]]
    slow = f"99th percentile {statistics.quantiles(times, n=100)[-1]:.2f} ms"
    row("Loop guard, a step", statistics.median(times), " ms", at_most=0.2, detail=slow)
    steps = [event for run in events.values() for event in run if isinstance(event, Finished)]
    times = timed(steps[:2000] * 10, Policy())[1]
    growth = statistics.median(times[-2000:]) / statistics.median(times[2000:4000])
    row("Loop guard, late steps against early", growth, "x", at_most=1.2)
    for size in (1_000, 1_000_000):
        text = "".join(f"line {n} of a long prompt\n" for n in range(size // 20))[:size]
        taken = side_by_side({"prompt": reworded(text)}, 300)["prompt"]
        row(f"Prompt guard, a reworded prompt of {size:,} characters", 1000 * taken, " µs")


def reworded(text):
    first, second = (
        Prompted(step=0, number=1, prompt=Prompt(messages=1, text=text + end)) for end in ("a", "b")
    )
    policy = Policy()
    state, _ = engine.step(policy, engine.State(), first)
    state, _ = engine.step(policy, state, Replied(text="No.", calls=0))
    return lambda: engine.step(policy, state, second)


def main():
    if len(sys.argv) != 2:
        print("Skipped: name the corpus, as in `python -m benchmarks.loops CORPUS`.")
        return
    corpus = Path(sys.argv[1]).resolve()
    log = corpus / "runs.jsonl.xz"
    labels = map(json.loads, (corpus / "labels.jsonl").read_text().splitlines())
    labels = {label["id"]: label for label in labels}
    # A child's peak memory counts its parent's at the fork, so these go first.
    alarms, seconds, peak = audited(log)
    with tempfile.TemporaryDirectory() as folder:
        twice = Path(folder, "twice.jsonl.xz")
        twice.write_bytes(log.read_bytes() * 2)
        more = audited(twice)[2]
    row("Audit of the corpus", seconds, " s", at_most=15, detail=f"{len(alarms):,} runs")
    row(
        "Audit's memory, for twice the runs", more / peak, "x", at_most=1.1, detail=f"{peak:.0f} MB"
    )
    with lzma.open(log) as lines:
        runs = {run["id"]: run | {"messages": None} for run in map(json.loads, lines)}
    accuracy(alarms, runs, labels)
    labelled = (r for r in Log(log, print).recordings() if r.id in labels)
    events = {r.id: [event for _, event in replayed(r)] for r in labelled}
    cross_validation(events, runs, labels)
    other_hosts(events, labels)
    cost(events)


if __name__ == "__main__":
    main()
