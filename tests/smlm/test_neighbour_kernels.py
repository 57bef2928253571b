"""DBSCAN, pair counts and cluster shapes against independent implementations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import ConvexHull, cKDTree
from scipy.spatial.distance import pdist
from sklearn.cluster import DBSCAN

from benchmarks import baselines
from engine.errors import InputError
from engine.smlm import dbscan, pair_counts, read_field
from engine.smlm.analysis import cluster_lengths, cluster_shapes
from engine.smlm.mixture.components import components
from engine.smlm.mixture.strips import nearest_rows
from tests.smlm.patterns import thomas


@st.composite
def point_sets(draw):
    """Clumps or lattices, the latter full of duplicates and of exact ties, with or without far-flung strays."""
    rng, count = np.random.default_rng(draw(st.integers(0, 10**6))), draw(st.integers(20, 500))
    width, height = draw(st.sampled_from([(4, 4), (40, 40), (300, 1), (1, 300), (150, 150)]))
    xy = rng.integers(0, (width, height), (count, 2)) * draw(st.sampled_from([5.0, 15.0, 25.0, 75.0]))
    if draw(st.booleans()):
        xy = xy[rng.integers(count // 8, size=count)] + rng.normal(0, 30, (count, 2))
    strays = draw(st.lists(st.sampled_from([(1e7, 0), (-1e12, 1e12), (3e38, -3e38), (-1e12 + 45, 1e12 + 60)])))
    return np.vstack([xy + draw(st.sampled_from([0, -1000, 1e7])), np.reshape(strays, (-1, 2))])


def assert_same_clusters(xy, labels, eps, min_points):
    reference = DBSCAN(eps, min_samples=min_points, algorithm="kd_tree").fit(xy)
    cores = reference.core_sample_indices_
    np.testing.assert_array_equal(labels < 0, reference.labels_ < 0)
    matches = set(zip(labels[cores], reference.labels_[cores], strict=True))
    assert len(matches) == labels.max() + 1 == reference.labels_.max() + 1
    assert {ours for ours, _ in matches} == set(range(len(matches)))
    return cores


def brute_counts(xy, edges):
    squared = np.sort(pdist(xy, "sqeuclidean"))
    return np.diff(np.searchsorted(squared, np.sign(edges) * np.square(edges), side="right"))


@given(point_sets(), st.sampled_from([5.0, 25.0, 75.0, 130.0]), st.integers(1, 9))
def test_dbscan_matches_scikit_learn_in_any_row_order(xy, eps, min_points):
    labels = dbscan(xy, eps, min_points)
    cores = assert_same_clusters(xy, labels, eps, min_points)
    for border in np.setdiff1d(np.flatnonzero(labels >= 0), cores):
        distances = ((xy[cores] - xy[border]) ** 2).sum(axis=1)
        assert labels[border] in labels[cores][distances == distances.min()]
    order = np.random.default_rng(0).permutation(len(xy))
    np.testing.assert_array_equal(dbscan(xy[order], eps, min_points), labels[order])


@pytest.mark.parametrize("per_um2", [250, 3000])
def test_dbscan_joins_clusters_across_its_parallel_bands(per_um2):
    xy = thomas(np.random.default_rng(1), per_um2, 1e3 * np.sqrt(6000 / per_um2))
    assert_same_clusters(xy, dbscan(xy, 75, 3), 75, 3)


def test_two_beads_join_only_when_within_reach():
    for gap, clusters in ((75.0, 1), (75.001, 2)):
        labels = dbscan(np.repeat([[0, 0], [gap, 0]], 100_000, axis=0))
        assert labels.min() == 0 and labels.max() + 1 == clusters


@given(
    point_sets(),
    st.sets(st.sampled_from([-1, 0, 1e-3, 5, 25, 25.0001, 25.0002, 75, 125, 500, 1e5, np.inf]), min_size=2),
)
def test_pair_counts_are_exact_for_any_edges(xy, edges):
    edges = np.array(sorted(edges), float)
    np.testing.assert_array_equal(pair_counts(xy, edges), brute_counts(xy, edges))


@given(point_sets(), st.sampled_from([0.1, 5.0, 25.0, 100 / 3]), st.integers(1, 60), st.sampled_from([0, -1]))
def test_pair_counts_are_exact_for_evenly_spaced_edges(xy, step, bins, first):
    edges = np.append(first, step * np.arange(1, bins + 1))
    np.testing.assert_array_equal(pair_counts(xy, edges), brute_counts(xy, edges))


def test_pair_counts_with_many_fine_or_logarithmic_bins():
    xy = thomas(np.random.default_rng(2), 500, 1000, members=20)
    for edges in (np.geomspace(0.01, 3000, 300), np.linspace(0, 400, 20_000)):
        np.testing.assert_array_equal(pair_counts(xy, edges), brute_counts(xy, edges))


def test_pairs_on_one_spot_count_only_above_a_negative_edge():
    assert pair_counts(np.full((9000, 2), 7.0), [-1, 0, 500]).tolist() == [9000 * 8999 // 2, 0]


@given(point_sets())
def test_groups_are_kept_apart(xy):
    groups, edges = np.random.default_rng(3).choice([0, 1, 3], len(xy)), np.arange(0, 201, 25.0)
    labels, counts = dbscan(xy, 75, 3, groups=groups), pair_counts(xy, edges, groups=groups)
    for group in np.unique(groups):
        own = labels[groups == group]
        first = own[own >= 0].min(initial=len(xy))
        assert_same_clusters(xy[groups == group], np.where(own < 0, -1, own - first), 75, 3)
        np.testing.assert_array_equal(counts[group], brute_counts(xy[groups == group], edges))


def test_points_too_scattered_to_pack_their_rows_into_the_keys():
    xy = np.random.default_rng(4).integers(0, 1e15, (20_000, 2)).astype(float)
    xy = np.vstack([xy, np.add(xy[:100], [3, 4])])
    groups = np.arange(len(xy)) % 20_000 * 100
    assert dbscan(xy, 5, 2, groups=groups).max() + 1 == 100


def test_nothing_and_one_point():
    assert dbscan(np.empty((0, 2))).shape == cluster_lengths(np.empty((0, 2)), []).shape == (0,)
    assert dbscan([[1, 2]], 75, 1).tolist() == [0] and dbscan([[1, 2]]).tolist() == [-1]
    assert pair_counts([], [0, 1]).tolist() == pair_counts([[1, 2]], [0, 1]).tolist() == [0]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: dbscan([[0, 0], [0, np.nan]]), "finite"),
        (lambda: dbscan(np.zeros((4, 3))), r"\(4, 3\)"),
        (lambda: dbscan([[0, 0]], 0), "eps_nm"),
        (lambda: dbscan([[0, 0]], 75, 0), "min_points"),
        (lambda: dbscan([[0, 0]], groups=[-1]), "groups"),
        (lambda: pair_counts([[0, np.inf]], [0, 1]), "finite"),
        (lambda: pair_counts([[0, 0]], [0, 2, 1]), "increasing"),
        (lambda: cluster_lengths([[0, 0]], [0, 0]), "labels"),
    ],
)
def test_bad_arguments_are_named(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


@given(point_sets(), st.integers(1, 12))
def test_cluster_lengths_are_the_longest_distances(xy, clusters):
    labels = np.arange(len(xy)) % (clusters + 1) - 1
    expected = [pdist(xy[labels == label]).max(initial=0) for label in range(labels.max() + 1)]
    np.testing.assert_allclose(cluster_lengths(xy, labels), expected, rtol=1e-12)


def test_cluster_shapes_of_a_square_a_line_a_spot_and_a_cloud():
    square, line, spot = (
        [[0, 0], [0, 30], [40, 30], [40, 0], [5, 5]],
        [[0.1 * k, 0.3 * k] for k in range(11)],
        [[9, 9]] * 3,
    )
    cloud = np.random.default_rng(5).normal(0, 50, (1000, 2))
    shapes = cluster_shapes(np.vstack([square, line, spot, cloud]), np.repeat(range(4), [5, 11, 3, 1000]))
    assert shapes["localisations"].tolist() == [5, 11, 3, 1000]
    np.testing.assert_allclose(shapes["length_nm"], [50, np.sqrt(10), 0, pdist(cloud).max()])
    np.testing.assert_allclose(shapes["area_nm2"], [1200, 0, 0, ConvexHull(cloud).volume])
    np.testing.assert_allclose(shapes["density_per_um2"][:3], [5e6 / 1200, np.nan, np.nan])


def test_a_real_field_gives_its_published_clusters_and_the_baselines_pairs(data):
    xy = read_field(data / "smlm/membrane/test/C15_EREG568_EGFR647_FOV1.parquet").xy
    labels, edges = dbscan(xy), np.arange(0, 501, 10.0)
    assert (labels.max() + 1, np.count_nonzero(labels < 0)) == (3951, 39_256)
    assert_same_clusters(xy, labels, 75, 5)
    np.testing.assert_allclose(cluster_lengths(xy, labels), baselines.cluster_lengths(xy, labels))
    np.testing.assert_array_equal(2 * pair_counts(xy, edges), baselines.pair_counts(xy, edges))


@pytest.mark.parametrize("count", [1, 7, 49, 300])
@pytest.mark.parametrize("layout", ["clumps", "lattice", "line", "one spot"])
def test_nearest_rows_are_as_near_as_a_tree_finds(layout, count):
    rng = np.random.default_rng(count)
    xy = {
        "clumps": rng.normal(rng.random((30, 1, 2)) * 1e4, rng.lognormal(2, 2, (30, 1, 1)), (30, 40, 2)).reshape(-1, 2),
        "lattice": rng.integers(30, size=(1200, 2)).astype(float),
        "line": np.column_stack([np.zeros(1200), rng.random(1200)]),
        "one spot": np.vstack([np.ones((1199, 2)), [[1e9, -1e9]]]),
    }[layout]
    for places in (xy, xy[:20] + rng.normal(0, 1e3, (20, 2))):
        apart, rows = nearest_rows(xy, places, count)
        np.testing.assert_allclose(apart, cKDTree(xy).query(places, range(1, count + 1))[0], rtol=1e-9)
        np.testing.assert_allclose(apart, np.linalg.norm(xy[rows] - places[:, None], axis=2))
        assert (np.diff(np.sort(rows)) > 0).all()


@pytest.mark.parametrize("links", [0, 100, 250, 2000])
def test_components_are_numbered_as_scipy_does(links):
    one, other = np.random.default_rng(links).integers(400, size=(2, links))
    graph = coo_array((np.ones(links), (one, other)), shape=(400, 400))
    np.testing.assert_array_equal(components(400, one, other[:, None]), connected_components(graph, directed=False)[1])


def test_nearest_rows_refuses_a_place_that_is_nowhere():
    with pytest.raises(InputError, match="finite"):
        nearest_rows(np.random.default_rng(0).random((100, 2)), np.array([[0, np.nan]]), 1)
