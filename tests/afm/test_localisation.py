import platform

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.feature import peak_local_max

from benchmarks import baselines
from engine.afm import Grid, Stack, Tip, lafm, scan
from engine.afm.sharpening.paper import sum_enlarged
from engine.afm.sharpening.paper_finder import find_peaks
from engine.afm.sharpening.peaks import Peaks
from engine.afm.sharpening.rendering import expanded, lafm_from_peaks
from engine.errors import InputError

ROUNDS_AS_ON_X86 = pytest.mark.skipif(
    platform.machine() not in ("x86_64", "AMD64"), reason="here OpenCV rounds flat tops to other peaks"
)


@pytest.fixture(scope="module")
def heights():
    rng = np.random.default_rng(0)
    positions = rng.normal([0, 0, 1], 1.2, (120, 3)) + rng.normal(0, 0.15, (24, 120, 3))
    return scan(positions, np.full(120, 0.2), Tip(), Grid((33, 38), 0.4)).heights


def correlation(a, b):
    return np.corrcoef(a.ravel(), b.ravel())[0, 1]


def bumps(centres_nm, grid):
    """A frame with a smooth 2 nm bump for each (x, y)."""
    x, y = np.asarray(centres_nm).T[:, :, None, None]
    return Stack(2 * np.exp(-((grid.x_nm - x) ** 2 + (grid.y_nm[:, None] - y) ** 2) / 2), grid.pixel_nm)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda h: h,
        lambda h: h + np.random.default_rng(1).normal(0, 0.5, h.shape),
        pytest.param(lambda h: h.clip(0, 2.5), marks=ROUNDS_AS_ON_X86),
        pytest.param(lambda h: (h > 2) * 2.0, marks=ROUNDS_AS_ON_X86),
        lambda h: h[:, 4:, 12:21],
        lambda h: h[:1],
    ],
    ids=["clean", "noisy", "flat-topped", "plateau", "narrow", "one frame"],
)
def test_the_map_is_the_published_one(heights, spoil):
    stack = Stack(spoil(heights), 0.4)
    image = lafm(stack)
    assert image.pixel_nm == pytest.approx(0.4 / 3)
    assert correlation(image.heights, baselines.lafm(stack.heights)) > 0.99


@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from([1, 2, 3]))
def test_sums_are_those_of_the_image_libraries(rows, cols, expand):
    frames = np.random.default_rng([rows, cols]).normal(1, 1, (18, rows, cols)).astype(np.float32)
    total, peaks = np.zeros((2, expand * rows, expand * cols))
    for frame in frames:
        image = cv2.resize(frame, None, fx=expand, fy=expand, interpolation=cv2.INTER_CUBIC).clip(0)
        found = tuple(peak_local_max(image).T)
        total += image
        peaks[found] += image[found]
    sums = sum_enlarged(frames, expand)
    np.testing.assert_allclose(sums[0], total, atol=1e-3)
    if min(rows, cols) > 1:  # a single line enlarges to ridges of equal heights
        assert np.abs(sums[1] - peaks).sum() <= 0.01 * peaks.sum()


def test_a_long_stack_adds_up_from_its_parts(heights):
    np.testing.assert_allclose(sum_enlarged(np.tile(heights, (50, 1, 1))), 50 * sum_enlarged(heights), rtol=1e-4)


def test_the_top_of_the_map_is_the_top_of_the_mean_image(heights):
    assert lafm(Stack(heights, 0.4)).heights.max() == pytest.approx(heights.mean(axis=0).max(), rel=0.01)


def test_it_resolves_two_sites_that_the_mean_image_merges():
    grid = Grid((25, 25), 0.4)
    stack = bumps([(-0.6, 0), (0.6, 0)], grid)
    mean, sharp = stack.mean().heights[0, 12], lafm(stack).heights[0, 37]
    assert mean.argmax() == 12
    assert sharp[37] < 0.4 * sharp.max()


@pytest.mark.parametrize("level", [0, -1, 1.5])
def test_a_featureless_stack_has_an_empty_map(level):
    stack = Stack(np.full((3, 10, 20), level), 0.4)
    assert not lafm(stack).heights.any()
    assert len(find_peaks(stack)) == 0


@pytest.mark.parametrize("expand", [1, 3])
def test_peaks_are_found_between_pixels(expand):
    centres = np.random.default_rng(2).uniform(-2, 2, (700, 2))
    peaks = find_peaks(bumps(centres, Grid((21, 26), 0.4)), expand=expand)
    peaks = peaks.take(peaks.height_nm > 1)
    np.testing.assert_array_equal(peaks.frame, np.arange(700))
    assert np.sqrt(np.mean((peaks.xy_nm - centres) ** 2)) < 0.04


def test_listed_peaks_make_the_same_map(heights):
    stack = Stack(np.tile(heights, (9, 1, 1)) + np.random.default_rng(3).normal(0, 0.1, (216, 33, 38)), 0.4)
    peaks = find_peaks(stack)
    assert peaks.height_nm.sum() == pytest.approx(sum_enlarged(stack.heights)[1].sum(), rel=1e-4)
    assert correlation(lafm_from_peaks(peaks, expanded(stack.mean())).heights, lafm(stack).heights) > 0.999


def test_a_peak_is_drawn_at_its_position_with_its_width_and_strays_are_dropped():
    grid = Grid((61, 80), 0.05)
    peaks = Peaks(np.zeros(3, int), np.array([[0.512, -0.237], [40, 0], [0, -1.6]]), np.ones(3))
    image = lafm_from_peaks(peaks, Stack(np.ones(grid.shape), 0.05), sigma_nm=0.2).heights[0]
    assert np.average(grid.x_nm, weights=image.sum(axis=0)) == pytest.approx(0.512, abs=1e-4)
    assert np.average(grid.y_nm, weights=image.sum(axis=1)) == pytest.approx(-0.237, abs=1e-4)
    assert np.cov(grid.x_nm, aweights=image.sum(axis=0), ddof=0) ** 0.5 == pytest.approx(0.2, rel=0.02)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("use", [lafm, find_peaks])
def test_heights_that_are_not_numbers_are_refused(heights, use, value):
    spoiled = heights.copy()
    spoiled[-1, -1, -1] = value
    with pytest.raises(InputError, match="finite"):
        use(Stack(spoiled, 0.4))


@pytest.mark.parametrize(
    "settings",
    [{"expand": 0}, {"expand": 2.5}, {"expand": 99}, {"sigma_nm": 0}, {"sigma_nm": np.nan}, {"sigma_nm": 1e6}],
)
def test_a_bad_setting_is_named(heights, settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        lafm(Stack(heights, 0.4), **settings)
