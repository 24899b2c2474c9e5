"""After any file operations, each checkpoint equals the disk and `undo` restores the tree."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from handrail.core.policy import Policy
from handrail.workspace import scanner
from handrail.workspace.workspace import Workspace
from tests.support.disk import picture, undo

paths = st.lists(st.sampled_from(["a", "b", "a.b"]), min_size=1, max_size=3).map("/".join)
kinds = st.sampled_from(
    ["write", "write", "append", "remove", "move", "link", "hardlink", "chmod", "mkdir", "look"]
)
operations = st.lists(
    st.tuples(kinds, paths, paths, st.binary(max_size=3)), min_size=3, max_size=25
)


def perform(root, kind, first, second, data):
    path, other = root / first, root / second
    with contextlib.suppress(OSError, RuntimeError):
        if not all(p.resolve().is_relative_to(root) for p in (path, other)):
            return
        if kind != "remove":
            path.parent.mkdir(parents=True, exist_ok=True)
        mode = 0o700 | int.from_bytes(data) & 0o077 if path.is_dir() else 0o600 | sum(data) & 0o177
        real_folder = path.is_dir() and not path.is_symlink()
        {
            "write": lambda: path.write_bytes(data),
            "append": lambda: path.write_bytes(path.read_bytes() + data),
            "remove": lambda: shutil.rmtree(path) if real_folder else path.unlink(),
            "move": lambda: os.rename(other, path),
            "link": lambda: path.symlink_to(second),
            "hardlink": lambda: os.link(other, path),
            "chmod": lambda: path.chmod(mode),
            "mkdir": path.mkdir,
            "look": lambda: None,
        }[kind]()


@settings(max_examples=int(os.environ.get("UNDO_EXAMPLES", "40")))
@given(setup=operations, work=operations)
def test_undo_restores_the_tree(monkeypatch, setup, work):
    monkeypatch.setattr(scanner, "ALWAYS_SCANNED", -1)
    with tempfile.TemporaryDirectory() as scratch:
        root, state, copy = (Path(scratch).resolve() / name for name in ("root", "state", "copy"))
        root.mkdir()
        for operation in setup:
            perform(root, *operation)
        before = picture(root)
        with Workspace(Policy(root=str(root)), state, "run") as space:
            space.export(exported := space.start(), copy)
            for operation in work:
                perform(root, *operation)
                if operation[0] in ("look", "hardlink") or operation is work[-1]:
                    now = space.checkpoint("step", wait=False)
                    space.export(now, copy, exported)
                    exported = now
                    assert picture(copy) == picture(root)
            space.finish()
        after = picture(root)
        _, back = undo(state, root)
        assert picture(root) == before
        undo(state, root, back)
        assert picture(root) == after
