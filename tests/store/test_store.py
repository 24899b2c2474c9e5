import stat
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from handrail.core.errors import HandrailError, UsageError
from handrail.core.records import Noticed
from handrail.store import migrations, runs, spool
from handrail.store.database import StoreError
from handrail.store.store import open_store
from tests.support.journals import ended, model_call, other_process, started
from tests.support.postgres import PASSWORD
from tests.support.waiting import until

ODD = "a\0b \ud83d \udcff é '; DROP TABLE handrail_runs; -- %s ? \\ CLOCK\n"
WRITER = """
    with open_store(pathlib.Path(sys.argv[1]), sys.argv[2]) as store:
        store.start_run("victim", started())
        for step in range(500):
            store.append("victim", model_call(step=step))
        print("ready")
        input()
"""


def test_any_text_survives(tmp_path, url):
    journal = [started(ODD), Noticed(at=1, code="X", message=ODD), model_call(), ended()]
    with open_store(tmp_path, url) as store:
        store.start_run("r", journal[0])
        for record in journal[1:]:
            store.append("r", record)
        store.shelf.put(ODD, ODD, b"\0\xff")
    with open_store(tmp_path, url) as store:
        assert store.records("r") == journal
        assert store.find_run(None, ODD).project == ODD
        assert store.shelf.items(ODD) == {ODD: b"\0\xff"}
        with pytest.raises(UsageError, match="no run"):
            store.find_run(ODD)


def test_a_reader_follows_a_live_run_by_cursor(tmp_path, url, monkeypatch):
    monkeypatch.setattr(spool, "_MOST_KEPT", 3)
    with open_store(tmp_path, url) as writer, open_store(tmp_path, url) as reader:
        writer.start_run("r", started())
        cursor = reader.records_after("r")[1]
        for step in range(10):
            writer.append("r", call := model_call(step=step))
            new, cursor = reader.records_after("r", cursor)
            assert new == [call]
            assert len(writer.records("r")) == step + 2
        assert reader.records_after("r", cursor) == ([], cursor)
        assert reader.report("r").ended is None
        assert reader.find_run("r").cost_usd == 2.5


def test_threads_and_readers_neither_lose_nor_repeat_records(tmp_path, url):
    with open_store(tmp_path, url) as writer, open_store(tmp_path, url) as reader:
        writer.start_run("r", started())

        def work(step):
            writer.append("r", model_call(step=step))
            if step % 20 == 0:
                (reader if step % 40 else writer).runs()

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(work, range(1000)))
        assert sorted(record.step for record in reader.records("r")[1:]) == list(range(1000))
        assert reader.find_run("r").model_calls == 1000


def test_first_users_may_arrive_together(tmp_path, url):
    def start(number):
        with open_store(tmp_path, url) as store:
            store.start_run(f"r{number}", started())

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(start, range(6)))
    with open_store(tmp_path, url) as store:
        assert len(store.runs()) == 6


def test_listing_and_finding(tmp_path, url):
    with open_store(tmp_path, url) as store:
        for at, (name, project, job) in enumerate(
            [("01-aaa", "/a", "run"), ("01-abb", "/b", "run"), ("02-ccc", "/a", "verify")], 1
        ):
            store.start_run(name, started(project, at, job))
        store.append("01-aaa", ended())
        assert [run.id for run in store.runs()] == ["02-ccc", "01-abb", "01-aaa"]
        assert [run.id for run in store.runs("/a", live=True)] == ["02-ccc"]
        assert [run.id for run in store.runs(live=False, limit=1)] == ["01-aaa"]
        assert store.find_run(None, "/a").id == "02-ccc"
        assert store.find_run(None, "/a", jobs=["run"]).id == "01-aaa"
        assert store.find_run("02").id == store.find_run("ccc").id == "02-ccc"
        with pytest.raises(UsageError, match="01-abb or 01-aaa"):
            store.find_run("01-a")
        with pytest.raises(UsageError, match="No run has been recorded in /c"):
            store.find_run(None, "/c")


def test_one_unknown_cost_makes_the_total_unknown(tmp_path):
    with open_store(tmp_path) as store:
        store.start_run("r", started())
        assert store.find_run("r").cost_usd is None
        for cost in (0.5, None, 0.5):
            store.append("r", model_call(cost))
        assert store.find_run("r").cost_usd is None


def test_the_next_command_finds_a_killed_run_whole(tmp_path, url):
    with other_process(WRITER, tmp_path, url or ""):
        pass
    with open_store(tmp_path, url) as store:
        report = store.report("victim")
        assert (report.ended, report.verdict) == ("interrupted", "inconclusive")
        assert (report.model_calls, report.cost_usd) == (500, 125)
        assert store.find_run("victim").killed
    assert not list(tmp_path.glob("store/live-*/*"))


def test_a_line_cut_short_is_left_out(tmp_path):
    with other_process(WRITER, tmp_path, ""):
        pass
    with (tmp_path / "store/live-local/victim").open("ab") as file:
        file.write(b'501 {"kind":"model_ca')
    with open_store(tmp_path) as store:
        assert store.report("victim").model_calls == 500


def test_a_silent_run_on_this_machine_is_still_live(tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "LEASE_SECONDS", -1)
    with other_process(WRITER, tmp_path, ""), open_store(tmp_path) as store:
        assert store.find_run("victim").live


def test_another_machine_sees_a_run_live_and_then_killed(tmp_path, cluster, monkeypatch):
    url = cluster.new_database()
    with open_store(tmp_path / "here", url) as store:
        with other_process(WRITER, tmp_path / "there", url):
            until(lambda: store.find_run("victim").model_calls == 500)
            assert store.find_run("victim").live
        monkeypatch.setattr(runs, "LEASE_SECONDS", 0.2)
        until(lambda: store.find_run("victim").killed)


def test_a_full_disk_breaks_no_append_and_shows_in_the_report(tmp_path):
    code = """
        import resource
        with open_store(pathlib.Path(sys.argv[1])) as store:
            store.start_run("r", started())
            limits = resource.getrlimit(resource.RLIMIT_FSIZE)
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
            for step in range(100):
                store.append("r", model_call(step=step))
            report = Journal(store, "r", None).report(live=True)
            assert report.model_calls == 100 and "JOURNAL_FAILED" in report.notices
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            store.append("r", ended())
        print("ready")
    """
    with other_process(code, tmp_path), open_store(tmp_path) as store:
        report = store.report("r")
    assert (report.model_calls, report.verdict) == (100, "verified")
    assert "Storing the journal failed" in report.notices["JOURNAL_FAILED"]


def test_while_the_disk_stays_full_a_run_is_read_from_its_spool(tmp_path):
    code = """
        import resource
        with open_store(pathlib.Path(sys.argv[1])) as store:
            store.start_run("r", started())
            resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
            store.append("r", model_call())
            store.append("r", ended())
            with open_store(pathlib.Path(sys.argv[1])) as reader:
                run, report = reader.find_run(None), reader.report("r")
                assert reader.database.query("SELECT records FROM handrail_runs") == [(1,)]
        print("ready")
        print(run.verdict, run.killed, report.verdict, report.cost_usd)
    """
    with other_process(code, tmp_path) as process:
        assert process.stdout.readline() == "verified False verified 0.25\n"


def test_a_run_that_ends_during_an_outage_is_stored_later(tmp_path, cluster):
    url, heard = cluster.new_database(), []
    with open_store(tmp_path, url) as store:
        store.on_failure = heard.append
        store.start_run("r", started())
        cluster.stop()
        store.append("r", model_call())
        store.append("r", ended())
        assert len(store.records("r")) == 4
    assert len(heard) == 1
    assert PASSWORD not in heard[0]
    cluster.start()
    with open_store(tmp_path, url) as store:
        assert store.report("r").verdict == "verified"


def test_two_stores_on_one_server_keep_their_runs_apart(tmp_path, cluster):
    with open_store(tmp_path, cluster.new_database()) as one:
        one.start_run("r", started())
        with open_store(tmp_path, cluster.new_database()) as two:
            assert two.runs() == []


def test_a_restart_between_two_calls_goes_unnoticed(tmp_path, cluster):
    with open_store(tmp_path, cluster.new_database()) as store:
        store.shelf.put("s", "k", b"v")
        cluster.stop()
        cluster.start()
        assert store.shelf.get("s", "k") == b"v"


def test_the_first_value_on_the_shelf_stands(tmp_path, url):
    with open_store(tmp_path, url) as one, open_store(tmp_path, url) as two:
        assert one.shelf.put("s", "k", b"one") == two.shelf.put("s", "k", b"two") == b"one"
        assert two.shelf.get("other", "k") is None


def test_only_one_of_several_compared_appends_wins(tmp_path, url):
    def append(value):
        with open_store(tmp_path, url) as store:
            return store.log.append("memory", value, expected=1)

    with open_store(tmp_path, url) as store, ThreadPoolExecutor(4) as pool:
        assert store.log.append("memory", b"first")
        values = [b"a", b"b", b"c", b"d"]
        won = [value for value, ok in zip(values, pool.map(append, values), strict=True) if ok]
        assert len(won) == 1
        assert store.log.read("memory") == [b"first", *won]
        assert store.log.read("memory", after=1) == won


def test_files_are_private(tmp_path):
    with open_store(tmp_path / "state") as store:
        store.start_run("r", started())
        paths = [tmp_path / "state", *(tmp_path / "state").rglob("*")]
        assert {"store.sqlite-wal", "r"} < {path.name for path in paths}
        assert not [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077]


def test_a_later_release_s_records_are_skipped(tmp_path, url):
    with open_store(tmp_path, url) as store:
        store.start_run("r", started())
        store.append("r", {"kind": "from_the_future", "at": 1})
        store.append("r", model_call())
    with open_store(tmp_path, url) as store:
        found, cursor = store.records_after("r")
        assert (len(found), cursor) == (2, 3)


def test_migrations_apply_in_order_and_wholly_or_not_at_all(tmp_path, url, monkeypatch):
    with open_store(tmp_path, url) as store:
        store.start_run("r", started())
    now, table = migrations.MIGRATIONS, "CREATE TABLE later (n INTEGER)"
    monkeypatch.setattr(migrations, "MIGRATIONS", (*now, (table,), ("NOT SQL",)))
    with pytest.raises(StoreError), open_store(tmp_path, url):
        pass
    monkeypatch.setattr(
        migrations, "MIGRATIONS", (*now, (table,), ("INSERT INTO later VALUES (1)",))
    )
    for _ in range(2):
        with open_store(tmp_path, url) as store:
            assert store.database.query("SELECT n FROM later") == [(1,)]
            assert store.find_run("r")
    monkeypatch.setattr(migrations, "MIGRATIONS", now)
    with pytest.raises(HandrailError, match="Upgrade Handrail"), open_store(tmp_path, url):
        pass


def test_a_damaged_file_is_named_and_left_alone(tmp_path):
    path = tmp_path / "store/store.sqlite"
    path.parent.mkdir()
    path.write_text("not a database " * 100)
    with pytest.raises(StoreError, match=r"store\.sqlite.*Move the file"), open_store(tmp_path):
        pass
    assert path.read_text() == "not a database " * 100


@pytest.mark.parametrize(
    "shape",
    [
        "postgresql://handrail:hunter2@127.0.0.1:{port}/postgres",
        "postgresql://127.0.0.1:{port}/postgres?user=handrail&password=hunter2",
        "postgresql://handrail:x@hunter2@127.0.0.1:{port}/postgres",
        "postgresql://handrail:hunter2/x@127.0.0.1:{port}/postgres",
        "postgresql://handrail:hunter2%zz@127.0.0.1:{port}/postgres",
        "postgresql://handrail:hunter2",
        "mysql://handrail:hunter2@127.0.0.1:{port}/postgres",
        "host=127.0.0.1 port={port} password=hunter2",
    ],
)
def test_no_error_quotes_the_password(tmp_path, cluster, shape):
    url = shape.format(port=cluster.port)
    with pytest.raises(HandrailError, match="store") as caught, open_store(tmp_path, url):
        pass
    assert "hunter2" not in str(caught.value)


def test_the_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    expected = pytest.raises(UsageError, match="needs psycopg")
    with expected, open_store(tmp_path, "postgresql://127.0.0.1/x"):
        pass
