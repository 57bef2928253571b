import errno
import io
import os
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from engine.errors import InputError
from engine.smlm.annotation import Brush, Clear, Mask, Seed, label_mask
from engine.smlm.annotation.labels import is_finished, partial_labels
from engine.smlm.formats import read_field, write_field
from engine.smlm.preparation import PrepareSettings
from engine.smlm.rendering import Raster
from engine.storing.files import as_bytes
from engine.workspace.folder import Workspace
from engine.workspace.library import Library
from engine.workspace.smlm.fields import prepared_field
from engine.workspace.smlm.kind import FIELDS
from engine.workspace.smlm.label_files import write_labelled_set
from engine.workspace.smlm.preparations import prepare_field
from engine.workspace.smlm.tracings import (
    TRACING,
    add_label,
    changing_tracing,
    confirm_strokes,
    has_moved,
    is_done,
    labelled_field,
    labelled_needs,
    mark_done,
    record_edits,
)
from tests.smlm.test_annotation import scattered


@pytest.fixture
def library(tmp_path):
    return Library(Workspace(tmp_path / "workspace"), FIELDS)


@pytest.fixture
def dataset(library, tmp_path):
    write_field(scattered(), tmp_path / "cells.parquet")
    return library.add([tmp_path / "cells.parquet"])


def test_a_prediction_replaces_its_label_and_can_be_undone(dataset):
    field = prepared_field(dataset)
    raster = Raster.covering(field.bounds, 130)
    predicted = np.random.default_rng(1).random(raster.shape) < 0.3
    record_edits(dataset, [Brush([(0, 2000)], 2000), Mask.of(raster, predicted)])
    np.testing.assert_array_equal(label_mask(labelled_field(dataset)), raster.values_at(predicted, field.xy))
    with changing_tracing(dataset) as tracing:
        tracing.undo()
    np.testing.assert_array_equal(label_mask(labelled_field(dataset)), np.hypot(*(field.xy - (0, 2000)).T) <= 1000)


def test_a_name_has_one_number_in_every_field(library, dataset):
    other = library.examples()[0]
    add_label(dataset, "nucleus")
    add_label(other, " =Golgi  body ")
    record_edits(dataset, [Brush([(0, 2000)], 900, "=Golgi body")])
    record_edits(other, [Brush([(9000, 9000)], 9000, "nucleus"), Brush([(9000, 9000)], 5000, "=Golgi body")])
    assert set(labelled_field(dataset).table["gt_label"]) == {0, 3}
    assert set(labelled_field(other).table["gt_label"]) == {0, 1, 2, 3}
    for name in ("Nucleus", "background", " "):
        with pytest.raises(InputError):
            add_label(dataset, name)


def test_writers_at_once_lose_nothing(dataset):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda x: record_edits(dataset, [Seed("cell", x, 0)]), range(24)))
    assert sorted(dataset.decision(TRACING).seeds("cell")[:, 0]) == list(range(24))


def test_a_full_disk_leaves_the_saved_strokes(dataset, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    record_edits(dataset, [Seed("cell", 1, 1)])
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        record_edits(dataset, [Seed("cell", 2, 2)])
    assert dataset.decision(TRACING).edits == [Seed("cell", 1, 1)]


def test_a_damaged_tracing_is_named_and_never_written_over(dataset):
    record_edits(dataset, [Seed("cell", 1, 1)])
    path = dataset.folder / "tracing.json"
    path.write_bytes(half := path.read_bytes()[:40])
    with pytest.raises(InputError, match=r"cells: tracing\.json"):
        record_edits(dataset, [Seed("cell", 2, 2)])
    assert path.read_bytes() == half


def traced_labels(dataset):
    field = labelled_field(dataset)
    return {name: is_finished(field, name) for name in partial_labels(field)}


def test_a_label_counts_as_traced_throughout_if_it_came_with_the_file_or_the_field_is_done(tmp_path):
    write_field(scattered(gt_label=np.arange(4000) % 2), tmp_path / "a.parquet")
    dataset = Library(Workspace(tmp_path / "workspace"), FIELDS).add([tmp_path / "a.parquet"])
    record_edits(dataset, [Brush([(0, 2000)], 900, "nucleus")])
    assert traced_labels(dataset) == {"membrane": True, "nucleus": False}
    record_edits(dataset, [Clear(), Brush([(0, 2000)], 900)])
    assert traced_labels(dataset) == {"membrane": False}
    write_field(labelled_field(dataset), tmp_path / "unfinished.parquet")
    assert not is_finished(read_field(tmp_path / "unfinished.parquet"), "membrane")
    mark_done(dataset)
    assert traced_labels(dataset) == {"membrane": True}


def test_strokes_outlive_preparing_again_but_need_another_look(dataset):
    record_edits(dataset, [Brush([(0, 2000)], 2000)])
    needs = labelled_needs(dataset)
    mark_done(dataset)
    assert labelled_needs(dataset) != needs
    dataset = prepare_field(dataset, PrepareSettings(crop_nm=(0, 3000, 0, 5000)))
    record_edits(dataset, [Seed("cell", 1, 1)])
    traced = labelled_field(dataset)
    np.testing.assert_array_equal(label_mask(traced), np.hypot(*(traced.xy - (0, 2000)).T) <= 1000)
    assert (has_moved(dataset), is_done(dataset), is_finished(traced, "membrane")) == (True, False, False)
    confirm_strokes(dataset)
    assert (has_moved(dataset), is_done(dataset)) == (False, True)


def test_strokes_outlive_their_field_and_none_is_added_while_it_is_away(library, dataset, tmp_path):
    record_edits(dataset, [Seed("cell", 1, 1)])
    library.delete(dataset.id)
    with pytest.raises(InputError, match="deleted"):
        record_edits(dataset, [Seed("cell", 2, 2)])
    assert library.add([tmp_path / "cells.parquet"]).decision(TRACING).edits == [Seed("cell", 1, 1)]


def test_an_undo_takes_the_stroke_that_it_names_however_late_or_often_it_comes(dataset):
    record_edits(dataset, [Seed("cell", x, 0, id=name) for x, name in enumerate(["older", "mine", "theirs"])])
    with changing_tracing(dataset) as tracing:
        tracing.undo("mine")
        tracing.undo("mine")
    assert [edit.id for edit in dataset.decision(TRACING).edits] == ["older", "theirs"]


def test_all_fields_are_exported_under_their_own_names(library, dataset, tmp_path):
    write_field(scattered(5), tmp_path / "cells.parquet")
    second = library.add([tmp_path / "cells.parquet"])
    record_edits(second, [Brush(prepared_field(second).xy[1:2], 1)])
    with zipfile.ZipFile(io.BytesIO(as_bytes(write_labelled_set, library.datasets()))) as archive:
        assert len(archive.namelist()) == 4
        assert pd.read_parquet(archive.open("cells (2).parquet"))["gt_label"].tolist() == [0, 1, 0, 0, 0]
