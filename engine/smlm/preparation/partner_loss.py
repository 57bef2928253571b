"""Moments at which blinks lose their partners at the same place, which is how a stage jump first shows.

Blinks just after a jump have no predecessors, and those just before it no successors.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numba
import numpy as np

from engine.running.parallel import over_cores
from engine.smlm.preparation.blinks import Blinks, tile_lots
from engine.smlm.preparation.chains import GrowingGrid

SAME_PLACE_NM = 28.0  # the width of the Gaussian that weighs two blinks as one molecule or cluster
PAIR_REACH_NM = 3.5 * SAME_PLACE_NM
FEWEST_BLINKS = 8  # on either side of a moment
_MOST_SCANNED = 300_000  # blinks; a larger field is scanned in some of its tiles
_SUSPECT_LOSS = 3.5  # standard deviations
# Longer windows than show a total loss by so many standard deviations add only false alarms, from slow drift.
_AMPLE_LOSS, _AMPLE_BLINKS = 14.0, 2048
_SUSPECT_SHARE = 0.6  # of the partners are left, at most
_BLINKS_AT_ONCE = 8192  # whose pairs stay in the cache
_STEPS = 512  # of the table below, which is several times quicker than exp
_EXPONENTS = (np.arange(_STEPS * (PAIR_REACH_NM / SAME_PLACE_NM) ** 2 / 2 + 1) + 0.5) / _STEPS
_MATCH = ((1 - _EXPONENTS) * np.exp(-_EXPONENTS)).astype(np.float32)


@dataclass(frozen=True)
class Loss:
    """Partners are lost at blink `index`, as seen from `window` blinks on either side."""

    deviations: float
    index: int
    window: int


class PartnerScan:
    """How well each blink, in frame order, is matched by earlier ones and by later ones."""

    def __init__(self, blinks: Blinks) -> None:
        self._rows, count = np.arange(len(blinks)), len(blinks)
        if count > _MOST_SCANNED:
            lots = tile_lots(blinks.xy, 1000)
            self._rows = np.flatnonzero(lots <= np.searchsorted(np.bincount(lots).cumsum(), _MOST_SCANNED))
            blinks = blinks.take(self._rows)
        later_half = len(blinks) * 4 // 7  # the later blinks have more to be matched with
        early, late = over_cores(lambda start, stop: _matches(blinks, start, stop), len(blinks), chunk=later_half)
        self._sums, self._thinning = _running_sums(early, late), count / len(blinks)
        self._losses: dict[tuple[int, int, int], tuple[float, int]] = {}

    @cached_property
    def ample_window(self) -> float:
        """How many blinks on either side leave no doubt about a total loss."""
        mean, square = self._sums[-1].mean(axis=0) / len(self._rows)
        return float(self._thinning * _AMPLE_LOSS**2 * max(square - mean**2, 1e-3) / max(mean, 1e-6) ** 2)

    def worst_loss(self, examined: Sequence[tuple[int, float]]) -> Loss | None:
        """The clearest loss. `examined` pairs a blink with the longest window that must not look across it."""
        scans, window = [], FEWEST_BLINKS
        while window < min(len(self._rows), 2 * max(_AMPLE_BLINKS, self.ample_window / self._thinning)):
            cuts = [index for index, longest in examined if window * self._thinning <= longest]
            ends = sorted({0, len(self._rows), *np.searchsorted(self._rows, cuts).tolist()})
            scans += [(start, stop, window) for start, stop in pairwise(ends)]
            window *= 2
        new = [scan for scan in scans if scan not in self._losses]
        found = over_cores(lambda k, _: _worst_loss(self._sums, *new[k]), len(new), chunk=1)
        self._losses.update(zip(new, found, strict=True))
        worst = max(scans, key=lambda scan: self._losses[scan][0], default=None)
        if worst is None or self._losses[worst][0] <= _SUSPECT_LOSS:
            return None
        deviations, index = self._losses[worst]
        return Loss(deviations, int(self._rows[index]), int(worst[2] * self._thinning))


def _matches(blinks: Blinks, start: int, stop: int) -> np.ndarray:
    """(blink, direction): the sum of a weight that averages 0 by chance, over the pairs that end in this stretch."""
    grid, matches = GrowingGrid(blinks.xy, blinks.channels, 2 * PAIR_REACH_NM), np.zeros((len(blinks), 2), np.float32)
    grid.add(0, start)
    for first in range(start, stop, _BLINKS_AT_ONCE):
        last = min(first + _BLINKS_AT_ONCE, stop)
        pairs = grid.pairs(first, last, PAIR_REACH_NM, per_cell=8, most=32 * (last - first) + 1, adding=True)
        _add_matches(blinks.xy, pairs, matches)
    return matches


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _add_matches(xy: np.ndarray, pairs: np.ndarray, matches: np.ndarray) -> None:
    for k in range(len(pairs)):
        i, j = np.uint32(pairs[k, 0]), np.uint32(pairs[k, 1])
        squared = (xy[i, 0] - xy[j, 0]) ** 2 + (xy[i, 1] - xy[j, 1]) ** 2
        weight = _MATCH[np.uint32(squared * (_STEPS / (2 * SAME_PLACE_NM**2)))]
        matches[i, 0] += weight
        matches[j, 1] += weight


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _worst_loss(sums: np.ndarray, start: int, stop: int, window: int) -> tuple[float, int]:
    """Compare the mean match on the two sides of each place; return the worst `deviations` and its `index`."""
    worst, place = 0.0, start
    for index in range(start + FEWEST_BLINKS, stop - FEWEST_BLINKS + 1, max(4, window // 32)):
        low, at, high = np.uint32(max(start, index - window)), np.uint32(index), np.uint32(min(stop, index + window))
        per_left, per_right, per_both = 1 / (at - low), 1 / (high - at), 1 / (high - low)
        total = 0.0
        for direction in range(2):
            left = (sums[at, direction, 0] - sums[low, direction, 0]) * per_left
            right = (sums[high, direction, 0] - sums[at, direction, 0]) * per_right
            full, cut = (right, left) if direction else (left, right)
            cut = max(cut, 0.0)  # below 0 it is chance
            mean = (sums[high, direction, 0] - sums[low, direction, 0]) * per_both
            variance = (sums[high, direction, 1] - sums[low, direction, 1]) * per_both - mean * mean
            total += (cut < _SUSPECT_SHARE * full) * (full - cut) ** 2 / (max(variance, 1e-3) * (per_left + per_right))
        if total > worst:
            worst, place = total, index
    return math.sqrt(worst), place


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _running_sums(early: np.ndarray, late: np.ndarray) -> np.ndarray:
    """(blink + 1, direction, sum or sum of squares) of the matches."""
    sums = np.zeros((len(early) + 1, 2, 2))
    for i in range(len(early)):
        for direction in range(2):
            match = early[i, direction] + late[i, direction]
            match /= math.sqrt(np.float32(1) + match * match)  # a crowd counts as one partner
            sums[i + 1, direction, 0] = sums[i, direction, 0] + match
            sums[i + 1, direction, 1] = sums[i, direction, 1] + match * match
    return sums
