import errno
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import points_in_poly

from engine.errors import InputError
from engine.smlm.annotation import (
    BACKGROUND,
    Brush,
    Clear,
    Mask,
    Polygon,
    Seed,
    Tracing,
    add_label,
    apply_tracing,
    changing_tracing,
    edit_from,
    label_image,
    label_mask,
    label_names,
    labelled_field,
    read_tracing,
    record_edits,
    traced_labels,
)
from engine.smlm.field import Field
from engine.smlm.formats import read_field, write_field
from engine.smlm.library import Library
from engine.smlm.rendering import Raster
from engine.smlm.segmentation.truth import traced_fields
from engine.workspace.folder import Workspace
from tests.smlm.geometry import distance_to_line

SAMPLE = Path(__file__).parents[1] / "samples" / "fields-1"


def scattered(count=4000, **columns):
    xy = np.random.default_rng(0).uniform((-2000, 500), (6000, 4500), (count, 2))
    return Field(pd.DataFrame({"x": xy[:, 0], "y": xy[:, 1], **columns}))


def labels_after(field, *edits):
    return apply_tracing(field, Tracing(list(edits))).table["gt_label"].to_numpy()


@pytest.fixture
def library(tmp_path):
    return Library(Workspace(tmp_path / "workspace"))


@pytest.fixture
def entry(library, tmp_path):
    write_field(scattered(), tmp_path / "cells.parquet")
    return library.add(tmp_path / "cells.parquet")


@given(st.integers(0, 10**6))
def test_any_pile_of_strokes_labels_exactly_the_rows_under_them(seed):
    rng, field = np.random.default_rng(seed), scattered()
    expected, edits = np.zeros(len(field), int), []
    for _ in range(rng.integers(1, 12)):
        number, corners = rng.integers(2), rng.integers(1, 30)
        points = rng.uniform(-2500, 6500, 2) + rng.normal(0, 10 ** rng.uniform(0, 3.3), (corners, 2)).cumsum(axis=0)
        if corners >= 3 and rng.random() < 0.4:
            edits.append(Polygon(points, [BACKGROUND, "membrane"][number]))
            expected[points_in_poly(field.xy, points)] = number
        else:
            edits.append(Brush(points, 10 ** rng.uniform(0, 3.5), [BACKGROUND, "membrane"][number]))
            expected[distance_to_line(field.xy, points) <= edits[-1].width_nm / 2] = number
    np.testing.assert_array_equal(labels_after(field, *edits), expected)


def test_a_brush_reaches_half_its_width_and_no_further():
    field = Field(pd.DataFrame({"x": [0.0, 0, 150, 150.001, -30], "y": [50, 50.001, 0, 0, -40]}))
    assert labels_after(field, Brush([(0, 0), (100, 0)], 100)).tolist() == [1, 0, 1, 0, 1]


def test_labels_from_the_file_are_edited_and_keep_their_numbers():
    own = np.tile([0, 7], 2000)
    field = scattered(gt_label=own).with_step("gt_label_map", {"0": "other", "7": "Membrane"})
    left = Polygon([(-3000, 0), (0, 0), (0, 5000), (-3000, 5000)], BACKGROUND)
    spots = Brush([(3000, 2000)], 800), Brush([(5000, 2000)], 800, "nucleus")
    traced = apply_tracing(field, Tracing([left, *spots]))
    expected = np.where(field.xy[:, 0] < 0, 0, own)
    expected[np.hypot(*(field.xy - (3000, 2000)).T) <= 400] = 7
    np.testing.assert_array_equal(label_mask(traced), expected * (np.hypot(*(field.xy - (5000, 2000)).T) > 400) == 7)
    assert label_names(traced) == ["nucleus", "Membrane"]
    np.testing.assert_array_equal(field.table["gt_label"], own)
    assert not labels_after(field, Clear()).any()


def test_seeds_alone_do_not_pass_for_a_field_without_membrane():
    assert "gt_label" not in apply_tracing(scattered(), Tracing([Seed("cell", 0, 0)])).table
    assert "gt_label" in apply_tracing(scattered(), Tracing(done=True)).table


def test_the_eraser_removes_only_the_seeds_placed_before_it():
    eraser = Brush([(0, 0)], 100, BACKGROUND)
    tracing = Tracing([Seed("cell", 5, 5), Seed("cell", 500, 0), eraser, Seed("cell", 9, 9), Seed("background", 1, 2)])
    assert tracing.seeds("cell").tolist() == [[500, 0], [9, 9]]
    assert tracing.seeds("background").tolist() == [[1, 2]]
    tracing.add(Clear())
    assert tracing.seeds("cell").shape == (0, 2)


def test_a_prediction_replaces_its_label_and_can_be_undone(entry):
    field = entry.read()
    raster = Raster.covering(field.bounds, 130)
    predicted = np.random.default_rng(1).random(raster.shape) < 0.3
    record_edits(entry, [Brush([(0, 2000)], 2000), Mask.of(raster, predicted)])
    np.testing.assert_array_equal(label_mask(labelled_field(entry)), raster.values_at(predicted, field.xy))
    with changing_tracing(entry) as tracing:
        tracing.undo()
    np.testing.assert_array_equal(label_mask(labelled_field(entry)), np.hypot(*(field.xy - (0, 2000)).T) <= 1000)


@pytest.mark.parametrize("pixel_nm", [7, 19])
def test_the_label_image_has_the_strokes_area_at_any_pixel_size(pixel_nm):
    field = scattered()
    tracing = Tracing([Brush([(0, 2000), (3000, 3000)], 600), Brush([(5000, 1000)], 900, BACKGROUND)])
    raster = Raster.covering(field.bounds, pixel_nm)
    image = label_image(field, tracing, raster)
    assert image.sum() * pixel_nm**2 == pytest.approx(600 * np.hypot(3000, 1000) + np.pi * 300**2, rel=0.01)
    scribbles = tracing.scribbles(raster)
    np.testing.assert_array_equal(scribbles["membrane"], image == 1)
    assert scribbles[BACKGROUND].sum() * pixel_nm**2 == pytest.approx(np.pi * 450**2, rel=0.03)


def test_a_name_has_one_number_in_every_field(library, entry):
    other = library.examples()[0]
    add_label(entry, "nucleus")
    add_label(other, " =Golgi  body ")
    record_edits(entry, [Brush([(0, 2000)], 900, "=Golgi body")])
    record_edits(other, [Brush([(9000, 9000)], 9000, "nucleus"), Brush([(9000, 9000)], 5000, "=Golgi body")])
    assert set(labelled_field(entry).table["gt_label"]) == {0, 3}
    assert set(labelled_field(other).table["gt_label"]) == {0, 1, 2, 3}
    for name in ("Nucleus", "background", " "):
        with pytest.raises(InputError):
            add_label(entry, name)


def test_writers_at_once_lose_nothing(entry):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda x: record_edits(entry, [Seed("cell", x, 0)]), range(24)))
    assert sorted(read_tracing(entry).seeds("cell")[:, 0]) == list(range(24))


def test_a_full_disk_leaves_the_saved_strokes(entry, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    record_edits(entry, [Seed("cell", 1, 1)])
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        record_edits(entry, [Seed("cell", 2, 2)])
    assert read_tracing(entry).edits == [Seed("cell", 1, 1)]


def test_a_damaged_tracing_is_named_and_never_written_over(entry):
    record_edits(entry, [Seed("cell", 1, 1)])
    path = entry.folder / "tracing.json"
    path.write_bytes(half := path.read_bytes()[:40])
    with pytest.raises(InputError, match=r"cells: tracing\.json"):
        record_edits(entry, [Seed("cell", 2, 2)])
    assert path.read_bytes() == half


@pytest.mark.parametrize(
    "record",
    [
        {"type": "brush", "points": [[0, float("nan")]], "width_nm": 5, "label": "a"},
        {"type": "brush", "points": [[0, 0]], "width_nm": 0, "label": "a"},
        {"type": "polygon", "points": [[0, 0], [1, 1]], "label": "a"},
        {"type": "seed", "kind": "other", "x": 0, "y": 0},
        {"type": "spray"},
    ],
)
def test_an_impossible_edit_is_refused(record):
    with pytest.raises(InputError):
        edit_from(record)


def test_tracing_outlives_preparing_again_and_removal(library, entry, tmp_path):
    record_edits(entry, [Brush([(0, 2000)], 2000)])
    entry = entry.save("prepared", entry.read().take(np.arange(0, 4000, 2)))
    assert read_tracing(entry).traced_on != entry.version("prepared")
    traced = labelled_field(entry)
    np.testing.assert_array_equal(label_mask(traced), np.hypot(*(traced.xy - (0, 2000)).T) <= 1000)
    library.remove(entry)
    assert len(read_tracing(library.add(tmp_path / "cells.parquet")).edits) == 1


def test_real_labels_survive_an_edit_and_an_export(data, tmp_path):
    field = read_field(data / "smlm/membrane/test/C15_EGFR647_EREG568_FOV4.parquet")
    line = np.array([(5000, 5000), (30000, 40000), (10000, 70000)])
    write_field(apply_tracing(field, Tracing([Brush(line, 900)])), tmp_path / "out.parquet")
    expected = (field.table["gt_label"] == 1) | (distance_to_line(field.xy, line) <= 450)
    np.testing.assert_array_equal(label_mask(read_field(tmp_path / "out.parquet")), expected)


def test_a_workspace_of_format_1_opens(library):
    shutil.copytree(SAMPLE, library.folder)
    (entry,) = library.fields()
    tracing = read_tracing(entry)
    assert json.loads((entry.folder / "tracing.json").read_text())["format_version"] == 1
    assert (entry.name, entry.latest(), len(entry.read("original"))) == ("row", "prepared", 6)
    assert labelled_field(entry).table["gt_label"].tolist() == [1, 0, 1, 2, 0]
    assert (tracing.seeds("cell").tolist(), len(tracing.undone), tracing.done) == ([[250, 80]], 1, True)


@pytest.mark.parametrize("column", [("1.0", "0.0", "0.0"), ("True", "False", ""), ("1", "", "NaN")])
def test_labels_may_be_floats_booleans_or_blank(tmp_path, column):
    (tmp_path / "a.csv").write_text(
        "x [nm],y [nm],gt_label\n" + "".join(f"{i}000,5,{text}\n" for i, text in enumerate(column))
    )
    traced = apply_tracing(read_field(tmp_path / "a.csv"), Tracing([Brush([(2000, 5)], 10)]))
    assert traced.table["gt_label"].tolist() == [1, 0, 1] and label_names(traced) == ["membrane"]


def test_a_label_counts_as_traced_throughout_if_it_came_with_the_file_or_the_field_is_done(tmp_path):
    write_field(scattered(gt_label=np.arange(4000) % 2), tmp_path / "a.parquet")
    entry = Library(Workspace(tmp_path / "workspace")).add(tmp_path / "a.parquet")
    record_edits(entry, [Brush([(0, 2000)], 900, "nucleus")])
    assert traced_labels(entry) == {"membrane": True, "nucleus": False}
    record_edits(entry, [Clear(), Brush([(0, 2000)], 900)])
    assert traced_labels(entry) == {"membrane": False}
    write_field(labelled_field(entry), tmp_path / "unfinished.parquet")
    exported, whole = read_field(tmp_path / "unfinished.parquet"), entry.read()
    assert traced_fields([exported, whole], "membrane") == [whole]
    with changing_tracing(entry) as tracing:
        tracing.done = True
    assert traced_labels(entry) == {"membrane": True}
