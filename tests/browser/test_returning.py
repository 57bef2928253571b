"""On every page, a setting outlasts leaving, Back, a reload and a restart, and its address shows it to anyone."""

from typing import NamedTuple

import pytest
from playwright.sync_api import expect

from pages.navigation import PAGES
from tests.browser.harness import Server, go_to, new_tab, settle, visit


class Control(NamedTuple):
    role: str
    name: str
    inside: str = ""  # the expander to open first
    in_address: bool = True


CONTROLS = {
    "designer": Control("slider", "Pixel size"),
    "quality-map": Control("slider", "Tip radius"),
    "planner": Control("slider", "Height noise"),
    "particles": Control("switch", "As measured"),
    "lafm": Control("spinbutton", "Rotational symmetry"),
    "compare": Control("slider", "Tip half-angle", "Search"),
    "clustering": Control("slider", "Minimum confidence", "Maps"),
    "prepare": Control("switch", "Remove beads", in_address=False),
    "view": Control("switch", "Log scale"),
    "annotate": Control("slider", "Opacity", "Labels"),
    "segment": Control("slider", "Threshold"),
    "train": Control("spinbutton", "Seed", "More settings"),
    "analyse": Control("spinbutton", "Seed", "More settings"),
}


def reach(tab, control):
    found = tab.get_by_role(control.role, name=control.name).first
    if control.inside and not found.is_visible():
        tab.locator("summary", has_text=control.inside).first.click()
    return found


def reading(tab, control):
    found = reach(tab, control)
    if control.role == "switch":
        return found.is_checked()
    return found.input_value()


def change(tab, control):
    found = reach(tab, control)
    for key in {"slider": ["ArrowRight"], "spinbutton": ["ArrowUp", "Enter"], "switch": ["Space"]}[control.role]:
        found.press(key)
    settle(tab)


def leave(tab):
    tab.get_by_test_id("stHeader").get_by_role("link", name="Home").click()
    expect(tab.get_by_role("heading", name="Nanoloupe")).to_be_visible()
    settle(tab)


def wait_for_page(tab, address):
    expect(tab.get_by_role("heading", name=PAGES[address].title).first).to_be_visible()
    settle(tab)


def test_every_page_with_settings_is_covered():
    assert set(CONTROLS) == {address for address, entry in PAGES.items() if entry.section}


@pytest.mark.parametrize("address", CONTROLS)
def test_a_setting_outlasts_leaving_back_and_reload(server, tab, address):
    control, entry = CONTROLS[address], PAGES[address]
    visit(tab, server, address)
    usual = reading(tab, control)
    change(tab, control)
    chosen, link = reading(tab, control), tab.url
    assert chosen != usual

    leave(tab)
    tab.go_back()
    wait_for_page(tab, address)
    assert (reading(tab, control), tab.url) == (chosen, link)

    leave(tab)
    go_to(tab, entry.section, entry.title)
    wait_for_page(tab, address)
    assert (reading(tab, control), tab.url) == (chosen, link)

    if control.in_address:
        server.empty_workspace()  # so that only the address can tell
    tab.reload()
    wait_for_page(tab, address)
    assert reading(tab, control) == chosen


def test_settings_outlast_a_restart(browser, tmp_path):
    some, chosen = {address: CONTROLS[address] for address in ("designer", "lafm", "prepare")}, {}
    with Server(tmp_path) as server:
        tab = new_tab(browser)
        for address, control in some.items():
            visit(tab, server, address)
            change(tab, control)
            chosen[address] = reading(tab, control)
        tab.context.close()
        server.kill()
        server.start()
        tab = new_tab(browser)
        for address, control in some.items():
            visit(tab, server, address)
            assert reading(tab, control) == chosen[address]
        tab.context.close()
