"""What the journal and the alerts are told, and what they are not."""

import json

import msgspec
import pytest

from handrail import Result, Supervisor
from handrail.core import records

LINE = "error: the word is zebrafish"


def journal_of(guard):
    journal = guard.session.journal
    return journal.store.records(journal.run_id)


def fail(guard, command, times=3):
    for _ in range(times):
        guard.observe(guard.propose("bash", {"command": command}), Result(LINE, failed=True))


@pytest.mark.parametrize(
    ("command", "quoted"),
    [
        ("cat private.txt; false", False),
        ("source ./deploy/.env", False),
        ("cat public.txt; false", True),
        (". venv/bin/activate && make", True),
    ],
)
def test_an_ignored_file_is_never_quoted(project, command, quoted):
    project.write({".gitignore": "private.txt\nvenv/\n", "private.txt": LINE, "public.txt": LINE})
    project.write({"venv/bin/activate": ""})
    with Supervisor(project.root) as guard:
        fail(guard, command)
        stored = msgspec.json.encode(journal_of(guard))
    assert [one.code for one in guard.report.interventions] == ["LOOP"]
    assert stored.count(b"zebrafish") == (4 if quoted else 0)


@pytest.mark.parametrize(("quiet_steps", "loops"), [(5, 2), (1, 1)])
def test_a_loop_alerts_again_only_after_it_has_passed(project, tmp_path, quiet_steps, loops):
    log = tmp_path / "alerts"
    with Supervisor(project.root, alert_command=f"cat >> {log}", on_loop="nudge") as guard:
        fail(guard, "make", 4)
        for n in range(quiet_steps):
            guard.observe(guard.propose("read", {"path": f"{n}.txt"}), f"file {n}")
        fail(guard, "npm run build")
        guard.propose("give_up", {"reason": "No compiler."})
    alerts = [json.loads(line) for line in log.read_text().splitlines()]
    assert [alert["state"] for alert in alerts] == ["looping"] * loops + ["ended"]
    assert "give-up" not in alerts[0]["message"] and "No compiler." in alerts[-1]["message"]


def test_a_loop_reads_as_looping_for_as_long_as_it_lasts(project):
    history = [{"role": "tool", "tool_call_id": "c", "content": LINE}]
    with Supervisor(project.root, on_loop="warn") as guard:
        for command in ["make"] * 12 + ["ls"]:
            guard.observe(guard.propose("bash", {"command": command}), f"{command} said this")
            guard.ask(lambda **_: "Again.", model="local", messages=history)
        calls = [one for one in journal_of(guard) if isinstance(one, records.ModelCall)]
    assert [call.loop.looping for call in calls] == [False] * 2 + [True] * 10 + [False]
