import json

import pytest

from tests.scenarios import agents, suite
from tests.scenarios.isolated import UPSTREAM, play
from tests.support.project import Project, require


class Stage:
    """A project, a home folder and one real host."""

    def __init__(self, folder, env, name, files, settings):
        self.name, self.agent = name, agents.AGENTS[name]
        if name != "unknown":
            require(self.agent.argv[0], own=True)
        toml = "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
        toml += "[prices.scripted]\ninput = 3\noutput = 15\n"
        ours = {"handrail.toml": toml, ".gitignore": "__pycache__/\n"}
        self.project = Project(folder / "project", env, files | ours)
        self.home = Project(folder / "home", env, git=False)
        self.root, self._report = self.project.root, folder / "report.json"
        (folder / "tmp").mkdir()
        self.tmp = folder / "tmp"

    def run(self, moves, *, argv=None, env=(), upstream=UPSTREAM, output_tokens=20, script=None):
        options = ["--report", self._report, *(["--upstream", upstream] if upstream else [])]
        script = script or agents.script(self.name, moves, self.root, output_tokens)
        env = {"HOME": str(self.home.root), "TMPDIR": str(self.tmp), **self.agent.env, **dict(env)}
        played = play(
            self.project,
            ["handrail", "run", *options, "--", *(argv or self.agent.argv)],
            script,
            env,
        )
        return played, json.loads(self._report.read_text())


@pytest.fixture
def stage(tmp_path, environment):
    def make(name, files=suite.FILES, settings=suite.SCOPE):
        return Stage(tmp_path, environment, name, files, settings)

    return make
