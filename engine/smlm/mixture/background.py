"""The density of the molecules outside clusters, at every spot.

It is averaged over spots and not over area, so the empty space beyond an outline does not lower it.
"""

import numpy as np

from engine.smlm.mixture.components import components
from engine.smlm.mixture.fitting import molecules_in
from engine.smlm.mixture.strips import Strips, build_strips, nearest, nearest_rows

NEIGHBOURS = 4  # for one measure of the density
_UNBIASED = np.exp(1.2561)  # the digamma of that number makes the density's logarithm unbiased
_EXCLUDED = 2.0  # times a spot's own disc: the room around it that holds no other spot
_PROBE_EVERY, _FEWEST_PROBES = 8, 400  # spots for one measure, in a region that has enough
_ANCHOR_EVERY, _FEWEST_ANCHORS = 150, 8  # spots, for one place where those measures are averaged
_FIRST_REACH, _LATER_REACH = 1200, 600  # spots around a place; the first must reach beyond a large cluster
_LOW, _LOW_TO_MEAN = 0.08, 0.5  # a quantile of the measures, and how far its logarithm lies under that of random ones
_THINNEST = 0.04  # the least share of a neighbourhood's disc that the background between islands is taken to cover
_NO_STRAYS = 0.9  # the share of its probes that set that disc, so that a far stray row does not
_LINKS, _LONGEST_LINK = 6, 2.0  # for each spot, and in long distances to the fourth: enough to connect random ones
_EXTENSIVE_SHARE, _EXTENSIVE_LINKS = 0.35, 3.5  # of a region's spots, or an RMS radius in links: 500 spots, if round
_LEAST_SPREAD = 0.08  # the share of background among islands, and of islands among extensive stretches


class Background:
    """`apart` and `around` are the distances and rows of each spot's nearest ones, itself first."""

    def __init__(
        self, strips: Strips, repeats: np.ndarray, radius_nm: float, apart: np.ndarray, around: np.ndarray
    ) -> None:
        xy = np.column_stack([strips.x, strips.y])
        self._strips, self._xy, self._repeats, self._radius_nm = strips, xy, repeats, radius_nm
        self._around, self._spread_share = around[:, : NEIGHBOURS + 1], _spread_share(xy, apart, around)
        self.spot_densities = self._density(apart[:, : NEIGHBOURS + 1][:, -1])
        anchors, _ = build_strips(xy[:: max(min(_ANCHOR_EVERY, len(xy) // _FEWEST_ANCHORS), 1)])
        self._anchors = np.column_stack([anchors.x, anchors.y])
        self._anchor_of = nearest(anchors, strips.x, strips.y, 1)[1][:, 0]

    def first(self, crowding: float) -> np.ndarray:
        """From the sparsest spots, since clusters are still among them."""
        every = _every(len(self._xy))
        density = self.spot_densities[::every]
        held = molecules_in(self._repeats[self._around[::every]], crowding * density[:, None]).mean(axis=1)
        logs, most = self._at_anchors(self._xy[::every], density * held, _FIRST_REACH // every)
        low = int(_LOW * logs.shape[1])
        level = np.exp(np.partition(logs, low, axis=1)[:, low] + _LOW_TO_MEAN)
        return np.minimum(level, most * every * self._spread_share * held.mean())[self._anchor_of]

    def among(self, free: np.ndarray, crowding: float, earlier: np.ndarray) -> np.ndarray:
        """From the `free` spots alone, or as `earlier` if they are too few."""
        if len(rows := np.flatnonzero(free)) <= NEIGHBOURS:
            return earlier
        probes = rows[:: (every := _every(len(rows)))]
        strips, xy = self._strips._replace(y=np.where(free, self._strips.y, np.inf)), self._xy[probes]
        apart, around = nearest(strips, xy[:, 0], xy[:, 1], NEIGHBOURS + 1)
        held = molecules_in(self._repeats[around], crowding * earlier[probes, None]).mean(axis=1)
        logs, most = self._at_anchors(xy, self._density(apart[:, -1]) * held, _LATER_REACH // every)
        return np.minimum(np.exp(logs.mean(axis=1)), most * every * held.mean())[self._anchor_of]

    def _density(self, apart: np.ndarray) -> np.ndarray:
        return _UNBIASED / (np.pi * np.maximum(apart**2 - _EXCLUDED * self._radius_nm**2, apart**2 / 2))

    def _at_anchors(self, probes: np.ndarray, densities: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The log densities at each anchor's nearest probes, and the most that so many can give in their disc."""
        count = min(count, len(probes))
        reach, near = nearest_rows(probes, self._anchors, count)
        last, cover = int(_NO_STRAYS * count), _THINNEST * (1 + _LEAST_SPREAD - self._spread_share)
        return np.log(densities)[near], (last + 1) / (cover * np.pi * reach[:, last] ** 2)


def _spread_share(xy: np.ndarray, apart: np.ndarray, around: np.ndarray) -> float:
    """The share of spots in stretches too extensive to be a cluster. If all lie in islands, few can be background."""
    count, to_fourth = len(apart), apart[:, : NEIGHBOURS + 1][:, -1]
    link = _LONGEST_LINK * _upper_quartile(to_fourth)
    others = np.where(apart < link, around, around[:, :1])[:, 1 : _LINKS + 1]
    sizes = np.bincount(island := components(count, np.arange(count), others))
    squares = sum(np.bincount(island, (axis - (np.bincount(island, axis) / sizes)[island]) ** 2) for axis in xy.T)
    extensive = (sizes > _EXTENSIVE_SHARE * count) | (squares / sizes > (_EXTENSIVE_LINKS * link) ** 2)
    return max(sizes[extensive].sum() / count, _LEAST_SPREAD)


def _upper_quartile(values: np.ndarray) -> float:
    """As `np.quantile` gives it, in a fifth of the time."""
    return float(np.interp(0.75 * (len(values) - 1), np.arange(len(values)), np.sort(values)))


def _every(spots: int) -> int:
    return min(spots // _FEWEST_PROBES + 1, _PROBE_EVERY)
