"""Seeds, the watershed and the user's corrections, on discs whose answer is geometry."""

import numpy as np
import pytest

from engine.smlm import read_field, write_field
from engine.smlm.annotation import Seed, Tracing
from engine.smlm.rendering import Raster
from engine.smlm.segmentation import CellEdit, picked_cells, segment
from engine.smlm.segmentation.cells import apply_edits, edits_for_seeds, find_cells
from engine.smlm.segmentation.model import FULL_DEPTH_NM, Outlines
from engine.smlm.simulation import simulate_field

RASTER = Raster(0, 0, 200.0, (100, 200))
LEFT, RIGHT, CUT, GAP = (7000.0, 10_000.0), (15_000.0, 10_000.0), (38_000.0, 10_000.0), (27_000.0, 10_000.0)


@pytest.fixture(scope="module")
def cells():
    """Two discs of 5 µm that overlap about x = 11 µm, and one that the edge cuts."""
    distances = [np.hypot(*(RASTER.centres() - centre).T) for centre in (LEFT, RIGHT, CUT)]
    depth = ((5000 - np.min(distances, axis=0)) / FULL_DEPTH_NM).reshape(RASTER.shape).astype(np.float32)
    return find_cells(Outlines(RASTER, 1.0 * (depth > 0), (depth / 2).clip(0, 1)), 4.0)


def at(cells, *places):
    return RASTER.values_at(cells.image, np.array(places)).tolist()


def test_shared_membrane_is_split_along_its_middle(cells):
    left, right, cut, gap = at(cells, LEFT, RIGHT, CUT, GAP)
    assert {left, right, cut} == set(cells.seeds) == {1, 2, 3} and gap == 0
    assert at(cells, (10_700, 11_000), (11_300, 11_000)) == [left, right]
    assert cells.cut_by_edge == {cut}
    np.testing.assert_allclose(cells.seeds_nm[left - 1], LEFT, atol=700)


def test_a_seed_splits_a_cell_or_makes_one(cells):
    above, below = (7000.0, 7000.0), (7000.0, 13_000.0)
    edited = apply_edits(cells, [CellEdit("add", above), CellEdit("add", GAP)])
    assert at(edited, above, GAP) == [4, 5]
    assert at(edited, below, RIGHT, CUT) == at(cells, below, RIGHT, CUT)
    assert 0.2 < (edited.image == 4).sum() / (cells.image == at(cells, LEFT)[0]).sum() < 0.6


@pytest.mark.parametrize(
    ("edit", "becomes"),
    [(CellEdit("remove", LEFT), RIGHT), (CellEdit("erase", LEFT), GAP), (CellEdit("merge", RIGHT, LEFT), RIGHT)],
)
def test_a_cell_is_removed_erased_or_merged(cells, edit, becomes):
    edited, (left, successor) = apply_edits(cells, [edit]), at(cells, LEFT, becomes)
    np.testing.assert_array_equal(edited.image, np.where(cells.image == left, successor, cells.image))
    assert set(edited.seeds) == set(cells.seeds) - {left}


def test_a_second_click_drops_a_pick_and_stray_edits_do_nothing(cells):
    edits = [CellEdit("add", (-5e3, 0.0))]
    for place in (LEFT, RIGHT, (LEFT[0] + 300, LEFT[1]), GAP):
        edits += apply_edits(cells, edits).edits_for_click(place)
    edited = apply_edits(cells, edits)
    assert edited.picks == {RIGHT: at(cells, RIGHT)[0]}
    np.testing.assert_array_equal(edited.image, cells.image)
    assert apply_edits(cells, [CellEdit("toggle", place) for place in (LEFT, RIGHT, LEFT)]).picks == edited.picks


def test_two_picks_in_what_a_new_model_calls_one_cell_do_not_cancel(cells):
    merged = apply_edits(cells, [CellEdit("merge", RIGHT, LEFT)])
    assert apply_edits(merged, [CellEdit("pick", LEFT), CellEdit("pick", RIGHT)]).picked == set(at(cells, RIGHT))


def test_traced_seeds_split_make_and_erase_cells_but_leave_a_right_one_alone():
    image = np.zeros((60, 200), np.int32)
    image[10:50, 0:40], image[10:50, 40:120], image[10:50, 120:150] = 1, 2, 3
    raster, inside = Raster(0, 0, 200, image.shape), (image > 0).astype(np.float32)
    found = find_cells(Outlines(raster, inside, inside, image), 0)
    places = [(4000, 6000), (11_000, 6000), (21_000, 6000), (36_000, 6000)]
    tracing = Tracing([*(Seed("cell", *place) for place in places), Seed("background", 27_000, 6000)])
    cells = apply_edits(found, edits_for_seeds(found, tracing)).image
    assert len({0, *raster.values_at(cells, np.array(places))}) == 5
    np.testing.assert_array_equal(cells == 1, image == 1)
    assert raster.values_at(cells, np.array([(27_000, 6000)])) == 0


def test_edits_are_saved_and_outlast_another_model(tmp_path):
    simulated = simulate_field(2, size_nm=(26_000, 22_000))
    first, second = np.argsort(np.bincount(simulated.cell)[1:])[-2:] + 1
    erased, picked = (tuple(simulated.field.xy[simulated.cell == cell].mean(axis=0)) for cell in (first, second))
    write_field(
        segment(simulated.field, edits=[CellEdit("erase", erased), CellEdit("pick", picked)]), tmp_path / "a.parquet"
    )
    again = segment(read_field(tmp_path / "a.parquet"), "otsu")
    cell = again.table["cell"].to_numpy()
    assert np.median(cell[simulated.cell == first]) == 0
    assert picked_cells(again) == {np.median(cell[simulated.cell == second])}
