"""Finding the clusters of one region: seeds, fits and the background, in turn."""

from dataclasses import dataclass

import numba
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from engine.smlm.mixture import fitting
from engine.smlm.mixture.blinking import Patch
from engine.smlm.mixture.fitting import EVIDENCE, MOLECULES, XX, XY, YY, Prior, Spots, X, Y
from engine.smlm.mixture.spots import gather_spots
from engine.smlm.mixture.strips import build_strips

FEWEST_SPOTS = 3
_SEED_NEIGHBOURS = np.array([2, 4, 7, 11])
_LEAST_SEED_GAIN = 1.5  # log likelihood
_DENSITY_NEIGHBOURS = 4
_PROBE_EVERY, _FEWEST_PROBES = 5, 400  # spots for one measure of the density, in a region that has enough
_ANCHOR_EVERY = 60  # spots, for one place where those measures are averaged
_FIRST_REACH, _LATER_REACH = 1200, 300  # spots around a place; the first must reach beyond a large cluster
_THINNEST = 0.04  # the least share of a neighbourhood's disc that its background is taken to cover, as in a thin band
_MERGE_AREA = 0.8  # of a spot's disc: that in which two molecules become one spot
_BLUR = 0.4  # of a spot's radius: the spread of the molecules in it
_SPOT_MARGIN = 1.7  # odds from which a spot joins a cluster: fits to spots come out a little too wide
_ONE_PEAK = 2.0  # two Gaussians within this many standard deviations have no dip between them


@dataclass(frozen=True, eq=False)
class Fit:
    """A table of clusters (see `fitting`), and the spots with those clusters painted."""

    clusters: np.ndarray
    spots: Spots


class Search:
    """A region's spots, ready to be fitted under any prior."""

    def __init__(self, patch: Patch, radius_nm: float) -> None:
        spot_of, centres, blinks = gather_spots(patch.xy, radius_nm, patch.frames, patch.precisions)
        self._strips, order = build_strips(centres)
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        self._spot_of, self.repeats = places[spot_of], blinks[order] - 1
        self.xy, self._radius_nm = centres[order], radius_nm
        self._apart, self._around = _tree(self.xy).query(self.xy, min(_SEED_NEIGHBOURS[-1] + 1, max(len(order), 2)))
        self._anchors = self.xy[:: max(min(_ANCHOR_EVERY, len(order) // 24), 1)]
        self._anchor_of = _tree(self._anchors).query(self.xy)[1]

    def __len__(self) -> int:
        return len(self.xy)

    @property
    def sizes(self) -> np.ndarray:
        """Each spot's number of localisations."""
        return np.bincount(self._spot_of)

    def fit(self, prior: Prior, blinks: float, least: float, split: float, start: Fit | None = None) -> Fit:
        """Clusters with over `least` evidence, for molecules that blink `blinks` times on average."""
        crowding = _MERGE_AREA * np.pi * self._radius_nm**2 / max(blinks - 1, 0.05)
        blur = (_BLUR * self._radius_nm) ** 2
        if start is None:
            clusters, painted = np.empty((0, fitting.COLUMNS)), np.zeros(len(self))
            background = self._background(np.ones(len(self), bool), crowding, None)
        else:
            clusters, painted = start.clusters, start.spots.clustered.copy()
            background = self._background(painted < start.spots.background, crowding, start.spots.background)
        spots = Spots(self._strips, self.repeats, background, painted, crowding, blur)
        seeds = _seeds(spots, self._apart, self._around, _SEED_NEIGHBOURS)
        seeds = seeds[np.argsort(-seeds[:, XY], kind="stable")]
        seeds[:, XY] = 0.0
        weakest_first = clusters[np.argsort(clusters[:, EVIDENCE], kind="stable")]
        return Fit(fitting.improve(spots, np.vstack([weakest_first, seeds]), len(clusters), prior, least, split), spots)

    def labels(self, fit: Fit, prior: Prior, least: float) -> np.ndarray:
        """Each localisation's cluster, among those with over `least` evidence. Those that share a peak are one."""
        spots = fit.spots._replace(clustered=fit.spots.clustered.copy())
        clusters = fit.clusters[np.argsort(fit.clusters[:, EVIDENCE], kind="stable")]
        clusters = fitting.improve(spots, clusters, len(clusters), prior, least, np.inf)
        if len(clusters) == 0:
            return np.full(len(self._spot_of), -1)
        margin = _SPOT_MARGIN if self._radius_nm else 1.0
        first, second = fitting.assign(spots._replace(background=margin * spots.background), clusters)
        one, other = first[second >= 0], second[second >= 0]
        step, sums = clusters[one] - clusters[other], clusters[one] + clusters[other]
        far = sums[:, YY] * step[:, X] ** 2 - 2 * sums[:, XY] * step[:, X] * step[:, Y] + sums[:, XX] * step[:, Y] ** 2
        joined = 2 * far < _ONE_PEAK**2 * (sums[:, XX] * sums[:, YY] - sums[:, XY] ** 2)
        links = coo_array((np.ones(joined.sum()), (one[joined], other[joined])), shape=(len(clusters),) * 2)
        labels = np.append(connected_components(links, directed=False)[1], -1)[first]
        used = np.bincount(labels + 1, minlength=1) > 0
        used[0] = True
        return (np.cumsum(used) - 2)[labels + 1][self._spot_of]

    def _background(self, free: np.ndarray, crowding: float, earlier: np.ndarray | None) -> np.ndarray:
        """The density of molecules outside clusters, at every spot.

        It is averaged over spots and not over area, so the empty space beyond an outline does not lower it.
        """
        count, first = int(free.sum()), earlier is None
        if count <= _DENSITY_NEIGHBOURS:
            return np.full(len(self), 1 / np.ptp(self.xy, axis=0).max() ** 2) if earlier is None else earlier
        xy = self.xy[free]
        every = min(count // _FEWEST_PROBES + 1, _PROBE_EVERY)
        probes = xy[::every]
        if first:
            apart, around = (each[::every, : _DENSITY_NEIGHBOURS + 1] for each in (self._apart, self._around))
        else:
            apart, around = _tree(xy).query(probes, _DENSITY_NEIGHBOURS + 1)
        density = np.exp(1.2561) / (np.pi * apart[:, -1] ** 2)  # the digamma of 4 makes its logarithm unbiased
        if crowding:
            odds = crowding * (density if earlier is None else earlier[free][::every])
            density *= 1 + fitting.further_molecules(self.repeats[free][around], odds[:, None]).mean(axis=1)
        wanted = min((_FIRST_REACH if first else _LATER_REACH) // every, len(probes))
        reach, near = _tree(probes).query(self._anchors, wanted)
        logs = np.log(density)[near]
        # At first clusters are still among the spots, so the lower quartile is taken, and raised toward a mean.
        level = np.partition(logs, wanted // 4, axis=1)[:, wanted // 4] + 0.2 if first else logs.mean(axis=1)
        level = np.minimum(level, np.log(wanted * every / (_THINNEST * np.pi * reach[:, -1] ** 2)))
        return np.exp(level)[self._anchor_of]


def _tree(xy: np.ndarray) -> cKDTree:
    return cKDTree(xy, balanced_tree=False, compact_nodes=False)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _seeds(spots: Spots, apart: np.ndarray, around: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Round clusters on the spots whose neighbours stand out. XY holds by how much, and EVIDENCE the spot."""
    strips, repeats, background, clustered, crowding, blur = spots
    seeds, count = np.zeros((len(repeats), fitting.COLUMNS)), 0
    gains, variances, molecules = np.zeros(len(repeats)), np.zeros(len(repeats)), np.zeros(len(repeats))
    for spot in range(len(repeats)):
        if clustered[spot] > 0.5 * background[spot]:
            continue
        total, place = 0.0, 0
        for size in range(-1 if crowding else 0, len(sizes)):
            last = sizes[size] if size >= 0 else 0
            if last >= apart.shape[1]:
                break
            while place <= last:
                near = around[spot, place]
                found = 1 + fitting.further_molecules(repeats[near], 5 * background[spot] * crowding)
                total += found * background[near] / (background[near] + clustered[near])
                place += 1
            radius2 = apart[spot, last] ** 2 + 4 * blur
            expected = background[spot] * np.pi * radius2
            gain = (total - 1) * np.log((total - 1) / expected) - (total - 1) + expected
            if total - 1 > expected and gain > gains[spot]:
                gains[spot], variances[spot], molecules[spot] = gain, radius2 / 3, total
    for spot in range(len(repeats)):
        if gains[spot] > _LEAST_SEED_GAIN:
            best = True
            for place in range(1, min(4, apart.shape[1])):
                best &= gains[around[spot, place]] <= gains[spot]
            if best:
                seed = seeds[count]
                seed[X], seed[Y], seed[XX], seed[YY] = strips.x[spot], strips.y[spot], variances[spot], variances[spot]
                seed[XY], seed[MOLECULES], seed[EVIDENCE] = gains[spot], molecules[spot], spot
                count += 1
    return seeds[:count]
