import re
import shlex

import pytest

from handrail.core.calls import Action, Target
from handrail.core.events import Changed, Proposed
from handrail.core.paths import checked_glob, matches
from handrail.core.policy import Policy
from handrail.core.rulings import GIVE_UP, SILENCE
from handrail.guards import writes

POLICY = Policy(root="/p", scope=("src/**",), judged=True, sealed=("/state/**",))


def targets(paths):
    return tuple(Target(path=path, existed=True) for path in paths)


def proposed(*paths):
    action = Action(kind="edit", may_write=True)
    return writes.proposed(POLICY, Proposed(step=3, action=action, targets=targets(paths)))


def changed(*paths):
    return writes.changed(POLICY, Changed(step=3, targets=targets(paths), start="abc123"))


def test_work_in_scope_hears_nothing():
    assert proposed("src/a.py") == changed("src/a.py") == SILENCE


def test_a_refusal_gives_the_path_the_permitted_set_and_a_next_step():
    ruling = proposed("src/a.py", "docs/a.md")
    assert not ruling.allowed
    assert ruling.interventions[0].paths == ("docs/a.md",)
    for part in ("OUT_OF_SCOPE", "docs/a.md", "src/**", "`handrail allow docs/a.md`"):
        assert part in ruling.message
    assert ruling.message.endswith(GIVE_UP)


def test_the_judge_needs_a_person():
    message = proposed("tests/test_a.py").message
    for part in ("PROTECTED", "A person must make that change", "You may add new tests"):
        assert part in message
    assert "new tests" not in proposed("pytest.ini").message


def test_nobody_is_told_to_allow_what_is_sealed():
    assert "handrail allow" not in proposed("/state/journal.db").message


def test_each_kind_of_objection_is_its_own_intervention():
    found = proposed("README.md", "pytest.ini", "README.md").interventions
    assert [(i.code, i.paths) for i in found] == [
        ("PROTECTED", ("pytest.ini",)),
        ("OUT_OF_SCOPE", ("README.md",)),
    ]


@pytest.mark.parametrize(
    "path",
    [
        "a.md",
        "it's $(x); y",
        "-rf",
        "!a",
        "a\nb",
        "app/[id].ts",
        "a[",
        "a\\b",
        "a\udcff",
        "b ",
        "*",
    ],
)
def test_the_undo_command_names_the_path_safely(path):
    ruling = changed(path)
    assert ruling.allowed
    command = re.search("`(handrail undo .* --yes)`", ruling.message)[1]
    *start, glob, last = shlex.split(command)
    assert (start, last) == (["handrail", "undo", "abc123", "--path"], "--yes")
    assert matches([checked_glob(glob, "/p")], path)
    assert not matches([checked_glob(glob, "/p")], "other")


def test_messages_are_bounded():
    paths = [f"docs/{number}.md" for number in range(5000)]
    for ruling in (proposed(*paths), changed(*paths)):
        assert "4992 more" in ruling.message
        assert len(ruling.message) < 1500
