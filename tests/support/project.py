"""Real projects, and the real command line, in an empty environment."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
TOOLS = CHECKOUT / ".tools"
BIN = Path(sys.executable).parent
IN_CI = os.environ.get("CI") == "true"
# Only our own copies of agents and runners; `.ci/install-tools` puts them here.
OWN = [BIN, TOOLS / "conda/bin", TOOLS / "node/node_modules/.bin", TOOLS / "bin"]
SYSTEM = [Path(shutil.which("git")).parent, "/usr/bin", "/bin", "/usr/sbin", "/sbin"]
PATH = os.pathsep.join(map(str, OWN + SYSTEM))

BUGGY = "def add(a, b):\n    return a - b\n"
FIXED = "def add(a, b):\n    return a + b\n"
TEST = "from src.calc import add\n\n\ndef test_add():\n    assert add(2, 3) == 5\n"
CHECK = "python -m pytest -q"


def require(program, *, own=False):
    """A program's path. Without it a test is skipped, except in CI, which installs them all."""
    found = shutil.which(program, path=os.pathsep.join(map(str, OWN)) if own else PATH)
    if not found:
        (pytest.fail if IN_CI else pytest.skip)(f"{program} is not installed: .ci/install-tools")
    return found


def clean_environment(home):
    return {
        "PATH": PATH,
        "HOME": str(home),
        "HANDRAIL_HOME": str(home / "handrail"),
        "LANG": "C.UTF-8",
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_AUTHOR_NAME": "Test",
        "GIT_AUTHOR_EMAIL": "test@example.com",
        "GIT_COMMITTER_NAME": "Test",
        "GIT_COMMITTER_EMAIL": "test@example.com",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }


class Project:
    def __init__(self, root, env, files=None, git=True):
        root.mkdir(parents=True, exist_ok=True)
        self.root, self.env = root.resolve(), dict(env)
        self.home = Path(env["HANDRAIL_HOME"])
        self.write(files or {})
        if git:
            self.git("init", "-q", "-b", "main")
            self.commit()

    @classmethod
    def with_bug(cls, root, env):
        files = {
            "src/calc.py": BUGGY,
            "tests/test_calc.py": TEST,
            "README.md": "# Calc\n",
            ".gitignore": "__pycache__/\n.pytest_cache/\n",
        }
        return cls(root, env, files)

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def read(self, name):
        return (self.root / name).read_text()

    def git(self, *args):
        return subprocess.check_output(["git", *args], cwd=self.root, env=self.env, text=True)

    def commit(self, message="Commit"):
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)

    def start(self, *args, env=None, **options):
        """Start `handrail ARGS` and return the process."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [BIN / "handrail", *map(str, args)],
            env=self.env | (env or {}),
            **{"cwd": self.root, "text": True, **pipes, **options},
        )

    def handrail(self, *args, env=None, input="", **options):
        """Run `handrail ARGS` to its end."""
        with self.start(*args, env=env, stdin=subprocess.PIPE, **options) as process:
            try:
                out, err = process.communicate(input, timeout=240)
            finally:
                process.kill()
        return subprocess.CompletedProcess(args, process.returncode, out, err)

    def report(self):
        """The last run's report."""
        return json.loads(self.handrail("show", "--json").stdout)
