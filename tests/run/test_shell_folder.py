"""Where a command runs, for an agent that may or may not keep its shell."""

import os

import pytest

from handrail.core.calls import Call
from handrail.run.shell_folder import ShellFolder


@pytest.mark.parametrize(
    ("commands", "written"),
    [
        (["cd src && make", "sed -i s/a/b/ calc.py"], "src/calc.py"),
        (["cd src", "echo > new.py"], "src/new.py"),
        (["cd src", "cd ../tests", "echo > test_calc.py"], "tests/test_calc.py"),
        (["cd src", "cd ..", "echo > new.py"], "new.py"),
        (["cd src && ls", "echo > new.py"], "new.py"),
        (["(cd src)", "echo > calc.py"], "calc.py"),
        (["cd src", "echo > README.md"], "README.md"),
        (["cd src", "echo > tests/test_new.py"], "tests/test_new.py"),
        (["cd src", "cd tests && rm test_calc.py"], "tests/test_calc.py"),
    ],
)
def test_a_write_is_read_from_the_likelier_folder(project, commands, written):
    shell = ShellFolder(str(project.root))
    *_, last = (shell.describe(Call("1", "bash", {"command": text})) for text in commands)
    assert [os.path.relpath(write.path, project.root) for write in last.writes] == [written]
