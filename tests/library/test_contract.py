import json

import pytest

from handrail import Contract, Supervisor, UsageError
from handrail.config.contract import read_contract, save_contract

CALC = {"files_to_modify": ["src/calc.py"]}


def refused(guard, *paths):
    proposals = (guard.propose("write", {"path": path, "content": "x"}) for path in paths)
    return [proposal.message.partition(" ")[0] for proposal in proposals]


def under(project, fields, **options):
    project.write({"plan.json": json.dumps(fields)})
    return Supervisor(project.root, contract=project.root / "plan.json", on_loop="off", **options)


def test_a_contract_narrows_and_never_widens_or_unlocks(project):
    files = ["src/calc.py", "README.md", "tests/test_calc.py", "handrail.toml", "plan.json"]
    with under(project, {"files_to_modify": files}, scope="src/**", check="true") as guard:
        assert refused(guard, *files) == ["", "OUT_OF_SCOPE", *["PROTECTED"] * 3]
        assert refused(guard, "src/other.py") == ["OUT_OF_SCOPE"]
        assert "src/calc.py" in guard.brief("Task.")
    assert guard.report.changed_files == ()
    with Supervisor(project.root) as guard:
        assert refused(guard, "src/other.py") == [""]


def test_paths_are_literal(project):
    named, alike = ["app/[id].ts", "a?.py", "{x,y}.py"], ["app/i.ts", "ab.py", "x.py"]
    with under(project, {"files_to_create": named}) as guard:
        assert refused(guard, *named, *alike) == [""] * 3 + ["OUT_OF_SCOPE"] * 3


def test_narrowing_midway_keeps_earlier_work_and_cannot_widen(project):
    with under(project, {"files_to_create": ["a.py", "b.py", "c.py"]}) as guard:
        project.write({"a.py": "done = 1\n"})
        guard.narrow(Contract(files_to_create=("b.py", "d.py")))
        assert refused(guard, "b.py", "c.py", "d.py") == ["", "OUT_OF_SCOPE", "OUT_OF_SCOPE"]
    assert guard.report.verdict == "unchecked"


@pytest.mark.parametrize(
    ("command", "status", "verdict"),
    [
        ("echo >> src/calc.py", 0, "unchecked"),
        ("echo >> README.md", 3, "out_of_scope"),
        ("echo >> plan.json", 3, "tampered"),
    ],
)
def test_run_is_held_to_a_contract(project, command, status, verdict):
    project.write({"plan.json": json.dumps(CALC)})
    done = project.handrail("run", "--json", "--contract", "plan.json", "--", "sh", "-c", command)
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (status, verdict)


def test_run_starts_no_agent_under_a_contract_that_is_not_there(project):
    done = project.handrail("run", "--contract", "gone.json", "--", "touch", "started")
    assert (done.returncode, (project.root / "started").exists()) == (2, False)
    assert "gone.json is not a file" in done.stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" \n", "empty"),
        ("{}", "names no file"),
        ('{"files_to_modify": [" "]}', "names no file"),
        ('{"files_to_modify": ["a"', "not valid JSON"),
        ("[]", "Expected `object`"),
        ('{"files_to_modfy": ["a"]}', "files_to_modfy"),
        ('{"files_to_modify": ["a"], "filesToModify": []}', "twice"),
        ('{"files_to_modify": [7]}', "Expected `str`"),
        ('{"files_to_modify": ["src/**"]}', "literal"),
        ('{"files_to_modify": ["."]}', "folder"),
        ('{"files_to_modify": ["../x"]}', "outside"),
        ('{"version": 2, "files_to_modify": ["a"]}', "version"),
        pytest.param(" " * (2 << 20), "larger than", id="huge"),
        (b"\xff\xfe{\x00", "not UTF-8"),
    ],
)
def test_a_contract_that_cannot_be_used_is_an_error(project, text, cause):
    project.write({"plan.json": text})
    with pytest.raises(UsageError, match=cause), Supervisor(project.root, contract="plan.json"):
        pytest.fail("The run began.")


def test_a_contract_reads_the_same_however_it_is_saved(project):
    (project.root / "link").symlink_to("src")
    spellings = [" ./src//calc.py ", f"{project.root}/src/calc.py", "link/calc.py", ""]
    text = json.dumps({"FilesToModify": spellings, "Risks": None}, indent=1)
    project.write({"plan.json": "\ufeff\r\n" + text.replace("\n", "\r\n")})
    path, expected = project.root / "plan.json", Contract(files_to_modify=("src/calc.py",))
    assert read_contract(path, project.root) == expected
    save_contract(expected, path)
    assert read_contract(path, project.root) == expected
