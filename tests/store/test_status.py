import json
import signal

import pytest

from handrail.core.loops import LoopReading
from handrail.core.records import Intervened
from handrail.core.rulings import Intervention
from handrail.store.ledger import Share, budget_key
from handrail.store.store import open_store
from tests.support.journals import ended, model_call, started
from tests.support.postgres import PASSWORD


@pytest.fixture
def store(project):
    with open_store(project.home) as opened:
        yield opened


def loop_warning(message):
    warning = Intervention(guard="loop", code="LOOP", step=1, message=message, effect="warn")
    return Intervened(at=1, number=0, intervention=warning)


def test_with_nothing_recorded(project):
    assert project.handrail("status").stdout.startswith("No live runs.")
    assert json.loads(project.handrail("status", "--json").stdout)["runs"] == []


def test_spend_and_warnings_show_while_they_happen(project, store):
    store.start_run("stuck", started("/a\x1b[2Jb\n\udcff", host="claude", budget_usd=5))
    store.append("stuck", model_call(4.5, loop=LoopReading(3, 0.9, True), subscription=True))
    store.append("stuck", loop_warning("The same \x1b]0;x\x07 again."))
    store.start_run("unpriced", started())
    store.append("unpriced", model_call(None))
    store.start_run("over", started())
    store.append("over", ended())
    _header, unpriced, stuck, warning, note = project.handrail("status").stdout.splitlines()
    assert unpriced.split()[:4] == ["unpriced", "run", "running", "unknown"]
    assert "looping, near cap  $4.50* of $5.00" in stuck
    assert r"/a\x1b[2Jb \udcff" in stuck
    assert warning == r"  The same \x1b]0;x\x07 again."
    assert "API-equivalent" in note
    runs = json.loads(project.handrail("status", "--json", "--all").stdout)["runs"]
    assert [(run["id"], run["cost_usd"]) for run in runs] == [
        ("unpriced", None),
        ("stuck", 4.5),
        ("over", None),
    ]
    assert runs[1]["loop"] == {"repeats": 3, "similarity": 0.9, "looping": True}


def test_a_warning_passes_when_the_run_moves_on(store):
    store.start_run("r", started())
    store.append("r", loop_warning("Again."))
    store.append("r", model_call())
    assert store.find_run("r").looping
    for _ in range(10):
        store.append("r", model_call())
    assert not store.find_run("r").looping


def test_a_killed_run_is_pointed_out_until_its_project_runs_again(project):
    with open_store(project.home) as store:
        store.start_run("lost", started(project.root))
    assert (
        "killed before its verdict. See `handrail show lost`" in project.handrail("status").stdout
    )
    with open_store(project.home) as store:
        store.start_run("next", started(project.root))
        store.append("next", ended())
    assert "lost" not in project.handrail("status").stdout


def test_watch_prints_each_change(project, store):
    store.start_run("r", started())
    with project.start("status", "--watch", "--json") as watcher:
        try:
            assert json.loads(watcher.stdout.readline())["runs"][0]["model_calls"] == 0
            store.append("r", model_call())
            assert json.loads(watcher.stdout.readline())["runs"][0]["cost_usd"] == 0.25
        finally:
            watcher.send_signal(signal.SIGINT)
        assert watcher.wait() == 0


def test_the_fleet_and_its_shared_spend(project, cluster, tmp_path):
    url = cluster.new_database()
    with open_store(tmp_path / "another-machine", url) as store:
        cap = {"budget_usd": 10, "budget_name": "ci", "budget_period": "day"}
        store.start_run("far", started("", job="gateway", **cap))
        store.ledger.write(budget_key("ci", "day"), "far", Share(spent=3))
        store.ledger.fold(budget_key("ci", "day"), "ended", Share(spent=7))
        shown = project.handrail("status", env={"HANDRAIL_STORE": url}).stdout
    assert "at cap  - (ci: $10.00 of $10.00 today)" in shown
    cluster.stop()
    failed = project.handrail("status", "--store", url)
    assert failed.returncode == 1
    assert f"Cannot use the store at postgresql://127.0.0.1:{cluster.port}/" in failed.stderr
    assert PASSWORD not in failed.stderr
