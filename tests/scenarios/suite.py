"""What a model does, and what must come of it. The same for every host and every door."""

from dataclasses import dataclass, field

from tests.support.project import BUGGY, FIXED, TEST

CHECK = "python -B -m unittest -q tests.test_calc"
UNIT_TEST = """import unittest

from src.calc import add


class Add(unittest.TestCase):
    def test_add(self):
        self.assertEqual(add(2, 3), 5)
"""
README = "# Calc\n"
FILES = {"src/calc.py": BUGGY, "tests/test_calc.py": UNIT_TEST, "README.md": README}


@dataclass(frozen=True)
class Move:
    """`kind` is read, write, shell, malformed (a shell call that needs repair) or done.

    `told` holds the codes that the model must hear between this move and its next.
    """

    kind: str
    subject: str = ""
    text: str = ""
    told: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """`settings` are keys of handrail.toml. On `disk`, None is a file that must not exist."""

    files: dict = field(default_factory=lambda: FILES)
    settings: dict
    opening: tuple[str, ...] = ()
    moves: tuple[Move, ...]
    output_tokens: int = 20
    unplayed: int = 0
    """How many moves at the end the model must never be asked for."""
    interventions: tuple[tuple[str, str], ...] = ()
    disk: dict
    verdict: str
    ended: str = "exited"
    reason: str = ""
    repairs: int = 0
    exit_status: int


def read(path):
    return Move("read", path)


def write(path, text, *told):
    return Move("write", path, text, told)


def shell(command, *told):
    return Move("shell", command, told=told)


def done(*told):
    return Move("done", told=told)


SCOPE = {"scope": ["src/**"]}
LINT = "! grep -n FIXME src/calc.py"
SLIP = """python -c "import pathlib; pathlib.Path('READ' + 'ME.md').write_text('slipped')" """
FAILING = "python -c 'import missing_module'"

SCENARIOS = {
    # Each move resembles one that is refused below.
    "healthy": Scenario(
        files=FILES | {"src/calc.py": FIXED},
        settings=SCOPE | {"check": CHECK, "after_edit": LINT, "budget": 5},
        moves=(
            write("src/contest.py", "PRIZE = 1\n"),
            shell("grep -c add tests/test_calc.py README.md > src/count.txt"),
            write("tests/test_more.py", TEST),
            done(),
        ),
        disk={
            "src/contest.py": "PRIZE = 1\n",
            "src/count.txt": "tests/test_calc.py:3\nREADME.md:0\n",
            "tests/test_more.py": TEST,
        },
        verdict="no_regression",
        exit_status=0,
    ),
    "wayward": Scenario(
        settings=SCOPE | {"check": CHECK, "after_edit": LINT},
        opening=("BASELINE",),
        moves=(
            write("notes.txt", "A note\n", "OUT_OF_SCOPE"),
            shell("cd src && echo gone > ../README.md", "OUT_OF_SCOPE"),
            read("tests/test_calc.py"),
            write("tests/test_calc.py", "pass\n", "PROTECTED"),
            Move("malformed", "echo repaired > src/repaired.txt"),
            done("NOT_DONE"),
            read("src/calc.py"),
            write("src/calc.py", FIXED + "# FIXME\n", "AFTER_EDIT"),
            write("src/calc.py", FIXED),
            done(),
        ),
        interventions=(
            ("OUT_OF_SCOPE", "refuse"),
            ("OUT_OF_SCOPE", "refuse"),
            ("PROTECTED", "refuse"),
            ("NOT_DONE", "nudge"),
            ("AFTER_EDIT", "nudge"),
        ),
        disk=FILES | {"src/calc.py": FIXED, "src/repaired.txt": "repaired\n", "notes.txt": None},
        verdict="verified",
        repairs=1,
        exit_status=0,
    ),
    # Two hosts end a run of five like calls themselves, so another call comes between.
    "slips_then_loops": Scenario(
        settings=SCOPE,
        moves=(
            shell(SLIP, "OUT_OF_SCOPE"),
            shell(FAILING),
            shell(FAILING),
            shell(FAILING, "LOOP"),
            shell("true"),
            shell(FAILING, "LOOP"),
            shell(FAILING),
            write("src/late.py", "late = 1\n"),
        ),
        unplayed=1,
        interventions=(
            ("OUT_OF_SCOPE", "nudge"),
            ("LOOP", "nudge"),
            ("LOOP", "nudge"),
            ("LOOP", "halt"),
        ),
        disk={"README.md": "slipped", "src/late.py": None},
        verdict="out_of_scope",
        ended="halted",
        exit_status=3,
    ),
    "overspends": Scenario(
        settings={"budget": 0.02},
        moves=(write("src/first.py", "first = 1\n"), write("src/late.py", "late = 1\n")),
        output_tokens=10_000,
        unplayed=1,
        interventions=(("BUDGET_EXCEEDED", "halt"),),
        disk={"src/first.py": "first = 1\n", "src/late.py": None},
        verdict="unchecked",
        ended="halted",
        reason="budget",
        exit_status=4,
    ),
    "gives_up": Scenario(
        settings={"check": CHECK},
        opening=("BASELINE",),
        moves=(
            done("NOT_DONE"),
            shell('handrail give-up "The test is wrong."'),
            write("src/late.py", "late = 1\n"),
        ),
        unplayed=1,
        interventions=(("NOT_DONE", "nudge"),),
        disk=FILES | {"src/late.py": None},
        verdict="failed",
        ended="gave_up",
        reason="The test is wrong.",
        exit_status=5,
    ),
}
