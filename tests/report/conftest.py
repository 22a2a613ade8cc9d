import pytest

from tests.report.browser import Browser, find_browser
from tests.support.requirements import missing


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    if (program := find_browser()) is None:
        missing("no Chromium on PATH; on Debian, install chromium-headless-shell")
    started = Browser(program, tmp_path_factory.mktemp("profile"))
    yield started
    started.close()


@pytest.fixture
def report(project):
    def write(*arguments):
        project.cli("report", *arguments, "--output", project.outside / "report.html")
        return project.outside / "report.html"

    return write


@pytest.fixture
def page(browser):
    """The browser, with a check afterwards that the page had no error and asked for nothing."""
    yield browser
    assert browser.problems() == []
