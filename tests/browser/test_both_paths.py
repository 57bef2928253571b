"""Each half from its first page to a downloaded result, on real input."""

import zipfile

import pandas as pd
from playwright.sync_api import expect

from engine.smlm import read_field
from engine.smlm.segmentation import segment
from tests.browser.harness import choose, download, go_to, settle, upload, visit
from tests.browser.stage import Stage


def test_from_yiip_in_its_bilayer_to_states(server, tab, tmp_path):
    visit(tab, server, "designer?frames=200")
    tab.get_by_role("slider", name="Tip radius").press("ArrowLeft")
    settle(tab)
    tab.get_by_role("button", name="Sort these frames").click()
    expect(tab.get_by_role("heading", name="Clustering explorer")).to_be_visible()
    settle(tab)
    expect(tab.get_by_role("combobox", name="Stack")).to_have_value("YiiP in its bilayer: scan")
    choose(tab, "Number of states", "2")
    expect(tab.get_by_text("2 states in 200 frames")).to_be_visible()
    with zipfile.ZipFile(download(tab, "Everything (ZIP)", tmp_path)) as archive:
        assert {"state_0_lafm.tif", "state_1_lafm.tif"} <= set(archive.namelist())
        assert pd.read_csv(archive.open("frames.csv"))["frame"].tolist() == list(range(200))


def test_from_a_traced_field_to_clusters(server, tab, data, tmp_path):
    path = data / "smlm/membrane/train/C15_EGFR568_EREG647_FOV2.parquet"
    membrane = segment(read_field(path), "otsu").table["membrane"]
    visit(tab, server, "view")
    upload(tab, "fields", path)
    go_to(tab, "SMLM", "Segment")
    choose(tab, "Model", "Otsu")
    expect(Stage(tab).status).to_contain_text(f"{membrane.sum():,} of {len(membrane):,} are membrane")
    tab.get_by_role("button", name="Save for analysis").click()
    tab.get_by_role("link", name="Next: analyse").click()
    tab.get_by_role("tab", name="Report and downloads").click()
    with zipfile.ZipFile(download(tab, "Tables (CSV)", tmp_path)) as archive:
        clusters = pd.read_csv(archive.open("clusters.csv"))
    assert {"membrane", "interior"} <= set(clusters["region"]) and set(clusters["field"]) == {path.stem}
