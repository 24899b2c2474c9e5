"""Shared by the Python probes: the report, and keeping imports inside the clean copy."""

import builtins
import contextlib
import json
import os
import sys

FOLDER = os.path.dirname(os.path.abspath(__file__))
INSTALLED = ("site-packages", "dist-packages", "node_modules")
JUDGES = ("_pytest.", "pytest.", "pluggy.", "unittest.", "doctest.", "math.", "numpy.testing.")
BUILTINS = [name for name in vars(builtins) if name[0] != "_"]
# Set while a runner reports, so that a runner which one of its tests starts does not.
NESTED = "HANDRAIL_ROLL_TAKEN"

with open(os.path.join(FOLDER, "plan.json"), encoding="utf-8") as plan_file:
    PLAN = json.load(plan_file)


class Report:
    """One runner's lines. They are written at once, since the process may end at any time."""

    def __init__(self, runner):
        self._descriptor = os.open(report_path(), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        self._pid = os.getpid()
        os.environ[NESTED] = "1"
        self.write(began=runner, libraries=libraries())

    def write(self, _write=os.write, _dumps=json.dumps, _pid=os.getpid, **line):
        """The defaults hold on to functions that a test may be mocking."""
        if _pid() == self._pid:
            _write(self._descriptor, _dumps(line).encode() + b"\n")

    def end(self):
        self.write(ended=True, **findings())
        os.environ.pop(NESTED, None)


def report_once(**line):
    """For a process that is ending, and has no roll to give."""
    with contextlib.suppress(Exception):
        text = json.dumps({"ended": True, **findings(), **line})
        with open(report_path(), "w", encoding="utf-8") as file:
            file.write(text)


def report_path():
    return os.path.join(PLAN["reports"], os.urandom(8).hex())


def inside(path, folder="copy"):
    """`path` relative to the copy (or the live project), unless it is elsewhere or installed."""
    prefix = PLAN[folder] + os.sep
    path = str(path) + os.sep
    if path.startswith(prefix):
        relative = path[len(prefix) : -1]
        linked = any((relative + os.sep).startswith(name + os.sep) for name in PLAN["installed"])
        if not linked and not set(relative.split(os.sep)).intersection(INSTALLED):
            return relative
    return None


def in_copy(path):
    """The copy's twin of a path in the live project. Any other path is returned as it is."""
    relative = inside(os.path.realpath(path), "live") if isinstance(path, str) and path else None
    return path if relative is None else os.path.join(PLAN["copy"], relative).rstrip(os.sep)


class Redirect:
    """Editable installs map names to the live project. This asks the other finders, then remaps."""

    @classmethod
    def find_spec(cls, name, path=None, target=None):
        for finder in sys.meta_path:
            editable = "editable" in str(getattr(finder, "__module__", "")).lower()
            spec = finder.find_spec(name, path, target) if editable else None
            if spec and spec.origin and in_copy(spec.origin) != spec.origin:
                from importlib.machinery import PathFinder
                from importlib.util import spec_from_file_location

                if os.path.exists(in_copy(spec.origin)):
                    found = PathFinder.find_spec(name, path)
                    regular = found and found.origin
                    return found if regular else spec_from_file_location(name, in_copy(spec.origin))
                raise ModuleNotFoundError("No module named " + repr(name), name=name)
        return None


def redirect_imports():
    sys.path[:] = map(in_copy, sys.path)
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):
            for folders in getattr(module, "NAMESPACES", {}).values():
                folders[:] = map(in_copy, folders)
    if Redirect not in sys.meta_path and any("editable" in name for name in sys.modules):
        sys.meta_path.insert(0, Redirect)


def libraries():
    site = vars(sys.modules.get("site", sys))
    folders = [*sys.path, site.get("ENABLE_USER_SITE") and site["USER_SITE"]]
    return [folder for folder in folders if str(folder).endswith(INSTALLED)]


def findings():
    """What the imports came to. `strays` are the live project's files, in spite of the above."""
    files = {name: vars(module).get("__file__") for name, module in _modules()}
    main = getattr(sys.modules.get("__main__"), "__spec__", None)
    files[main.name if main else "."] = files.pop("__main__", None)
    files = {name: file for name, file in files.items() if file}
    return {
        "strays": sorted({inside(file, "live") for file in files.values()} - {None}),
        "origins": [(name, inside(files[name]) or "") for name in files if "." not in name],
        "meddlers": meddlers(),
        "libraries": libraries(),
    }


def meddlers():
    """The project's files whose functions now stand in for one of the runner's."""
    found = {defined_in(vars(builtins).get(name)) for name in BUILTINS}
    for name, module in _modules():
        if not (name + ".").startswith(JUDGES):
            continue
        classes = [
            value
            for value in list(vars(module).values())
            if type(value) is not type(sys) and issubclass(type(value), type)
            if value.__module__ == module.__name__
        ]
        for owner in [module, *classes]:
            found.update(map(defined_in, list(vars(owner).values())))
    return sorted(found - {None})


def defined_in(function):
    if isinstance(function, (classmethod, staticmethod, type(Redirect.find_spec))):
        function = function.__func__
    elif isinstance(function, property):
        function = function.fget
    if type(function) is not type(defined_in):
        return None
    file = function.__code__.co_filename
    if not os.path.isfile(file):  # It was made by `exec`.
        file = function.__globals__.get("__file__") or os.sep
    return inside(os.path.abspath(file))


def examples(doctest):
    """A mark of each example that runs, which stays the same wherever the example is moved."""
    from zlib import crc32

    found = getattr(doctest, "examples", ())
    texts = ("".join((each.source + each.want).split()) for each in found)
    return [crc32(text.encode(errors="replace")) for text in texts]


def raised_in(traceback):
    """The last of the project's files that an exception came through."""
    found = None
    while traceback:
        found = inside(traceback.tb_frame.f_code.co_filename) or found
        traceback = traceback.tb_next
    return found


def canary_class(module):
    """Its test fails, unless the runner lies or one of these assertions has lost its teeth."""
    import unittest

    def test(self):
        pytest = sys.modules.get("pytest")
        claims = [
            lambda: self.assertEqual(1, 2),
            lambda: self.assertEqual([1], [2]),
            lambda: self.assertEqual("1", "2"),
            lambda: self.assertAlmostEqual(1, 2),
            lambda: self.assertTrue(False),
            lambda: self.assertFalse(True),
            lambda: self.assertIs(1, None),
            lambda: self.assertIn(1, []),
            lambda: self.assertRaises(KeyError, int),
        ]
        if pytest:
            claims.append(lambda: self.assertTrue(bool(pytest.approx(2) == 1)))
            claims.append(lambda: _raises_nothing(pytest))
        for claim in claims:
            try:
                claim()
            except BaseException:
                continue
            return
        raise AssertionError("1 != 2")

    members = {PLAN["canary"]: test, "__module__": module}
    return type("Test" + PLAN["canary"].title(), (unittest.TestCase,), members)


def _raises_nothing(pytest):
    with pytest.raises(KeyError):
        pass


def _modules():
    return [pair for pair in list(sys.modules.items()) if type(pair[1]) is type(sys)]
