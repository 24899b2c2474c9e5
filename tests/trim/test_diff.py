import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from handrail.trim.diff import between, rebuild
from tests.trim.texts import listing, source

AWKWARD = [
    "",
    " ",
    "\r",
    "a",
    "b\r",
    "+x",
    "-y",
    "@@ -1,1 +1,1 @@",
    "7",
    " 08:z",
    "12:30",
    "é\u2028",
]
LINES = st.lists(st.sampled_from(AWKWARD) | st.text(max_size=6), max_size=25)
FORMS = ["{1}", "{}:{}", "{:6}\t{}", "{:4}→{}", "{:05}| {}", "{} {}"]


def diff(base, text):
    return between(base, text)[1]


@settings(max_examples=300)
@given(LINES, LINES, LINES, LINES, st.sampled_from(FORMS))
def test_a_diff_rebuilds_its_text_exactly(start, old, new, end, form):
    base, text = listing(start + old + end, form), listing(start + new + end, form)
    assert rebuild(base, diff(base, text)) == text


def test_git_reads_a_plain_diff_the_same_way(tmp_path):
    old = source("calc")
    new = ["# new first line", *old[:20], "changed", *old[21:40], *old[42:]]
    base, text = "\n".join(old) + "\n", "\n".join(new) + "\n"
    (tmp_path / "f").write_text(base)
    patch = f"--- a/f\n+++ b/f\n{diff(base, text)}\n"
    command = ["git", "apply", "--unidiff-zero"]
    subprocess.run(command, cwd=tmp_path, input=patch, text=True, check=True)
    assert (tmp_path / "f").read_text() == text


@pytest.mark.parametrize("form", ["{}:{}", "{:6}\t{}", "{:6}→{}"])
def test_one_inserted_line_is_one_line_of_diff_though_every_number_moves(form):
    old = source("calc", 120)
    new = [*old[:3], "inserted", *old[3:]]
    assert diff(listing(old, form), listing(new, form)).split("\n") == [
        "@@ -3,1 +3,2 @@ later line numbers +1",
        " " + form.format(3, old[2]),
        "+" + form.format(4, "inserted"),
    ]


def test_numbers_that_are_data_are_shown_not_shifted():
    old = [f"{n * 7} passed in shard {n}" for n in range(20)]
    new = [f"{n * 7 + 1} passed in shard {n}" for n in range(20)]
    lines = diff("\n".join(old), "\n".join(new)).split("\n")
    assert [line[1:] for line in lines if line.startswith("+")] == new
