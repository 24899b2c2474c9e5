"""Guess a project's test command and source folders, for a first `handrail.toml`."""

import json
import re
from pathlib import Path

from handrail.config.settings import read_text

_BY_MANIFEST = {
    "Cargo.toml": "cargo test",
    "go.mod": "go test ./...",
    "gradlew": "./gradlew test",
    "pom.xml": "mvn -q test",
    ".rspec": "bundle exec rspec",
}
_NODE_RUNNERS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun run"}
_PYTHON_RUNNERS = {"uv.lock": "uv run ", "poetry.lock": "poetry run ", "pdm.lock": "pdm run "}
_PYTEST_SIGNS = ("pytest.ini", "conftest.py", "test_*.py", "test*/**/*.py", "*/test*/test_*.py")


def detect_check(root: Path) -> str | None:
    """The command that most likely runs the tests."""
    found = (command for name, command in _BY_MANIFEST.items() if (root / name).exists())
    return next(found, None) or _pytest(root) or _node(root) or _make(root)


def starter_config(root: Path, check: str | None) -> str:
    """A short `handrail.toml`. Only the check is on, because a wrong scope refuses real work."""
    folders = [name for name in ("src", "lib", "app") if (root / name).is_dir()] or ["src"]
    setting = (
        f"check = {json.dumps(check, ensure_ascii=False)}" if check else '# check = "make test"'
    )
    return (
        "# Flags and HANDRAIL_* variables override these.\n\n"
        f"# Says whether the work is done. With a check, the tests are protected.\n{setting}\n\n"
        "# Where the agent may write.\n"
        f"# scope = {json.dumps([f'{name}/**' for name in folders])}\n\n"
        '# Limits for one run.\n# budget = 5\n# timeout = "30m"\n'
    )


def _pytest(root: Path) -> str | None:
    if not any(next(root.glob(sign), None) for sign in _PYTEST_SIGNS):
        return None
    for folder in (".venv", "venv"):
        if (root / folder / "bin/pytest").exists():
            return f"{folder}/bin/python -m pytest -q"
    runners = (runner for lock, runner in _PYTHON_RUNNERS.items() if (root / lock).exists())
    return f"{next(runners, '')}pytest -q"


def _node(root: Path) -> str | None:
    try:
        script = json.loads(read_text(root / "package.json"))["scripts"]["test"]
    except (ValueError, KeyError, TypeError):
        return None
    if "no test specified" in str(script):  # What `npm init` writes.
        return None
    runners = (runner for lock, runner in _NODE_RUNNERS.items() if (root / lock).exists())
    return f"{next(runners, 'npm')} test"


def _make(root: Path) -> str | None:
    target = re.search(r"^(test|check)\s*:(?!=)", read_text(root / "Makefile"), re.MULTILINE)
    return f"make {target[1]}" if target else None
