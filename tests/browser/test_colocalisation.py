from playwright.sync_api import expect

from benchmarks.known_partners import Scene, scene
from tests.browser.harness import settle, upload, visit


def test_two_files_are_joined_and_found_to_meet(server, tab, tmp_path):
    table = scene(Scene("even", units=1200, side=11_000.0), 0, 0.5)
    for channel, rows in table.groupby("channel"):
        rows.drop(columns="channel").to_csv(tmp_path / f"cell1_{(647, 568)[channel]}.csv", index=False)
    visit(tab, server, "analyse")
    upload(tab, "fields", *sorted(tmp_path.glob("cell1_*.csv")))
    tab.get_by_role("tab", name="Colocalisation").click()
    expect(tab.get_by_text("This needs a field with two channels")).to_be_visible()

    tab.get_by_text("Add more fields").first.click()
    settle(tab)  # the button moves while its expander opens
    tab.get_by_role("button", name="Join channels").click()
    tab.get_by_role("textbox", name="647").fill("EGFR")
    tab.get_by_role("button", name="Join", exact=True).click()
    expect(tab.get_by_text("Colocalisation of channel 568 and EGFR is beyond chance")).to_be_visible()
    settle(tab)

    visit(tab, server, "analyse")
    expect(tab.get_by_text("Fields: 1 of 1")).to_be_visible()
    expect(tab.locator(".st-key-cross").get_by_text("by chance")).to_be_visible()
    expect(tab.locator(".st-key-meeting_map").get_by_text("Where they meet in cell1")).to_be_visible()
