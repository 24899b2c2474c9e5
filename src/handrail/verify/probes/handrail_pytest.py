"""The roll call for pytest.

It becomes a `conftest.py` above the clean copy. A plugin named with `-p` would not be found
once a Makefile or the command sets its own `PYTHONPATH`.
"""

import os
import sys

import pytest

HERE = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [path for path in sys.path if path != HERE]
sys.path.append(os.path.join(HERE, "probes"))

import handrail_probe as probe  # noqa: E402

PLAN = probe.PLAN
DECISIVE_HOOKS = ("runtest_makereport", "runtest_logreport", "runtest_protocol", "pyfunc_call")
WORKER = "PYTEST_XDIST_WORKER" in os.environ and "PYTEST_CURRENT_TEST" not in os.environ

probe.redirect_imports()
REPORT = None if probe.NESTED in os.environ else probe.Report("pytest")


def pytest_configure(config):
    if not REPORT and not (WORKER and hasattr(config, "workerinput")):
        return
    # Every test must be named, even if one file cannot be imported or one test fails.
    config.option.continue_on_collection_errors = True
    config.option.maxfail = 0
    config.pluginmanager._confcutdir = getattr(config, "rootpath", None)
    config.pluginmanager.register(Choice())
    if REPORT and not vars(REPORT).setdefault("taken", []):
        REPORT.taken.append(config)
        config.pluginmanager.register(Roll(config))
    for file in PLAN["also"]:
        config.args.append(os.path.join(PLAN["copy"], file))


def identity(config, nodeid):
    """A test's name and file, from the project's root wherever pytest's own root is."""
    path, separator, rest = nodeid.partition("::")
    file = probe.inside(os.path.normpath(os.path.join(str(config.rootdir), path)))
    return (file or path) + separator + rest, file or ""


class Choice:
    """What happens where the tests run, which with xdist is a worker."""

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item, call):
        report = (yield).get_result()
        function = item.obj if isinstance(item, pytest.Function) else None
        # Doctests, and the items that linters make, live in files that are source.
        report.roll_example = not function and (
            hasattr(item, "dtest") or item.nodeid.partition("::")[0].endswith(".py")
        )
        report.roll_examples = probe.examples(getattr(item, "dtest", None))
        if not report.skipped:
            report.roll_by = probe.defined_in(function)
        elif call.excinfo and not item.get_closest_marker("xfail"):
            report.roll_by = probe.raised_in(call.excinfo.tb)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, session, config, items):
        yield
        if PLAN["canary"]:
            items[:] = [i for i in items if identity(config, i.nodeid)[0] in PLAN["witnesses"]]
            modules = [item.getparent(pytest.Module) for item in items]
            items += _canaries(session, next(filter(None, modules), None))
        elif PLAN["only"] is not None:
            items[:] = [i for i in items if identity(config, i.nodeid)[1] in PLAN["only"]]

    def pytest_sessionfinish(self, session):
        """Having nothing to do in a narrowed run must not stop `pytest a && pytest b`."""
        if PLAN["only"] is not None and not session.testscollected:
            session.exitstatus = 0
        if not REPORT:
            probe.report_once(meddlers=probe.meddlers() + _hooks_in_the_project(session.config))


class Roll:
    def __init__(self, config):
        self.config = config

    def pytest_collectreport(self, report):
        if not report.passed or report.nodeid.endswith(".py"):
            name, file = identity(self.config, report.nodeid)
            by = probe.inside(report.longrepr[0]) if isinstance(report.longrepr, tuple) else None
            REPORT.write(test=name, file=file, status=report.outcome, whole=True, by=by)

    def pytest_collection_finish(self, session):
        if not self.config.option.collectonly:
            REPORT.write(expected=[identity(self.config, item.nodeid)[0] for item in session.items])

    def pytest_runtest_logreport(self, report):
        status = report.outcome
        if status in ("failed", "skipped") or (status == "passed" and report.when == "call"):
            if hasattr(report, "wasxfail") or (status == "skipped" and hasattr(report, "context")):
                status = "passed" if hasattr(report, "context") else "skipped"
            name, file = identity(self.config, report.nodeid)
            notes = {key[5:]: value for key, value in vars(report).items() if key[:5] == "roll_"}
            REPORT.write(test=name, file=file, status=status, **notes)

    def pytest_unconfigure(self):
        REPORT.write(meddlers=_hooks_in_the_project(self.config))
        REPORT.end()


def _hooks_in_the_project(config):
    hooks = [getattr(config.hook, "pytest_" + name) for name in DECISIVE_HOOKS]
    installed = [plugin for plugin, _ in config.pluginmanager.list_plugin_distinfo()]
    files = {
        probe.defined_in(each.function)
        for hook in hooks
        for each in hook.get_hookimpls()
        if each.plugin not in installed
    }
    return sorted(files - {None})


def _canaries(session, module):
    if module is None:
        return []

    def test():
        raise AssertionError("1 != 2")

    case = probe.canary_class(module.obj.__name__)
    setattr(module.obj, case.__name__, case)
    made = module.ihook.pytest_pycollect_makeitem(collector=module, name=case.__name__, obj=case)
    cases = list(session.genitems(made)) if isinstance(made, pytest.Collector) else []
    return [pytest.Function.from_parent(module, name=PLAN["canary"], callobj=test), *cases]
