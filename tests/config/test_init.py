import pytest

from handrail.config.settings import load_settings
from tests.support.project import Project

NPM = '{"scripts": {"test": "vitest run"}}'


@pytest.mark.parametrize(
    ("files", "check"),
    [
        ({"tests/test_a.py": ""}, "pytest -q"),
        ({"tests/test_a.py": "", "uv.lock": ""}, "uv run pytest -q"),
        ({"package.json": "\ufeff" + NPM}, "npm test"),
        ({"package.json": NPM, "pnpm-lock.yaml": ""}, "pnpm test"),
        ({"package.json": '{"scripts": {"test": "echo Error: no test specified"}}'}, None),
        ({"go.mod": ""}, "go test ./..."),
        ({"Cargo.toml": ""}, "cargo test"),
        ({"Makefile": "all:\ntest: all\n"}, "make test"),
        ({"Makefile": "test := 1\n"}, None),
    ],
)
def test_init_writes_the_projects_test_command(tmp_path, environment, files, check):
    project = Project(tmp_path / "p", environment, files, git=False)
    assert project.handrail("init").returncode == 0
    assert load_settings(project.root).check == check


def test_init_keeps_an_existing_file(project):
    project.write({"handrail.toml": "budget = 1\n"})
    done = project.handrail("init")
    assert (done.returncode, project.read("handrail.toml")) == (2, "budget = 1\n")
    assert "already exists" in done.stderr
