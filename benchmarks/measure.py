"""Time things side by side, and print each ratio beside its target."""

import statistics
import time


def side_by_side(contenders, rounds, warm=2):
    """The median milliseconds of each function, taking turns so that noise hits all alike."""
    times = {name: [] for name in contenders}
    for _ in range(warm + rounds):
        for name, function in contenders.items():
            start = time.perf_counter()
            function()
            times[name].append((time.perf_counter() - start) * 1000)
    return {name: statistics.median(taken[warm:]) for name, taken in times.items()}


def row(measure, value, unit, *, at_most=None, at_least=None, detail=""):
    """Print one figure as a row of a Markdown table."""
    target = ""
    if at_most is not None:
        target = f"at most {at_most:g}{unit}: {'met' if value <= at_most else 'MISSED'}"
    elif at_least is not None:
        target = f"at least {at_least:g}{unit}: {'met' if value >= at_least else 'MISSED'}"
    shown = f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    print(f"| {measure} | {shown}{unit} | {target} | {detail} |", flush=True)
