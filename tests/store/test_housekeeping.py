import json
import random
import time

from handrail.core.records import Noticed
from handrail.core.settings import Settings
from handrail.store.housekeeping import MEGABYTE, plan_file, prune, tidy
from handrail.store.originals import Originals
from handrail.store.store import open_store
from tests.support.journals import ended, started

DAY = 86400


def record_run(folder, url, name, project, days_ago, kilobytes=0):
    at = time.time() - days_ago * DAY
    with open_store(folder, url) as store:
        store.start_run(name, started(project, at))
        for _ in range(kilobytes * 4):
            store.append(name, Noticed(at=at, code="X", message="x" * 200))
        store.append(name, ended())
        store.database.query("UPDATE handrail_runs SET seen_at = ? WHERE id = ?", (at, name))


def names(store):
    return {run.id for run in store.runs()}


def test_old_runs_go_but_never_a_live_one_or_a_project_s_latest(tmp_path, url):
    (other := tmp_path / "other").mkdir()
    for name, project, age in [
        ("old", tmp_path, 50),
        ("recent", tmp_path, 2),
        ("latest", tmp_path, 1),
        ("only", other, 90),
    ]:
        record_run(tmp_path, url, name, project, age)
    with open_store(tmp_path, url) as store:
        store.start_run("live", started(tmp_path, time.time() - 99 * DAY))
        assert [run.name for run in prune(store, tmp_path, 30, 1 << 30, dry_run=True).removed] == [
            "old"
        ]
        assert "old" in names(store)
        prune(store, tmp_path, 30, 1 << 30)
        assert names(store) == {"recent", "latest", "only", "live"}
        assert store.records("old") == []
        prune(store, tmp_path, 0, 0)
        assert names(store) == {"latest", "only", "live"}


def test_a_project_that_is_gone_keeps_no_run_for_ever(tmp_path):
    record_run(tmp_path, None, "gone", tmp_path / "deleted", 60)
    record_run(tmp_path, None, "very-latest", tmp_path / "deleted-too", 50)
    with open_store(tmp_path) as store:
        prune(store, tmp_path, 30, 1 << 30)
        assert names(store) == {"very-latest"}


def test_the_quota_takes_the_oldest_and_frees_the_disk(tmp_path):
    for age in range(5):
        record_run(tmp_path, None, f"r{age}", tmp_path, age, kilobytes=600)
    with open_store(tmp_path) as store:
        tidy(store, tmp_path, Settings(quota_mb=2))
        assert names(store) == {"r0", "r1"}
    assert (tmp_path / "store/store.sqlite").stat().st_size < 2 * MEGABYTE


def test_old_edits_go_and_the_log_stays(tmp_path, url):
    with open_store(tmp_path, url) as store:
        for space, name in [("idle", "old"), ("busy", "old"), ("busy", "new")]:
            store.shelf.put(space, name, b"v")
        store.database.query("UPDATE handrail_shelf SET at = 1 WHERE name = 'old'")
        store.log.append("memory", b"v")
        prune(store, tmp_path, 30, 1 << 30)
        assert (len(store.shelf.items("idle")), len(store.shelf.items("busy"))) == (0, 2)
        assert store.log.read("memory") == [b"v"]


def test_a_run_s_own_tidying_leaves_a_shared_store_alone(tmp_path, cluster):
    url = cluster.new_database()
    for age in (60, 50):
        record_run(tmp_path, url, f"r{age}", tmp_path, age)
    with open_store(tmp_path, url) as store:
        tidy(store, tmp_path, Settings())
        assert names(store) == {"r60", "r50"}


def test_after_prune_the_latest_run_can_still_be_undone(project):
    def run(seed):
        project.write({"data.bin": random.Random(seed).randbytes(700_000)})
        project.handrail("run", "--", "sh", "-c", "echo changed > data.bin")
        return project.report()["run"]

    first, second, _latest = run(1), run(2), run(3)
    assert first in project.handrail("prune", "--all", "--dry-run").stdout
    pruned = json.loads(project.handrail("prune", "--quota-mb", "1", "--json").stdout)
    assert pruned["removed"] == [first, second]
    assert pruned["freed_bytes"] > 1_400_000
    assert "no run" in project.handrail("show", first).stderr
    assert project.handrail("undo", "--yes").returncode == 0
    assert (project.root / "data.bin").read_bytes() == random.Random(3).randbytes(700_000)
    assert project.handrail("prune", "--keep-days", "soon").returncode == 2


def test_a_saved_plan_goes_with_its_run(tmp_path):
    (tmp_path / "plans").mkdir()
    for name, age in [("old", 50), ("latest", 40)]:
        record_run(tmp_path, None, name, tmp_path, age)
        plan_file(tmp_path, name).touch()
    with open_store(tmp_path, None) as store:
        prune(store, tmp_path, 30, 1 << 30)
    assert [plan.stem for plan in (tmp_path / "plans").iterdir()] == ["latest"]


def test_what_a_live_run_may_recall_stays(tmp_path):
    kept = tmp_path / "originals" / ("a" * 16)
    with open_store(tmp_path, None) as store:
        store.start_run("live", started(tmp_path, time.time() - 60))
        Originals(tmp_path).save(kept.name, "A result.")
        prune(store, tmp_path, 0, 1 << 30)
        assert kept.exists()
        store.append("live", ended())
    with open_store(tmp_path, None) as store:
        prune(store, tmp_path, 0, 1 << 30)
    assert not kept.exists()
