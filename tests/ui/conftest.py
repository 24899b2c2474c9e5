import contextlib

import pytest

from handrail.store.store import open_store
from handrail.ui.html import write_page
from handrail.ui.page import run_page
from tests.support.project import clean_environment, require
from tests.ui.browser import chromium


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """For one module only: Playwright's event loop would be in the way of other async tests."""
    with chromium(require("chromium"), clean_environment(tmp_path_factory.mktemp("home"))) as found:
        yield found


@pytest.fixture
def tab(browser):
    """A tab that fails the test if a script throws, or the page's policy blocks anything."""
    with contextlib.closing(
        browser.new_context(viewport={"width": 1280, "height": 720})
    ) as context:
        tab, faults = context.new_page(), []
        tab.on("pageerror", faults.append)
        tab.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        yield tab
        assert not faults


@pytest.fixture
def html(project):
    """Makes the latest run's page."""

    def make():
        with open_store(project.home) as store:
            run = store.find_run(None)
            return run_page(run, store.records(run.id), project.home)

    return make


@pytest.fixture
def opened(tab, html, tmp_path):
    """Opens the latest run's page, from a file."""

    def open_it():
        write_page(tmp_path / "report.html", html())
        tab.goto((tmp_path / "report.html").as_uri())
        return tab

    return open_it
