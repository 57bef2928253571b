import pandas as pd
from playwright.sync_api import expect

from engine.afm.quality import score_text
from tests.browser.harness import download, settle, visit


def click_cell(tab, row, column):
    cell = tab.locator("[class*=st-key-quality_map] .scatterlayer .point").nth(9 * row + column)
    cell.hover(force=True)
    tab.locator(".hovertext").wait_for()
    cell.click(force=True)


def test_a_cell_is_clicked_saved_and_taken_to_the_designer(server, tab, tmp_path):
    visit(tab, server, "quality-map?molecule=adk&frames=30&quality=Good+0.7&half_angle=20")
    expect(tab.get_by_text("The bluntest tip that reaches SSIM 0.7")).to_be_visible()
    for label in ("0.9 very good", "0.7 good", "0.5 acceptable", "BioLever Mini AC40", "LAFM: tip 2, pixel 0.4 nm"):
        expect(tab.get_by_text(label, exact=True)).to_be_visible()

    click_cell(tab, 6, 4)
    expect(tab.get_by_text("LAFM: tip 4, pixel 0.6 nm")).to_be_visible()
    settle(tab)
    tab.get_by_role("button", name="Export").click()
    path = download(tab, "Scores (CSV)", tmp_path)
    assert path.name == "Adenylate kinase opening.quality.csv" and "adk.psf" in path.read_text()
    scores = pd.read_csv(path).set_index(["tip_radius_nm", "pixel_nm"]).ssim
    assert len(scores) == 81
    expect(tab.get_by_text(f"A 4 nm tip on 0.6 nm pixels scores {score_text(scores[4, 0.6])}")).to_be_visible()

    tab.keyboard.press("Escape")
    tab.get_by_role("button", name="Open in the designer").click()
    expect(tab.get_by_text("-40-6").first).to_be_visible()
    settle(tab)
    assert "molecule=adk&side=auto&frames=30&tip_nm=4&pixel_nm=0.6&half_angle=20" in tab.url
