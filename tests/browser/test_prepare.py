import pandas as pd
import pytest
from playwright.sync_api import expect

from benchmarks.bench_prepare import drift_error
from engine.smlm import read_field
from engine.smlm.preparation import PrepareSettings, prepare
from engine.smlm.simulation import simulate_field
from engine.workspace.folder import Workspace
from engine.workspace.library import Library
from engine.workspace.smlm.fields import prepared_field
from engine.workspace.smlm.kind import FIELDS
from tests.browser.harness import download, settle, upload, visit


def drag_across(tab, plot, start, stop):
    """From one share of the plot's width and height to another."""
    box = plot.locator(".nsewdrag").bounding_box()
    tab.mouse.move(box["x"] + start * box["width"], box["y"] + start * box["height"])
    tab.mouse.down()
    tab.mouse.move(box["x"] + stop * box["width"], box["y"] + stop * box["height"], steps=4)
    tab.mouse.up()


def test_a_table_in_pixels_is_asked_about_filtered_cropped_and_saved(server, tab, tmp_path):
    raw = simulate_field(2, size_nm=(12_000, 9000), raw=True)
    table = raw.field.table.assign(x=lambda rows: rows["x"] / 100, y=lambda rows: rows["y"] / 100, z=raw.cell)
    path = tmp_path / "cells.csv"
    table.rename(columns={"x": "x [px]", "y": "y [px]", "z": "z [nm]"}).to_csv(path, sep=";", decimal=",", index=False)
    visit(tab, server, "prepare")
    expect(tab.get_by_text("estimated from 4 beads")).to_be_visible()

    upload(tab, "fields", path)
    tab.get_by_role("spinbutton", name="Camera pixel (nm)").fill("100")
    tab.get_by_test_id("stFormSubmitButton").get_by_text("Open").click()
    expect(tab.get_by_text("use the projection")).to_be_visible()

    tab.get_by_role("tab", name="Filters").click()
    settle(tab)
    drag_across(tab, tab.locator("[class*=st-key-histogram_sigma]"), 0.1, 0.4)
    expect(tab.locator("[class*=st-key-to_sigma] input")).not_to_have_value("")
    widths = tuple(float(tab.locator(f"[class*=st-key-{end}_sigma] input").input_value()) for end in ("from", "to"))

    tab.get_by_role("tab", name="Crop").click()
    settle(tab)
    drag_across(tab, tab.get_by_test_id("stPlotlyChart"), 0.25, 0.75)
    expect(tab.get_by_role("button", name="Keep the whole field")).to_be_enabled()
    settle(tab)
    crop = tuple(float(tab.locator(f"[class*=st-key-crop_end{index}] input").input_value()) for index in range(4))
    assert crop == pytest.approx((3000, 9000, 2250, 6750), abs=500)

    visit(tab, server, "prepare")  # nothing is saved yet, and nothing is lost
    expect(tab.get_by_role("button", name="Keep the whole field")).to_be_enabled()
    tab.get_by_role("button", name="Save for the next steps").click()
    expect(tab.get_by_text("Next: find the membranes")).to_be_visible()
    tab.get_by_role("button", name="Download").click()
    expected = prepare(read_field(path, pixel_nm=100), PrepareSettings(filters={"sigma": widths}, crop_nm=crop)).field
    (saved,) = Library(Workspace(server.workspace), FIELDS).datasets()
    for field in (prepared_field(saved), read_field(download(tab, "Parquet for locpix", tmp_path))):
        pd.testing.assert_frame_equal(field.table, expected.table)
    assert drift_error(pd.read_csv(download(tab, "Drift CSV", tmp_path)), raw.drift_nm) < 2
