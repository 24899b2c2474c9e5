"""How long a 5,000-step run takes to open, and what redaction adds to a step.

The run has a model call for each step and an edit, with a real checkpoint, at every step.
"Open" is the time from asking headless Chromium for the page until its second frame is drawn: from
a file that `show --html` wrote, and from `handrail ui`, where it includes making the page. Each is
the median of seven, in a new tab. Redaction is timed on the lines of Python's own `asyncio`
package, beside `json.dumps` of the same lines, and on near misses of two sizes to show its growth.
"""

import asyncio
import json
import shutil
import tempfile
from pathlib import Path

from benchmarks.measure import row, side_by_side
from handrail.core.redact import redact
from tests.support.project import Project, clean_environment
from tests.ui.browser import chromium
from tests.ui.recorded import long_run, recording

DRAWN = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


def pages(folder):
    project = Project.with_bug(folder / "project", clean_environment(folder))
    with recording(project) as run:
        long_run(run, 5000, edit_every=1)
    file = folder / "report.html"
    written = side_by_side({"show": lambda: project.handrail("show", "--html", file)}, 3, warm=1)
    with chromium(shutil.which("chromium"), project.env) as browser, project.start("ui") as server:
        try:
            served = f"{server.stdout.readline().strip()}?run={run.id}"
            tabs = [browser.new_context().new_page() for _ in range(16)]
            ways = {
                "file": lambda: open_page(tabs.pop(), file.as_uri()),
                "ui": lambda: open_page(tabs.pop(), served),
            }
            opened = side_by_side(ways, 7, warm=1)
        finally:
            server.terminate()
    size = f"{len(run.saved):,} checkpoints, {file.stat().st_size / 1e6:.1f} MB"
    row("Open a 5,000-step report from a file", opened["file"], " ms", at_most=1000, detail=size)
    row("Open it in `handrail ui`", opened["ui"], " ms", at_most=1000)
    row("Write it with `show --html`", written["show"], " ms", detail="the whole command")


def open_page(tab, address):
    tab.goto(address)
    tab.evaluate(DRAWN)
    tab.close()


def redaction():
    sources = Path(asyncio.__file__).parent.glob("*.py")
    lines = [line for source in sources for line in source.read_text().splitlines() if line]
    near = "key='a' eyJ- sk- ://a: --token "
    times = side_by_side(
        {
            "redact": lambda: list(map(redact, lines)),
            "json": lambda: list(map(json.dumps, lines)),
            "small": lambda: redact(near * 1_000),
            "large": lambda: redact(near * 10_000),
        },
        5,
    )
    each = 1000 * times["redact"] / len(lines)
    row("Redact one line", each, " µs", detail=f"{times['redact'] / times['json']:.0f}x json.dumps")
    row("Redact ten times the near misses", times["large"] / times["small"], "x", at_most=15)


def main():
    with tempfile.TemporaryDirectory() as folder:
        pages(Path(folder).resolve())
    redaction()


if __name__ == "__main__":
    main()
