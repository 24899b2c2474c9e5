"""Who says yes: a person, `--auto`, and the memory behind `--auto low`."""

import hashlib
import os
import pty
import sqlite3
from pathlib import Path

import pytest

from handrail.fix.memory import Event, Memory
from handrail.store.store import open_store

UNUSED = "import os\nA = 1\n"


def files(*names):
    return {f"src/{name}.py": UNUSED for name in names}


def test_each_diff_is_shown_and_only_the_approved_are_made(make):
    project = make(files(*"abcd"))
    done = project.fix(auto=None, input="what\nY\r\n\nquit\n")
    assert done.stderr.count("-import os\n") == 3 and project.commits() == [["src/a.py"]]
    assert (done.returncode, done.report["gave_up"], len(done.report["left"])) == (0, [], 3)
    assert "declined" in done.report["left"][0]["reason"]


def test_the_last_answer_of_a_pipe_is_the_persons_and_no_agent_reads_one(make, tmp_path):
    project = make({"src/a.py": "A = nowhere\n"})
    agent = ["sh", "-c", f"cat > {tmp_path}/heard; echo A = 1 > src/a.py"]
    done = project.fix("--", *agent, auto=None, input=" " * 20_000 + "n\n")
    assert "declined" in done.report["left"][0]["reason"] and not (tmp_path / "heard").read_text()
    assert project.report()["left"] == done.report["left"]


def test_a_terminal_has_a_progress_bar_and_takes_answers(make):
    project = make(files(*"ab"))
    ours, theirs = pty.openpty()
    arguments = project.arguments(check="true", auto=None)
    with project.start(*arguments, stdin=theirs, stderr=theirs, env={"TERM": "xterm"}) as process:
        seen = b""
        while b"[q]uit" not in seen:
            seen += os.read(ours, 4096)
        os.write(ours, b"a\n")
        while b"Nothing was pushed" not in seen:
            seen += os.read(ours, 4096)
        assert process.wait() == 0
    os.close(ours)
    os.close(theirs)
    assert "━".encode() in seen and b"0/2" in seen and len(project.commits()) == 2


def test_with_nobody_to_ask_it_says_so_and_a_dry_run_changes_nothing(make, tmp_path):
    project = make(files("a") | {"src/b.py": "B = nowhere\n"}, {"F821": f"touch {tmp_path}/ran"})
    before = project.state()
    done = project.fix(auto=None)
    assert done.returncode == 2 and "--auto all" in done.stderr
    done = project.fix("--dry-run", auto=None, check=f"touch {tmp_path}/ran")
    assert done.returncode == 0 and "-import os" in done.stderr and "try `touch" in done.stderr
    assert (project.state(), project.memory()) == (before, []) and not (tmp_path / "ran").exists()


def test_auto_low_is_earned_and_a_broken_chain_ends_it(make):
    project = make(files(*"ab"))

    def fixed_by_auto_low(name):
        project.write(files(name))
        project.commit()
        done = project.fix(auto="low")
        return len(done.report["fixed"]), "broken" in done.stderr

    project.fix()
    assert fixed_by_auto_low("c") == (0, False)
    project.write({"tests/test_refused.py": UNUSED})
    project.commit()
    assert len(project.fix(auto="low", input="y\n").report["gave_up"]) == 1
    assert fixed_by_auto_low("d") == (1, False)
    with sqlite3.connect(project.home / "store/store.sqlite") as database:
        database.execute("DELETE FROM handrail_log WHERE number = 2")
    assert fixed_by_auto_low("e") == (0, True)
    assert list(project.fix("--reset-memory", auto="low").report["notices"]) == ["MEMORY_RESET"]
    assert fixed_by_auto_low("f") == (0, False)


@pytest.fixture
def log(tmp_path):
    with open_store(tmp_path, None) as store:
        yield store.log


@pytest.fixture
def remember(log, tmp_path):
    return lambda project, ends="ends", **options: Memory(log, project, tmp_path / ends, **options)


def test_a_cut_off_end_shows_and_stays_shown_until_a_reset(remember, tmp_path):
    def earn(memory):
        for _ in range(3):
            memory.add(Event(kind="fixed", source="r", checked=True))
        return memory

    earn(remember("p")).add(Event(kind="fix_failed", source="r"))
    remember("p", "another machine").add(Event(kind="gave_up"))
    assert remember("p").broken_at is None
    with sqlite3.connect(tmp_path / "store/store.sqlite") as database:
        database.execute("DELETE FROM handrail_log WHERE number >= 3")
    assert not earn(remember("p")).trusts("r")
    assert remember("p").broken_at == remember("p", "a third machine").broken_at == 4
    fresh = remember("p", reset=True)
    assert (fresh.broken_at, fresh.trusts("r")) == (None, False)
    earn(fresh)
    assert remember("p").trusts("r") and remember("p", "another machine").trusts("r")


def test_only_a_recipes_own_failure_counts_against_it(remember):
    memory, other = remember("p"), remember("p")
    for kind in ("fixed", "gave_up", "fixed", "from_the_future", "fixed"):
        memory.add(Event(kind=kind, source="r", checked=True))
        other.add(Event(kind="fixed", source="unchecked"))
    again = remember("p")
    assert again.trusts("r") and again.success_rate("r") == 0.8 and not again.trusts("unchecked")
    assert not remember("another project").trusts("r")
    again.add(Event(kind="fix_failed", source="r"))
    assert not again.trusts("r") and again.success_rate("r") == 4 / 6


def test_the_first_releases_memory_still_opens_and_any_change_to_it_shows(log, remember):
    entries = Path(__file__).with_name("memory-v1.txt").read_bytes().splitlines()
    body = b'{"version":2,"kind":"fix_failed","source":"sarif:ruff:F401","loop":[]}'
    later = hashlib.sha256(entries[-1][:64] + body).hexdigest().encode() + b" " + body
    cases = {
        None: [*entries, later],
        1: entries[1:],
        2: [entries[0], entries[2], entries[1]],
        3: [*entries[:2], entries[2].replace(b"F401", b"F402"), *entries[3:]],
    }
    for broken_at, stored in cases.items():
        for entry in stored:
            log.append(f"fix:{broken_at}", entry)
        memory = remember(str(broken_at))
        assert (memory.broken_at, memory.trusts("sarif:ruff:F401")) == (broken_at, not broken_at)
        assert memory.success_rate("sarif:ruff:F541") == (0.5 if broken_at else 1 / 3)


def test_the_recipe_with_the_better_record_goes_first(make):
    project = make(files("a"), {"F401": "echo A = nowhere > {path}"})
    assert project.fix().report["gave_up"][0]["source"].startswith("command:F401")
    assert project.fix().report["fixed"][0]["source"] == "sarif:ruff:F401"
