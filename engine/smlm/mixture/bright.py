"""Testing a whole sample against random molecules that blink.

A fit takes a very bright molecule, or one whose blinks fell into two spots, for a small cluster, and many of those
teach it that such clusters are common. But however often independent molecules blink, their bright spots do not lie
together. So stray blinks, which make dim spots, count for nothing here, and no single spot counts for much.
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import cKDTree
from scipy.special import rel_entr

from engine.smlm.mixture.fitting import XX, YY, X, Y
from engine.smlm.mixture.search import Fit, Search

_DIM, _MOST_WEIGHT = 0.5, 2.0  # in mean spots: a spot weighs what it holds over the first, up to the second
_NEAR, _FAR = 2.0, 6.0  # the zones' outer edges, in blink radii or in a cluster's standard deviations
_OUTLINE_CONTRAST = 3.0  # the near zone's density over the far one's that a band or an outline can give
_CHOSEN = 3.0  # the log likelihood ratio that a place owes to having been picked by the fit
_SURE = 6.1  # log likelihood ratio; each test reaches it in about 1 of 100 simulated fields of random molecules

Bright = tuple[cKDTree, np.ndarray]  # a region's bright spots and their weights


def beyond_blinking(searches: Sequence[Search], fits: Sequence[Fit], radius_nm: float) -> bool:
    """Whether bright spots lie together: in close pairs, as in many small clusters, or inside the fitted ones."""
    mean = np.concatenate([search.sizes for search in searches]).mean()
    regions, clusters = [], []
    for search, fit in zip(searches, fits, strict=True):
        weights = np.clip(search.sizes / mean - _DIM, 0, _MOST_WEIGHT)
        if (bright := weights > 0).any():
            regions.append((cKDTree(search.xy[bright]), weights[bright]))
            clusters.append(fit.clusters)
    if _in_pairs(regions, radius_nm) > _SURE:
        return True
    return sum(_in_clusters(region, own, radius_nm) for region, own in zip(regions, clusters, strict=True)) > _SURE


def _in_pairs(regions: Sequence[Bright], radius_nm: float) -> float:
    edges = radius_nm * np.array([1, _NEAR, _FAR])  # any closer, and two molecules are one spot
    pairs, squares = np.zeros((2, 2))
    for tree, weights in regions:
        pairs += np.diff(tree.count_neighbors(tree, edges, weights=weights)) / 2
        squares += np.diff(tree.count_neighbors(tree, edges, weights=weights**2)) / 2
    return _excess(pairs * (pairs[1] + 1) / (squares[1] + 1), np.diff(edges**2))


def _in_clusters(region: Bright, clusters: np.ndarray, radius_nm: float) -> float:
    tree, weights = region
    counts = weights * weights.sum() / (weights @ weights)
    areas, total = np.array([_OUTLINE_CONTRAST * _NEAR**2, _FAR**2 - _NEAR**2]), 0.0
    for cluster in clusters:
        sigma_nm = max(np.sqrt(cluster[[XX, YY]].mean()), radius_nm)
        near, both = (counts[tree.query_ball_point(cluster[[X, Y]], edge * sigma_nm)].sum() for edge in (_NEAR, _FAR))
        total += max(_excess(np.array([near, both - near]), areas) - _CHOSEN, 0.0)
    return total


def _excess(counts: np.ndarray, areas: np.ndarray) -> float:
    """The binomial log likelihood ratio that the first of two zones holds more than its share.

    Sums of unequal weights must first be scaled to the count of equal ones that would vary as much.
    """
    counts = np.maximum(counts, 0)  # they are differences, which round
    expected = counts.sum() * areas / areas.sum()
    return float(rel_entr(counts, expected).sum()) if counts[0] > expected[0] else 0.0
