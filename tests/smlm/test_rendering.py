import io

import numpy as np
import pandas as pd
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from engine.errors import InputError
from engine.figures.fields import ChannelLook, channel_looks, field_picture, with_scale_bar
from engine.smlm.field import Field
from engine.smlm.images import FieldImage, write_image
from engine.smlm.rendering import Raster, render
from engine.storing.files import as_bytes


def field_of(xy, channel=0, names=("a",)):
    x, y = np.asarray(xy, float).T
    return Field(pd.DataFrame({"x": x, "y": y, "channel": channel}), names)


@given(st.integers(0, 10**6), st.sampled_from([1, 500, 450_000]))
def test_counts_match_numpy_in_any_window(seed, count):
    rng = np.random.default_rng(seed)
    xy, channel = rng.normal(0, 3000, (count, 2)), rng.integers(2, size=count)
    raster = Raster(*rng.uniform(-4000, 0, 2), rng.uniform(5, 300), tuple(rng.integers(1, 40, 2)))
    left, right, top, bottom = raster.bounds
    edges = ((0, 2), (top, bottom), (left, right))
    expected = np.histogramdd((channel, xy[:, 1], xy[:, 0]), (2, *raster.shape), edges)[0]
    np.testing.assert_array_equal(render(field_of(xy, channel, ("a", "b")), raster), expected)


@given(st.integers(0, 10**6))
def test_a_covering_raster_loses_no_row(seed):
    rng = np.random.default_rng(seed)
    field = field_of(rng.integers(-50, 50, (20, 2)) * 0.1)
    for raster in (Raster.covering(field.bounds, 0.1), Raster.fitting(field.bounds, 37)):
        counts = raster.count(field.xy)
        assert counts.sum() == 20
        assert raster.values_at(counts, field.xy).min() >= 1


def test_a_stray_row_far_away_is_refused_before_any_memory_is_taken():
    with pytest.raises(InputError, match="pixels"):
        Raster.covering(field_of([(0, 0), (1e10, 1e10)]).bounds, 100)


def test_a_protein_keeps_its_colour_when_files_order_channels_differently():
    assert channel_looks(("EGFR", "EREG")) == channel_looks(("EREG", "EGFR"))[::-1]


def test_colour_contrast_log_scale_and_hiding():
    field = field_of([(1050, 1050)] * 100 + [(3050, 1050)] * 5 + [(5050, 2050)], [0] * 105 + [1], ("a", "b"))
    raster, red, blue = Raster(0, 0, 100, (30, 60)), ChannelLook("#FF0000"), ChannelLook("#0000FF")
    linear = field_picture(field, raster, [red, blue], log=False)
    assert (linear[10, 10].tolist(), linear[20, 50].tolist()) == ([255, 0, 0], [0, 0, 255])
    assert linear[10, 30, 0] == pytest.approx(255 * 5 / 100, abs=2)
    assert field_picture(field, raster, [red, blue])[10, 30, 0] > 2 * int(linear[10, 30, 0])
    brighter = field_picture(field, raster, [ChannelLook("#FF0000", 4), ChannelLook("#0000FF", 1, False)], log=False)
    assert brighter[10, 30, 0] == pytest.approx(255 * 20 / 100, abs=3)
    assert not brighter[..., 2].any()


def test_the_scale_bar_is_as_long_as_it_says():
    picture = with_scale_bar(np.zeros((200, 600, 3), np.uint8), Raster(0, 0, 10, (200, 600)))
    assert np.count_nonzero(picture[-16, :, 0]) * 10 == 1000


def test_the_tiff_is_calibrated_and_keeps_large_counts():
    pixels = np.array([[0, 70_000, 3], [1, 2, 4]])
    content = as_bytes(write_image, FieldImage(pixels, Raster(500, -250, 50, (2, 3)), {}))
    with tifffile.TiffFile(io.BytesIO(content)) as tiff:
        np.testing.assert_array_equal(tiff.asarray(), pixels)
        assert tiff.pages[0].resolution == pytest.approx((1 / 50, 1 / 50))
        assert [tiff.imagej_metadata[name] for name in ("unit", "xorigin", "yorigin")] == ["nm", -10, 5]
