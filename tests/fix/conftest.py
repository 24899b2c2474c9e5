import json
import subprocess

import pytest

from handrail.store.store import open_store
from tests.support.project import CHECK, Project

RUFF = "ruff check --isolated --select F --output-format sarif ."
TEST = "from src.calc import add\n\n\ndef test_add():\n    assert add(2, 3) == 5\n"
CLEAN = "def add(a, b):\n    return a + b\n"


class Fixable(Project):
    """A project whose one test passes."""

    def fix(self, *args, scan=RUFF, check="true", auto="all", **options):
        """Run `handrail fix`. The result has the JSON report as `.report`."""
        done = self.handrail(*self.arguments(*args, scan=scan, check=check, auto=auto), **options)
        assert "Traceback" not in done.stderr.replace("It said: Traceback", ""), done.stderr
        done.report = json.loads(done.stdout) if done.stdout else None
        return done

    def arguments(self, *args, scan=RUFF, check=CHECK, auto="all"):
        named = {"--scan": scan, "--check": check, "--auto": auto}
        return ["fix", "--json", *(x for pair in named.items() if pair[1] for x in pair), *args]

    def commits(self):
        """The files of each new commit, oldest first."""
        ids = self.git("rev-list", "--reverse", "main..HEAD").split()
        show = ("show", "--format=", "--name-only", "-z")
        return [self.git(*show, id).split("\0")[:-1] for id in ids]

    def state(self):
        """Everything that a failed fix must leave as it was."""
        files = {
            str(path): (path.read_bytes(), path.stat().st_mode)
            for path in self.root.rglob("*")
            if path.is_file() and ".git" not in path.parts
        }
        head = (self.root / ".git/HEAD").read_text()
        return files, head, self.git("show-ref"), self.git("ls-files", "--stage")

    def memory(self):
        with open_store(self.home, None) as store:
            return [json.loads(e.partition(b" ")[2]) for e in store.log.read(f"fix:{self.root}")]

    def passes(self):
        return subprocess.run(CHECK, shell=True, cwd=self.root, env=self.env).returncode == 0


@pytest.fixture
def make(tmp_path, environment):
    def make(files, recipes=None):
        files = {"src/calc.py": CLEAN, "tests/test_calc.py": TEST, **files}
        if recipes:
            lines = (f"{json.dumps(rule)} = {json.dumps(cmd)}\n" for rule, cmd in recipes.items())
            files["handrail.toml"] = "[fix.recipes]\n" + "".join(lines)
        return Fixable(tmp_path / "project", environment, files)

    return make
