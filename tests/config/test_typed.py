"""Flags that are typed in a subfolder."""

import pytest

from handrail.config.typed import typed_command, typed_glob


@pytest.fixture(autouse=True)
def packages(project):
    project.write(dict.fromkeys(("web/package.json", "web/src/a", "lib/tests/a", "bin/ok.sh"), ""))


@pytest.mark.parametrize(
    ("folder", "command", "meant"),
    [
        (".", "npm test", "npm test"),
        ("web/src", "npm test", "cd web && npm test"),
        ("web", "a; b", "cd web || exit; a; b"),
        ("lib", "pytest -q", "cd lib && pytest -q"),
        ("bin", "./ok.sh", "cd bin && ./ok.sh"),
        ("src", "pytest -q", "pytest -q"),
        ("web", "pytest tests/test_calc.py::test_add", "pytest tests/test_calc.py::test_add"),
    ],
)
def test_a_command(project, monkeypatch, folder, command, meant):
    monkeypatch.chdir(project.root / folder)
    assert typed_command(command) == meant


@pytest.mark.parametrize(
    ("folder", "glob", "meant"),
    [
        ("web", "src/**", "web/src/**"),
        ("web", "new/**", "web/new/**"),
        ("web", "README.md", "README.md"),
        ("web", "*.sql", "*.sql"),
        ("web", "", ""),
        ("src", "src/**", "src/**"),
        ("src", "calc.py", "src/calc.py"),
        ("src", ".", "src/."),
    ],
)
def test_a_glob(project, monkeypatch, folder, glob, meant):
    monkeypatch.chdir(project.root / folder)
    assert typed_glob(glob) == meant
