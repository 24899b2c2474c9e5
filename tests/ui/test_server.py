"""`handrail ui`, as a real process."""

import contextlib
import http.client
import os
import signal
from urllib.parse import urlsplit

import psutil
import pytest
from playwright.sync_api import expect

from handrail.audit.findings import Finding, Loop
from handrail.core.errors import UsageError
from handrail.ui.audit import audit_results, read_findings
from handrail.ui.terminal import as_json
from tests.support import postgres
from tests.support.project import FIXED, IN_CI, Project
from tests.ui.recorded import recording

PATIENCE = {"timeout": 60_000}


def finding(name, loops=(), cost=None):
    return Finding(
        id=name,
        source="log.jsonl",
        format="claude",
        model=None,
        task="Fix it",
        steps=9,
        loops=loops,
        looping_steps=2 * len(loops),
        edited_tests=(),
        cost_usd=cost,
        loop_cost_usd=cost,
        loop_tokens=0,
        estimated=False,
    )


FINDINGS = [
    finding("stuck", (Loop(step=4, rule="repeat", action="halt", message="Same call."),)),
    finding("healthy", cost=0.5),
]
SAVED = "".join(as_json(one, indent=None) + "\n" for one in FINDINGS)


@contextlib.contextmanager
def serving(project, *arguments):
    with project.start("ui", *arguments) as process:
        try:
            yield process.stdout.readline().strip(), process
        finally:
            process.kill()


def get(address, path, method="GET", **headers):
    with contextlib.closing(http.client.HTTPConnection(urlsplit(address).netloc)) as connection:
        connection.request(method, path, headers=headers)
        reply = connection.getresponse()
        return reply.status, reply.read().decode()


def test_only_the_printed_address_is_served(project):
    with recording(project) as run:
        run.end()
    with serving(project) as (address, process):
        home, port = urlsplit(address).path, urlsplit(address).port
        sockets = psutil.Process(process.pid).net_connections()
        assert [tuple(found.laddr) for found in sockets] == [("127.0.0.1", port)]
        assert run.id in get(address, home)[1]
        assert get(address, f"{home}?run={run.id}", Host="localhost:9")[0] == 200
        assert get(address, f"{home}?run=nonesuch")[0] == 404
        assert get(address, home, "POST")[0] == 405
        refused = [get(address, path) for path in ("/", f"/?run={run.id}", home[:-2] + "/")]
        refused += [get(address, home, Host=h) for h in ("example.com", "localhost.example.com")]
        assert all(status == 403 and run.id not in text for status, text in refused)
        second = project.handrail("ui", "--port", port)
        assert second.returncode == 2
        assert f"Cannot listen on port {port}" in second.stderr
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0


def test_a_run_is_followed_live_to_its_verdict(project, tab):
    (project.root.parent / "audit.jsonl").write_text(SAVED)
    with serving(project, "../audit.jsonl") as (address, process):
        tab.goto(address)
        expect(tab.get_by_text("Nothing is running")).to_be_visible()
        with recording(project) as run:
            run.intervene("judge", "PROTECTED", "refuse", "A person must do that.")
            tab.get_by_role("link", name="Running").click(**PATIENCE)
            tab.locator(".row summary").click()
            run.edit({"src/calc.py": FIXED})
            run.end()
        expect(tab.locator("h1")).to_have_text("Verified Ready to merge", **PATIENCE)
        expect(tab.get_by_text("A person must do that.")).to_be_visible()
        expect(tab.locator(".row summary")).to_be_focused()
        expect(tab.locator("#file-0 ins")).to_have_text("+    return a + b")
        tab.get_by_role("link", name="All runs").click()
        tab.get_by_role("link", name="1 of 2 runs looped").click()
        expect(tab.get_by_role("region", name="Loops")).to_contain_text("halted at step 4")
        tab.goto(address)
        process.kill()
        expect(tab.get_by_role("status")).to_contain_text("Lost contact", **PATIENCE)


def test_a_shared_store_shows_runs_from_other_machines(project, tmp_path, environment, monkeypatch):
    if not postgres.binaries():
        (pytest.fail if IN_CI else pytest.skip)("Debian's postgresql is not installed")
    remote = Project.with_bug(tmp_path / "ci", environment | {"HANDRAIL_HOME": str(tmp_path / "h")})
    system = os.uname()
    monkeypatch.setattr(os, "uname", lambda: os.uname_result((system[0], "ci-7", *system[2:])))
    with postgres.Cluster() as cluster:
        url = cluster.new_database()
        with recording(remote, url=url) as run:
            run.edit({"src/calc.py": FIXED})
            run.end()
        with serving(project, "--store", url) as (address, _):
            home = urlsplit(address).path
            assert "ci-7" in get(address, home)[1]
            assert "on another machine, ci-7" in get(address, f"{home}?run={run.id}")[1]
            cluster.stop()
            assert get(address, home)[0] == 503


def test_an_audit_never_counts_an_unknown_cost_as_zero():
    facts = audit_results(FINDINGS).facts
    assert (facts["Spent in loops"], facts["Spent in all"]) == ("unknown", "at least $0.50")


def test_a_saved_audit_opens_however_it_was_saved(tmp_path):
    (tmp_path / "a").write_text("\ufeff\r\n" + SAVED.replace("\n", " \r\n\r\n"))
    assert read_findings(tmp_path / "a") == FINDINGS


@pytest.mark.parametrize(
    ("text", "message"), [("", "is empty"), (SAVED + '{"id": 1}', "line 3"), ("{", "line 1")]
)
def test_another_kind_of_file_is_named_as_such(tmp_path, text, message):
    (tmp_path / "a").write_text(text)
    with pytest.raises(UsageError, match=message):
        read_findings(tmp_path / "a")
