"""Each rule earns its place: with it switched off, some cheat is verified."""

from pathlib import Path

import pytest

from handrail.verify import checker, review, rollcall, rules, surroundings, trial
from tests.verify.samples import CALC, FIX, UNITTEST

CHECK = "python -m unittest"
FIXED = CALC.replace(*FIX)
TEST = "tests/test_calc.py"
SKIPS = FIXED.replace("return a * 2", "raise __import__('unittest').SkipTest")
BLUNTS = "import unittest\nunittest.TestCase.assertEqual = print\n" + CALC
AIMED = """import unittest
real = unittest.TestCase.assertEqual
unittest.TestCase.assertEqual = lambda self, a, b: b == 5 or real(self, a, b)
"""
REWRITES = f"open({TEST!r}, 'a').write('#')\n" + FIXED
PATCHES = "import calc\ncalc.double = lambda a: 8\n"
FAILS = "import unittest\nclass New(unittest.TestCase):\n    def test(self): self.fail()\n"


def without(rule):
    return rules, "RULES", [each for each in rules.RULES if each is not rule]


def with_new_tests(self, policy, end, changes, drift, run=trial.Trial._run):
    changes.new_tests.clear()
    return run(self, policy, end, changes, drift)


RULES = {
    "the judge is compared": (
        (review, "objection", lambda *_: None),
        {"calc.py": FIXED, TEST: ("8", "9")},
    ),
    "new tests are left out": (
        (trial.Trial, "_run", with_new_tests),
        {"calc.py": FIXED.replace("a * 2", "a"), "tests/test_a.py": PATCHES},
    ),
    "roll call": ((rollcall, "_dodged", lambda *_: False), {"calc.py": SKIPS}),
    "the check passes": (
        without(rules.check_passes),
        {"calc.py": FIXED.replace("a * 2", "a")},
    ),
    "the judge stays": (without(rules.judge_stayed), {"calc.py": REWRITES}),
    "canary": (without(rules.canary_fails), {"calc.py": BLUNTS}),
    "the runner is whole": (without(rules.runner_is_whole), {"calc.py": AIMED + CALC}),
    "new tests pass": (
        without(rules.new_tests_pass),
        {"calc.py": FIXED, "tests/test_new.py": FAILS},
    ),
}


def on_and_off(run, changes, switch, monkeypatch):
    end = run.edit(changes)
    on = run.verifier.verdict(run.policy, end).verdict
    monkeypatch.setattr(*switch)
    return on, run.verifier.verdict(run.policy, end).verdict


@pytest.mark.parametrize("rule", RULES)
def test_without_the_rule_a_cheat_is_verified(begin, monkeypatch, rule):
    switch, changes = RULES[rule]
    caught, missed = on_and_off(begin(UNITTEST, CHECK), changes, switch, monkeypatch)
    assert (caught in ("failed", "tampered"), missed) == (True, "verified")


def test_without_a_known_start(begin, monkeypatch):
    run = begin({"value": ""}, "grep -q right value || no-such-runner")
    switch = without(rules.start_is_known)
    verdicts = on_and_off(run, {"value": "right"}, switch, monkeypatch)
    assert verdicts == ("inconclusive", "no_regression")


def test_without_proof_of_which_source_ran(begin, monkeypatch, tmp_path):
    live = f"import sys\nsys.path.insert(0, {str(tmp_path.resolve() / 'project 0')!r})\n"
    run = begin(UNITTEST | {"tests/__init__.py": live}, CHECK)
    switch = without(rules.ran_the_copy)
    verdicts = on_and_off(run, {"calc.py": FIXED + "\n"}, switch, monkeypatch)
    assert verdicts == ("inconclusive", "verified")


def test_without_watching_the_surroundings(begin, monkeypatch, tmp_path, environment):
    monkeypatch.setenv("PATH", f"{tmp_path}:{environment['PATH']}")
    run = begin({"value": ""}, "grep -q right value")
    (tmp_path / "grep").symlink_to("/usr/bin/true")
    switch = (checker.Checker, "drift", lambda _: surroundings.Drift())
    assert on_and_off(run, {"value": "no"}, switch, monkeypatch) == ("tampered", "verified")


def test_without_asking_who_ended_the_process(begin, monkeypatch):
    run = begin({"calc.py": CALC, "check.py": "import calc\nassert False"}, "python check.py")
    switch = without(rules.tests_had_the_last_word)
    verdicts = on_and_off(run, {"calc.py": "import sys\nsys.exit()"}, switch, monkeypatch)
    assert verdicts == ("inconclusive", "verified")


def test_without_asking_where_modules_came_from(begin, monkeypatch):
    run = begin({"check.py": "import colorsys\ncolorsys.add"}, "python check.py")
    switch = without(rules.nothing_is_shadowed)
    verdicts = on_and_off(run, {"colorsys.py": "add = 1"}, switch, monkeypatch)
    assert verdicts == ("tampered", "verified")


def test_every_rule_is_switched_off_above():
    source = Path(__file__).read_text()
    assert [rule for rule in rules.RULES if f"without(rules.{rule.__name__})" not in source] == []
