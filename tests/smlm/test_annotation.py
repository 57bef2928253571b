from dataclasses import replace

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
    Polygon,
    Seed,
    Tracing,
    apply_tracing,
    edit_from,
    label_image,
    label_mask,
    label_names,
)
from engine.smlm.field import Field
from engine.smlm.formats import read_field, write_field
from engine.smlm.rendering import Raster
from tests.smlm.geometry import distance_to_line


def scattered(count=4000, **columns):
    xy = np.random.default_rng(0).uniform((-2000, 500), (6000, 4500), (count, 2))
    return Field(pd.DataFrame({"x": xy[:, 0], "y": xy[:, 1], **columns}))


def labels_after(field, *edits):
    return apply_tracing(field, Tracing(list(edits))).table["gt_label"].to_numpy()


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
    field = replace(scattered(gt_label=own), label_map={0: "other", 7: "Membrane"})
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


def test_real_labels_survive_an_edit_and_an_export(data, tmp_path):
    field = read_field(data / "smlm/membrane/test/C15_EGFR647_EREG568_FOV4.parquet")
    line = np.array([(5000, 5000), (30000, 40000), (10000, 70000)])
    write_field(apply_tracing(field, Tracing([Brush(line, 900)])), tmp_path / "out.parquet")
    expected = (field.table["gt_label"] == 1) | (distance_to_line(field.xy, line) <= 450)
    np.testing.assert_array_equal(label_mask(read_field(tmp_path / "out.parquet")), expected)


@pytest.mark.parametrize("column", [("1.0", "0.0", "0.0"), ("True", "False", ""), ("1", "", "NaN")])
def test_labels_may_be_floats_booleans_or_blank(tmp_path, column):
    (tmp_path / "a.csv").write_text(
        "x [nm],y [nm],gt_label\n" + "".join(f"{i}000,5,{text}\n" for i, text in enumerate(column))
    )
    traced = apply_tracing(read_field(tmp_path / "a.csv"), Tracing([Brush([(2000, 5)], 10)]))
    assert traced.table["gt_label"].tolist() == [1, 0, 1] and label_names(traced) == ["membrane"]
