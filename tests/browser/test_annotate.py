import numpy as np
import pandas as pd
import tifffile
from playwright.sync_api import expect
from scipy.spatial import KDTree
from skimage.measure import points_in_poly

from engine.smlm.preparation import PrepareSettings
from engine.workspace.folder import Workspace
from engine.workspace.library import Library
from engine.workspace.smlm.fields import prepared_field
from engine.workspace.smlm.kind import FIELDS
from engine.workspace.smlm.preparations import prepare_field
from engine.workspace.smlm.tracings import TRACING, is_done, labelled_field
from tests.browser.harness import Server, download, open_path, settle, visit
from tests.browser.stage import Stage
from tests.smlm.geometry import distance_to_line

REAL_FIELD = "smlm/membrane/test/C15_EGFR647_EREG568_FOV4.parquet"


def test_strokes_on_a_zoomed_real_field_outlive_a_killed_server(tab, data, tmp_path):
    table = pd.read_parquet(data / REAL_FIELD)
    xy, expected = table[["x", "y"]].to_numpy(float), table["gt_label"].to_numpy() == 1
    centre = xy[np.argmax(KDTree(xy).query_ball_point(xy[::50], 2000, return_length=True)) * 50]
    with Server(tmp_path / "workspace") as server:
        visit(tab, server, "annotate")
        open_path(tab, "fields", data / REAL_FIELD)
        stage = Stage(tab).wait()
        expect(stage.status).to_contain_text(f"{expected.sum():,} of 61,888")
        stage.zoom(centre, 2)

        def near(*offsets_nm):
            return centre + offsets_nm

        def paint(rows, value):
            assert (expected[rows] != value).sum() > 10
            expected[rows] = value

        stage.tool("Eraser")
        stage.set_width(2500)
        line = stage.drag(*near((-2500, -1000), (2500, 1000)))
        paint(distance_to_line(xy, line) <= 1250, False)
        stage.tool("Brush")
        stage.set_width(700)
        line = stage.drag(*near((-2000, 1500), (0, 0), (-300, -2000), (2500, -900)))
        paint(distance_to_line(xy, line) <= 350, True)
        expect(stage.status).to_contain_text(f"{expected.sum():,} of 61,888")

        stage.drag(*near((0, 0), (0, -800)), button="right")
        stage.zoom(centre, 1)
        stage.tool("Polygon")
        corners = stage.click(*near((-2500, -1200), (-500, -1000), (-400, 900), (-2400, 600)))
        tab.keyboard.press("Enter")
        paint(points_in_poly(xy, corners), True)
        expect(stage.status).to_contain_text(f"{expected.sum():,} of 61,888")

        stage.tool("Brush")
        line = stage.drag(*near((300, 300), (2200, 900)), before_release=server.kill)
        paint(distance_to_line(xy, line) <= 350, True)
        stage.tool("Eraser")
        stage.drag(*near((-900, 0), (900, 0)))
        stage.tool("Undo")
        server.start()
        tab.set_viewport_size({"width": 1100, "height": 800})
        visit(tab, server, "annotate")
        expect(stage.status).to_contain_text(f"{expected.sum():,} of 61,888")
        tab.get_by_text("Export", exact=True).click()
        exported = pd.read_parquet(download(tab, "Table (Parquet)", tmp_path))
        tab.get_by_label("Pixel of the label image (nm)").fill("50")
        image = tifffile.imread(download(tab, "Label image (TIFF)", tmp_path))

    np.testing.assert_array_equal(exported[["x", "y"]], xy)
    np.testing.assert_array_equal(exported["gt_label"], expected)
    assert image.shape == tuple(np.ptp(xy, axis=0)[::-1] // 50 + 1)
    assert image[tuple((line.mean(axis=0) - xy.min(axis=0)).astype(int)[::-1] // 50)] == 1


def test_two_tabs_labels_seeds_undo_and_a_hasty_change_of_field(tab, server):
    first, second = Library(Workspace(server.workspace), FIELDS).examples()[:2]
    xy = prepared_field(first).xy
    visit(tab, server, "annotate")
    other_tab = tab.context.new_page()
    visit(other_tab, server, "annotate")
    stage, other = Stage(tab).wait(), Stage(other_tab).wait()

    tab.get_by_text("Labels", exact=True).click()
    tab.get_by_label("Add a label", exact=True).fill("<b>nucleus</b>")
    tab.keyboard.press("Enter")
    tab.get_by_label("Label", exact=True).select_option("<b>nucleus</b>")
    stage.set_width(4000)
    dot = stage.click((29_000, 18_000))
    stage.click((40_000, 28_000))
    stage.wait()
    other.tool("Cell seed")
    seed = other.click((30_000, 17_000))
    other.wait()
    stage.zoom((29_000, 18_000), 1)  # which shows this tab the other's seed
    stage.tool("Fit")
    for step in ("Undo", "Undo", "Redo"):
        stage.tool(step)
    under_dot = distance_to_line(xy, dot) <= 2000
    expect(stage.status).to_contain_text(f"<b>nucleus</b> {under_dot.sum():,}")

    line = stage.drag((5000, 5000), (15_000, 9000))
    tab.get_by_role("button", name="Done").click()
    expect(tab.get_by_text("Field 2 of 5 · 1 done")).to_be_visible()
    tab.get_by_role("button", name="Done").dispatch_event("click", {"detail": 2})  # a slow double click's second half
    settle(tab)
    assert (is_done(first), is_done(second)) == (True, False)
    labels = labelled_field(first).table["gt_label"]
    np.testing.assert_array_equal(labels == 2, under_dot | (distance_to_line(xy, line) <= 2000))
    np.testing.assert_allclose(first.decision(TRACING).seeds("cell"), seed, atol=0.01)
    assert second.decision(TRACING).edits == []


def test_a_tab_that_was_left_behind_says_what_became_of_its_field(tab, server, tmp_path):
    library = Library(Workspace(server.workspace), FIELDS)
    xy = np.random.default_rng(0).uniform(0, (9000, 5000), (300, 2))
    pd.DataFrame(xy, columns=["x [nm]", "y [nm]"]).to_csv(tmp_path / "cells.csv", index=False)
    field = library.add([tmp_path / "cells.csv"])
    visit(tab, server, "annotate")
    stage = Stage(tab).wait()
    stage.drag((1000, 1000), (3000, 2000))
    expect(tab.get_by_text("cells.csv · read → traced")).to_be_visible()
    stage.wait()
    tab.get_by_text("Export", exact=True).click()
    prepare_field(field, PrepareSettings(crop_nm=(0, 4000, 0, 5000)))
    assert len(pd.read_parquet(download(tab, "Table (Parquet)", tmp_path))) == (xy[:, 0] <= 4000).sum()
    expect(tab.get_by_text("prepared or read again after it was traced")).to_be_in_viewport()

    library.delete(field.id)
    stage.wait().drag((1000, 3000), (3000, 3000))
    expect(tab.get_by_text("has been deleted").first).to_be_visible()
    expect(tab.get_by_text("Saved", exact=True)).to_have_count(0)


def test_zooming_redraws_down_to_single_localisations(tab, server, tmp_path):
    xy = np.vstack([np.random.default_rng(0).uniform(0, (9000, 5000), (300, 2)), [(4000, 2000), (4030, 2000)]])
    pd.DataFrame(xy, columns=["x [nm]", "y [nm]"]).to_csv(tmp_path / "pair.csv", index=False)
    visit(tab, server, "view")
    open_path(tab, "fields", tmp_path / "pair.csv")
    stage = Stage(tab).wait()
    expect(stage.status).to_contain_text("302 of 302")
    stage.zoom((4015, 2000), 5)
    left, between, right = stage.brightness([(4000, 2000), (4015, 2000), (4030, 2000)])
    assert min(left, right) > 200
    assert between == 0
    counts = tifffile.imread(download(tab, "Counts (TIFF)", tmp_path))
    expect(stage.status).to_contain_text(f"{counts.sum()} of 302")
    assert 2 <= counts.sum() < 10
    other_tab = tab.context.new_page()
    other_tab.goto(tab.url)
    expect(Stage(other_tab).status).to_contain_text(f"{counts.sum()} of 302")
