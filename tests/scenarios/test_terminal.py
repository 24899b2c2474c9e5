"""Interactive Claude Code under tmux keeps its terminal, and is guarded all the same."""

import json
import shlex
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from tests.scenarios import agents
from tests.scenarios.isolated import UPSTREAM, play
from tests.scenarios.suite import done, shell, write
from tests.support.project import require


class Terminal:
    """A tmux server in the namespace, reached through a socket in the project's parent folder."""

    def __init__(self, project):
        self.command, self.project = [require("tmux"), "-S", "../tmux"], project

    def tmux(self, *args):
        options = {"cwd": self.project.root, "env": self.project.env, "text": True}
        return subprocess.run([*self.command, *args], capture_output=True, **options).stdout

    def wait_for(self, condition, *options):
        deadline = time.monotonic() + 90
        while not condition(screen := self.tmux("capture-pane", "-p", *options)):
            assert time.monotonic() < deadline, screen
            time.sleep(0.1)

    def see(self, text):
        self.wait_for(lambda screen: text in screen)

    def press_until(self, keys, condition):
        """A dialog ignores keys for its first moments."""

        def pressed(screen):
            return condition(screen) or self.tmux("send-keys", *keys)

        self.wait_for(pressed)


def test_keys_colours_resizing_and_a_saved_permission(stage, tmp_path):
    stage = stage("claude")
    terminal, report = Terminal(stage.project), tmp_path / "report.json"
    state = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": ["dummy"]},
        "projects": {str(stage.root): {"hasTrustDialogAccepted": True}},
    }
    stage.home.write({".claude.json": json.dumps(state)})
    moves = [write("notes.txt", "A note\n"), shell("python -c 'print(1)'"), done()]
    run = ["handrail", "run", "--upstream", UPSTREAM, "--report", str(report), "--"]
    agent = ["claude", "--permission-mode", "acceptEdits"]
    session = [
        "new-session",
        "-d",
        "-x",
        "100",
        "-y",
        "40",
        f"{shlex.join(run + agent)}; sleep 240",
    ]
    argv = [*terminal.command, *session, ";", "wait-for", "end"]
    env = {"HOME": str(stage.home.root), "SHELL": "/bin/bash", **stage.agent.env}

    with ThreadPoolExecutor() as pool:
        pool.submit(play, stage.project, argv, agents.script("claude", moves, stage.root), env)
        try:
            terminal.see("accept edits")
            terminal.tmux("send-keys", "hello")
            terminal.see("hello")
            terminal.press_until(["Enter"], lambda screen: "OUT_OF_SCOPE" in screen)
            terminal.see("ask again")
            terminal.press_until(["2"], lambda screen: "ask again" not in screen)
            terminal.see("Done.")
            terminal.wait_for(lambda screen: "\x1b[38" in screen, "-e")
            terminal.tmux("resize-window", "-x", "120")
            terminal.see("─" * 120)
            terminal.tmux("send-keys", "a draft")
            terminal.see("a draft")
            terminal.tmux("send-keys", "C-c")
            terminal.wait_for(lambda screen: "a draft" not in screen)
            terminal.tmux("send-keys", "/exit")
            terminal.press_until(["Enter"], lambda screen: "Verdict" in screen)
        finally:
            terminal.tmux("kill-server")

    outcome = json.loads(report.read_text())
    assert [(i["code"], i["delivered"]) for i in outcome["interventions"]] == [
        ("OUT_OF_SCOPE", True)
    ]
    assert outcome["changed_files"] == [".claude/settings.local.json"]
    assert outcome["verdict"] == "unchecked"
