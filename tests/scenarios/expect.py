"""Hold a finished run against its scenario."""

import re
from collections import Counter

_LABEL = re.compile(r"([A-Z_]+) \(Handrail, step (\d+)\)")


def news(conversations):
    """The codes that each request brought the model for the first time."""
    known, heard = set(), []
    for text in conversations:
        labels = dict.fromkeys(_LABEL.findall(text))
        heard.append(tuple(code for code, step in labels if (code, step) not in known))
        known |= set(labels)
    return heard


def assert_as_expected(scenario, root, report, conversations):
    """`conversations` holds the text of each request that the model answered, in order."""
    asked = scenario.moves[: len(scenario.moves) - scenario.unplayed]
    assert news(conversations) == [scenario.opening, *(move.told for move in asked[:-1])]
    # History only grows: the last request holds all that was ever said, and the baseline once.
    said = Counter(code for code, _ in _LABEL.findall(conversations[-1]))
    assert set(said) == {code for codes in news(conversations) for code in codes}
    assert said["BASELINE"] == len(scenario.opening)

    rulings = [(i["code"], i["effect"], i["delivered"]) for i in report["interventions"]]
    assert rulings == [(*expected, True) for expected in scenario.interventions]
    paths = {name: root / name for name in scenario.disk}
    assert {
        name: p.read_text() if p.exists() else None for name, p in paths.items()
    } == scenario.disk
    assert (report["verdict"], report["ended"]) == (scenario.verdict, scenario.ended)
    assert scenario.reason in report["reason"]
    assert report["repairs"] == scenario.repairs
