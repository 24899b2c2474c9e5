import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from tests.support.project import Project, clean_environment

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure():
    """A background job or `nohup` ignores these, and the processes under test would inherit it."""
    for number in (signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)


@pytest.fixture(autouse=True)
def environment(tmp_path_factory, monkeypatch):
    """No test sees the machine's keys, endpoints, settings or state."""
    clean = clean_environment(tmp_path_factory.mktemp("home"))
    for name in list(os.environ):
        if not name.startswith("PYTEST_"):
            monkeypatch.delenv(name)
    for name, value in clean.items():
        monkeypatch.setenv(name, value)
    return clean


@pytest.fixture
def project(tmp_path, environment):
    """A real git repository with one bug and one failing test."""
    return Project.with_bug(tmp_path / "project", environment)
