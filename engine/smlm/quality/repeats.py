"""How often a molecule blinks.

Every molecule has one first blink. A blink has no earlier one near it if it is a first, and no other molecule is in the
way. So dividing by how often a comparable place is as empty gives the share of firsts, whatever the distribution of the
counts. There are two such places:

- the same spot at an unrelated time, which clusters cannot fool, but which misses blinks after a long dark time;
- a spot beside it at the same time, which misses nothing, but takes a tight cluster for one molecule.
"""

import math
from dataclasses import dataclass

import numba
import numpy as np
import pandas as pd
from scipy.spatial import cKDTree

from engine.smlm.preparation.blinks import Blinks, in_some_tiles

_MOST_BLINKS, _MOST_PROBES, _MOST_PAIRS = 100_000, 20_000, 2_000_000
_TILE_NM = 8000.0
_RADII = (7.0, 5.0, 4.0)  # precisions; the widest that leaves enough empty places is used
_SPANS = (0.2, 0.05)  # of the recording, counted in blinks; the longer is used if it leaves enough empty places
_FEWEST_EMPTY = 100
_STRETCHES = 8
_LEAST_VACANT = 0.2  # of the places beside; where fewer are, those off the edge of the stain decide the count
_CLEAR_REPEATS, _MOST_MISSED = 1.15, 1.6  # ratios
_MOSTLY_SOON = 0.7  # of the repeats within the longer span, those within the shorter


@dataclass(frozen=True)
class Repeats:
    """Blinks for each molecule lie between `by_time` and `by_place`, which is infinite in a crowded field.

    `soon` says that the repeats that time shows come early, so that few can have been missed.
    """

    by_time: float
    by_place: float
    soon: bool
    radius_nm: float

    @property
    def per_molecule(self) -> float:
        """The lower figure, unless time shows no repeats, or leaves room for the few more that place shows."""
        nearly_agree = not self.soon and self.by_place < _MOST_MISSED * self.by_time
        return self.by_place if self.by_time < _CLEAR_REPEATS or nearly_agree else self.by_time


def count_repeats(blinks: Blinks, precision_nm: float) -> Repeats | None:
    """None if there are too few blinks, or they are too crowded for a molecule to be told from its neighbours."""
    blinks = in_some_tiles(blinks, _MOST_BLINKS, _TILE_NM)
    if len(blinks) < _FEWEST_EMPTY:
        return None
    # Channels are set far apart, and each has its own clock, which bleaching does not slow.
    xy = blinks.xy.clip(-1e8, 1e8) + np.outer(blinks.channels, [0, 1e9])
    clock = pd.Series(blinks.frames).groupby(blinks.channels).rank(pct=True).to_numpy()
    tree, reach = cKDTree(xy, balanced_tree=False, compact_nodes=False), _RADII[0] * precision_nm
    rng = np.random.default_rng(0)
    probes = rng.permutation(len(xy))[:_MOST_PROBES]
    crowd = tree.query_ball_point(xy[probes[:200]], reach, return_length=True).mean()
    probes = probes[: int(_MOST_PAIRS / crowd) + 1]
    angle = rng.uniform(0, 2 * np.pi, len(probes))
    here, beside = (
        _Neighbours(tree, xy[probes] + step * np.column_stack([np.cos(angle), np.sin(angle)]), clock, probes, reach)
        for step in (0, 2 * reach)
    )
    # First blinks come early, when places are emptier anyway, so each stretch of time is compared with itself.
    stretch = np.minimum((clock[probes] * _STRETCHES).astype(int), _STRETCHES - 1)
    places, by_place = np.bincount(stretch, minlength=_STRETCHES), math.inf
    for radius in precision_nm * np.array(_RADII):
        firsts, vacant = (np.bincount(stretch, at.empty(radius, 0, 1), _STRETCHES) for at in (here, beside))
        if firsts.sum() >= _FEWEST_EMPTY and np.all(vacant > _LEAST_VACANT * places):
            by_place = float(1 / np.average(firsts / vacant, weights=places))
            break
    empty = np.array(
        [[here.empty(radius, at, at + span, cyclic=True).sum() for at in (0.5 - span / 2, 0)] for span in _SPANS]
    )
    if not len(empty := empty[empty[:, 1] >= _FEWEST_EMPTY]):
        return None
    ratios = empty[:, 0] / empty[:, 1]
    by_time = max(float(ratios[0]), 1.0)
    if by_time < _CLEAR_REPEATS and by_place == math.inf:
        return None
    soon = ratios[-1] - 1 > _MOSTLY_SOON * (by_time - 1)
    return Repeats(by_time, max(by_place, by_time), bool(soon), float(radius))


class _Neighbours:
    """The blinks around some places, and how long before each place's own blink they came."""

    def __init__(self, tree: cKDTree, places: np.ndarray, clock: np.ndarray, probes: np.ndarray, reach: float) -> None:
        pairs = cKDTree(places, balanced_tree=False).sparse_distance_matrix(tree, reach, output_type="ndarray")
        self.count, self.place, self.distance = len(places), pairs["i"], pairs["v"]
        self.before = clock[probes[pairs["i"]]] - clock[pairs["j"]]

    def empty(self, radius: float, least: float, most: float, *, cyclic: bool = False) -> np.ndarray:
        """A mask of the places with no blink within `radius` that came more than `least` and up to `most` before."""
        empty = np.ones(self.count, bool)
        _mark_taken(empty, self.place, self.distance, self.before, radius, float(least), float(most), cyclic)
        return empty


@numba.njit(cache=True, nogil=True)
def _mark_taken(
    empty: np.ndarray,
    place: np.ndarray,
    distance: np.ndarray,
    before: np.ndarray,
    radius: float,
    least: float,
    most: float,
    cyclic: bool,
) -> None:
    for k in range(len(place)):
        ago = before[k] + (cyclic & (before[k] < 0))
        empty[place[k]] &= ~((distance[k] < radius) & (ago > least) & (ago <= most))
