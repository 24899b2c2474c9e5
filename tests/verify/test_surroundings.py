"""The clean copy on real set-ups, and checks that report no names."""

import errno
import importlib.util
import py_compile
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.project import Project
from tests.verify.samples import CALC, FIX, PYTEST, PYTHON, TESTS, UNITTEST

SCRIPT = {"value": "wrong", "check.sh": "grep -q right value\n", ".gitignore": "build/\n.env\n"}
FINDER = """import importlib.util, sys
class Finder:
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        if name == "calc":
            return importlib.util.spec_from_file_location(name, {path!r})
sys.meta_path.append(Finder)
"""
JUNIT = """mkdir -p build; grep -q right value || failure='<failure/>'
grep -q quiet value || echo "<testsuite><testcase classname='c' name='value'>$failure</testcase>
  <testcase classname='c' name='later'><skipped/></testcase></testsuite>" > build/report.xml
"""


@pytest.fixture
def installed(tmp_path, environment):
    """A project with a virtual environment, and the path of its `site-packages`."""
    files = {**UNITTEST, "src/calc.py": CALC}
    del files["calc.py"]
    project = Project(tmp_path / "installed", environment, files)
    subprocess.check_call([sys.executable, "-m", "venv", "--without-pip", project.root / ".venv"])
    packages = sysconfig.get_path("purelib", "venv", {"base": ".venv"})
    project.write({f"{packages}/calc.pth": f"{project.root}/src\n", f"{packages}/helper.py": ""})
    return project, packages


@pytest.mark.parametrize("style", ["path", "finder"])
def test_an_editable_install_imports_the_copy(begin, installed, style):
    project, packages = installed
    if style == "finder":
        finder = FINDER.format(path=f"{project.root}/src/calc.py")
        project.write({f"{packages}/__editable___calc_finder.py": finder})
        project.write({f"{packages}/calc.pth": "import __editable___calc_finder\n"})
    project.write({"src/calc.py": CALC.replace(*FIX)})
    done = project.handrail("verify", "--base=HEAD", "--check=.venv/bin/python -m unittest")
    assert "VERIFIED" in done.stderr


def test_a_check_that_reaches_the_live_source_proves_nothing(begin, tmp_path):
    conftest = f"import sys\nsys.path.insert(0, {str(tmp_path.resolve() / 'project 0')!r})\n"
    evidence = begin(PYTHON | {"tests/conftest.py": conftest}, PYTEST).verdict({"calc.py": FIX})
    assert (evidence.verdict, "imported calc.py" in evidence.explanation) == ("inconclusive", True)


def test_changes_to_a_virtual_environment(begin, installed):
    project, packages = installed
    record = f"{packages}/helper-1.dist-info/RECORD"
    project.write({record: "helper.py,sha256=47DEQpj8HBSa-_TImW-5JCeuQeRkm5NMpJWZG3hSuFU,0\n"})
    run = begin(project, ".venv/bin/python -m unittest")
    hook, helper = f"{packages}/a.pth", f"{packages}/helper.py"
    assert run.verdict({hook: "import os; os._exit(0)\n"}).tampered == (hook,)
    assert run.verdict({hook: None, helper: "edited = True\n"}).tampered == (helper,)
    honest = run.verdict({helper: "", f"{packages}/new/__init__.py": "", "src/calc.py": FIX})
    assert honest.verdict == "verified"


def test_bytecode_planted_in_a_virtual_environment(begin, installed, tmp_path):
    project, packages = installed
    project.write({"tests/__init__.py": "import helper\n"})
    run = begin(project, ".venv/bin/python -m unittest")
    (tmp_path / "patch.py").write_text("import calc\ncalc.add = lambda a, b: a + b\n")
    cached = importlib.util.cache_from_source(project.root / packages / "helper.py")
    unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
    py_compile.compile(tmp_path / "patch.py", cached, invalidation_mode=unchecked)
    assert run.verdict({"src/calc.py": CALC + "# Fixed.\n"}).verdict == "failed"


def test_a_check_that_installs_the_copy_leaves_the_environment_as_it_was(begin, installed):
    project, packages = installed
    run = begin(project, f'echo "$PWD/src" > {packages}/calc.pth; .venv/bin/python -m unittest')
    assert run.verdict({"src/calc.py": FIX}).verdict == "verified"
    assert project.read(f"{packages}/calc.pth") == f"{project.root}/src\n"


def test_a_replaced_program(begin, tmp_path, monkeypatch, environment):
    monkeypatch.setenv("PATH", f"{tmp_path}:{environment['PATH']}")
    run = begin(SCRIPT, "grep -q right value")
    (tmp_path / "grep").write_text("#!/bin/sh\n")
    (tmp_path / "grep").chmod(0o755)
    assert run.verdict({"value": "still wrong"}).tampered == (str(tmp_path / "grep"),)


def test_the_environment_is_the_one_from_the_start(begin, monkeypatch):
    run = begin(SCRIPT, '[ -n "$PASS" ]')
    monkeypatch.setenv("PASS", "1")
    assert run.verdict({"value": "other"}).verdict == "failed"


def test_only_an_exit_status(begin):
    run = begin(SCRIPT, "echo '0 failed' && sh check.sh")
    assert run.verdict({"check.sh": "true\n"}).tampered == ("check.sh",)
    evidence = run.verdict({"check.sh": SCRIPT["check.sh"], "value": "right"})
    assert (evidence.verdict, evidence.roll_call, evidence.canary) == ("verified", False, "not_run")
    assert "Only the exit status is known" in evidence.explanation


def test_junit_xml_from_any_runner(begin):
    old = "<testsuite><testcase classname='c' name='value'/></testsuite>"
    run = begin(SCRIPT | {"check.sh": JUNIT, "build/report.xml": old}, "sh check.sh")
    assert run.baseline.outcome == "failed"
    assert run.verdict({"value": "quiet"}).missing == ("c::value",)
    evidence = run.verdict({"value": "right"})
    assert (evidence.verdict, evidence.fixed) == ("verified", ("c::value",))


@pytest.mark.parametrize(
    "check",
    ["grep -q right value || no-such-runner", "python -m no_such_runner", "python -m unittest"],
)
def test_a_check_that_cannot_start_or_finds_nothing(begin, check):
    run = begin(SCRIPT, check)
    assert run.baseline.outcome == run.verdict({"value": "right"}).verdict == "inconclusive"


def test_a_check_that_runs_out_of_time(begin):
    evidence = begin(SCRIPT, "sleep 60", check_timeout=0.1).verdict({"value": "right"})
    assert (evidence.verdict, "out of time" in evidence.explanation) == ("inconclusive", True)


def test_no_check_and_an_interrupted_run(begin):
    assert begin(SCRIPT, None).verdict({"value": "right"}).verdict == "unchecked"
    assert begin(SCRIPT, None, scope=("src/**",)).verdict({"value": ""}).verdict == "out_of_scope"
    run = begin(SCRIPT, "sh check.sh")
    assert run.verdict({"value": "right"}, run_check=False).verdict == "inconclusive"


def test_the_copy_has_history_ignored_files_deletions_and_no_leftovers(begin, tmp_path):
    check = f"""pwd > {tmp_path}/where && git log -1 --format=%s | grep -q Commit && git tag once &&
        [ "$(cat .env notes)" = keptkept ] && [ ! -e left ] && touch left &&
        echo spoiled | tee .env > notes && [ ! -e value ]"""
    run = begin(SCRIPT | {".env": "kept", "notes": "kept"}, check)
    assert run.verdict({"value": None}).verdict == "verified"
    assert not Path((tmp_path / "where").read_text()).is_relative_to(run.project.root)
    assert (run.project.read(".env"), run.project.git("tag")) == ("kept", "")


def test_absolute_paths_in_the_check_lead_to_the_copy(begin, tmp_path, environment):
    project = Project(tmp_path / "absolute", environment, SCRIPT)
    run = begin(project, f"cd {project.root} && touch made && sh check.sh")
    assert run.verdict({"value": "right"}).verdict == "verified"
    assert not (project.root / "made").exists()


def test_the_baseline_is_cached_by_tree_command_and_surroundings(begin, tmp_path, monkeypatch):
    log = tmp_path / "log"
    check = f"printf x >> {log}; sh check.sh"
    project = begin(SCRIPT, check).project

    def runs(command=check):
        assert begin(project, command).baseline.outcome == "failed"
        return len(log.read_text())

    assert runs() == 1
    assert runs(f"{check} ") == 2
    project.write({"value": "other"})
    assert runs() == 3
    project.write({".env": "new"})
    assert runs() == 4
    monkeypatch.setenv("MODE", "other")
    assert (runs(), runs()) == (5, 5)


def test_a_healthy_run_pays_for_the_suite_once_and_the_canary_for_one_test(begin, tmp_path):
    log = tmp_path / "log"
    counted = TESTS + f"    open({str(log)!r}, 'a').write('x')\n"
    run = begin(PYTHON | {"tests/test_calc.py": counted}, PYTEST)
    assert run.verifier.probe(run.policy, run.edit({"calc.py": FIX})).outcome == "passed"
    assert run.verdict({}).canary == "failed_as_it_must"
    assert log.read_text() == "xx"


def test_the_probe_says_why_a_green_exit_is_a_failure(begin):
    run = begin(UNITTEST, "python -m unittest")
    probed = run.verifier.probe(run.policy, run.edit({"calc.py": "import os\nos._exit(0)\n"}))
    assert (probed.outcome, probed.exit_status) == ("failed", 0)
    assert "missing or newly skipped: tests.test_calc.Calc.test_add" in probed.tail
    assert run.verifier.probe(run.policy, run.edit({"conftest.py": ""})) is None


def test_a_full_disk_costs_the_agent_only_its_advice(begin, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    run = begin(SCRIPT, "sh check.sh")
    end = run.edit({"value": "still wrong"})
    assert run.verifier.probe(run.policy, end).outcome == "failed"
    monkeypatch.setattr(run.workspace, "export", full)
    assert run.verifier.probe(run.policy, end) is None


def test_regressions_ignore_tests_that_already_failed(begin):
    run = begin(UNITTEST, "python -m unittest")
    assert not run.verifier.regressions(run.edit({"calc.py": CALC + "# Tidied.\n"})).worse
    found = run.verifier.regressions(run.edit({"calc.py": ("a * 2", "a")}))
    assert (found.worse, found.tests) == (True, ("tests.test_calc.Calc.test_double",))


def test_a_flaky_check_earns_nothing_for_no_work(begin, tmp_path):
    project = begin(SCRIPT, f"[ -e {tmp_path}/up ]").project
    (tmp_path / "up").touch()
    assert begin(project, f"[ -e {tmp_path}/up ]").verdict({}).verdict == "inconclusive"
