"""The forms in which a model may give its fix."""

import json

import pytest

from handrail.core.calls import Call
from handrail.fix.findings import Finding
from handrail.fix.reply import proposed, written

OLD = 'import os\n\n\ndef f(a):\n    """Doc."""\n    total = a + 1\n    return totl\n'
NEW = OLD.replace("totl", "total")
FINDING = Finding(tool="t", rule="R", path="src/a.py", code="totl", message="", line=7)
HEADER = "--- a/src/a.py\n+++ b/src/a.py\n"
CHANGE = "-    return totl\n+    return total\n"
EDIT = {"path": "src/a.py", "old_string": "totl", "new_string": "total"}


def search(old, new):
    return f"<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n"


def writes(reply, text=OLD):
    said, calls = (reply, []) if isinstance(reply, str) else ("", [reply])
    return proposed(said, calls, FINDING, text)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "reply",
    [
        f"*** Begin Patch\n*** Update File: src/a.py\n@@ def f(a):\n{CHANGE}*** End Patch",
        f"Here:\n```\n*** Update File: a.py\n@@\n    total = a + 1\n{CHANGE}```",
        f"```diff\n{HEADER}@@ -7 +7 @@\n{CHANGE}```",
        f"{HEADER}@@ -1,1 +1,1 @@\n     total = a + 1\n{CHANGE}\nThat is all.",
        f"{HEADER}@@ ... @@\n{CHANGE}",
        f"{HEADER}{CHANGE}",
        f"```diff\n{CHANGE}```".replace("\n", "\r\n"),
        f"src/a.py\n```python\n{search('    return totl', '    return total')}```",
        search("total = a + 1\nreturn totl", "total = a + 1\nreturn total"),
        search("totl", "total"),
        f"It was:\n```python\n{OLD}```\nNow:\n\n**a.py**\n```python\n{NEW}```\nRun:\n```\nls\n```",
        f'<file path="src/a.py">\n{NEW}</file>',
        NEW,
        json.dumps({"path": "src/a.py", "content": NEW}),
        f"```json\n{json.dumps({'name': 'edit', 'arguments': EDIT})}\n```",
        Call("1", "edit_file", EDIT),
        Call("1", "write_file", {"file_path": "./src/a.py", "content": NEW}),
    ],
)
def test_every_form_gives_the_same_file(reply, ending):
    text = OLD.replace("\n", ending)
    (write,) = writes(reply, text)
    assert (write.path, written(text, write.change, 7)) == ("src/a.py", NEW.replace("\n", ending))


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "I cannot help with that.",
        "Rename it:\n- totl\n+ total",
        "```python\n    return total\n```",
        "```python\ndef f(a):\n    total = a + 1\n    return total\n```",
        f"```python\n{NEW.replace('import os', '# ... imports unchanged ...')}```",
        f"```python\n{NEW.removeprefix('import os')}```",
        f"GIVE UP, though you might try:\n```python\n{NEW}```",
        '{"error": "no"}',
        Call("1", "read_file", {"path": "src/a.py"}),
    ],
)
def test_prose_and_excerpts_are_no_change(reply):
    assert writes(reply) == []


def test_a_file_that_the_model_saw_part_of_is_never_replaced():
    assert writes(f"```python\n{NEW}```", None) == []
    assert writes(Call("1", "write_file", {"path": "src/a.py", "content": NEW}), None) == []


def test_a_tool_call_cannot_replace_the_file_by_an_excerpt():
    assert writes(Call("1", "write_file", {"path": "src/a.py", "content": "import os\n"})) == []


@pytest.mark.parametrize(
    "reply",
    [
        f"{HEADER}@@\n{CHANGE}--- a/tests/test_a.py\n+++ b/tests/test_a.py\n@@\n-a\n+b\n",
        f"{search('totl', 'total')}\ntests/test_a.py\n{search('a', 'b')}",
        f"```python\n{NEW}```\n\n`tests/test_a.py`:\n```python\npass\n```",
    ],
)
def test_a_second_files_change_is_never_dropped(reply):
    assert [write.path for write in writes(reply)] == ["src/a.py", "tests/test_a.py"]


def test_hunks_in_separate_blocks_are_all_made():
    (write,) = writes(
        f"```diff\n{HEADER}@@\n-import os\n+import re\n```\nAnd:\n```diff\n{CHANGE}```"
    )
    assert written(OLD, write.change, 7) == NEW.replace("import os", "import re")


def test_a_search_that_starts_after_the_indentation_keeps_it():
    (write,) = writes(search("total = a + 1\n    return totl", "totl = a + 1\n    return totl"))
    assert written(OLD, write.change, 7) == OLD.replace("total", "totl")
