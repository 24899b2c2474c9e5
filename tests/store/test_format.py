"""The samples were written by the release that introduced their format. Never change one."""

import contextlib
import shutil
import sqlite3
from pathlib import Path

import pytest

from handrail.store import migrations
from handrail.store.store import open_store

SAMPLES = Path(__file__).parent / "samples"


def install(version, folder, url, monkeypatch):
    """Put the sample where a user's store would be: as a file, or row by row in PostgreSQL."""
    (folder / "store").mkdir()
    path = shutil.copy(SAMPLES / f"format-{version}.sqlite", folder / "store/store.sqlite")
    if url:
        with monkeypatch.context() as patch, contextlib.closing(sqlite3.connect(path)) as sample:
            patch.setattr(migrations, "MIGRATIONS", migrations.MIGRATIONS[:version])
            tables = (
                "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE '%format'"
            )
            with open_store(folder, url) as store:
                for (table,) in sample.execute(tables).fetchall():
                    for row in sample.execute(f"SELECT * FROM {table}"):
                        marks = ", ".join("?" * len(row))
                        store.database.query(f"INSERT INTO {table} VALUES ({marks})", row)


@pytest.mark.parametrize("version", range(1, len(migrations.MIGRATIONS) + 1))
def test_every_format_opens_whole(tmp_path, url, version, monkeypatch):
    install(version, tmp_path, url, monkeypatch)
    with open_store(tmp_path, url) as store:
        records, stored = store.records_after("sample")
        assert len({type(record) for record in records}) == stored == 13
        assert records[4].subject == "caf\udce9.py"
        report, run = store.report("sample"), store.find_run(None, "/project")
        assert (
            (report.verdict, report.cost_usd) == (run.verdict, run.cost_usd) == ("verified", 0.25)
        )
        assert report.changed_files == ("src/calc.py",)
        assert [(i.code, i.delivered) for i in report.interventions] == [("OUT_OF_SCOPE", True)]
        assert store.ledger.total("team/total").spent == 0.25
        assert store.shelf.get("edits", "k") == b"\0value"
        assert store.log.read("memory") == [b"entry"]


def test_an_earlier_release_s_spool_is_taken_in(tmp_path):
    (tmp_path / "store/live-local").mkdir(parents=True)
    shutil.copy(SAMPLES / "format-1.spool", tmp_path / "store/live-local/killed")
    with open_store(tmp_path) as store:
        report = store.report("killed")
    assert (report.ended, report.allowed) == ("interrupted", ("docs/**",))
