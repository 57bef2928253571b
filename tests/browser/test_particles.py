import re

import numpy as np
import pandas as pd
from playwright.sync_api import expect

from engine.afm import Stack, read_stack, write_stack
from engine.afm.movies.simulation import simulate_movie
from tests.browser.harness import download, open_path, settle, upload, visit


def click_image(tab, key, across, up):
    """Click at these shares of a picture's width and height."""
    picture = tab.locator(f".st-key-{key} .nsewdrag")
    box = picture.bounding_box()
    position = {"x": across * box["width"], "y": (1 - up) * box["height"]}
    picture.hover(position=position, force=True)
    tab.locator(f".st-key-{key} .hovertext").wait_for()
    picture.click(position=position, force=True)


def shows(tab, text):
    expect(tab.get_by_text(text).first).to_be_visible()
    settle(tab)


def saved(tab, label, folder):
    tab.get_by_role("button", name="Download", exact=False).first.click()
    path = download(tab, label, folder)
    tab.keyboard.press("Escape")
    return path


def test_from_the_asd_movie_to_a_downloaded_map(server, tab, data, tmp_path):
    visit(tab, server, "particles")
    upload(tab, "movie", data / "afm/instruments/hsafm_movie.asd")
    shows(tab, "10 of 32 frames left out: 22-31")
    click_image(tab, "frame", 0.47, 0.53)
    expect(tab.locator(".st-key-frame .scatterlayer .point")).to_have_count(1)  # the cross on the example
    settle(tab)
    picks = pd.read_csv(saved(tab, "Table of picks", tmp_path))
    first = picks[picks["frame"] == 0]
    assert len(picks) > 250 and np.hypot(first["x_nm"] + 3, first["y_nm"] - 3).min() < 1.5

    tab.get_by_role("button", name="Next: LAFM map").click()
    shows(tab, "hsafm_movie.asd · read → levelled → picked → LAFM map")
    lafm = read_stack(download(tab, "LAFM map", tmp_path))
    assert len(lafm) == 1 and 19 < lafm.heights.shape[2] * lafm.pixel_nm < 25
    assert 0.2 < lafm.heights.max() < 1


def test_wrong_picks_are_dropped_and_the_rest_go_on_to_clustering(server, tab, tmp_path):
    visit(tab, server, "particles")
    shows(tab, "456 crops of 12 particles")
    expect(tab.locator(".stMarkdownBadge", has_text="Simulated").first).to_be_visible()
    wrong = simulate_movie().centres_nm[0, 0]
    click_image(tab, "frame", *(wrong / 120 + 0.5))
    shows(tab, "418 crops of 11 particles")
    picks = pd.read_csv(saved(tab, "Table of picks", tmp_path))
    assert np.hypot(*(picks[["x_nm", "y_nm"]] - wrong).to_numpy().T).min() > 10
    tab.get_by_role("button", name="Restore all").click()
    shows(tab, "456 crops")
    click_image(tab, "gallery", 0.35, 0.85)
    shows(tab, "418 crops")
    stack = read_stack(saved(tab, "Stack of crops", tmp_path))
    assert (len(stack), stack.settings["dropped"]) == (418, [1])
    visit(tab, server, "particles")
    shows(tab, "418 crops")
    tab.get_by_role("button", name="Sort into states").click()
    shows(tab, "in 418 crops")

    visit(tab, server, "particles?method=auto&min_likeness=0.95&min_height_nm=50")
    shows(tab, "no particles of about")
    expect(tab.get_by_role("spinbutton", name="Minimum correlation")).to_have_value("0.95")
    visit(tab, server, "lafm")
    shows(tab, "This stack is out of date: its picking changed")
    expect(tab.get_by_test_id("stPlotlyChart")).to_have_count(0)


def test_the_page_asks_for_a_unit_shows_the_answer_and_says_what_is_missing(server, tab, tmp_path):
    heights = simulate_movie(4, 100).raw.heights * 10
    heights[0, 70:] = heights[1, 5, 5] = heights[3] = np.nan
    np.save(tmp_path / "angstrom.npy", heights)
    visit(tab, server, "particles")
    open_path(tab, "movie", tmp_path / "angstrom.npy")
    tab.get_by_role("spinbutton", name="Pixel size (nm)").fill("0.6")
    tab.get_by_test_id("stBaseButton-primaryFormSubmit").click()
    shows(tab, "does not state the unit of its heights")
    tab.get_by_role("combobox", name="Heights are in").click()
    tab.get_by_role("option", name="Å").click()
    tab.get_by_test_id("stBaseButton-primaryFormSubmit").click()
    for text in (
        "Heights are read in Å",
        "1 isolated missing pixel",
        "Data are missing in frame 0",
        "3 (missing data)",
    ):
        shows(tab, text)
    tab.get_by_text("Leave out", exact=True).click()
    shows(tab, "by your choice")
    tab.get_by_text("Channel and calibration").click()
    tab.get_by_role("spinbutton", name="Pixel size (nm)").fill("0.5")
    tab.get_by_role("button", name="Read again").click()
    shows(tab, "pixels of 0.5 nm")
    shows(tab, "by your choice")


def test_the_page_asks_for_a_pixel_names_a_bad_file_and_picks_a_long_movie_as_a_job(server, tab, tmp_path):
    raw = simulate_movie(4, 100).raw
    np.save(tmp_path / "metres.npy", raw.heights * 1e-9)
    (tmp_path / "cut.npy").write_bytes((tmp_path / "metres.npy").read_bytes()[:9000])
    write_stack(Stack(np.tile(simulate_movie(4).raw.heights, (101, 1, 1)), 0.6), tmp_path / "long.tif")
    visit(tab, server, "particles")
    open_path(tab, "movie", tmp_path / "cut.npy")
    shows(tab, "cut.npy: it is cut short")
    open_path(tab, "movie", tmp_path / "metres.npy")
    tab.get_by_role("spinbutton", name="Pixel size (nm)").fill("0.6")
    tab.get_by_test_id("stBaseButton-primaryFormSubmit").click()
    shows(tab, "12 crops of 3 particles")
    tab.get_by_text("Area and frame time").click()
    tab.get_by_role("spinbutton", name="Frame time (s)").fill("0.5")
    tab.keyboard.press("Enter")
    settle(tab)
    tab.get_by_role("slider", name="Left to right").first.press("ArrowRight")
    expect(tab).to_have_url(re.compile("crop="))
    settle(tab)
    stack = read_stack(saved(tab, "Stack of crops", tmp_path))
    assert stack.times_s.max() == 1.5 and stack.history.last("levelled").settings["crop"] == [-29, -30, 30, 30]
    open_path(tab, "movie", tmp_path / "long.tif")
    tab.get_by_role("button", name="Pick in all 404 frames").click()
    shows(tab, "4,848 crops of 12 particles")
