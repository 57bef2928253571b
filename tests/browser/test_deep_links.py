import pytest
from playwright.sync_api import expect

from pages.navigation import PAGES
from tests.browser.harness import Server, first_picture, visit


@pytest.mark.parametrize("address", PAGES)
def test_first_link_into_a_new_server_opens_on_a_result(tab, tmp_path, address):
    with Server(tmp_path) as server:
        visit(tab, server, "" if address == "home" else address)
        expect(tab.get_by_text("0 datasets") if address == "workspace" else first_picture(tab)).to_be_visible()
        assert tab.title() == PAGES[address].title
        assert tab.get_by_role("dialog").count() == tab.get_by_test_id("stAlertContentError").count() == 0
