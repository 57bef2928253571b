import re
import zipfile

import pandas as pd
from playwright.sync_api import expect

from engine.afm import write_stack
from tests.afm.particles import planted
from tests.browser.harness import choose, download, go_to, open_path, settle, visit


def open_tab(tab, name):
    tab.get_by_role("tab", name=name).click()
    settle(tab)


def lasso_the_right_third(tab):
    box = tab.locator("[class*=st-key-embedding] .nsewdrag").bounding_box()
    corners = [(0.67, 0.01), (0.99, 0.01), (0.99, 0.99), (0.67, 0.99)]
    start, *others = ((box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in corners)
    tab.mouse.move(*start)
    tab.mouse.down()
    for corner in others:
        tab.mouse.move(*corner, steps=3)
    tab.mouse.up()


def test_the_example_is_explored_merged_and_exported(server, tab, tmp_path):
    visit(tab, server, "clustering")
    expect(tab.get_by_text("3 states in 1,000 frames")).to_be_visible()
    with zipfile.ZipFile(download(tab, "Everything (ZIP)", tmp_path)) as archive:
        assert {"state_2_lafm.tif", "state_2_frames.tif"} <= set(archive.namelist())
        frames = pd.read_csv(archive.open("frames.csv"))

    open_tab(tab, "Embedding")
    lasso_the_right_third(tab)
    selected = int(tab.get_by_text("frames selected").inner_text().split()[0])
    assert abs(selected - (frames.state == 1).sum()) < 10
    tab.get_by_text("Click", exact=True).click()
    settle(tab)
    point = tab.locator("[class*=st-key-embedding_Click] .scatterlayer .trace").nth(2).locator(".point").last
    point.hover(force=True)
    tab.locator(".hovertext").wait_for()
    point.click(force=True)
    expect(tab.get_by_text(": state 2, confidence")).to_be_visible()

    open_tab(tab, "Over time")
    expect(tab.get_by_text("Dwell time (s)")).to_be_visible()
    open_tab(tab, "Representative frames")
    assert download(tab, "Structure (PDB)", tmp_path).read_text().count(" CA ") == 214

    open_tab(tab, "States")
    for state in ("1", "2"):
        tab.locator("[class*=st-key-merge]").get_by_text(state, exact=True).click()
        settle(tab)
    tab.get_by_role("button", name="Merge", exact=True).click()
    expect(tab.get_by_text("2 states in 1,000 frames")).to_be_visible()
    settle(tab)
    assert pd.read_csv(download(tab, "Frames (CSV)", tmp_path)).state.tolist() == frames.state.clip(0, 1).tolist()
    choose(tab, "Number of states", re.compile("^4$"))
    expect(tab.get_by_text("4 states in 1,000 frames")).to_be_visible()
    open_tab(tab, "Over time")
    visit(tab, server, "clustering")
    expect(tab.get_by_text("4 states in 1,000 frames")).to_be_visible()
    expect(tab.get_by_role("tab", name="Over time")).to_have_attribute("aria-selected", "true")

    tab.get_by_role("link", name="Compare with a structure").click()
    expect(tab.get_by_text("one state → mean image → fitted")).to_be_visible()
    settle(tab)
    name = download(tab, "Fitted structure", tmp_path).name
    assert name.startswith("Simulated kinase in three states.state-0.Adenylate kinase")


def test_a_file_is_tested_with_noise_and_training_is_watched_and_cancelled(server, tab, tmp_path):
    write_stack(planted([3]).stack, tmp_path / "short.tif")
    write_stack(planted([400, 300], turn=180).stack, tmp_path / "mine.tif")
    visit(tab, server, "clustering")
    open_path(tab, "stack", tmp_path / "short.tif")
    expect(tab.get_by_text("short.tif: There are too few frames")).to_be_visible()
    open_path(tab, "stack", tmp_path / "mine.tif")
    expect(tab.get_by_text("2 states in 700 frames")).to_be_visible()
    open_tab(tab, "Noise test")
    tab.get_by_role("button", name="Run the noise test").click()
    expect(tab.get_by_text("Jaccard index", exact=True)).to_be_visible()

    choose(tab, "Method", "HDSC")
    tab.get_by_text("Training and thresholds").click()
    tab.get_by_text("The paper's (slow)").click()
    settle(tab)
    tab.get_by_role("button", name="Train", exact=True).click()
    expect(tab.get_by_text("Loss (1 − SSIM)")).to_be_visible()
    go_to(tab, "AFM", "Measured movies")
    go_to(tab, "AFM", "Clustering explorer")
    expect(tab.get_by_text("Loss (1 − SSIM)")).to_be_visible()
    expect(tab.get_by_role("button", name="Train", exact=True)).to_have_count(0)
    tab.get_by_role("button", name="Cancel").click()
    expect(tab.get_by_text("Cancelled.")).to_be_visible()
