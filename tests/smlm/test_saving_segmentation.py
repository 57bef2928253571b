import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from engine.errors import InputError
from engine.smlm.annotation import Seed, Tracing, label_mask
from engine.smlm.formats import write_field
from engine.smlm.library import Library
from engine.smlm.rendering import Raster
from engine.smlm.segmentation import CellEdit, Otsu, SegmentSettings, model_store, picked_cells, read_model, segment
from engine.smlm.segmentation.cells import apply_edits, find_cells
from engine.smlm.segmentation.library_jobs import train_and_keep
from engine.smlm.segmentation.model import Outlines
from engine.smlm.segmentation.model_files import open_model, saved_models
from engine.smlm.segmentation.saving import (
    changing_corrections,
    edits_for_seeds,
    read_corrections,
    read_receipt,
    segment_all,
)
from engine.smlm.segmentation.training import TrainSettings
from engine.smlm.simulation import simulate_field
from engine.workspace.folder import Workspace

SAMPLE = Path(__file__).parents[1] / "samples" / "corrections-1" / "corrections.json"


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "workspace")


@pytest.fixture
def entry(workspace, tmp_path):
    write_field(simulate_field(1, size_nm=(24_000, 18_000)).field, tmp_path / "cells.parquet")
    return Library(workspace).add(tmp_path / "cells.parquet")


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


def test_corrections_outlast_preparing_again_and_give_what_segment_gives(entry):
    table = segment(entry.read()).table
    cell = table.loc[table["cell"] > 0, "cell"].mode()[0]
    pick = CellEdit("pick", tuple(table.loc[table["cell"] == cell, ["x", "y"]].mean()))
    with changing_corrections(entry, entry.read()) as corrections:
        corrections.add(pick)
    segment_all([entry], open_model(None), SegmentSettings(0.6))
    assert (read_receipt(entry).model, read_receipt(entry).settings.threshold) == ("shipped", 0.6)

    entry = entry.save("prepared", entry.read("original").take(np.arange(0, len(table), 2)))
    assert read_receipt(entry) is None
    segment_all([entry], open_model(None), SegmentSettings())
    saved, expected = entry.refreshed().read(), segment(entry.read("prepared"), edits=[pick])
    np.testing.assert_array_equal(saved.table[["membrane", "cell"]], expected.table[["membrane", "cell"]])
    assert len(picked_cells(saved)) == 1


def test_a_run_over_all_fields_goes_on_past_a_damaged_one(workspace, entry):
    (entry.folder / "corrections.json").write_text("{")
    example = Library(workspace).examples()[0]
    failed, _ = segment_all([entry, example], Otsu(), SegmentSettings(outlines="membrane"))
    assert failed.startswith("Not segmented. cells: corrections.json")
    assert (entry.refreshed().has("segmented"), example.refreshed().has("segmented")) == (False, True)


def test_corrections_of_format_1_open(entry):
    shutil.copy(SAMPLE, entry.folder)
    corrections = read_corrections(entry, entry.read())
    assert json.loads(SAMPLE.read_text())["format_version"] == 1
    assert corrections.edits == [CellEdit("merge", (1000, 2000), (9000, 2000))]
    assert corrections.undone == [CellEdit("pick", (500, 600))]


def test_a_kept_model_replaces_none_and_stays_in_the_workspace(workspace):
    wishes = ("mine", "Mine", "otsu", "../up", "", "é" * 300, "é" * 300)
    names = [model_store.keep_model(Otsu(), workspace, name) for name in wishes]
    assert names[:3] == ["mine", "Mine 2", "otsu 2"]
    assert sorted(saved_models(workspace)) == sorted(names)


def test_training_on_library_fields_keeps_a_model_that_finds_the_tracing(workspace, entry):
    name = train_and_keep([entry], TrainSettings("forest"), workspace, "mine")
    model, field = read_model(saved_models(workspace)[name]), simulate_field(2, size_nm=(20_000, 15_000)).field
    assert np.mean((model.predict(field).at(field) >= model.threshold) == label_mask(field)) > 0.85


def test_other_files_are_not_kept_as_ilastik_results(workspace):
    with pytest.raises(InputError, match="Probabilities"):
        model_store.keep_ilastik_results([SAMPLE], workspace)
    assert model_store.kept_ilastik(workspace) is None
