import json
import re
import stat
import sys
from html import unescape

import pytest

from tests.support.project import BUGGY, CHECK, FIXED, Project
from tests.ui.recorded import recording


def test_a_real_runs_page_gives_a_command_that_restores_it(project, tmp_path):
    agent = f"open('src/calc.py', 'w').write({FIXED!r})"
    assert (
        project.handrail("run", "--check", CHECK, "--", sys.executable, "-c", agent).returncode == 0
    )
    file = tmp_path / "report.html"
    shown = project.handrail("show", "--html", file, "--json")
    assert json.loads(shown.stdout)["verdict"] == "verified"
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    page = unescape(file.read_text())
    assert "+    return a + b" in page
    whole, start, *_, end = re.findall(r"<code>handrail (undo [\w -]+)</code>", page)
    for command, content in ((whole, BUGGY), (end, FIXED), (start, BUGGY)):
        assert project.handrail(*command.split(), "--yes").returncode == 0
        assert project.read("src/calc.py") == content


def test_a_verify_runs_page_compares_with_the_base(project, html):
    project.write({"src/calc.py": FIXED})
    assert project.handrail("verify", "--base", "HEAD", "--check", CHECK).returncode == 0
    page = html()
    assert ">1 file<" in page
    assert "+    return a + b" in page
    assert "handrail undo" not in page


def test_the_default_is_this_projects_latest_run(project, tmp_path, environment):
    with recording(project, "0102-120000-aaa111") as run:
        run.call(cost=0.25)
        run.end(explanation="Fine \x1b]0;title\x07")
    with recording(Project.with_bug(tmp_path / "other", environment), "0102-130000-bbb222") as run:
        run.end("failed")
    summary = project.handrail("show").stdout
    assert "VERIFIED" in summary
    assert "\x1b" not in summary
    assert json.loads(project.handrail("show", "bbb222", "--json").stdout)["verdict"] == "failed"
    events = [json.loads(line) for line in project.handrail("show", "--events").stdout.splitlines()]
    assert (events[0]["kind"], events[-1]["kind"]) == ("started", "ended")
    assert [event["cost_usd"] for event in events if event["kind"] == "model_call"] == [0.25]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nonesuch"], "no run `nonesuch`"),
        (["--json", "--events"], "one of --json and --events"),
        (["--html", "absent/report.html"], "Cannot write absent/report.html"),
    ],
)
def test_bad_usage_gets_one_message(project, arguments, message):
    with recording(project) as run:
        run.end()
    shown = project.handrail("show", *arguments)
    assert (shown.returncode, shown.stdout, shown.stderr.count("\n")) == (2, "", 1)
    assert message in shown.stderr
