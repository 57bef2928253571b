"""The quick parts of the drift's fit against plain versions of themselves."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import KDTree

from benchmarks.known_jumps import SCENES, recording, with_jumps
from engine.smlm.preparation import estimate_drift
from engine.smlm.preparation.chains import GrowingGrid
from engine.smlm.preparation.curves import Evidence, Knots, fit_curve
from engine.smlm.preparation.offsets import excess_over_chance
from engine.smlm.preparation.springs import close_pairs


def test_close_pairs_are_those_of_a_tree_within_each_channel():
    rng = np.random.default_rng(0)
    xy, channels = rng.uniform(-1500, 1500, (3000, 2)), rng.integers(3, size=3000, dtype=np.int32)
    order, pairs = close_pairs(xy, channels, 20.0, 10**6)
    expected = [(i, j) for i, j in KDTree(xy).query_pairs(70) if channels[i] == channels[j]]
    assert sorted(map(tuple, np.sort(order[pairs], axis=1).tolist())) == sorted(expected)


def test_a_crowded_spot_keeps_to_the_budget_of_pairs():
    xy = np.random.default_rng(0).normal(0, 5, (20_000, 2))
    _, pairs = close_pairs(xy, np.zeros(len(xy), np.int32), 20.0, 200_000)
    assert 100_000 < len(pairs) < 450_000 and len(np.unique(pairs)) == len(xy)


def test_the_excess_is_that_of_two_gaussian_filters():
    counts = np.random.default_rng(0).poisson(0.3, (81, 81)).astype(np.float32)
    peak, surround = (4 * np.pi * 1.2**2 * ndimage.gaussian_filter(counts, width) for width in (1.2, 4))
    expected = 2 * (np.sqrt(peak + 3 / 8) - np.sqrt(surround + 3 / 8))
    np.testing.assert_allclose(excess_over_chance(counts)[30:51, 30:51], expected[30:51, 30:51], atol=0.01)


@pytest.mark.parametrize(("noise_nm", "error_nm"), [(0.01, 0.011), (5.0, 1.5)])
def test_a_curve_is_smoothed_as_much_as_its_noise_asks(noise_nm, error_nm):
    truth = 100 * np.column_stack([np.sin(np.linspace(0, 5, 200)), np.linspace(0, 1, 200) ** 2])
    seen = np.random.default_rng(0).normal(truth, noise_nm)
    stiffness = (np.eye(200) - 1 / 200) / noise_nm**2
    curve = fit_curve(Evidence(stiffness, stiffness @ seen), Knots.over(0, 1999, 200))
    assert np.std(curve - (truth - truth.mean(axis=0))) < error_nm


def test_a_short_jump_that_a_curve_could_smooth_over_is_still_found():
    field, _ = recording(12, **SCENES["3 µm, dense"])
    assert [jump.frame for jump in estimate_drift(with_jumps(field, {2897: (-68, -76)})).jumps] == [2897]


def test_a_floor_leaves_the_excess_above_it_as_it_is():
    counts = np.random.default_rng(0).poisson(0.1, (121, 121)).astype(np.float32)
    whole, quick = excess_over_chance(counts), excess_over_chance(counts, 2.0)
    assert (whole >= 2).any() and np.array_equal(quick[whole >= 2], whole[whole >= 2])
    assert np.all((quick == whole) | (quick == 0))


def test_a_growing_grid_pairs_each_point_with_the_close_ones_before_it():
    rng = np.random.default_rng(0)
    xy, channels = rng.uniform(-1500, 1500, (3000, 2)), rng.integers(3, size=3000, dtype=np.int32)
    pairs = GrowingGrid(xy, channels, 70.0).pairs(0, 3000, 70.0, per_cell=100, most=10**5, adding=True)
    expected = [(j, i) for i, j in KDTree(xy).query_pairs(70) if channels[i] == channels[j]]
    assert sorted(map(tuple, pairs.tolist())) == sorted(expected)
