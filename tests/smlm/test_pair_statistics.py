"""Areas, g(r), L and cross-correlation through the whole analysis, from tables that carry no masks."""

from dataclasses import replace

import numpy as np
import pytest

from engine.smlm.analysis import analyse
from engine.smlm.analysis.masks import RegionMask
from tests.smlm.patterns import RADIUS, cells, field_of, ring, thomas


def pooled_g(rows):
    sums = rows.groupby("r_nm")[["pairs", "expected_pairs"]].sum()
    return (sums["pairs"] / sums["expected_pairs"]).to_numpy()


def thomas_g(edges, clumps_per_um2, sigma):
    """The closed form, averaged over each bin."""
    return 1 - np.diff(np.exp(-(edges**2) / (4 * sigma**2))) / (clumps_per_um2 / 1e6 * np.pi * np.diff(edges**2))


def test_pair_chances_in_a_square_follow_their_closed_form():
    side, edges = 700.0, np.arange(0, 701, 50.0)
    share = edges / side
    expected = np.diff(np.pi * share**2 - 8 / 3 * share**3 + share**4 / 2)
    np.testing.assert_allclose(
        RegionMask(np.ones((7, 7), bool), np.zeros(2), 100.0).pair_chances(edges), expected, rtol=5e-3
    )


@pytest.mark.parametrize(
    ("width", "per_um2", "interior"), [(100, 4000, None), (200, 2000, 60), (600, 1000, 1000)], ids=str
)
def test_random_points_in_a_thin_ring_give_one(width, per_um2, interior):
    field = cells(np.random.default_rng(0), 4, {"per_um2": per_um2}, interior and {"per_um2": interior}, width=width)
    analysis = analyse(field)
    np.testing.assert_allclose(pooled_g(analysis.pairs.query("region == 'membrane'")), 1, atol=0.03)
    areas = analysis.cells.groupby("region")["area_um2"].mean() * 1e6
    assert areas["membrane"] == pytest.approx(np.pi * (RADIUS**2 - (RADIUS - width) ** 2), rel=0.015)
    if interior:
        assert areas["interior"] == pytest.approx(np.pi * (RADIUS - width) ** 2, rel=0.015)


def test_an_unsegmented_ring_with_a_far_stray_is_one_region_and_gives_one():
    xy = ring(np.random.default_rng(1), 4000, RADIUS - 300, RADIUS)
    analysis = analyse(field_of(np.vstack([xy, [1e9, -1e9]])))
    assert analysis.cells[["cell", "region"]].values.tolist() == [[0, "whole"]]
    np.testing.assert_allclose(analysis.pairs["g"], 1, atol=0.03)
    np.testing.assert_allclose(analysis.pairs["l_minus_r_nm"] / analysis.pairs["l_radius_nm"], 0, atol=0.015)


@pytest.mark.parametrize("clumps_per_um2", [0.5, 10])
def test_a_thomas_process_gives_its_closed_form(clumps_per_um2):
    half_side = 1e3 * np.sqrt(6000 / clumps_per_um2)
    analysis = analyse(field_of(thomas(np.random.default_rng(2), 8 * clumps_per_um2, half_side, members=8, sigma=30)))
    expected = thomas_g(analysis.settings.edges_nm, clumps_per_um2, 30)
    np.testing.assert_allclose(analysis.pairs["g"][:10], expected[:10], rtol=0.04)
    assert analysis.pairs["g"][25:].mean() == pytest.approx(1, abs=0.04)
    assert (analysis.pairs["l_minus_r_nm"] > analysis.pairs["l_high_nm"]).all()


def test_the_mask_of_a_clustered_ring_does_not_hug_its_clusters():
    analysis = analyse(cells(np.random.default_rng(3), 24, {"per_um2": 200, "members": 6}, {"per_um2": 20}))
    expected = thomas_g(analysis.settings.edges_nm, 200 / 6, 20)
    np.testing.assert_allclose(pooled_g(analysis.pairs.query("region == 'membrane'")), expected, rtol=0.06)


def test_random_points_stay_in_the_envelope_about_95_times_in_100():
    analysis = analyse(cells(np.random.default_rng(4), 100, {"per_um2": 150}, {"per_um2": 40}, radius=3000))
    outside = analysis.pairs.eval("l_minus_r_nm < l_low_nm or l_minus_r_nm > l_high_nm")
    assert outside.groupby(analysis.pairs["region"]).mean().between(0.015, 0.08).all()


def test_cross_correlation_tells_shared_clusters_from_independent_ones():
    rng = np.random.default_rng(5)
    xy, other = (thomas(rng, 80, 15_000, members=8, sigma=30) for _ in range(2))
    shared = replace(field_of(xy, channel=rng.integers(2, size=len(xy))), channel_names=("receptor", "ligand"))
    apart = field_of(np.vstack([xy, other]), channel=np.repeat([0, 1], [len(xy), len(other)]))
    analysis = analyse(shared)
    assert analysis.cross[["channel_a", "channel_b"]].drop_duplicates().values.tolist() == [["ligand", "receptor"]]
    np.testing.assert_allclose(analysis.cross["g"], thomas_g(analysis.settings.edges_nm, 10, 30), rtol=0.06)
    np.testing.assert_allclose(analyse(apart).cross["g"], 1, atol=0.08)
