"""The examples, as a user runs them."""

import subprocess
import sys

import openai
import pytest

from handrail.scripted import ScriptedModel, call
from tests.scenarios.expect import news
from tests.support.project import CHECKOUT, FIXED, TEST


@pytest.mark.parametrize("path", sorted(CHECKOUT.glob("examples/*.py")), ids=lambda p: p.stem)
def test_example(project, path):
    script = [
        call("shell", {"command": "echo pass > tests/test_calc.py"}),
        "Done.",
        call("shell", {"command": f"printf '{FIXED}' > src/calc.py"}),
        call("shell", {"command": "handrail give-up Enough."}),
    ]
    with ScriptedModel(script) as model:
        env = project.env | {"OPENAI_BASE_URL": f"{model.url}/v1", "ANTHROPIC_BASE_URL": model.url}
        env |= {"OPENAI_API_KEY": "dummy", "ANTHROPIC_API_KEY": "dummy"}
        command = [sys.executable, path, "Fix add."]
        done = subprocess.run(command, cwd=project.root, env=env, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("verified ('src/calc.py',) 0.00")
    told = news(turn.text for turn in model.turns)
    assert told == [("BASELINE",), ("PROTECTED",), ("NOT_DONE",), ()]
    assert project.read("tests/test_calc.py") == TEST


def test_the_loop_in_the_manual(project, monkeypatch, capsys):
    code = (CHECKOUT / "docs/library.md").read_text().split("```python\n")[1].partition("```")[0]
    monkeypatch.chdir(project.root)
    with (
        ScriptedModel([call("write", {"path": "src/calc.py", "content": FIXED})]) as model,
        openai.OpenAI(base_url=model.url, api_key="dummy") as client,
    ):
        tools = [{"type": "function", "function": {"name": "write"}}]
        functions = {"write": lambda path, content: project.write({path: content})}
        exec(code, {"client": client, "TOOLS": tools, "FUNCTIONS": functions})
    assert capsys.readouterr().out == "verified\n"
