"""Pair statistics, each measured against random points in the region's own mask."""

from collections.abc import Sequence

import numpy as np
from scipy.special import pdtrik

from engine.running.parallel import over_cores
from engine.running.turns import in_turn
from engine.smlm.analysis.regions import Points, Region
from engine.smlm.crowded_pairs import quick_pair_counts

ENVELOPE = (0.025, 0.975)
# Points that happen to avoid the edge make more pairs but also a smaller estimated area: the errors' correlation.
_OFFSETTING = 0.7


class Correlations:
    """The statistics of any points in these regions. Every array has the shape (region, bin), or broadcasts to it."""

    def __init__(self, regions: Sequence[Region], edges_nm: np.ndarray) -> None:
        def describe(index: int, _: int) -> np.ndarray:
            if (mask := regions[index].mask) is None:
                return np.full((2, len(edges_nm) - 1), np.nan)
            with in_turn(mask.image.size):
                return np.array([mask.pair_chances(edges_nm), mask.unevenness(edges_nm[1:])])

        chances, self._unevenness = np.stack(over_cores(describe, len(regions), chunk=1), axis=1)
        self._chances = np.where(chances > 0, chances, np.nan)
        areas, errors = np.array(
            [(region.mask.area_nm2, region.mask.area_error) if region.mask else (np.nan, np.nan) for region in regions]
        ).T[..., None]
        # An error in the area tells fully at short range, and not at all at distances wider than the region.
        rings = np.diff(edges_nm**2)
        telling = np.clip(2 - np.pi * rings / (self._chances * areas), 0, 1)
        self._area_errors = errors * np.cumsum(telling * rings, axis=1) / edges_nm[1:] ** 2
        self._edges = edges_nm

    def count(self, points: Points) -> np.ndarray:
        """Pairs in each bin, those on the very same spot in the first."""
        counts = quick_pair_counts(points.xy, np.append(-1.0, self._edges[1:]), groups=points.groups)
        return np.pad(counts, ((0, len(points.sizes) - len(counts)), (0, 0)))

    def within(self, counts: np.ndarray, sizes: np.ndarray) -> dict[str, np.ndarray]:
        """g(r) at each bin's middle, and Ripley's L with its envelope for randomness at the bin's upper edge."""
        columns = self._ratio(counts, sizes * (sizes - 1) / 2)
        radii, rings = self._edges[1:], np.diff(self._edges**2)
        # The relative variance of Ripley's K: from counting pairs, from points lying near the edge or not, and
        # from the estimated area. A Poisson count of that variance is skewed as K is when pairs are few.
        variance = np.cumsum(rings**2 / columns["expected_pairs"], axis=1) / radii**4
        edge_errors = 2 * np.sqrt(self._unevenness / np.maximum(sizes, 1)[:, None])
        variance += edge_errors**2 + self._area_errors**2 - 2 * _OFFSETTING * edge_errors * self._area_errors
        low, high = (np.sqrt(np.ceil(pdtrik(share, 1 / variance)) * variance) * radii for share in ENVELOPE)
        return {
            **columns,
            "l_radius_nm": radii,
            "l_minus_r_nm": np.sqrt(np.cumsum(columns["g"] * rings, axis=1)) - radii,
            "l_low_nm": low - radii,
            "l_high_nm": high - radii,
        }

    def between(self, counts: np.ndarray, sizes: np.ndarray, other_sizes: np.ndarray) -> dict[str, np.ndarray]:
        """The cross-correlation, from the pairs that have one point in each channel; 1 if they are independent."""
        return self._ratio(counts, sizes * other_sizes.astype(float))

    def _ratio(self, counts: np.ndarray, all_pairs: np.ndarray) -> dict[str, np.ndarray]:
        expected = np.where(all_pairs > 0, all_pairs, np.nan)[:, None] * self._chances
        middles = (self._edges[:-1] + self._edges[1:]) / 2
        return {"r_nm": middles, "pairs": counts, "expected_pairs": expected, "g": counts / expected}
