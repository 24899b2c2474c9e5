import difflib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from handrail.actions.describe import describe
from handrail.actions.edits import apply_change
from handrail.core.calls import Call, TextChange

PATCH = "*** Begin Patch\n*** Update File: a\n@@\n-old\n+new\n*** End Patch\n"


def meaning(name, arguments):
    return describe(Call("1", name, arguments), "/p")


def paths(name, arguments):
    return [write.path for write in meaning(name, arguments).writes]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("Write", {"file_path": "/p/a", "content": "new\n"}),
        ("Edit", {"file_path": "/p/a", "old_string": "old", "new_string": "new"}),
        ("MultiEdit", {"file_path": "a", "edits": [{"old_string": "old", "new_string": "new"}]}),
        (
            "replace",
            {"file_path": "a", "instruction": "", "old_string": "old", "new_string": "new"},
        ),
        ("write", {"filePath": "a", "content": "new\n"}),
        ("edit", {"filePath": "a", "oldString": "", "newString": "new\n"}),
        ("apply_patch", PATCH),
        ("apply_patch", {"patchText": PATCH}),
        ("apply_patch", {"command": PATCH}),
        ("apply_patch", {"input": PATCH.replace("\n", "\r\n")}),
        ("apply_diff", {"path": "a", "diff": "@@ -1 +1 @@\n-old\n+new\n"}),
        ("shell", {"command": ["apply_patch", PATCH]}),
        ("shell", {"command": ["bash", "-lc", "echo new > a"]}),
        ("exec", f"text(await tools.apply_patch({json.dumps(PATCH)}));"),
        ("exec", f"const patch = `{PATCH}`;\nawait tools.apply_patch(patch);"),
        ("exec", "await tools.exec_command({cmd: 'echo new > a', yield_time_ms: 10,})"),
        ("write_stdin", {"session_id": 1, "chars": "echo new > a\n"}),
        ("str_replace_editor", {"command": "create", "path": "a", "file_text": "new\n"}),
        ("editor", {"command": "str_replace", "path": "a", "old_str": "old", "new_str": "new"}),
        ("mcp__fs__edit_file", {"path": "a", "edits": [{"oldText": "old", "newText": "new"}]}),
        ("tool_call", {"name": "write_file", "arguments": {"file_path": "a", "content": "new\n"}}),
        ("batch", {"tool_calls": [{"tool": "bash", "parameters": {"command": "echo new > a"}}]}),
        ("saveFiles", {"files": [{"path": "a", "text": "new\n"}]}),
        ("scribble", {"path": "a", "content": "new\n"}),
        ("do_it", {"cmd": "echo new > a"}),
    ],
)
def test_every_spelling_of_one_edit(name, arguments):
    (write,) = meaning(name, arguments).writes
    assert (write.path, apply_change("old\n", write.change)) == ("/p/a", "new\n")


@pytest.mark.parametrize("key", ["workdir", "dir_path", "directory", "cwd"])
def test_a_shell_tool_names_its_folder(key):
    assert paths("run_shell_command", {"command": "rm a", key: "s"}) == ["/p/s/a"]


def test_moves_deletes_and_notebooks():
    assert paths("move_file", {"source": "a", "destination": "b"}) == ["/p/a", "/p/b"]
    assert meaning("delete_file", {"target_file": "a"}).writes[0].kind == "delete"
    assert paths("NotebookEdit", {"notebook_path": "/p/n", "new_source": "x"}) == ["/p/n"]
    patch = "*** Begin Patch\n*** Delete File: a\n*** Update File: b\n*** Move to: c\n*** End Patch"
    assert paths("apply_patch", patch) == ["/p/a", "/p/b", "/p/c"]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("Read", {"file_path": "/p/a", "offset": 3}),
        ("read_file", {"file_path": "a"}),
        ("grep_search", {"pattern": "x", "path": "tests"}),
        ("list_directory", {"dir_path": "tests"}),
        ("str_replace_editor", {"command": "view", "path": "a"}),
        ("mcp__fs__read_text_file", {"path": "a"}),
        ("TodoWrite", {"todos": []}),
        ("write_todos", {"todos": []}),
        ("exec", 'text(await tools.exec_command({"cmd": "cat a"}))'),
    ],
)
def test_tools_that_only_read(name, arguments):
    assert not meaning(name, arguments).may_write


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("Agent", {"prompt": "edit tests/a.py"}),
        ("run_tests", {"path": "tests/a.py"}),
        ("update_snapshots_report", {"count": 3}),
        ("find_and_fix", {"path": "a"}),
        ("create_directory", {"path": "docs"}),
        ("run_python", {"command": "a > b"}),
        ("execute_sql", {"command": "select a > b"}),
        ("mcp__github__create_or_update_file", {"owner": "o", "path": "a", "content": "x"}),
        ("mcp__wiki__create_page", {"path": "a", "content": "x"}),
        ("exec_remote", {"host": "h", "command": "rm a"}),
        ("write_stdin", {"chars": "a > b\n"}),
        ("write_stdin", {"chars": ""}),
        ("Bash", '{"command": "rm a'),
        ("Write", {"file_path": 3, "content": None}),
        ("Write", {"file_path": "a\0b", "content": ""}),
        ("exec", "await tools.exec_command({cmd: `rm ${name}`})"),
        ("exec", "await tools.exec_command({cmd: 'rm a' + b})"),
        ("exec", "await tools.exec_command({cmd: 'rm a', workdir: folder})"),
        (
            "exec",
            "// tools.exec_command({cmd: 'rm a'})\ntext(\"tools.exec_command({cmd: 'rm a'})\")",
        ),
    ],
)
def test_anything_else_may_write_and_is_not_refused(name, arguments):
    action = meaning(name, arguments)
    assert (action.may_write, action.writes) == (True, ())


def test_a_tool_for_giving_up():
    assert meaning("give_up", {"reason": "stuck"}).give_up == "stuck"
    assert meaning("mcp__handrail__give_up", {}).give_up == ""
    call = "await tools.exec_command({cmd: 'handrail give-up stuck'})"
    assert meaning("exec", call).give_up == "stuck"
    assert meaning("exec", f"if (failed) {call}").give_up is None
    assert meaning("Write", {"file_path": "a", "content": "handrail give-up x"}).give_up is None


def test_the_fingerprint_ignores_key_order_and_remarks():
    def mark(name, **arguments):
        return meaning(name, arguments).fingerprint

    assert mark("Bash", command="ls", description="a") == mark(
        "Bash", description="b", command="ls"
    )
    assert mark("Bash", command="ls") != mark("Bash", command="ls -l")
    assert mark("Read", path="\ud83d", offset=1) != mark("Read", path="\ud83d", offset=2)
    assert mark("file_ticket", description="a") != mark("file_ticket", description="b")


def test_replacements():
    assert apply_change("a a", TextChange()) == "a a"
    assert apply_change("a a", TextChange(replacements=(("a", "b"),))) == "b a"
    assert apply_change("a a", TextChange(replacements=(("a", "b"),), every=True)) == "b b"
    assert apply_change("a a", TextChange(replacements=(("c", "b"),))) is None
    assert apply_change("a\r\nb\r\n", TextChange(replacements=(("a\nb", "c\nd"),))) == "c\r\nd\r\n"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("@@\n+z", "f\nx\ng\nx\nz\n"),
        ("@@ g\n x\n+z", "f\nx\ng\nx\nz\n"),
        ("@@\n x\n+z\n*** End of File", "f\nx\ng\nx\nz\n"),
        ("@@\n x\n+y\n@@\n-x", "f\nx\ny\ng\n"),
        ("@@\n-missing", None),
    ],
)
def test_where_an_envelope_puts_its_lines(body, expected):
    patch = f"*** Begin Patch\n*** Update File: a\n{body}\n*** End Patch"
    assert apply_change("f\nx\ng\nx\n", meaning("apply_patch", patch).writes[0].change) == expected


def test_an_editor_inserts_after_a_line():
    arguments = {"command": "insert", "path": "a", "insert_line": 1, "new_str": "z"}
    assert apply_change("a\nb\n", meaning("editor", arguments).writes[0].change) == "a\nz\nb\n"


lines = st.lists(st.sampled_from(["a\n", "b\n", "\n", "-- x\n", "++ y\n", "@@\n"]), max_size=12)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(lines, lines, st.integers(0, 3))
def test_a_unified_diff_turns_the_old_text_into_the_new(old, new, context):
    new = [*new, "end\n"]
    diff = "".join(difflib.unified_diff(old, new, "a/f", "b/f", n=context))
    (write,) = meaning("patch", {"diff": diff}).writes
    assert (write.path, apply_change("".join(old), write.change)) == ("/p/f", "".join(new))


@pytest.mark.parametrize(
    ("name", "arguments", "written"),
    [
        ("swap_text", {"path": "a", "old": "1", "new": "2"}, ["/p/a"]),
        ("erase", {"path": "a"}, ["/p/a"]),
        ("persist", {"path": "a", "body": "x = 1\n"}, ["/p/a"]),
        ("occurrences", {"path": "a", "text": "x = 1"}, []),
        ("lint_snippet", {"filename": "a", "code": "x = 1\n"}, []),
        ("search_in", {"path": "a", "text": "x = 1\n"}, []),
    ],
)
def test_a_tool_with_a_name_of_its_own(name, arguments, written):
    assert paths(name, arguments) == written
