"""Runs first in each Python of the check: imports go to the copy, and unittest takes the roll."""

import contextlib
import os
import sys
from functools import partial
from importlib.machinery import PathFinder

import handrail_probe as probe


class WhenUnittestLoads:
    """Importing unittest here would slow every Python that the check starts."""

    @classmethod
    def find_spec(cls, name, path=None, target=None):
        if name != "unittest.main":
            return None
        sys.meta_path.remove(cls)
        spec = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def exec_module(module):
            import handrail_unittest

            execute(module)
            handrail_unittest.install(module.TestProgram)

        spec.loader.exec_module = exec_module
        return spec


def _note_exit(leave, status=None):
    """Where there is no roll call, this is the one sign of source that ends a test script."""
    if not status and probe.NESTED not in os.environ:
        frame, files = sys._getframe(1), []
        while frame:
            files.append(probe.inside(os.path.abspath(frame.f_code.co_filename)))
            frame = frame.f_back
        line = probe.json.dumps({"exit": list(filter(None, files)), "ended": True})
        with contextlib.suppress(OSError), open(probe.report_path(), "w") as file:
            file.write(line)
    leave(status)


def _run_the_hidden_sitecustomize():
    others = [path for path in sys.path if os.path.abspath(path) != probe.FOLDER]
    spec = PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        from importlib.util import module_from_spec

        spec.loader.exec_module(module_from_spec(spec))


probe.redirect_imports()
if probe.NESTED not in os.environ:
    sys.meta_path.insert(0, WhenUnittestLoads)
    if probe.inside(os.path.abspath(sys.argv[0])) and os.path.isfile(sys.argv[0]):
        sys.exit, os._exit = partial(_note_exit, sys.exit), partial(_note_exit, os._exit)
_run_the_hidden_sitecustomize()
