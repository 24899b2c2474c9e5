"""Fuzz shell prediction: `python fuzz/shell.py -max_total_time=60`. Needs atheris."""

import sys

import atheris

with atheris.instrument_imports(include=["handrail"]):
    from handrail.actions.describe import describe
    from handrail.actions.edits import apply_change
    from handrail.core.calls import Call

# Each high byte stands for a piece of syntax, so that mutations reach past the parser.
PIECES = [
    *[
        "cat",
        "echo",
        "rm",
        "mv",
        "cp",
        "cd",
        "sed",
        "perl",
        "git",
        "tee",
        "patch",
        "xargs",
        "env",
        "eval",
        "pushd",
        "popd",
        "printf",
        "ln",
        "-i",
        "-t",
    ],
    *[
        "for",
        "in",
        "do",
        "done",
        "if",
        "then",
        "else",
        "fi",
        "case",
        "esac",
        ";;",
        "&&",
        "||",
        "|",
        ">>",
        "2>&1",
        "<<<",
        "$(",
        "${",
        "$((",
        "))",
        "[[",
        "]]",
    ],
    *["bash -c", "<<EOF", "<<-'EOF'", "\nEOF\n", "A=", "$A", "{a,b}", "f()", "export", "unset"],
    *["handrail give-up", "python -m", "apply_patch", "\n--- a/f\n+++ b/f\n", "@@ -1,2 +1 @@\n"],
    *["*** Begin Patch\n", "*** Update File: f\n", "*** Add File:", "*** Move to:", "\n@@\n"],
    *["tools.exec_command(", "tools.apply_patch(", "{cmd:", "const p =", "String.raw`", "é"],
]


def check(data):
    pieces = (chr(byte) if byte < 128 else f"{PIECES[byte % len(PIECES)]} " for byte in data)
    text = "".join(pieces)
    for name in ("bash", "apply_patch", "exec"):
        action = describe(Call("1", name, text), "/p")
        assert action.may_write or not action.writes
        for write in action.writes:
            assert write.path and "\0" not in write.path
            if write.change:
                apply_change("a\nb\n", write.change)


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
