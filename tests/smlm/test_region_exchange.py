"""Regions that are drawn, imported or exported, on shapes whose rows are known from geometry."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image
from roifile import ROI_TYPE, ImagejRoi, roiread, roiwrite

from engine.errors import InputError
from engine.smlm import Field, read_field, write_field
from engine.smlm.segmentation import CellEdit, SegmentSettings, footprint_cells, open_model, read_regions, segment
from engine.smlm.segmentation.exchange import export_raster, write_labels, write_rois
from engine.smlm.segmentation.pipeline import Segmenter
from engine.smlm.simulation import simulate_field

SETTINGS, QUICK = SegmentSettings(), replace(open_model("shipped"), views=1)


@pytest.fixture(scope="module")
def glass():
    xy = np.random.default_rng(0).uniform(0, 10_000, (3000, 2))
    return Segmenter(Field(pd.DataFrame(xy, columns=["x", "y"])), QUICK)


@pytest.fixture(scope="module")
def tissue():
    return Segmenter(simulate_field(2, size_nm=(26_000, 22_000)).field, QUICK)


def square(left, top, side):
    return [(left, top), (left + side, top), (left + side, top + side), (left, top + side)]


def within(segmenter, left, top, side):
    return (np.abs(segmenter.field.xy - (left + side / 2, top + side / 2)) < side / 2).all(axis=1)


def cells_after(segmenter, *edits):
    return segmenter.table(SETTINGS, edits).table["cell"].to_numpy()


def test_a_drawn_region_holds_exactly_its_rows_and_is_kept_in_the_file(glass, tmp_path):
    holed = CellEdit.of_shapes("draw", [[square(1010, 1020, 3000), square(2000, 2000, 500)], [square(6000, 6000, 777)]])
    first, second = within(glass, 1010, 1020, 3000) & ~within(glass, 2000, 2000, 500), within(glass, 6000, 6000, 777)
    write_field(glass.table(SETTINGS, [holed]), tmp_path / "a.parquet")
    again = segment(read_field(tmp_path / "a.parquet"), QUICK)
    np.testing.assert_array_equal(again.table["cell"], first + 2 * second)
    assert footprint_cells(again) == {1, 2}
    np.testing.assert_array_equal(cells_after(glass, holed, CellEdit("erase", (1500, 1500))), 2 * second)
    np.testing.assert_array_equal(
        cells_after(glass, holed, CellEdit("merge", (1500, 1500), (6100, 6100))), first | second
    )


def test_a_drawn_region_replaces_the_cell_that_it_covers(tissue):
    before = cells_after(tissue)
    xy = tissue.field.xy[before == (largest := np.bincount(before)[1:].argmax() + 1)]
    box = *xy.min(axis=0) + 500, np.ptp(xy, axis=0).min() - 1000
    after = cells_after(tissue, CellEdit.of_shapes("draw", [[square(*box)]]))
    np.testing.assert_array_equal(after == after.max(), within(tissue, *box))
    assert largest not in after


def test_fiji_shapes_are_read_in_the_pixels_of_their_image(glass, tmp_path):
    box = ImagejRoi(roitype=ROI_TYPE.RECT, left=10, top=20, right=40, bottom=50, name="box")
    oval = ImagejRoi(roitype=ROI_TYPE.OVAL, left=50, top=50, right=90, bottom=90, name="oval")
    roiwrite(path := tmp_path / "RoiSet.zip", [box, oval, ImagejRoi(roitype=ROI_TYPE.LINE, x2=9, y2=9, name="line")])
    cell = cells_after(glass, read_regions(path, 100))
    np.testing.assert_array_equal(cell == 1, within(glass, 1000, 2000, 3000))
    radius = np.hypot(*(glass.field.xy - 7000).T)
    assert (cell[radius < 1980] == 2).all() and (cell[radius > 2000] != 2).all() and cell.max() == 2
    with pytest.raises(InputError, match="how large its pixels are"):
        read_regions(path)
    with pytest.raises(InputError, match="no localisation lies in these regions"):
        glass.require_rows_in(read_regions(path, 10_000))


@pytest.mark.parametrize(("name", "values"), [("labels.tif", (7, 90)), ("mask.png", (255, 255))])
def test_label_images_and_masks_are_read(glass, tmp_path, name, values):
    image = np.zeros((100, 100), np.uint8)
    image[20:50, 10:40], image[60:100, 60:100] = values
    if name.endswith(".tif"):
        tifffile.imwrite(tmp_path / name, image, imagej=True, resolution=(10, 10), metadata={"unit": "micron"})
    else:
        Image.fromarray(image).save(tmp_path / name)
    cell = cells_after(glass, read_regions(tmp_path / name, None if name.endswith(".tif") else 100))
    assert np.count_nonzero(cell != within(glass, 1000, 2000, 3000) + 2 * within(glass, 6000, 6000, 4000)) <= 1


@pytest.mark.parametrize("name", ["a.zip", "a.roi", "a.tif", "a.png"])
def test_another_file_is_refused_by_name(tmp_path, name):
    (tmp_path / name).write_text("x,y\n1,2\n")
    with pytest.raises(InputError, match=name):
        read_regions(tmp_path / name, 100)


def test_exports_hold_cells_and_membranes_and_read_back(tissue, tmp_path):
    table, found = tissue.table(SETTINGS, ()), tissue.regions(SETTINGS, tissue.cells(SETTINGS))
    cell, raster = table.table["cell"].to_numpy(), export_raster(found, tissue.field.extent)
    for write, name in ((write_rois, "a.zip"), (write_labels, "a.tif")):
        write(found, raster, table.history, tmp_path / name)
        assert np.mean(cells_after(tissue, read_regions(tmp_path / name)) == cell) > 0.97
    membranes = raster.values_at(tifffile.imread(tmp_path / "a.tif")[1], tissue.field.xy)
    assert np.mean(membranes == cell * table.table["membrane"]) > 0.93
    assert {"cell-1", "membrane-1"} <= {roi.name for roi in roiread(tmp_path / "a.zip")}
