"""The shipped model, Otsu, and the columns that `segment` adds."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

from benchmarks import known_cells
from benchmarks.scores import aucnpr, cell_f1
from engine.errors import InputError
from engine.running.progress import silent
from engine.smlm import Field, read_field
from engine.smlm.field import identity
from engine.smlm.rendering import Raster
from engine.smlm.segmentation import Otsu, SegmentSettings, edge_cells, open_model, segment
from engine.smlm.segmentation.architecture import SIZES
from engine.smlm.segmentation.density import density_images, network_input
from engine.smlm.segmentation.metrics import score
from engine.smlm.segmentation.model_files import SHIPPED_PATH
from engine.smlm.segmentation.tiles import map_tiles
from engine.smlm.segmentation.training import probabilities
from engine.smlm.segmentation.truth import truths
from engine.smlm.simulation import simulate_field

ADDED = ["membrane_probability", "membrane", "cell", "cell_confidence"]


@pytest.fixture(scope="module")
def known():
    table, cell, _ = known_cells.make(41, 0)
    return Field(table, ("a", "b")), cell


@pytest.fixture(scope="module")
def small():
    return simulate_field(2, size_nm=(26_000, 22_000))


def test_cells_are_found_without_seeds(known):
    field, truth = known
    segmented = segment(field)
    cell = segmented.table["cell"].to_numpy()
    assert cell_f1(truth, cell) >= 0.95
    pd.testing.assert_frame_equal(segmented.table.drop(columns=ADDED), field.table)
    # Most of what lies between cells stays background, and hardly any of a cell does.
    assert np.mean(cell[truth == 0] == 0) > 0.6 and np.mean(cell[truth > 0] == 0) < 0.01

    low, high = field.xy.min(axis=0), field.xy.max(axis=0)
    to_edge = pd.Series(np.minimum(field.xy - low, high - field.xy).min(axis=1)).groupby(cell).min().drop(0)
    assert set(to_edge.index[to_edge < 100]) <= edge_cells(segmented) <= set(to_edge.index[to_edge < 1500])


@pytest.mark.parametrize("change", ["one channel", "a third", "three times"])
def test_other_channels_and_densities(change):
    density = {"a third": 1 / 3, "three times": 3}.get(change, 1)
    simulated = simulate_field(2, size_nm=(26_000, 22_000), density=density)
    rows = simulated.field.channels <= (change != "one channel")
    field = Field(simulated.field.table.loc[rows, ["x", "y"]])
    table = segment(field).table
    assert aucnpr(simulated.membrane[rows], table["membrane_probability"]) > 0.95
    assert cell_f1(simulated.cell[rows], table["cell"].to_numpy(), smallest=300 * density) > 0.85


def test_beads_that_hold_most_rows_do_not_dim_the_cells():
    raw = simulate_field(9, size_nm=(14_000, 12_000), raw=True)
    not_bead = raw.blink >= 0
    assert not_bead.mean() < 0.3
    assert np.mean(segment(raw.field).table["membrane"][not_bead] == raw.membrane[not_bead]) > 0.8


def test_row_order_and_origin_do_not_matter(small):
    order = np.random.default_rng(0).permutation(len(small.field))
    expected = segment(small.field).table[ADDED]
    pd.testing.assert_frame_equal(
        segment(small.field.take(order)).table[ADDED], expected.iloc[order].set_axis(expected.index)
    )
    moved = segment(small.field.with_columns(x=small.field.xy[:, 0] - 2**22)).table
    assert np.mean(moved["membrane"] == expected["membrane"]) > 0.999


@pytest.mark.parametrize("model", ["shipped", "otsu"])
def test_far_strays_change_nothing_and_are_background(small, model):
    table = small.field.table[["x", "y"]]
    strays = pd.DataFrame({"x": [2e5, -1e9, 9000], "y": [2e5, 9000, 1e12]})
    expected, found = (segment(Field(rows), model) for rows in (table, pd.concat([table, strays], ignore_index=True)))
    pd.testing.assert_frame_equal(found.table[ADDED][:-3], expected.table[ADDED])
    assert not found.table[ADDED][-3:].any(axis=None) and edge_cells(found) == edge_cells(expected)


def test_a_second_patch_is_no_stray_and_too_wide_a_field_is_explained(small):
    xy = np.vstack([small.field.xy, small.field.xy[:500] + 1e8])
    with pytest.raises(InputError, match=r"the field is 100,0\d\d by .* µm, so check its unit or crop it"):
        segment(Field(pd.DataFrame(xy, columns=["x", "y"])))


def test_the_users_own_cell_column_is_kept_but_not_an_earlier_result():
    field = Field(pd.DataFrame({"x": [0.0, 900], "y": [0.0, 900], "cell": ["HeLa", "CHO"]}))
    table = segment(segment(field)).table
    assert list(table) == ["x", "y", "cell (as in the file)", *ADDED]
    assert table["cell (as in the file)"].tolist() == ["HeLa", "CHO"]


def test_tiles_leave_no_seams(known):
    model, size = replace(open_model("shipped"), views=2), SIZES["compact"]
    raster = Raster.covering(known[0].bounds, 150.0)
    image = network_input(density_images(known[0].xy, raster), np.ones(raster.shape, np.float32))
    whole = partial(model._logits, quick=False, progress=silent)
    np.testing.assert_allclose(map_tiles(whole, image, 11 * size.stride, size.reach), whole(image), atol=1e-3)


@pytest.mark.parametrize("xy", [[[5.0, 7.0]], [[0.0, 0.0]] * 9, [[0.0, y] for y in range(0, 30_000, 40)]])
@pytest.mark.parametrize("outlines", ["network", "membrane"])
def test_degenerate_fields_give_columns(xy, outlines):
    field = Field(pd.DataFrame(xy, columns=["x", "y"]))
    for model in ("shipped", "otsu"):
        table = segment(field, model, SegmentSettings(outlines=outlines)).table
        assert len(table) == len(xy) and table["membrane_probability"].between(0, 1).all()


def test_threshold_decides_the_membrane(small):
    table = segment(small.field, settings=SegmentSettings(threshold=0.9)).table
    assert table["membrane"].equals(table["membrane_probability"] >= 0.9)
    with pytest.raises(InputError, match="between 0 and 1"):
        SegmentSettings(threshold=50)


def test_otsu_separates_two_densities():
    centres = Raster(0, 0, Otsu.pixel_nm, (20, 20)).centres()
    xy = np.vstack([[0.0, 0.0], np.repeat(centres, np.where(centres[:, 0] < 1000, 30, 2), axis=0)])
    field = Field(pd.DataFrame(xy, columns=["x", "y"]))
    np.testing.assert_array_equal(Otsu().predict(field).at(field), xy[:, 0] < 1000)


def test_cells_from_the_membrane_alone(known):
    cell = segment(known[0], settings=SegmentSettings(outlines="membrane")).table["cell"].to_numpy()
    assert cell_f1(known[1], cell) > 0.8


def test_shipped_model_on_real_fields_that_it_never_saw(data):
    model = open_model("shipped")
    test, train = (
        [read_field(p) for p in (data / "smlm/membrane" / name).glob("*.parquet")] for name in ("test", "train")
    )
    assert set(model.trained_on) == set(map(identity, train))
    assert SHIPPED_PATH.stat().st_size < 5e6
    scores = score(truths(test, "membrane"), probabilities(model, test), model.threshold)
    assert scores["aucnpr"] >= 0.90 and scores["f1"] >= 0.84
