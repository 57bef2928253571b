import numpy as np
import pandas as pd
from playwright.sync_api import expect

from tests.browser.harness import choose, settle, upload, visit
from tests.browser.stage import Stage


def test_units_that_a_table_does_not_settle_are_asked_for_and_shown(server, tab, tmp_path):
    xy = np.random.default_rng(0).uniform(0, 25, (500, 2))
    pd.DataFrame({"x": xy[:, 0], "y": xy[:, 1], "uncertainty": 0.1}).to_csv(tmp_path / "cells.csv", index=False)
    visit(tab, server, "view")
    upload(tab, "fields", tmp_path / "cells.csv")
    for question, answer in {"Positions are in": "Micrometres", "That column is in": "Micrometres"}.items():
        tab.get_by_role("radiogroup", name=question).get_by_text(answer).click()
        tab.get_by_test_id("stFormSubmitButton").get_by_text("Open").click()
        settle(tab)
    expect(tab.get_by_text("positions were read as micrometres")).to_be_visible()
    expect(tab.get_by_text("uncertainty: read as micrometres")).to_be_visible()

    Stage(tab).wait().zoom((12_000, 12_000), 2)
    tab.get_by_role("button", name="How it was read").click()
    choose(tab, "Positions are in", "Camera pixels")
    tab.get_by_role("spinbutton", name="Camera pixel (nm)").fill("130")
    tab.get_by_role("button", name="Read again").click()
    expect(tab.get_by_test_id("stSidebar").get_by_text("read as camera pixels of 130 nm")).to_be_visible()
    expect(Stage(tab).status).to_contain_text("500 of 500")
