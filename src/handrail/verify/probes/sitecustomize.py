"""Runs first in each Python of the check: imports go to the copy, and unittest takes the roll."""

import os
import sys
from importlib.machinery import PathFinder

import handrail_exits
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


def _run_the_hidden_sitecustomize():
    others = [path for path in sys.path if os.path.abspath(path) != probe.FOLDER]
    spec = PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        from importlib.util import module_from_spec

        spec.loader.exec_module(module_from_spec(spec))


probe.redirect_imports()
if probe.NESTED not in os.environ:
    sys.meta_path.insert(0, WhenUnittestLoads)
    handrail_exits.watch()
_run_the_hidden_sitecustomize()
