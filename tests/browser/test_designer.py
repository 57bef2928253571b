import json
import re
import shutil
from urllib.parse import parse_qsl, urlparse

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from engine.afm import read_stack
from engine.afm.examples import EXAMPLES, example_specimen
from engine.afm.scanning import Tip
from engine.afm.simulation import Imaging, simulate
from tests.afm.test_fetching import archives  # noqa: F401
from tests.browser.harness import Server, choose, download, go_to, new_tab, settle, upload, visit


def address(tab):
    return dict(parse_qsl(urlparse(tab.url).query))


def picture(tab, panel, row="current"):
    return tab.locator(f".images.{row} .{panel} img").get_attribute("src")


def expect_code(tab, code):
    expect(tab.get_by_text(code, exact=True).first).to_be_visible()
    settle(tab)


def test_designing_a_scan_of_yiip(server, tab, tmp_path):
    faults = []
    tab.on("pageerror", faults.append)
    visit(tab, server, "designer")
    expect_code(tab, "AC-20-4")
    expect(tab.get_by_text("Heights are from the bilayer's phosphate plane")).to_be_visible()
    before = {panel: picture(tab, panel) for panel in ("frame", "mean", "lafm")}

    tab.get_by_role("button", name="Pin").click()
    choose(tab, "Tip", "BioLever Mini AC40")
    expect_code(tab, "AC-80-4")
    tab.get_by_role("slider", name="Pixel size").press("ArrowRight")
    expect_code(tab, "AC-80-4.5")
    for panel, old in before.items():
        assert picture(tab, panel, "pinned") == old != picture(tab, panel)
    assert tab.locator(".frame figcaption").all_inner_texts() == ["AC-80-4.5 · Frame 0", "Pinned AC-20-4 · Frame 0"]
    assert {"molecule": "yiip", "tip_nm": "8", "pixel_nm": "0.45"}.items() <= address(tab).items()

    tab.get_by_role("button", name="Play").click()
    expect(tab.locator(".when")).to_have_text(re.compile(r"^([4-9]|\d\d+) of 0–999"))
    tab.get_by_role("slider", name="Frame", exact=True).fill("699")
    expect(tab.locator(".when")).to_have_text("699 of 0–999 · approximate thermal motion")
    tab.locator(".current .frame .field").click(position={"x": 4, "y": 4})
    expect(tab.locator(".reading")).to_have_text("Apex at 0.00 nm, over 0.00 nm")

    tab.get_by_role("button", name="Export").click()
    stack = read_stack(path := download(tab, "Stack (TIFF)", tmp_path))
    assert path.name == "YiiP in its bilayer.AC-80-4.5.tif" and stack.history.simulated
    expected = simulate(example_specimen("yiip", frames=1000, thermal=True), Imaging(Tip(8), 0.45))
    np.testing.assert_allclose(stack.heights, expected.heights, atol=1e-4)
    assert "scanned" in Image.open(download(tab, "Picture (PNG)", tmp_path)).info["History"]
    designed = read_stack(download(tab, "LAFM map (TIFF)", tmp_path))
    assert Image.open(download(tab, "Animation (GIF)", tmp_path)).n_frames == 200
    tab.keyboard.press("Escape")

    tab.wait_for_url(re.compile("frame=699"))
    link, shown = tab.url, {row: picture(tab, "frame", row) for row in ("current", "pinned")}

    tab.get_by_role("button", name="Refine this LAFM map").click()
    expect(tab.get_by_role("heading", name="LAFM map")).to_be_visible()
    settle(tab)
    refined = read_stack(download(tab, "LAFM map", tmp_path))
    np.testing.assert_allclose(refined.heights, designed.heights, atol=1e-4)
    tab.go_back()
    expect_code(tab, "AC-80-4.5")
    assert tab.url == link and shown == {row: picture(tab, "frame", row) for row in shown}

    shutil.rmtree(server.workspace / "settings")  # as for another visitor
    visit(tab, server, link.removeprefix(f"{server.url}/"))
    assert shown == {row: picture(tab, "frame", row) for row in shown}
    assert faults == []


def test_quick_keys_agree_everywhere_and_back_leaves_the_page_in_one_press(server, tab):
    visit(tab, server, "quality-map?molecule=adk&frames=5&half_angle=30")
    go_to(tab, "AFM", "SimAFM designer")
    tab.get_by_role("button", name="Noise, angle").click()
    slider = tab.get_by_role("slider", name="Half-angle")
    for pause_ms in (0, 0, 100, 220, 220, 300, 0):
        slider.press("ArrowRight")
        tab.wait_for_timeout(pause_ms)
    tab.wait_for_url(re.compile("half_angle=25"))
    settle(tab)
    expect(slider).to_have_attribute("aria-valuetext", "25")
    tab.keyboard.press("Escape")
    tab.get_by_role("button", name="Methods").click()
    expect(tab.get_by_text("cone of half-angle 25°")).to_be_visible()

    for move, title, half_angle in ((tab.go_back, "Quality map", "30"), (tab.go_forward, "SimAFM designer", "25")):
        move()
        expect(tab.get_by_role("heading", name=title)).to_be_visible()
        settle(tab)
        assert address(tab)["half_angle"] == half_angle


def test_a_released_link_opens_and_a_trajectory_stays_with_its_structure(server, tab, tmp_path):
    labels = "molecule=Adenylate+kinase+opening&side=Bottom&support=Flat&include=ions&include=water"
    visit(tab, server, f"designer?{labels}&tip_nm=0.5&aligned=false&frames=50&noise_nm=99")
    expect_code(tab, "UB-5-4")
    expect(tab.get_by_text("Mean of 50")).to_be_visible()
    expect(tab.get_by_test_id("stAlert")).to_have_text(re.compile("cannot be used.*noise_nm"))
    assert json.loads(address(tab)["include"]) == ["ions", "water"]
    tab.get_by_role("slider", name="Tip radius").press("ArrowRight")
    expect_code(tab, "UB-6-4")
    expect(tab.get_by_test_id("stAlert")).to_have_count(0)

    (empty := tmp_path / "empty.pdb").write_text("REMARK nothing here\n")
    upload(tab, "structure", empty)
    expect(tab.get_by_test_id("stAlert")).to_have_text(re.compile("empty.pdb: there are no atoms in it"))

    topology, trajectory = EXAMPLES["adk"].files
    upload(tab, "structure", topology)
    expect(tab.get_by_test_id("stAlert")).to_have_text(re.compile("adk.psf: it has no coordinates"))
    upload(tab, "trajectory", trajectory)
    expect(tab.get_by_text("Mean of 98")).to_be_visible()
    upload(tab, "structure", topology.with_name("adk_open.pdb"))  # the same atoms, so the trajectory would fit it
    expect(tab.get_by_text("The structure is filled out")).to_be_visible()

    choose(tab, "Molecule", re.compile("^adk$"))
    expect(tab.get_by_text("Mean of 98")).to_be_visible()
    tab.get_by_role("button", name="Remove the trajectory").click()
    expect(tab.get_by_test_id("stAlert")).to_have_text(re.compile("adk.psf: it has no coordinates"))
    upload(tab, "structure", *EXAMPLES["yiip"].files)
    expect(tab.locator(".when")).to_have_text("0 of 0–4 · 0 ns")
    tab.get_by_role("radio", name="Top").first.click()
    expect(tab.get_by_text(re.compile("nothing protrudes.* top side"))).to_be_visible()


@pytest.mark.usefixtures("archives")
def test_a_pdb_code_travels_in_the_address_and_an_outage_can_be_retried(browser, tab, tmp_path):
    entry = tmp_path / "opm/1abc.pdb"
    whole = entry.read_bytes()
    entry.write_text("<html>Down for maintenance</html>")
    with Server(tmp_path / "class", "--classroom") as server:
        visit(tab, server, "designer?pdb=3abc&frames=3")
        expect(tab.get_by_test_id("stAlert")).to_have_text(re.compile("neither OPM nor RCSB has an entry"))
        tab.get_by_role("textbox", name="PDB code").fill("1abc")
        tab.keyboard.press("Enter")
        expect(tab.get_by_text("It came from RCSB, not OPM")).to_be_visible()
        entry.write_bytes(whole)
        tab.get_by_role("button", name="Try OPM again").click()
        expect(tab.get_by_text("Heights are from OPM's membrane markers")).to_be_visible()
        settle(tab)
        tab.get_by_role("button", name="Pin").click()
        tab.wait_for_url(re.compile("pinned="))
        pinned = picture(tab, "mean")

        student = new_tab(browser)
        visit(student, server, tab.url.removeprefix(f"{server.url}/"))
        assert picture(student, "mean") == picture(student, "mean", "pinned") == pinned
        assert address(student)["pdb"] == "1ABC"
        student.context.close()


def test_an_unmarked_membrane_is_one_click_away(server, tab, data):
    visit(tab, server, "designer?frames=1")
    upload(tab, "structure", data / "afm/structures/5aww_secyeg.pdb")
    expect(tab.get_by_text("rests whole on a flat support")).to_be_visible()
    tab.get_by_role("button", name="Put it in a membrane").click()
    expect(tab.get_by_text("Heights are from a membrane 4 nm thick at z = 0 nm")).to_be_visible()
    settle(tab)
    apex_nm = float(tab.locator(".reading").inner_text().split()[2])
    assert apex_nm == pytest.approx(5.604 - 2 + 0.16, abs=0.7)  # thermal motion moves the tip of its loop
