"""What a page says, and what it must never hold."""

import re
from html import unescape

import pytest

from handrail.core import records as r
from handrail.store.store import open_store
from handrail.ui import changes, timeline
from handrail.ui.page import run_page
from handrail.workspace.housekeeping import delete_run
from tests.support.project import FIXED
from tests.ui.recorded import FAILED, PASSED, recording

BODY = "Zx81kQ0pLm47Vb2nRt65Yw93Hd10Fg"


def section(page, name):
    found = re.search(rf'<section id="{name}".*?</section>', page, re.DOTALL)[0]
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", found)).split())


@pytest.mark.parametrize(
    ("verdict", "evidence", "said", "unsaid"),
    [
        ("verified", {}, "Ready to merge", "Read this first"),
        ("verified", {"roll_call": False}, "Only an exit status says so", "Ready"),
        ("no_regression", {"baseline": PASSED}, "nothing is proven", "Ready"),
        ("failed", {"final": FAILED, "newly_failing": ("t",)}, "1 test newly failing t", "Ready"),
        ("failed", {"canary": "lied"}, "Check exits 0, which is not enough", "Check passes"),
        ("tampered", {"final": None, "tampered": ("a",)}, "Protected files changed a", "intact"),
        ("out_of_scope", {"out_of_scope": ("b",)}, "outside the scope b", "Within scope"),
        ("inconclusive", {"final": None}, "Check not run", "intact"),
        ("unchecked", {"final": None}, "review it yourself", "Check passes"),
    ],
)
def test_each_verdict_claims_only_its_own_evidence(project, html, verdict, evidence, said, unsaid):
    with recording(project, scope=("src/**",)) as run:
        run.edit({"src/calc.py": FIXED})
        run.end(verdict, **evidence)
    top = section(html(), "verdict")
    assert said in top
    assert unsaid not in top


def test_a_live_run_has_no_verdict_and_a_killed_one_no_pass(project, html):
    with recording(project) as run:
        run.edit({"src/calc.py": FIXED})
        assert section(html(), "verdict").startswith("Running No verdict yet")
        assert "+ return a + b" in section(html(), "changes")
    assert re.match("Inconclusive .* killed .* 1 file", section(html(), "verdict"))


def test_notices_unlocks_and_giving_up_come_before_merging(project, html):
    with recording(project, unlocked=("package.json",)) as run:
        run.add(r.Noticed, code="BLIND", message="No hook arrived.")
        run.edit({"src/calc.py": FIXED})
        run.end(ended="gave_up", reason="It needs a key.")
    top = section(html(), "verdict")
    for text in ("Read 3 notes", "No hook arrived.", "package.json", "gave up It needs a key."):
        assert text in top


@pytest.mark.parametrize(
    ("costs", "figure", "chart"),
    [
        ([], "unknown", "No model call was seen"),
        ([None, None], "unknown", "Spend unknown"),
        ([0.5, None], "unknown", "at least $0.50 cost unknown for 1 call"),
        ([0.5, 0.25], "$0.75", "Spend $0.75"),
        ([0.0], "$0.00", "Spend $0.00"),
    ],
)
def test_unknown_cost_is_never_zero(project, html, costs, figure, chart):
    with recording(project) as run:
        for cost in costs:
            run.call(cost)
        run.end()
    page = html()
    assert f"Cost {figure}" in section(page, "verdict")
    assert chart in section(page, "spend")


def test_no_secret_reaches_the_page(project, html, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "shapeless words")
    key = ["-----BEGIN " + "PRIVATE KEY-----", *[f"{BODY}{n:04}{BODY}" for n in range(20)]]
    project.write({".gitignore": "local.cfg\nconftest.py\n", "src/key.txt": "\n".join(key)})
    with recording(project) as run:
        run.edit({"src/key.txt": "\n".join(key[:10] + key[11:])})
        run.edit({"src/a.py": f'client = Client("sk-{BODY}", "shapeless words")\nvisible = 1\n'})
        run.edit({".env": "PLACE=hidden-place\n", ".env.example": "PLACE=shown-place\n"})
        run.edit({"local.cfg": "ignored-content\n", "conftest.py": "ignored-content\n"})
        run.end(fixed=(f"test_login[ghp_{BODY}]",))
    page = html()
    for secret in (BODY, "shapeless words", "hidden-place", "ignored-content"):
        assert secret not in page
    for harmless in ("visible = 1", "shown-place", "test_login[[redacted]]"):
        assert harmless in page


def test_a_diff_shows_what_an_edit_could_hide(project, html):
    project.write({"src/dos.txt": "a\r\nb\r\n", "src/unix.txt": "c\n"})
    with recording(project) as run:
        edits = {"src/dos.txt": "a\r\nd\r\n", "src/unix.txt": "c\r\n", "src/b.bin": b"\0\1"}
        run.edit(edits | {"src/odd.py": "x\x1b[31m\u202ey\n"})
        run.end()
    shown = section(html(), "changes")
    for text in ("-b +d ", "-c +c␍", "binary", "+x␛[31m\\u202ey"):
        assert text in shown


def test_big_diffs_are_cut_and_say_so(project, html, monkeypatch):
    monkeypatch.setattr(changes, "_ROOM", 20_000)
    monkeypatch.setattr(changes, "MOST_FILES", 3)
    with recording(project) as run:
        run.edit({"src/z.py": "early\n"})
        run.edit({"src/a.js": "x;" * 50_000, "src/b.py": "line\n" * 50_000, "src/c.py": "c\n"})
        run.end()
    page = html()
    assert len(page) < 150_000
    for text in ("has 100,000 characters", "The rest is left out", "And 1 more file"):
        assert text in section(page, "changes")
    assert "+early" not in page
    with open_store(project.home) as store:
        found, journal = store.find_run(None), store.records(run.id)
    assert "+early" in run_page(found, journal, project.home, served=True, first=run.saved[1].id)


def test_missing_checkpoints_are_explained(project, html):
    with recording(project) as run:
        run.edit({"src/calc.py": FIXED})
        run.end()
    assert delete_run(project.home, run.id)
    pruned = section(html(), "changes")
    assert "have been pruned" in pruned
    assert "src/calc.py modified" in pruned
    assert "handrail undo" not in pruned
    with open_store(project.home) as store:
        found, journal = store.find_run(None), store.records(run.id)
    found.machine = "ci-7"
    assert "on another machine, ci-7" in run_page(found, journal, project.home)


def test_a_refused_call_does_not_repeat_its_refusal(project, html):
    refusal = "This call was not run: it would change a test, which a person must do."
    with recording(project) as run:
        run.intervene("judge", "PROTECTED", "refuse", refusal)
        run.step("tests/a.py", "Edit", refusal)
        run.step("src/b.py", "Edit", "No such file")
        run.end()
    assert re.search("tests/a.py not run .* src/b.py No such file", section(html(), "timeline"))


def test_an_endless_timeline_keeps_its_marks_and_its_end(project, html, monkeypatch):
    monkeypatch.setattr(timeline, "MOST_ROWS", 10)
    with recording(project) as run:
        run.intervene("loop", "LOOP", "nudge")
        for n in range(30):
            run.step(f"file-{n}.py")
        run.end()
    shown = section(html(), "timeline")
    assert "LOOP" in shown
    assert "file-29.py" in shown
    assert "file-3.py" not in shown
    assert "earlier rows left out" in shown
