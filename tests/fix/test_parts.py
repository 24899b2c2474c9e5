"""SARIF as tools write it, places in text, identity and bisection."""

import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handrail.fix.findings import Finding, Fix, follow, identify
from handrail.fix.rules import Failed, check_text
from handrail.fix.sarif import ScanFailed, read_sarif
from handrail.fix.sift import sift, sift_groups
from handrail.fix.text import Edit, Region, Source, applied, collide, edits_between


def log(file=None, run=None, **fields):
    place = {"artifactLocation": file or {"uri": "src/%C3%A9.py"}, "region": {"startLine": 2}}
    result = {"ruleId": "R", "message": {"text": "é"}, "locations": [{"physicalLocation": place}]}
    runs = [{"results": [result | fields], **(run or {})}]
    return json.dumps({"version": "2.1.0", "runs": runs}, indent=1, ensure_ascii=False)


@pytest.mark.parametrize(
    "saved",
    [
        log().encode("utf-8-sig"),
        log().replace("\n", "\r\n").encode("utf-16"),
        f"\n> app@1.0 lint\n> eslint {{a,b}}\n\n{log()}\n1 problem\n".encode(),
        f'{{"level": "info"}}\nWorking... ━━ 100%\n{log()}'.encode(),
        log(fixes=None, suppressions=None).encode(),
        log().replace('"startLine": 2', '"startLine": "2"').encode(),
        log({"uri": "src/é.py", "uriBaseId": "%SRCROOT%"}).encode(),
        log({"index": 0}, {"artifacts": [{"location": {"uri": "src/é.py"}}]}).encode(),
        log(
            {"uri": "é.py", "uriBaseId": "S"}, {"originalUriBaseIds": {"S": {"uri": "src"}}}
        ).encode(),
        log(message={"text": "{0}", "arguments": ["é"]}).encode(),
        log(ruleId=None, ruleIndex=0, run={"tool": {"driver": {"rules": [{"id": "R"}]}}}).encode(),
    ],
)
def test_every_spelling_gives_the_same_result(saved):
    (result,) = read_sarif(saved)
    assert [result] == read_sarif(log().encode())
    assert (result.rule, result.path, result.message) == ("R", "src/é.py", "é")


def test_two_logs_add_up_and_only_open_results_count():
    assert len(read_sarif((log() + log() + "\n" + log(kind="pass")).encode())) == 2
    assert read_sarif(log(baselineState="absent").encode()) == []
    assert read_sarif(log(suppressions=[{"kind": "inSource"}]).encode())[0].suppressed
    assert not read_sarif(log(suppressions=[{"status": "rejected"}]).encode())[0].suppressed
    assert read_sarif(log({"uri": "file://localhost/a%20b/c#.py"}).encode())[0].path == "/a b/c#.py"


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("", "no SARIF"),
        ('[{"code": "F401"}]', "no SARIF"),
        (log()[:-20], "not valid"),
        (log() + log()[:-20], "not valid"),
        ('{"runs":' + "[" * 100_000, "not valid"),
        ('{"version": "2.1.0", "runs": []}', "no runs"),
        ('{"version": "2.1.0", "runs": [{"results": null}]}', "did not run"),
        (log().replace("2.1.0", "1.0.0"), "not SARIF 2.1"),
        (log(locations=7), r"results\[0\].locations"),
        (log(run={"invocations": [{"executionSuccessful": False}]}), "it failed"),
    ],
    ids=range(10),
)
def test_output_that_does_not_say_what_the_findings_are_is_an_error(output, cause):
    with pytest.raises(ScanFailed, match=cause):
        read_sarif(output.encode())


@pytest.mark.parametrize(
    ("region", "utf16", "expected"),
    [
        (Region(1, 3, 1, 4), True, "a"),
        (Region(1, 2, 1, 3), False, "a"),
        (Region(1), True, "😀ab"),
        (Region(1, 1, 2, 1), True, "😀ab\r\n"),
        (Region(1, 1, 1, 99), True, "😀ab\r\n"),
        (Region(2, 1, 3, 1), True, "c\fd\n"),
        (Region(char_offset=2, char_length=2), True, "ab"),
        (Region(byte_offset=7, byte_length=1), False, "a"),
        (Region(9), True, None),
        (Region(2, 3, 1, 1), True, None),
    ],
)
def test_regions(region, utf16, expected):
    source = Source("\ufeff😀ab\r\nc\fd\n")
    span = source.span(region, utf16)
    assert (span and source.text[slice(*span)]) == expected


@given(st.text("ab\r\n"), st.text("ab\r\n"))
def test_edits_turn_one_text_into_the_other(old, new):
    edits = edits_between(old, new)
    assert applied(old, edits) == new and not collide(edits)


def finding(code, start, rule="R"):
    end = start + len(code)
    return Finding(tool="t", rule=rule, path="a", code=code, message="m", start=start, end=end)


def test_identity_ignores_lines_and_tells_twins_apart():
    before = identify([finding("x", 0), finding("x", 10), finding("x", 20), finding("y" * 9, 30)])
    assert identify([finding("x", 500)])[0].id == before[0].id
    assert len({each.id for each in before}) == 4
    fix = Fix((before[1],), "s", {"a": (Edit(10, 20, ""), Edit(33, 34, "zz"))})
    after = [finding("x", 0), finding("x", 10), finding("yyyzzyyyyy", 20), finding("w", 50)]
    ids = [each.id for each in follow(before, after, [fix])]
    assert ids == [before[0].id, before[2].id, before[3].id, ""]


def sifted(size, is_bad):
    trials = []

    def trial(chosen):
        trials.append(chosen)
        return "bad" if is_bad(set(chosen)) else ""

    bad = sift(range(size), trial)
    kept = [item for item in range(size) if item not in bad]
    assert not kept or kept in trials
    return set(bad), len(trials)


@given(st.sets(st.integers(0, 199), min_size=3, max_size=3))
def test_three_bad_among_two_hundred_take_few_trials(bad):
    found, trials = sifted(200, bad.intersection)
    assert found == bad and trials <= 36


def test_a_pair_that_is_only_bad_together_and_a_batch_that_is_all_bad():
    assert sifted(20, {3, 11}.issubset)[0] == {11}
    assert sifted(100, bool) == (set(range(100)), 106)


def test_groups_share_their_trials():
    trials = []

    def trial(chosen):
        trials.append(chosen)
        return {group: "bad" for group, item in chosen if item == group % 8}

    groups = {group: [(group, item) for item in range(8)] for group in range(50)}
    assert set(sift_groups(groups, trial)) == {(group, group % 8) for group in range(50)}
    assert len(trials) <= 7


@pytest.mark.parametrize(
    ("comment", "silences"),
    [
        *((each, True) for each in ("# mine: ignore", "// scan-disable-line", "# ignore: R1")),
        *((each, True) for each in ("/* mine:allow */", "# mine: skip[R1]", "# no-r1")),
        *((each, False) for each in ("# Note: ignore blank lines", "# fixes R1", "# skip R10")),
    ],
)
def test_an_unknown_scanners_suppression_is_recognised(comment, silences):
    finding = Finding(tool="mine", rule="R1", path="a.py", code="", message="")
    fix = Fix((finding,), "model", {"a.py": (Edit(5, 5, f"  {comment}"),)})
    with pytest.raises(Failed) if silences else contextlib.nullcontext():
        check_text(fix, "a.py", Source("x = 1\n"))
