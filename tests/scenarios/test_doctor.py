import json
import subprocess

from tests.scenarios.isolated import in_namespace
from tests.support.project import require


def doctor(project, *args, **env):
    command = in_namespace("handrail", "doctor", *args)
    options = {"cwd": project.root, "env": project.env | env}
    return subprocess.run(command, capture_output=True, text=True, **options)


def test_the_doctor_proves_a_real_host_and_touches_nothing(project):
    require("claude", own=True)
    done = doctor(project, "claude", "--json")
    (diagnosis,) = json.loads(done.stdout)
    assert (done.returncode, diagnosis["ok"], len(diagnosis["proofs"])) == (0, True, 5)
    assert project.git("status", "--porcelain") == ""
    assert not project.home.exists()


def test_the_doctor_notices_a_host_that_no_longer_runs_hooks(project, tmp_path):
    updated = tmp_path / "claude"
    updated.write_text(f'#!/bin/sh\nexec {require("claude", own=True)} "$@" --safe-mode\n')
    updated.chmod(0o755)
    done = doctor(project, "claude", PATH=f"{tmp_path}:{project.env['PATH']}")
    assert done.returncode == 1
    assert "FAILED hooks arrive" in done.stdout
    assert "ok     a write out of scope is refused" in done.stdout


def test_a_host_that_is_not_installed_is_named(project, tmp_path):
    done = project.handrail("doctor", "codex", env={"PATH": str(tmp_path)})
    assert (done.returncode, "@openai/codex" in done.stderr) == (2, True)
