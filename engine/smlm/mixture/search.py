"""Finding the clusters of one region: seeds, fits and the background, in turn."""

from dataclasses import dataclass

import numpy as np

from engine.running.turns import out_of_turn
from engine.smlm.mixture import fitting, outliers, surroundings
from engine.smlm.mixture.background import Background
from engine.smlm.mixture.blinking import Patch
from engine.smlm.mixture.fitting import EVIDENCE, FLOOR, MOLECULES, XX, XY, YY, Prior, Spots, X, Y
from engine.smlm.mixture.spots import gather_spots
from engine.smlm.mixture.strips import build_strips, kernel, nearest

FEWEST_SPOTS = 3
_SEED_NEIGHBOURS = np.array([2, 4, 6, 11])  # among blinks, where a spot may hold many, the last is not used
_LEAST_SEED_GAIN = 1.5  # log likelihood
_FEWEST_BLINKS = 1.05  # for spots to be of use; under it every repeat would be a molecule anyway
_MERGE_AREA = 1.2  # of a spot's disc: that in which two molecules become one spot
_BLUR = 0.42  # of a spot's radius: the spread of the molecules in it
_SPOT_MARGIN = 2.0  # odds from which a spot joins a cluster: fits to spots come out a little too wide
_FLOOR_BIAS = 1.4  # by which other clusters raise the measure of one's surroundings
_LEAST_RISE = 1.8  # a cluster's peak over its surroundings; the pieces of a plateau or a band have less


@dataclass(frozen=True, eq=False)
class Fit:
    """A table of clusters (see `fitting`), and the spots with those clusters painted."""

    clusters: np.ndarray
    spots: Spots

    @property
    def molecules(self) -> np.ndarray:
        """How many each spot probably holds."""
        spots = self.spots
        return fitting.molecules_in(spots.repeats, (spots.background + spots.clustered) * spots.crowding)

    def refitted(self, prior: Prior, least: float, split: float = np.inf, seeds: np.ndarray | None = None) -> "Fit":
        """See `fitting.improve`. The weakest goes first, so that of two rivals the better one stays."""
        spots = self.spots._replace(clustered=self.spots.clustered.copy())
        trials = self.clusters[np.argsort(self.clusters[:, EVIDENCE], kind="stable")]
        trials = trials if seeds is None else np.vstack([trials, seeds])
        with out_of_turn():
            return Fit(fitting.improve(spots, trials, len(self.clusters), prior, least, split), spots)


class Search:
    """A region's spots, ready to be fitted under any prior."""

    def __init__(self, patch: Patch, radius_nm: float) -> None:
        spot_of, centres, blinks = gather_spots(patch.xy, radius_nm, patch.frames, patch.precisions)
        self._strips, order = build_strips(centres)
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        self._spot_of, self._radius_nm = places[spot_of], radius_nm
        self.repeats, self.sizes = blinks[order] - 1, np.bincount(self._spot_of)
        if len(self) >= FEWEST_SPOTS:
            strips, count = self._strips, min(int(_SEED_NEIGHBOURS[-1 - bool(radius_nm)]) + 1, len(self))
            apart, around = self._nearest = nearest(strips, strips.x, strips.y, count)
            self._background = Background(strips, self.repeats, radius_nm, apart, around)
            if radius_nm:
                self._strays = outliers.stray_rows(self.sizes, apart, around, radius_nm)
                self._narrowness = outliers.narrowness(patch.xy, spot_of, centres, radius_nm)[order]

    def __len__(self) -> int:
        return len(self.repeats)

    def start(self, blinks: float) -> Fit:
        """No clusters yet, among molecules that blink `blinks` times on average."""
        nothing, blur = np.zeros(len(self)), (_BLUR * self._radius_nm) ** 2
        spots = self._blinking(Spots(self._strips, self.repeats, nothing, nothing, nothing, nothing, 0.0, blur), blinks)
        background = self._background.first(spots.crowding)
        return Fit(np.empty((0, fitting.COLUMNS)), spots._replace(background=background))

    def again(self, fit: Fit) -> Fit:
        """The same clusters on the background that they leave."""
        spots = fit.spots
        background = self._background.among(spots.clustered < spots.background, spots.crowding, spots.background)
        return Fit(fit.clusters, spots._replace(background=background))

    def fit(self, start: Fit, prior: Prior, least: float, split: float) -> Fit:
        """Clusters with over `least` evidence, from those of the `start` and from new seeds."""
        with out_of_turn():
            seeds = _seeds(start.spots, *self._nearest, _SEED_NEIGHBOURS)
        seeds = seeds[np.argsort(-seeds[:, XY], kind="stable")]
        seeds[:, XY] = 0.0
        return start.refitted(prior, least, split, seeds)

    def standing_out(self, fit: Fit, *, floored: bool = False) -> Fit:
        """The clusters, each in one piece, that rise above their surroundings. `floored` fits them against those."""
        molecules = fit.molecules
        clusters = surroundings.united(fit.clusters, self._groups(fit, molecules, 1.0)[1])
        floors = surroundings.floors(clusters, fit.spots, molecules, self._background.spot_densities)
        clusters[:, FLOOR] = floors * floored / _FLOOR_BIAS
        clusters = clusters[clusters[:, MOLECULES] > _LEAST_RISE * floors * 2 * np.pi * fitting.variances(clusters)]
        fitting.paint(spots := fit.spots._replace(clustered=np.zeros(len(self))), clusters)
        return Fit(clusters, spots)

    def with_blinks(self, fit: Fit, blinks: float) -> Fit:
        """The same clusters and background, for another mean number of blinks."""
        return Fit(fit.clusters, self._blinking(fit.spots, blinks))

    def labels(self, fit: Fit) -> np.ndarray:
        """Each localisation's cluster."""
        first, groups = self._groups(fit, fit.molecules, _SPOT_MARGIN if self._radius_nm else 1.0)
        labels = np.append(groups, -1)[first]
        used = np.bincount(labels + 1, minlength=1) > 0
        used[0] = True
        return (np.cumsum(used) - 2)[labels + 1][self._spot_of]

    def _groups(self, fit: Fit, molecules: np.ndarray, margin: float) -> tuple[np.ndarray, np.ndarray]:
        """Each spot's cluster, where clusters are `margin` times as dense as the background, and each one's group."""
        spots, count = fit.spots, len(fit.clusters)
        first, second = fitting.assign(spots._replace(background=margin * spots.background), fit.clusters)
        one, other = first[second >= 0], second[second >= 0]
        if not len(one):
            return first, np.arange(count)
        pairs = np.array(np.divmod(np.unique(np.minimum(one, other) * count + np.maximum(one, other)), count))
        return first, surroundings.groups_of(fit.clusters, pairs, spots, molecules, self._radius_nm)

    def _blinking(self, spots: Spots, blinks: float) -> Spots:
        if not (radius_nm := self._radius_nm):
            return spots
        blinks = max(blinks, _FEWEST_BLINKS)
        return spots._replace(
            crowding=_MERGE_AREA * np.pi * radius_nm**2 / (blinks - 1),
            strays=outliers.stray_molecules(self._strays, self.repeats, radius_nm, blinks),
            bright=outliers.bright_odds(self.repeats, blinks) + self._narrowness,
        )


@kernel
def _seeds(spots: Spots, apart: np.ndarray, around: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Round clusters on the spots whose neighbours stand out. XY holds by how much, and EVIDENCE the spot."""
    strips, repeats, background, clustered, _, _, crowding, blur = spots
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
