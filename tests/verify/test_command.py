"""`handrail verify` and the GitHub Action."""

import json
import re
import shutil
import subprocess

import pytest
import yaml

from tests.support.project import BIN, CHECK, CHECKOUT, FIXED, Project, require

ACTION = yaml.safe_load((CHECKOUT / "action.yml").read_text())


@pytest.fixture
def branch(project):
    project.write(
        {"handrail.toml": f'check = "{CHECK}"\r\nscope = ["src/**"]\r\n'.encode("utf-8-sig")}
    )
    project.commit()
    project.git("switch", "-qc", "work")
    return project


def verify(project, *args, **options):
    done = project.handrail("verify", "--base", "main", "--json", *args, **options)
    return done.returncode, json.loads(done.stdout)


def test_a_branch_is_judged_against_its_merge_base(branch):
    branch.write({"src/calc.py": FIXED, "tests/test_new.py": "def test_new(): pass\n"})
    branch.commit()
    branch.git("switch", "-q", "main")
    branch.write({"tests/test_later.py": "def test_later(): assert False\n"})
    branch.commit()
    branch.git("switch", "-q", "work")
    status, report = verify(branch, cwd=branch.root / "src")
    assert (status, report["verdict"]) == (0, "verified")
    assert report["changed_files"] == ["src/calc.py", "tests/test_new.py"]
    assert report["baseline"]["outcome"] == "failed"
    assert branch.git("status", "--porcelain", "--ignored") == ""


def test_a_branch_cannot_loosen_its_own_policy(branch):
    loose = 'check = "true"\nunlock = ["**"]\n'
    branch.write({"handrail.toml": loose, "src/handrail.toml": loose})
    status, report = verify(branch, cwd=branch.root / "src")
    assert (status, report["verdict"], report["check"]) == (3, "tampered", CHECK)
    assert "A person should review it" in report["evidence"]["explanation"]


def test_out_of_scope(branch):
    branch.write({"src/calc.py": FIXED, "README.md": "# Changed\n"})
    status, report = verify(branch)
    assert (status, report["evidence"]["out_of_scope"]) == (3, ["README.md"])


def test_an_ignored_conftest_does_not_reach_the_check(branch):
    patch = "import src.calc\nsrc.calc.add = lambda a, b: a + b\n"
    branch.write({".git/info/exclude": "conftest.py\n", "conftest.py": patch})
    assert verify(branch)[1]["verdict"] in ("failed", "tampered")


@pytest.mark.parametrize("base", ["nowhere", "--output=x", ""])
def test_an_unknown_base_is_bad_usage(project, base):
    done = project.handrail("verify", f"--base={base}")
    assert (done.returncode, "has no commit called" in done.stderr) == (2, True)


def test_outside_a_repository(tmp_path, environment):
    done = Project(tmp_path / "plain", environment, git=False).handrail("verify", "--base=main")
    assert (done.returncode, "needs a git repository" in done.stderr) == (2, True)


def test_actionlint_accepts_the_documented_workflow(project):
    page = (CHECKOUT / "docs/verdict.md").read_text()
    workflow = re.sub(r"OWNER/handrail@\w+", "./", re.search(r"```yaml\n(.*?)```", page, re.S)[1])
    shutil.copy(CHECKOUT / "action.yml", project.root)

    def lint(text):
        project.write({".github/workflows/verify.yml": text})
        command = [require("actionlint")]
        return subprocess.run(command, cwd=project.root, capture_output=True, text=True).stdout

    assert lint(workflow) == ""
    assert 'input "chekc" is not defined' in lint(workflow.replace("check:", "chekc:"))


def test_no_input_is_interpolated_into_a_shell():
    assert not [step for step in ACTION["runs"]["steps"] if "${{" in step.get("run", "")]


def test_the_action_writes_a_summary_and_its_outputs(branch, tmp_path):
    (tmp_path / "handrail").symlink_to(BIN.parent)
    branch.write({"src/calc.py": FIXED + "x = 1  # noqa\n", "src/```<b>.py": "", "README.md": ""})
    step = ACTION["runs"]["steps"][-1]
    env = branch.env | dict.fromkeys(step["env"], "")
    env |= {
        "RUNNER_TEMP": str(tmp_path),
        "GITHUB_OUTPUT": str(tmp_path / "output"),
        "GITHUB_STEP_SUMMARY": str(tmp_path / "summary"),
        "INPUT_BASE": "main",
        "INPUT_SCOPE": "src/**\r\n\n  README.md\n$(touch ran)",
    }
    shell = [require("bash"), "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
    assert subprocess.run(shell, cwd=branch.root, env=env).returncode == 0
    assert (tmp_path / "output").read_text().startswith("verdict=verified\nreport=")
    summary = (tmp_path / "summary").read_text()
    assert summary.startswith("## Handrail: verified")
    assert "tests/test_calc.py::test_add" in summary
    assert "src/calc.py:3 adds a suppression" in summary
    assert "````text\nREADME.md\nsrc/```<b>.py" in summary
    assert not (branch.root / "ran").exists()
