"""The roll call for `python -m unittest` and `unittest.main()`."""

import os
import sys

import handrail_probe as probe

STATUSES = {
    "addSuccess": "passed",
    "addFailure": "failed",
    "addError": "failed",
    "addUnexpectedSuccess": "failed",
    "addSkip": "skipped",
    "addExpectedFailure": "skipped",
    "addSubTest": "failed",
}


def install(program):
    """Report from the moment that the tests are loaded, which is when the source is imported."""
    start, run_tests = program.__init__, program.runTests
    running = []

    def init(self, *args, **options):
        if probe.NESTED in os.environ:
            return start(self, *args, **options)
        running.append((self, probe.Report("unittest")))
        return start(self, *args, **options)

    def run(self):
        if not running or running[-1][0] is not self:
            return run_tests(self)
        from unittest.runner import TextTestResult

        report = running.pop()[1]
        self.failfast = False
        if probe.PLAN["only"] is not None:
            self.test = _chosen(self.test)
        for method, status in STATUSES.items():
            _listen(TextTestResult, method, status, report)
        try:
            run_tests(self)
        except SystemExit:
            if hasattr(self, "result"):
                report.end()
            raise
        return report.end()

    program.__init__, program.runTests = init, run


def _listen(result, method, status, report):
    original = getattr(result, method)

    def listener(self, test, *details):
        outermost = vars(report).setdefault("result", self) is self
        if outermost and not (method == "addSubTest" and details[-1] is None):
            name, file = _identity(test)
            method_name = getattr(test, "_testMethodName", "")
            by = probe.defined_in(getattr(type(test), method_name, None))
            by = probe.raised_in(sys.exc_info()[2]) if status == "skipped" else by
            whole = type(test).__name__ in ("_FailedTest", "_ErrorHolder", "ModuleSkipped")
            report.write(
                test=name,
                file=file,
                status=status,
                by=by,
                whole=whole,
                example=hasattr(test, "_dt_test"),
                examples=probe.examples(getattr(test, "_dt_test", None)),
            )
        return original(self, test, *details)

    setattr(result, method, listener)


def _identity(test):
    """A module or a class that could not be set up is named as the prefix of its tests."""
    kind = type(test).__name__
    if kind in ("_FailedTest", "ModuleSkipped"):
        return test._testMethodName, ""
    if kind == "_ErrorHolder":
        return test.id().partition("(")[2].rstrip(")"), ""
    doctest = getattr(test, "_dt_test", None)
    module = sys.modules.get(type(test).__module__)
    path = doctest.filename if doctest else getattr(module, "__file__", "")
    return test.id(), probe.inside(os.path.abspath(path or "")) or ""


def _chosen(suite):
    import unittest

    plan, tests = probe.PLAN, list(_flat(suite))
    if not plan["canary"]:
        return unittest.TestSuite(test for test in tests if _identity(test)[1] in plan["only"])
    tests = [test for test in tests if _identity(test)[0] in plan["witnesses"]]
    if tests:
        tests.append(probe.canary_class(type(tests[-1]).__module__)(plan["canary"]))
    return unittest.TestSuite(tests)


def _flat(suite):
    if hasattr(suite, "addTests"):
        for test in suite:
            yield from _flat(test)
    else:
        yield suite
