import numpy as np
import pandas as pd
from playwright.sync_api import expect

from tests.browser.harness import settle, upload, visit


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
