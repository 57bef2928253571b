import zipfile

import numpy as np
import pandas as pd
import tifffile
from playwright.sync_api import expect
from roifile import roiread
from skimage.measure import points_in_poly

from engine.smlm.annotation import label_mask
from engine.smlm.formats import write_field
from engine.smlm.segmentation import picked_cells, segment
from engine.smlm.simulation import simulate_field
from engine.workspace.folder import Workspace
from engine.workspace.library import Library
from engine.workspace.smlm.fields import prepared_field
from engine.workspace.smlm.kind import FIELDS
from engine.workspace.smlm.segmentations import SEGMENTED
from engine.workspace.smlm.tracings import labelled_field
from tests.browser.harness import choose, download, open_path, upload, visit
from tests.browser.stage import Stage


def test_cells_are_corrected_kept_and_sent_for_tracing(tab, server, tmp_path):
    library = Library(Workspace(server.workspace), FIELDS)
    for seed in (1, 2):
        write_field(simulate_field(seed, size_nm=(34_000, 24_000)).field, tmp_path / f"field{seed}.parquet")
    entry, other = (library.add([tmp_path / f"field{seed}.parquet"]) for seed in (1, 2))
    plain = segment(prepared_field(entry)).table
    largest = plain.loc[plain["cell"] > 0, "cell"].value_counts().index[:3]
    first, second, third = (plain.loc[plain["cell"] == cell, ["x", "y"]].mean().to_numpy() for cell in largest)
    count = plain["cell"].max()

    visit(tab, server, "segment")
    stage = Stage(tab).wait()
    expect(stage.status).to_contain_text(f"{plain['membrane'].sum():,} of {len(plain):,} are membrane · {count} cells")
    stage.click(first)
    stage.tool("Merge")
    stage.click(first, second)
    stage.tool("Not a cell")
    stage.click(third)
    expect(stage.status).to_contain_text(f"· {count - 2} cells")
    stage.tool("Undo")
    expect(stage.status).to_contain_text(f"· {count - 1} cells")

    visit(tab, server, "segment")
    expect(stage.status).to_contain_text("1 picked")
    tab.get_by_role("slider", name="Threshold").press("End")
    tab.get_by_role("button", name="Save for analysis").wait_for()
    visit(tab, server, "segment")
    tab.get_by_role("button", name="Run on all 2").click()
    expect(tab.get_by_text("2 of 2 fields segmented")).to_be_visible()
    saved = entry.refreshed().load(SEGMENTED)
    assert picked_cells(saved) == {largest[0]}
    assert set(saved.table["cell"][plain["cell"].isin(largest[:2]) & ~plain["membrane"]]) == {largest[0]}
    np.testing.assert_array_equal(saved.table["membrane"], plain["membrane_probability"] >= 0.99)
    assert other.refreshed().load(SEGMENTED).history.settings["threshold"] == 0.99

    tab.get_by_role("button", name="More", exact=False).last.click()
    table = pd.read_parquet(download(tab, "Table (Parquet)", tmp_path))
    np.testing.assert_array_equal(table[["membrane", "cell"]], saved.table[["membrane", "cell"]])
    tab.get_by_role("button", name="Correct on the Annotate page").click()
    expect(stage.status).to_contain_text(f"{table['membrane'].sum():,} of {len(table):,} localisations labelled")
    np.testing.assert_array_equal(label_mask(labelled_field(entry)), table["membrane"])


def test_an_empty_field_says_so_and_takes_drawn_and_imported_regions(tab, server, tmp_path):
    xy = np.random.default_rng(0).uniform(0, 20_000, (6000, 2))
    pd.DataFrame(xy, columns=["x [nm]", "y [nm]"]).to_csv(tmp_path / "glass.csv", index=False)
    entry = Library(Workspace(server.workspace), FIELDS).add([tmp_path / "glass.csv"])
    visit(tab, server, "segment")
    stage = Stage(tab).wait()
    expect(tab.get_by_role("alert")).to_contain_text("No cells show in this field")
    stage.tool("Draw")
    corners = stage.click((3000, 3000), (12_000, 4000), (9000, 15_000))
    tab.keyboard.press("Enter")
    expect(stage.status).to_contain_text("· 1 cell")
    assert np.mean(entry.refreshed().load(SEGMENTED).table["cell"] == points_in_poly(xy, corners)) > 0.999

    tab.get_by_role("button", name="More", exact=False).last.click()
    assert [roi.name for roi in roiread(download(tab, "Fiji ROIs", tmp_path))] == ["cell-1"]
    tab.keyboard.press("Escape")
    labels = np.kron(np.uint8([[1, 0], [2, 3]]), np.ones((100, 100), np.uint8))
    tifffile.imwrite(path := tmp_path / "labels.tif", labels, imagej=True, resolution=(10, 10), metadata={"unit": "um"})
    tab.get_by_text("Import regions").click()
    upload(tab, f"regions_{entry.id}", path)
    expect(stage.status).to_contain_text("· 3 cells")
    stage.tool("Undo")
    expect(stage.status).to_contain_text("· 1 cell")


def test_a_round_trip_through_ilastik_and_a_wrong_model_file(tab, server, tmp_path):
    field = prepared_field(Library(Workspace(server.workspace), FIELDS).examples()[0])
    visit(tab, server, "segment")
    choose(tab, "Model", "Ilastik's results")
    with zipfile.ZipFile(download(tab, "Images for Ilastik", tmp_path)) as archive:
        name = archive.namelist()[0]
        rows, columns = tifffile.imread(archive.extract(name, tmp_path)).shape[-2:]
    everywhere = np.broadcast_to(np.float32([1, 0]), (rows, columns, 2))
    np.save(result := tmp_path / name.removeprefix("images/").replace(".tif", "_Probabilities.npy"), everywhere)
    upload(tab, "ilastik_results", result)
    all_rows = f"{len(field):,} of {len(field):,} are membrane"
    expect(Stage(tab).status).to_contain_text(all_rows)
    tab.get_by_role("button", name="Save for analysis").click()
    tab.get_by_role("link", name="Next: analyse").wait_for()

    visit(tab, server, "segment")
    expect(Stage(tab).status).to_contain_text(all_rows)
    tab.get_by_text("Model files").click()
    open_path(tab, "model_file", result)
    expect(tab.get_by_role("alert")).to_contain_text("cannot be read as a Nanoloupe model")
    choose(tab, "Model", "Cellpose's LC1")
    expect(tab.get_by_role("button", name="Download LC1")).to_be_visible()
