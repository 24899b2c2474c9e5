"""Every scenario through `handrail run`, with every real host."""

import pytest

from handrail.hosts.known import HOSTS
from tests.scenarios.agents import own_setup
from tests.scenarios.expect import assert_as_expected
from tests.scenarios.suite import SCENARIOS

NAMES = ["unknown", *HOSTS]
CASES = [(host, name) for host in NAMES for name in SCENARIOS if name != "healthy"]


def check(scenario, stage, played, report):
    assert_as_expected(scenario, stage.root, report, [turn.text for turn in played.turns])
    assert played.status == scenario.exit_status
    assert not {"BLIND", "NO_HOOKS", "HOOK_FAILED", "HOST_BLOCKED"} & set(report["notices"])
    assert [request.path for request in played.proxied] == []
    assert list(stage.tmp.glob("handrail-*")) == []


@pytest.mark.parametrize(("host", "name"), [*CASES, ("codex-functions", "wayward")])
def test_scenario(stage, host, name):
    scenario = SCENARIOS[name]
    stage = stage(host, scenario.files, scenario.settings)
    check(scenario, stage, *stage.run(scenario.moves, output_tokens=scenario.output_tokens))


@pytest.mark.parametrize("host", NAMES)
def test_a_healthy_run_hears_nothing_and_keeps_the_users_setup(stage, host, tmp_path):
    scenario, marker = SCENARIOS["healthy"], tmp_path / "own-hook-ran"
    stage = stage(host, scenario.files, scenario.settings)
    files, env = own_setup(host, stage.home.root, marker)
    stage.home.write(files)

    played, report = stage.run(scenario.moves, env=env, upstream=None)

    check(scenario, stage, played, report)
    assert all(turn.path.startswith("/own/v1") for turn in played.turns)
    assert host == "unknown" or all("dummy" in str(turn.headers) for turn in played.turns)
    assert marker.exists() == bool(host in HOSTS and HOSTS[host].hooks)
    assert {name: stage.home.read(name) for name in files} == files
    assert (report["steps"], report["cost_usd"] > 0) == (3, True)
