import pytest
from playwright.sync_api import sync_playwright

from tests.browser.harness import Server, launch_chromium, new_tab


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        yield launch_chromium(playwright)


@pytest.fixture(scope="package")
def running_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture
def server(running_server):
    """One server for all tests, because starting is slow, with an empty workspace for each."""
    running_server.empty_workspace()
    return running_server


@pytest.fixture
def tab(browser):
    opened = new_tab(browser)
    yield opened
    opened.context.close()
