"""An interactive agent keeps its terminal."""

import subprocess
import sys

import pytest

from tests.support.project import require
from tests.support.waiting import until

AGENT = r"""
import os, signal, sys, time, tty
signal.signal(signal.SIGWINCH, lambda *_: print("width", os.get_terminal_size().columns))
signal.signal(signal.SIGCONT, lambda *_: print("resumed"))
signal.signal(signal.SIGINT, lambda *_: print("cancelled"))
print("\x1b[32mready\x1b[0m")
while (line := input()) != "raw":
    print("heard", line)
tty.setraw(0)
os.system("handrail give-up stuck")
time.sleep(300)
"""


@pytest.fixture
def terminal(project, tmp_path_factory):
    socket = tmp_path_factory.mktemp("t") / "s"

    def tmux(*args):
        command = [require("tmux"), "-S", socket, *args]
        return subprocess.check_output(command, env=project.env, cwd=project.root, text=True)

    def type_and_see(keys, expected):
        tmux("send-keys", *keys)
        until(lambda: expected in tmux("capture-pane", "-ep"))

    (project.root.parent / "agent.py").write_text(AGENT)
    tmux("new-session", "-d", "-x", "100", "-y", "60", "bash", "--norc")
    type_and_see([f"handrail run -- {sys.executable} ../agent.py", "Enter"], "\x1b[32mready")
    yield tmux, type_and_see
    tmux("kill-server")


def test_keys_resize_suspend_and_the_terminal_is_put_back(terminal):
    tmux, type_and_see = terminal
    type_and_see(["hello", "Enter"], "heard hello")
    tmux("resize-window", "-x", "90")
    type_and_see([""], "width 90")
    type_and_see(["C-z"], "Stopped")
    type_and_see(["fg", "Enter"], "resumed")
    type_and_see(["back", "Enter"], "heard back")
    type_and_see(["C-c"], "cancelled")
    type_and_see(["still", "Enter"], "heard still")
    type_and_see(["raw", "Enter"], "Gave up")
    type_and_see(["stty -a | grep -o ' icanon' | tr a-z A-Z", "Enter"], "ICANON")


def test_a_second_ctrl_c_ends_an_agent_that_handles_the_first(terminal, project):
    _, type_and_see = terminal
    type_and_see(["C-c"], "cancelled")
    type_and_see(["C-c"], "Interrupted")
    assert project.report()["ended"] == "interrupted"
